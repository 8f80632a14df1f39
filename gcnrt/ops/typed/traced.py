"""A whole typed sum as one operator, for torch.compile and export.

Traced step by step, it would sort the edges on every call. This operator finds the pairs of earlier calls instead, by
checksums, because under a compiler a tensor's identity says nothing of its contents.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from gcnrt.choice import Choice
from gcnrt.graph import edge_list
from gcnrt.graph.access import lasting
from gcnrt.graph.graph import Graph
from gcnrt.graph.identity import stamps_of
from gcnrt.graph.inputs import check_one_of
from gcnrt.graph.relations import Relations, can_count
from gcnrt.modes import is_transforming
from gcnrt.ops.typed.routes import Route, route_for
from gcnrt.ops.typed.rules import heads_of

_MOST_RECENT = 32
_REDUCTIONS = ("sum", "mean")


class _Recent(NamedTuple):
    storage: StorageWeakRef  # Of the edges that it was last found for; it goes at the first look-up after they do.
    relations: Relations


_recent: dict[Any, _Recent] = {}  # The latest is last. It has no lock, which a forked child could inherit closed.


def _find_relations(edge_index: Tensor, counts: tuple[int, int], edge_type: Tensor) -> Relations:
    def build() -> Relations:
        return lasting(lambda: Relations(Graph(edge_index, counts), edge_type))

    if not can_count(edge_index):
        return build()
    key = *stamps_of([edge_index, edge_type]), counts
    found = _recent.pop(key, None)
    for age, (other, each) in enumerate([*_recent.items()][::-1], 1):
        if age >= _MOST_RECENT or each.storage.expired():
            _recent.pop(other, None)
    relations = build() if found is None else found.relations
    _recent[key] = _Recent(StorageWeakRef(edge_index.untyped_storage()), relations)
    return relations


def _route(x: Tensor, weight: Tensor, edge_index: Tensor, edge_type: Tensor, targets: int, *options: Any) -> Route:
    reduce, per_relation, side, *choice = options
    check_one_of("reduce", reduce, _REDUCTIONS)
    relations = _find_relations(edge_index, (x.shape[0], targets), edge_type)
    return route_for(relations, weight, reduce, per_relation, Choice(*choice), side)[0]


def _forward(x: Tensor, weight: Tensor, *others: Any) -> Tensor:
    with torch.no_grad():
        return _route(x, weight, *others)(x, weight)


def _backward(gradient: Tensor, wanted: list[bool], x: Tensor, weight: Tensor, *others: Any) -> list[Tensor]:
    with torch.no_grad():
        gradients = _route(x, weight, *others).final_gradients(x, weight, gradient, wanted)
    return [
        each.contiguous() for each, is_wanted in zip(gradients, wanted, strict=True) if each is not None and is_wanted
    ]


def _fake_forward(x: Tensor, weight: Tensor, edge_index: Tensor, edge_type: Tensor, targets: int, *_: Any) -> Tensor:
    return x.new_empty(targets, heads_of(weight.shape) * weight.shape[-1])


def _fake_backward(gradient: Tensor, wanted: list[bool], *args: Any) -> list[Tensor]:
    return [each.new_empty(each.shape) for each, is_wanted in zip(args, wanted, strict=False) if is_wanted]


def _keep(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:4])
    ctx.constants = inputs[4:]


def _differentiate(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    wanted = ctx.needs_input_grad[:2]
    found = iter(torch.ops.gcnrt.typed_sum_backward.default(gradient, wanted, *ctx.saved_tensors, *ctx.constants))
    return *(next(found) if is_wanted else None for is_wanted in wanted), None, None, *[None] * len(ctx.constants)


def _refuse_second_derivative(ctx: Any, *gradients: Any) -> None:
    raise RuntimeError("a compiled or exported typed sum has no second derivative; run the model itself for that")


_ARGUMENTS = (
    "Tensor x, Tensor weight, Tensor edge_index, Tensor edge_type, SymInt targets, str reduce, bool per_relation, "
    "str? side, str kernel, int group_size, int threads_per_block, bool portable, bool exact"
)
_library = torch.library.Library("gcnrt", "FRAGMENT")
for _name, _signature, _run, _fake in (
    ("typed_sum", f"({_ARGUMENTS}) -> Tensor", _forward, _fake_forward),
    ("typed_sum_backward", f"(Tensor gradient, bool[] wanted, {_ARGUMENTS}) -> Tensor[]", _backward, _fake_backward),
):
    _library.define(_name + _signature, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.cudagraph_unsafe))
    _library.impl(_name, _run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"gcnrt::{_name}", _fake, lib=_library)
torch.library.register_autograd("gcnrt::typed_sum", _differentiate, setup_context=_keep, lib=_library)
torch.library.register_autograd("gcnrt::typed_sum_backward", _refuse_second_derivative, lib=_library)


def is_traced_whole(reduce: str) -> bool:
    return torch.compiler.is_compiling() and reduce in _REDUCTIONS and not is_transforming()


def typed_sum(
    relations: Relations, x: Tensor, weight: Tensor, reduce: str, per_relation: bool, choice: Choice, side: str | None
) -> Tensor:
    graph = relations.graph
    edges = edge_list(graph), relations.types, graph.num_targets
    return torch.ops.gcnrt.typed_sum.default(x, weight, *edges, reduce, per_relation, side, *choice)
