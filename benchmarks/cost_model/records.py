"""The analyzer's problems and settings as JSON, so that a model is fitted away from the GPU that was measured."""

import functools

from gcnrt._native import C

ENUMS = (C.DType, C.Primitive, C.Reducer)


@functools.cache
def fields_of(kind):
    return [name for name, member in vars(kind).items() if isinstance(member, property)]


def fields(record):
    return fields_of(type(record))


def to_json(value):
    if isinstance(value, (C.Kernel, *ENUMS)):
        return value.name
    return {name: to_json(getattr(value, name)) for name in fields(value)} if fields(value) else value


def from_json(record, values):
    """Fills `record` and returns it."""
    for name in set(fields(record)) & set(values):
        current = getattr(record, name)
        if name == "kernel":
            record.kernel = C.kernels.get(values[name])
        elif isinstance(current, ENUMS):
            setattr(record, name, getattr(type(current), values[name]))
        elif isinstance(values[name], dict):
            from_json(current, values[name])
        else:
            setattr(record, name, values[name])
    return record
