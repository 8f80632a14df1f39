"""How each kind of value is checked, and what it leads to.

Objects are checked by type and contents, and not by identity, so the checks keep none of the user's tensors alive.
"""

import collections
import copyreg
import enum
import functools
import weakref
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

import numpy
import torch

from gcnrt._compat import OperatorBase, OperatorPacket
from gcnrt.state import native, tables
from gcnrt.state.libraries import (
    BOOKKEEPING,
    attributes_read_by,
    functions_behind,
    holds_items_as_attributes,
    home_of,
    is_trusted,
    unmarked,
)
from gcnrt.state.snapshot import COLLECTIONS, contents_of
from gcnrt.state.values import MOST_LINES, Values

MOST_ARRAY_BYTES = 1 << 20
_SCALARS = (int, float, complex, str, bytes, range, numpy.generic, torch.device)
_CONSTANTS = (type(None), bool, enum.Enum, torch.dtype, OperatorBase, OperatorPacket)
_PARTS: dict[type, tuple[str, ...]] = {
    MethodType: ("__self__", "__func__"),
    MethodWrapperType: ("__self__", "__name__"),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func", "attrname"),  # Before Python 3.12 it also holds a lock.
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    slice: ("start", "stop", "step"),
    collections.defaultdict: ("default_factory",),
}
_NOT_OPAQUE = ("__wrapped__", "_given_weight")  # A captured step's function, and a Graph's learned weights.


def visit(values: Values, expression: str, value: Any, name: str) -> None:
    cls, constant = type(value), values.source.constant
    if issubclass(cls, enum.Enum):
        _class_of(values, cls, name)  # For its methods.
    if issubclass(cls, _CONSTANTS):
        return values.require(f"{expression} is {constant(value)}", name)
    if issubclass(cls, _SCALARS):
        same = f"type({expression}) is {constant(cls)} and {expression} == {constant(value)}"
        return values.require(f"{expression} is {constant(value)} or {same}", name)
    if cls in (dict, list, collections.OrderedDict) and not value:  # Most of a module's attributes are such hooks.
        values.snapshot.keep(name, value)
        return values.require(f"{expression} == {constant(cls())}", name)
    if value is copyreg.dispatch_table:  # Any import may add classes that cannot be read. A reducer is met if it runs.
        return values.require(f"{expression} == {constant(dict(value))}", name)
    if cls is FunctionType and unmarked(value) is not value:
        return visit(values, f"{constant(unmarked)}({expression})", unmarked(value), name)
    if id(value) in values.variables:
        return values.require(f"{expression} is {values.variables[id(value)]}", name)
    variable = values.variables[id(value)] = f"v{len(values.source.lines)}"
    values.found.append((value, name))
    values.write(f"{variable} = {expression}", name)
    if cls is FunctionType:
        _function(values, variable, value, name)
    elif issubclass(cls, BuiltinFunctionType):
        _built_in(values, variable, value, name)
    elif issubclass(cls, type):
        _class(values, variable, value, name)
    elif issubclass(cls, ModuleType):
        _module(values, variable, value, name)
    elif issubclass(cls, torch.Tensor):
        values.require(f"isinstance({variable}, {constant(torch.Tensor)})", name)
        values.own(tables.dict_table(vars(value), f"{variable}.__dict__", constant), True, attributes_read_by(cls))
    elif getattr(cls, "_gcnrt_opaque", False):  # Ours, and either immutable or a cache.
        values.require(f"{variable} is {constant(weakref.ref(value))}()", name)
        values.follow(tables.dict_table(vars(value), f"{variable}.__dict__", constant), _NOT_OPAQUE)
    else:
        _instance(values, variable, value, name)


def _function(values: Values, variable: str, function: FunctionType, name: str) -> None:
    """A trusted one matters as a decorator. The variables of the user's own are followed as its lines run."""
    constant, is_users = values.source.constant, not is_trusted(home_of(function))
    code = constant(function.__code__)
    values.require(
        f"{variable}.__code__ is {code} or ({variable} := {constant(unmarked)}({variable})).__code__ is {code}", name
    )
    if is_users:
        values.require(f"len({variable}.__dict__) == {len(vars(function))}", name)
    if is_users or vars(function):
        values.own(tables.dict_table(vars(function), f"{variable}.__dict__", constant), is_users)
    if not is_users:
        cells = tables.closure_table(function, variable, constant)
        values.follow(cells, [each for each, value in cells.before.items() if _leads_to_user(value)])


def _leads_to_user(value: Any) -> bool:
    if isinstance(value, FunctionType):
        return not is_trusted(home_of(value)) or "__wrapped__" in vars(value)
    return isinstance(value, (MethodType, functools.partial, torch.nn.Module, int, float))  # Such as an EMA's decay.


def _built_in(values: Values, variable: str, function: Any, name: str) -> None:
    owner, constant = function.__self__, values.source.constant
    if not native.is_pure_function(function):
        values.refuse(name)
    elif owner is None or isinstance(owner, ModuleType) or function.__module__:
        values.require(f"{variable} is {constant(function)}", name)
    else:
        values.require(f"{variable}.__name__ == {constant(function.__name__)}", name)
        values.add(f"{variable}.__self__", owner, name)


