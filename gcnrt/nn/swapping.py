"""Turns the PyG layers of an existing model into gcnrt's."""

import copy
import functools
from collections.abc import Iterable
from typing import Any

import torch

from gcnrt._pyg import generate_methods
from gcnrt.choice import choose
from gcnrt.nn import compiled
from gcnrt.nn.layer import Layer
from gcnrt.nn.namesakes import namesake_of
from gcnrt.nn.pyg import HAS_PYG
from gcnrt.nn.reporting import (
    check_model,
    is_message_passing,
    replacement_for,
    standing_fallback_reason,
    unseen_graph_work,
)

if HAS_PYG:
    from gcnrt.nn.joining import join_relations

Excluded = str | type | torch.nn.Module


def accelerate(model: torch.nn.Module, exclude: Excluded | Iterable[Excluded] = (), strict: bool = False) -> Any:
    """Makes a model's PyG layers gcnrt's, in place, and returns the model.

    Only each layer's class changes. Its parameters, hooks and cache stay the same objects, so an optimiser made
    earlier still works. A user's subclass keeps every method that it overrides. Any other MessagePassing layer, PyG's
    or the user's, has its `propagate` compiled when it is called, where that is safe. The SAGEConv layers of a
    HeteroConv or of a `to_hetero` layer run all their relations together. `report` shows what came of it.

    Args:
        model: any module, or a single layer.
        exclude: what to leave alone, with all that is inside it: names as in `named_modules`, classes or modules.
        strict: raise, changing nothing, if a message-passing layer that is not excluded would run PyG's code
            whatever its input, or if a module scatters outside any layer. Whether messages can be traced is known
            only once they are sent.

    Raises:
        ValueError: for a name in `exclude` that the model lacks, and under `strict`.

    Example:
        >>> model = gcnrt.accelerate(torch_geometric.nn.GCN(16, 32, num_layers=2))
    """
    check_model(model)
    skipped = excluded_modules(model, exclude)
    layers = {name: each for name, each in model.named_modules() if is_message_passing(each) and each not in skipped}
    if strict:
        reasons = {name: standing_fallback_reason(swap(copy.copy(layer))) for name, layer in layers.items()}
        others = (each for each in model.named_modules() if not is_message_passing(each[1]) and each[1] not in skipped)
        reasons |= {name: unseen_graph_work(module) for name, module in others}
        if lines := [f"\n  {name or '(model)'}: {why}" for name, why in reasons.items() if why is not None]:
            raise ValueError(f"these layers cannot be sped up; exclude them, or pass strict=False:{''.join(lines)}")
    for layer in layers.values():
        swap(layer)
    if HAS_PYG:
        join_relations(model, skipped)
    return model


def excluded_modules(model: torch.nn.Module, exclude: Excluded | Iterable[Excluded]) -> set[torch.nn.Module]:
    named = dict(model.named_modules(remove_duplicate=False))
    roots: list[torch.nn.Module] = []
    for each in [exclude] if isinstance(exclude, (str, type, torch.nn.Module)) else exclude:
        if isinstance(each, type):
            classes = (each, *(theirs for theirs, ours in Layer.replacements.items() if ours is each))
            roots += [module for module in named.values() if issubclass(type(module), classes)]
        elif isinstance(each, torch.nn.Module):
            roots.append(each)
        elif each in named:
            roots.append(named[each])
        else:
            layers = ", ".join(repr(name) for name, module in named.items() if is_message_passing(module))
            raise ValueError(f"exclude has {each!r}, but the model has no such module. Its layers are: {layers}")
    return {module for root in roots for module in root.modules()}


def take_kernel_options(keywords: dict[str, Any]) -> tuple[Any, ...]:
    """Removes the keywords that PyG's constructors would refuse, and returns them checked, for `swap`."""
    options = keywords.pop("kernel", "auto"), keywords.pop("group_size", None), keywords.pop("threads_per_block", None)
    choose(*options)
    return () if options == ("auto", None, None) else options


def swap(layer: Any, kernel_options: tuple[Any, ...] = ()) -> Any:
    """Changes the class of one layer to ours, or else to one that compiles its message, and returns the layer."""
    cls: type = type(layer)
    if isinstance(layer, (Layer, compiled.Compiled)):
        return layer
    if replacement_for(cls) is None:
        if compiled.in_design(layer) is None:
            compiled.compile_layer(layer)
        return layer
    layer.__class__ = _accelerated_class(cls)
    generate_methods(layer)
    if kernel_options:
        layer._kernel_options = kernel_options
    return layer


class Swapped:
    """The first base of the class that a user's subclass of one of PyG's layers gets."""

    def __reduce_ex__(self: Any, protocol: Any) -> tuple[Any, ...]:
        return new_accelerated, (self._plain_class,), self.__getstate__()


@functools.cache
def _accelerated_class(cls: type) -> type:
    """For a user's subclass, a class that puts our layer between theirs and PyG's, where their `super()` finds it."""
    ours = replacement_for(cls)
    assert ours is not None
    return ours if cls in Layer.replacements else namesake_of(cls, (Swapped, cls, ours))


def new_accelerated(cls: type) -> Any:
    """An empty accelerated layer of a user's class. Pickles name this function, so it must stay where it is."""
    return object.__new__(_accelerated_class(cls))
