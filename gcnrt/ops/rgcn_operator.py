"""`rgcn` as one operator, for torch.compile and export.

Its decomposition would sort the edges on every call. This operator finds the pairs of earlier calls instead, by
checksums, because under a compiler a tensor's identity says nothing of its contents.
"""

import weakref
from typing import Any

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.choice import Choice
from gcnrt.graph.cache import graph_of
from gcnrt.graph.graph import Graph, lasting
from gcnrt.graph.identity import IdentityCache, stamps_of
from gcnrt.graph.inputs import check_one_of
from gcnrt.graph.relations import Relations, can_count, relations_of
from gcnrt.ops.fused import gradients_of, is_differentiated
from gcnrt.ops.propagation import LINEAR_REDUCTIONS
from gcnrt.ops.rgcn import Rgcn, plan_rgcn
from gcnrt.ops.typed_gemm import heads_of

_by_contents: "weakref.WeakValueDictionary[Any, Relations]" = weakref.WeakValueDictionary()
_recent: IdentityCache[Relations] = IdentityCache(C.Budget(variants=1, values=32))  # It keeps those alive.


def _find_relations(edge_index: Tensor, counts: tuple[int, int], edge_type: Tensor) -> Relations:
    def build() -> Relations:
        return lasting(lambda: Relations(Graph(edge_index, counts), edge_type))

    if not can_count(edge_index):
        return relations_of(graph_of(edge_index, counts), edge_type)  # The layers of one recording share them.
    key = *stamps_of([edge_index, edge_type]), counts
    relations = _by_contents.get(key) or _by_contents.setdefault(key, build())
    _recent.keep_beside(edge_index, relations)
    return relations


def _op(x: Tensor, weight: Tensor, edge_index: Tensor, edge_type: Tensor, targets: int, *options: Any) -> Rgcn:
    reduce, per_relation, side, *choice = options
    check_one_of("reduce", reduce, LINEAR_REDUCTIONS)
    relations = _find_relations(edge_index, (x.shape[0], targets), edge_type)
    key = weight.shape, weight.dtype, reduce, per_relation, Choice(*choice), side
    return relations.keep(key, lambda: plan_rgcn(relations, *key))[0]


def _forward(x: Tensor, weight: Tensor, *others: Any) -> Tensor:
    return _op(x, weight, *others).forward(x, weight, None, None, None)[0]


def _backward(grad_y: Tensor, wanted: list[bool], x: Tensor, weight: Tensor, *others: Any) -> list[Tensor]:
    grads = _op(x, weight, *others).backward(grad_y, (x, weight, *[None] * 4), (*wanted, False, False, False))
    return [grad.contiguous() for grad in grads if grad is not None]


def _fake_forward(x: Tensor, weight: Tensor, edge_index: Tensor, edge_type: Tensor, targets: int, *_: Any) -> Tensor:
    return x.new_empty(targets, heads_of(weight.shape) * weight.shape[-1])


def _fake_backward(grad_y: Tensor, wanted: list[bool], *args: Any) -> list[Tensor]:
    return [each.new_empty(each.shape) for each, is_wanted in zip(args, wanted, strict=False) if is_wanted]


def _keep(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:4])
    ctx.constants = inputs[4:]


def _differentiate(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:
    args, wanted = (*ctx.saved_tensors, *ctx.constants), ctx.needs_input_grad[:2]
    if is_differentiated(grad_y):
        grads = gradients_of(_op(*args).decomposed, (*args[:2], None, None, None), wanted, grad_y)
    else:
        found = iter(torch.ops.gcnrt.typed_sum_backward.default(grad_y, wanted, *args))
        grads = [next(found) if wants else None for wants in wanted]
    return *grads, *[None] * (len(args) - 2)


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
