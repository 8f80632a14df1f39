"""Runs the SAGEConv layers of several relations together, where nobody could tell."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gcnrt._compat import CHILDREN, PARAMETERS, has_hooks, is_autocast
from gcnrt._native import C
from gcnrt.choice import choose
from gcnrt.graph.cache import graphs_of_batch
from gcnrt.graph.decision import from_native
from gcnrt.graph.joint import Schema, joint_graph, joint_graph_of_batch, packing_for
from gcnrt.graph.leading import rows_in_use
from gcnrt.modes import is_eager
from gcnrt.nn import fallback
from gcnrt.nn.conv.sage_conv import SAGEConv
from gcnrt.nn.edges import REVERSED
from gcnrt.nn.layer import LAST_CALL
from gcnrt.nn.linear_maps import is_bare, unshared
from gcnrt.nn.shared_roots import sharing_roots
from gcnrt.ops.conv import conv
from gcnrt.ops.fused import Parts, fused
from gcnrt.ops.primitive import PLAIN_TENSORS, as_type, wide
from gcnrt.ops.propagation import LINEAR_REDUCTIONS, Propagation
from gcnrt.ops.slot_linear import SlotLinear

FREE_ROWS = 1 << 18  # Projecting this many rows takes no longer than launching one relation's kernels.


class _Wiring(NamedTuple):
    """As in `Schema`."""

    sources: tuple[int, ...]
    outputs: tuple[int, ...]
    roots: tuple[int, ...]


class JointCall(NamedTuple):
    """What `report` shows for each of the layers."""

    decision: Any  # The native one.
    relations: int

    @property
    def kernel(self) -> str:
        return from_native(self.decision).kernel

    @property
    def reason(self) -> str:
        return f"Ran as one of {self.relations} relations in one aggregation. {from_native(self.decision).reason}"


def convolve_together(
    layers: Sequence[Any], features: Sequence[Any], edges: Sequence[Any], outputs: Sequence[int]
) -> Any:
    """Sums of layer(x, edge_index) over the relations, or None if those must run one by one.

    `outputs` says which sum each relation joins, numbered from 0 as they first appear.
    """
    if not is_eager() or fallback.in_torch() or len(layers) < 2 or (traced := _trace(features, outputs)) is None:
        return None
    xs, wiring = traced
    if not _are_plain(xs, edges):
        return None
    reductions = [_linear_reduction(layer) for layer in layers]
    if None in reductions or len({layer._kernel_options for layer in layers}) > 1:
        return None
    if (found := _parameters(layers, wiring, xs)) is None or (dtype := _gemm_type(xs, found[0][0])) is None:
        return None
    schema = Schema(wiring.sources, wiring.outputs, tuple(each == "mean" for each in reductions), wiring.roots)
    return C.ahead_of_checks(_run, layers, schema, xs, edges, *found, dtype)


def _run(
    layers: Sequence[Any],
    schema: Schema,
    xs: list[Tensor],
    edges: Sequence[Tensor],
    parameters: list[Tensor],
    biased: tuple[bool, ...],
    dtype: torch.dtype,
) -> Any:
    xs = [x if at in schema.roots else unshared(x) for at, x in enumerate(xs)]
    nodes, choice = tuple([x.shape[0] for x in xs]), choose(*layers[0]._kernel_options)
    rows = [nodes[root] for root in schema.roots]
    counts = [(nodes[source], rows[output]) for source, output in zip(schema.sources, schema.outputs, strict=True)]
    if (graphs := graphs_of_batch(edges, counts)) is None:
        graph = joint_graph(schema, edges, nodes, wide(dtype)) if _is_thrifty(counts, edges) else None
    elif _is_thrifty([(each.num_sources, (rows_in_use(each) or each).num_targets) for each in graphs], edges):
        graph = joint_graph_of_batch(schema, graphs, nodes, wide(dtype))
    else:
        return sharing_roots(layers, schema, xs, graphs, choice)
    if graph is None or (packing := packing_for(schema, xs, biased)) is None:
        return None
    linear = SlotLinear(packing, graph, parameters[0].shape[0], Parts(rows))
    slots = fused(linear, *[as_type(x, dtype) for x in xs], *parameters)
    sums = linear.parts.of(conv(Propagation(graph, "sum", choice), slots))
    call = JointCall(C.last_decision(), len(layers))
    for layer in layers:
        layer.__dict__[LAST_CALL] = call
    return sums


def _trace(features: Sequence[Any], outputs: Sequence[int]) -> tuple[list[Any], _Wiring] | None:
    """Each different tensor counts as a node type. None if the relations of one sum have different targets."""
    pairs = [x if isinstance(x, (tuple, list)) and len(x) == 2 else (x, x) for x in features]
    xs = {id(x): x for pair in pairs for x in pair}
    types = {identity: number for number, identity in enumerate(xs)}
    roots: dict[int, int] = {}
    for (_, x), output in zip(pairs, outputs, strict=True):
        if roots.setdefault(output, types[id(x)]) != types[id(x)]:
            return None
    return [*xs.values()], _Wiring(tuple(types[id(x)] for x, _ in pairs), tuple(outputs), tuple(roots.values()))


def _are_plain(xs: Sequence[Any], edges: Sequence[Any]) -> bool:
    if not all(type(x) in PLAIN_TENSORS and fallback.in_features(x, 0, False) is None and x.shape[1] for x in xs):
        return False
    device = xs[0].device
    return all(x.device == device for x in xs) and all(_is_edge_list(each, device) for each in edges)


def _is_edge_list(edges: Any, device: torch.device) -> bool:
    if type(edges) is not Tensor or edges.layout != torch.strided or edges.device != device:
        return False
    return edges.dtype in (torch.int64, torch.int32) and edges.dim() == 2 and edges.shape[0] == 2


def _is_thrifty(counts: Sequence[tuple[int, int]], edges: Sequence[Tensor]) -> bool:
    """Together, every relation projects all its sources. One by one, it could project its targets instead."""
    sources, targets = map(sum, zip(*counts, strict=True))
    return sources <= FREE_ROWS + 2 * targets + sum(each.shape[1] for each in edges) // 4


def _linear_reduction(layer: Any) -> str | None:
    """The layer's sum or mean, if the layer is no more than that and two linear maps."""
    if type(layer).forward is not SAGEConv.forward or has_hooks(layer) or fallback.in_layer(layer):
        return None
    state = layer.__dict__
    modules = state[CHILDREN]
    if state["project"] or state["normalize"] or not state["root_weight"] or state["flow"] == REVERSED:
        return None
    aggregation = modules["aggr_module"]
    reduction = fallback.REDUCTIONS.get(type(aggregation))
    if reduction not in LINEAR_REDUCTIONS or has_hooks(aggregation) or state["node_dim"] not in (0, -2):
        return None
    return reduction if is_bare(modules["lin_l"]) and is_bare(modules["lin_r"]) else None


