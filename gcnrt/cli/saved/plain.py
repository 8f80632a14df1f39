"""A model's description as values that JSON can hold, and back. Nothing but the records below can come out of it."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

import torch
from torch import Tensor

from gcnrt.cli.inputs.edges import Edges
from gcnrt.cli.inputs.features import Features
from gcnrt.cli.inputs.nodes import Nodes
from gcnrt.cli.inputs.scaling import Scaling
from gcnrt.cli.inputs.schema import Graphs, Schema
from gcnrt.cli.objectives import Classes, Links, Properties, Quantities
from gcnrt.cli.recipes import Recipe
from gcnrt.datasets import Encoding

# Their names and fields are part of the stored format.
_TYPES = (Recipe, Schema, Features, Encoding, Scaling, Edges, Nodes, Graphs, Classes, Properties, Quantities, Links)
RECORDS: dict[str, Any] = {record.__name__: record for record in _TYPES}


def _inline(tensor: Tensor) -> Any:
    return tensor.tolist()


def to_plain(value: Any, store: Callable[[Tensor], Any] = _inline) -> Any:
    """`store` gives what stands for a tensor. By default that is its values, which must be int64 or float32."""
    if is_dataclass(value):
        return {type(value).__name__: {each.name: to_plain(getattr(value, each.name), store) for each in fields(value)}}
    if isinstance(value, Tensor):
        return {"tensor": store(value)}
    if isinstance(value, dict):
        return {"dict": {name: to_plain(each, store) for name, each in value.items()}}
    if isinstance(value, tuple):
        return {"tuple": to_plain(list(value), store)}
    return [to_plain(each, store) for each in value] if isinstance(value, list) else value


def from_plain(value: Any, fetch: Callable[[Any], Tensor] = torch.tensor) -> Any:
    if isinstance(value, list):
        return [from_plain(each, fetch) for each in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "tensor":
        return fetch(content)
    if kind == "tuple":
        return tuple(from_plain(content, fetch))
    members = {name: from_plain(each, fetch) for name, each in content.items()}
    return members if kind == "dict" else RECORDS[kind](**members)
