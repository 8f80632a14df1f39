"""Tensors inside tuples, lists, dicts, dataclasses and PyG's Data."""

import copy
import dataclasses
from collections.abc import Callable, Hashable
from types import SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor

from gcnrt._pyg import is_data, values_of

SCALARS = (bool, int, float, complex, str, bytes, type(None), np.generic)
_PRIVATE = {bool, int, float, str, tuple}


def fields_of(value: Any) -> list[dict[Any, Any]] | None:
    """The dicts in which a record keeps its values, or None if it is not a record."""
    if isinstance(value, dict):  # A subclass may keep attributes too, or serve its items as such.
        return [value, vars(value)] if type(value).__dictoffset__ and vars(value) else [value]
    if isinstance(value, SimpleNamespace) or (dataclasses.is_dataclass(type(value)) and hasattr(value, "__dict__")):
        return [vars(value)]
    if is_data(value):
        return [values_of(store) for store in value.stores]
    return None


def describe(value: Any, describe_leaf: Callable[[Any], Hashable], classes: set[type] | None = None) -> Hashable:
    """Equal for two nests of the same form and scalars.

    `describe_leaf` is given tensors and unknown objects. `classes` gains those of the containers.
    """
    if isinstance(value, Tensor):
        return describe_leaf(value)
    if isinstance(value, SCALARS):
        return value.__class__.__name__, value
    fields = fields_of(value)
    if fields is None and (not isinstance(value, (tuple, list)) or (type(value).__dictoffset__ and vars(value))):
        return describe_leaf(value)
    if classes is not None:
        classes.add(type(value))
    if fields is None:
        return type(value), *[describe(item, describe_leaf, classes) for item in value]
    items = [(key, describe(item, describe_leaf, classes)) for field in fields for key, item in field.items()]
    # PyG's stores keep their node or edge type beside their values, and any attribute that starts with an underscore.
    stores = value.stores if hasattr(type(value), "stores") else ()
    private = [
        (key, each if type(each) in _PRIVATE else id(each))  # A tensor there gets no buffer.
        for store in stores
        for key, each in vars(store).items()
        if type(each) in _PRIVATE or type(each) is Tensor
    ]
    return type(value), *private, *items


def map_tensors(value: Any, change: Callable[[Tensor], Tensor], copies: bool = False) -> Any:
    """The nest with each tensor changed. Without `copies`, a part in which nothing changes is shared."""
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, (tuple, list)):
        items = [map_tensors(item, change, copies) for item in value]
        if not copies and all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    fields = fields_of(value)
    result = copy.copy(value) if copies and fields is not None else value
    for index, field in enumerate(fields or ()):
        for key, item in field.items():
            if (changed := map_tensors(item, change, copies)) is not item:
                result = copy.copy(value) if result is value else result
                (fields_of(result) or [])[index][key] = changed
    return result


def tensors_in(value: Any) -> list[Tensor]:
    found: list[Tensor] = []

    def note(tensor: Tensor) -> Tensor:
        found.append(tensor)
        return tensor

    map_tensors(value, note)
    return found