def _parameters(layers: Sequence[Any], wiring: _Wiring, xs: Sequence[Tensor]) -> tuple[list[Tensor], Any] | None:
    """(them in the order of `packing_for`, which relations have a bias), if all fit and give one width."""
    parameters, biased, widths, first = [], [], [x.shape[1] for x in xs], layers[0].lin_l.weight
    width, dtype, device = first.shape[0], first.dtype, xs[0].device
    for layer, source, output in zip(layers, wiring.sources, wiring.outputs, strict=True):
        modules = layer.__dict__[CHILDREN]
        near, root = modules["lin_l"].__dict__[PARAMETERS], modules["lin_r"].__dict__[PARAMETERS]
        own = [near.get("weight"), root.get("weight"), near.get("bias")]
        if "bias" not in near or root.get("bias", True) is not None or own[0] is None or own[1] is None:
            return None
        if own[0].shape != (width, widths[source]) or own[1].shape != (width, widths[wiring.roots[output]]):
            return None
        biased.append(own[2] is not None)
        parameters += own[: 2 + biased[-1]]
    are_alike = all(
        type(each) in PLAIN_TENSORS and each.dtype == dtype and each.device == device for each in parameters
    )
    return (parameters, tuple(biased)) if are_alike and width else None


def _gemm_type(xs: Sequence[Tensor], weight: Tensor) -> torch.dtype | None:
    """The type in which torch would multiply them, or None if it would not."""
    types, place = {weight.dtype, *(x.dtype for x in xs)}, weight.device.type
    if is_autocast() and torch.is_autocast_enabled(place) and torch.float64 not in types:
        return torch.get_autocast_dtype(place)
    return weight.dtype if len(types) == 1 else None