def _class(values: Values, variable: str, cls: type, name: str) -> None:
    constant, is_users = values.source.constant, not is_trusted(home_of(cls))
    values.require(f"{variable} is {constant(cls)}", name)
    if not native.is_pure_class(cls):
        return values.refuse(name)
    if native.is_immutable(cls):
        return
    table = tables.class_table(cls, constant)
    if is_users:  # A new member may hide one of a base's.
        values.require(f"len({constant(vars(cls))}) == {len(table.before)}", name)
    else:  # A tracer patches these while it runs.
        table.hidden = [key for key in table.before if key.startswith("__")]
    for key, member in table.before.items():
        for function in functions_behind(member):
            values.members[id(function.__code__)].append((table, key))
    values.own(table, is_users, attributes_read_by(cls) if is_users else ())
    for other in (*cls.__bases__, type(cls)):
        _class_of(values, other, name)


def _class_of(values: Values, cls: type, name: str) -> None:
    if id(cls) not in values.variables and not native.is_immutable(cls):
        visit(values, values.source.constant(cls), cls, name)


def _module(values: Values, variable: str, module: ModuleType, name: str) -> None:
    constant, entries, home = values.source.constant, vars(module), vars(module).get("__name__", "")
    values.require(f"{variable} is {constant(module)}", name)
    if home.startswith("numpy.random"):
        return values.refuse(name)
    table = tables.dict_table(entries, constant(entries), constant)
    if is_trusted(home):  # What it imports for itself is not what a line means by the same name.
        imported = {key: each for key, each in entries.items() if type(each) is ModuleType}
        table.hidden = {key for key, each in imported.items() if not is_trusted(each.__name__)}
    else:
        values.require(f"len({constant(entries)}) == {len(entries)}", name)
    values.own(table, not is_trusted(home))


def _instance(values: Values, variable: str, value: Any, name: str) -> None:
    cls, constant = type(value), values.source.constant
    parts = [part for base, names in _PARTS.items() if issubclass(cls, base) for part in names]
    values.require(f"type({variable}) is {constant(cls)}", name)
    if issubclass(cls, (*COLLECTIONS, numpy.ndarray)):
        _collection(values, variable, value, name)
    elif issubclass(cls, weakref.ref):
        values.add(f"{variable}()", value(), name)
    elif cls is native.CachedFunction and not is_trusted(home_of(value)):
        values.add(f"{constant(native.cached_values)}({variable})", native.cached_values(value), name)
    elif not parts and native.is_native(cls):
        if not native.is_checkable(cls):
            return values.refuse(name)
        values.require(f"{variable} is {constant(value)}", name)
    for part in parts:
        values.add(f"{variable}.{part}", getattr(value, part), name)
    if cls not in _PARTS and cls not in COLLECTIONS:
        _attributes(values, variable, value, name)


def _attributes(values: Values, variable: str, value: Any, name: str) -> None:
    cls: Any = type(value)
    constant = values.source.constant
    library = attributes_read_by(cls)
    is_users = bool(library) or not is_trusted(home_of(cls)) or home_of(cls) == "types"
    _class_of(values, cls, name)
    if native.slots_of(cls):
        values.own(tables.slot_table(value, variable, constant), is_users, library)
    if (entries := tables.own_dict(value)) is not None:
        # A new attribute may hide one of the class's, or be what `hasattr` asks for.
        values.require(f"[*({variable}_ := {variable}.__dict__)] == {constant([*entries])}", name)
        table = tables.dict_table(entries, f"{variable}_", constant)
        table.hidden = values.ignored if issubclass(cls, torch.nn.Module) else ()
        values.own(table, is_users, library)
        if holds_items_as_attributes(cls):
            values.follow(table, entries.keys() - BOOKKEEPING)


def _collection(values: Values, variable: str, value: Any, name: str) -> None:
    if isinstance(value, numpy.ndarray) and (value.nbytes > MOST_ARRAY_BYTES or value.dtype.hasobject):
        return values.refuse(name)
    contents = contents_of(value)
    if len(contents) > MOST_LINES:
        return values.refuse(name)
    values.snapshot.keep(name, value)
    constant, is_plain = values.source.constant, type(value) in (*COLLECTIONS, collections.defaultdict)
    keys = contents[: len(contents) // 2] if hasattr(type(value), "keys") else []
    labels = [name] * (len(contents) - len(keys)) + [key if type(key) is str else name for key in keys]
    if not is_plain:
        listed = f"{constant(contents_of)}({variable})"
    elif keys and all(type(key) is str for key in keys):
        values.require(f"[*{variable}] == {constant(keys)}", name)
        listed, contents, labels = f"{variable}.values()", contents[len(keys) :], keys
    else:
        listed = f"*{variable}, *{variable}.values()" if keys else variable
    items = [f"{variable}_{at}" for at in range(len(contents))]
    values.write(f"[{', '.join(items)}] = {listed}", name)
    for item, each, label in zip(items, contents, labels, strict=True):
        values.add(item, each, label)
