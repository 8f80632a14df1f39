"""The fused op `rgcn`: a reduction of x[source] @ weight[relation], by way of the (node, relation) pairs at one end."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.choice import Choice, choose, native_choice
from gcnrt.graph import Graph, edge_list, is_live, native_graph, scaled, with_weights
from gcnrt.graph.decision import Candidate, Decision
from gcnrt.graph.relations import SIDES, Pairs, Relations, can_count
from gcnrt.modes import is_eager, is_transforming
from gcnrt.ops.conv import conv
from gcnrt.ops.fused import FusedOp, Tensors, fused, stand_in
from gcnrt.ops.primitive import PLAIN_TENSORS, wide
from gcnrt.ops.propagation import LINEAR_REDUCTIONS, Propagation, aggregates_first
from gcnrt.ops.spmm import Sum
from gcnrt.ops.typed_gemm import heads_of, pair_offsets, typed_gemm


def rgcn(
    relations: Relations,
    x: Tensor,
    weight: Tensor,
    reduce: str,
    per_relation: bool,
    choice: Choice,
    mixture: Tensor | None = None,
    root: Tensor | None = None,
    bias: Tensor | None = None,
    side: str | None = None,
    edge_weight: Tensor | None = None,
) -> tuple[Tensor, Decision | None]:
    """(`aggregate_typed` of [sources, heads * in] features, plus x @ root and the bias; the analyzer's reason if any).

    With a [relations, B] `mixture`, the weight is B bases.
    """
    is_traced = torch.compiler.is_compiling() or isinstance(x.shape[0], torch.SymInt)
    if is_traced and edge_weight is None and reduce in LINEAR_REDUCTIONS and not is_transforming():
        edges = edge_list(relations.graph), relations.types, relations.graph.num_targets
        y = torch.ops.gcnrt.typed_sum.default(x, mix(mixture, weight), *edges, reduce, per_relation, side, *choice)
        return _with_root(y, x, root, bias), None
    sizes = weight.shape if mixture is None else (mixture.shape[0], *weight.shape[1:])
    key = sizes, weight.dtype, reduce, per_relation, choice, side
    op, decision = relations.keep(key, lambda: plan_rgcn(relations, *key))
    if edge_weight is not None:
        op = replace(op, edges=scaled(op.edges, edge_weight, op.reduce, wide(weight.dtype)))
    return op(x, weight, mixture, root, bias), decision


def project_pairs(pairs: Pairs, x: Tensor, weight: Tensor) -> Tensor:
    """x[pairs.nodes] @ weight[pairs.types]: [N, in] and [T, in, out] to [P, out].

    With a [T, H, in, out] weight, [N, H, in] gives [P, H, out], and [N, H * in] gives [P, H * out].
    """
    check_rows(x.shape[0], pairs.num_nodes)
    count, choice = weight.shape[0], choose()
    op = pairs.keep((count, choice), lambda: Rgcn(True, pairs.members, pair_offsets(pairs, count), None, "sum", choice))
    if x.dim() == 2:
        return op(x, weight)
    return op(x.flatten(1), weight).unflatten(1, (x.shape[1], weight.shape[-1]))


@dataclass(slots=True)
class Rgcn(FusedOp):
    """At the sources: multiply each pair, then reduce along `edges`. At the targets: reduce, multiply, then add up."""

    at_sources: bool
    members: Graph  # As in Pairs.
    offsets: Tensor  # Where each relation starts among the pairs.
    edges: Any  # A Graph. None leaves a row for each pair, at either end.
    reduce: str
    choice: Choice
    transposes_root: bool = False  # For a Linear's [out, in] weight.
    native: C.Rgcn | None = field(default=None, init=False)

    def __call__(
        self,
        x: Tensor,
        weight: Tensor,
        mixture: Tensor | None = None,
        root: Tensor | None = None,
        bias: Tensor | None = None,
    ) -> Tensor:
        if is_eager() and type(x) in PLAIN_TENSORS and type(weight) in PLAIN_TENSORS:
            if self.native or (self.reduce in LINEAR_REDUCTIONS and (self.edges is None or not is_live(self.edges))):
                return fused(self, x, weight, mixture, root, bias)
        return self.decomposed(x, weight, mixture, root, bias)

    def forward(self, *inputs: Any) -> tuple[Tensor, Tensors]:
        y, mixed, sums = (self.native or self._bind()).forward(*inputs)
        return y, (*inputs[:4], mixed, sums)

    def backward(self, grad_y: Tensor, saved: Tensors, wanted: Sequence[bool]) -> Tensors:
        return (self.native or self._bind()).backward(grad_y, *saved, wanted)  # type: ignore[call-arg]

    def decomposed(self, *inputs: Any) -> Tensor:
        x, weight, mixture, root, bias = inputs
        if self.at_sources:
            rows = Sum(self.members, False, self.choice).differentiably(x, transposed=True)
            y = typed_gemm(rows, mix(mixture, weight), None, self.offsets, None)
            y = y if self.edges is None else conv(Propagation(self.edges, self.reduce, self.choice), y)
        else:
            rows = conv(Propagation(self.edges, self.reduce, self.choice), x)
            y = typed_gemm(rows, mix(mixture, weight), None, self.offsets, None)
            y = conv(Propagation(self.members, "sum", self.choice), y)
        return _with_root(y, x, root.t() if self.transposes_root and root is not None else root, bias)

    def restored(self, grad_y: Tensor, saved: Tensors) -> Tensors:
        return *saved[:4], stand_in(grad_y, grad_y.shape[1])

    def _bind(self) -> C.Rgcn:
        edges = None if self.edges is None else native_graph(self.edges, self.reduce == "mean")
        pairs = native_graph(self.members), self.offsets, edge_list(self.members)[1]
        self.native = C.Rgcn(self.at_sources, edges, *pairs, self.transposes_root, native_choice(self.choice))
        return self.native


def mix(mixture: Tensor | None, bases: Tensor) -> Tensor:
    """[relations, B] @ [B, in, out]. With no mixture, the bases are the weight."""
    return bases if mixture is None else (mixture @ bases.flatten(1)).unflatten(1, bases.shape[1:])


def _with_root(y: Tensor, x: Tensor, root: Tensor | None, bias: Tensor | None) -> Tensor:
    y = y if root is None else y + x @ root
    return y if bias is None else y + bias


def plan_rgcn(
    relations: Relations,
    sizes: Sequence[int],
    dtype: torch.dtype,
    reduce: str,
    per_relation: bool,
    choice: Choice,
    side: str | None,
) -> tuple[Rgcn, Decision | None]:
    """The op for a weight of these sizes, and the analyzer's reason if the pairs were counted for it."""
    required, decision = required_side(reduce, per_relation), None
    if side is None and can_count(relations.types):
        decision = decide(relations, sizes, dtype, required)
        side = decision.kernel.removesuffix("_pairs")
    elif side is None:  # Uncounted, both sides have as many pairs, and only the widths differ.
        side = required or ("target" if aggregates_first(int(sizes[-2]), int(sizes[-1]), True) else "source")
    pairs = relations.pairs(side)
    edges = pairs.graph
    if reduce == "mean" and per_relation != (pairs.side == "target"):  # It is not the mean of a row of `edges`.
        shares, reduce = relations.mean_weights(per_relation, wide(dtype)), "sum"
        edges = pairs.keep(("mean", wide(dtype)), lambda: with_weights(pairs.graph, shares))
    return Rgcn(pairs.side == "source", pairs.members, pair_offsets(pairs, sizes[0]), edges, reduce, choice), decision


def required_side(reduce: str, per_relation: bool) -> str | None:
    """An extreme does not commute with the GEMM, and so leaves no choice."""
    return None if reduce in LINEAR_REDUCTIONS else "target" if per_relation else "source"


def decide(relations: Relations, sizes: Sequence[int], dtype: torch.dtype, required: str | None = None) -> Decision:
    """The side for a weight of these sizes, as the analyzer chooses it, or the side that is required."""
    graph, is_batch = relations.graph, relations.limit is not None and required != "source"
    counts = [graph.num_edges if is_batch and side == "source" else relations.pairs(side).count for side in SIDES]
    shape, device = (heads_of(sizes), sizes[-2], sizes[-1]), C.describe_device(graph.device)
    at_targets, estimates, reason = C.choose_typed_side(graph.num_edges, counts, shape, dtype, device)
    candidates = [
        Candidate(f"{side}_pairs", f"{count} pairs", None, None, estimate, None, 0.0, True)
        for side, count, estimate in zip(SIDES, counts, estimates, strict=True)
    ]
    if required or is_batch:
        side = required or "target"
        only, why = (
            candidates[SIDES.index(side)],
            "as a maximum or a minimum must" if required else "which came with the batch",
        )
        return Decision(only.kernel, f"Multiplies once for each of the {only.settings} at the {side}s, {why}.", (only,))
    chosen, other = candidates[::-1] if at_targets else candidates
    return Decision(chosen.kernel, reason, (chosen, other))


def check_rows(rows: int, nodes: int) -> None:
    """The GEMM gathers x's rows itself, so no aggregation has compared them with the graph."""
    if rows != nodes:
        raise (IndexError if rows < nodes else ValueError)(
            f"x has {rows} rows, but the graph has {nodes} nodes at that end of its edges. Do they belong "
            "together? A Graph made without num_nodes ends at its largest id"
        )
