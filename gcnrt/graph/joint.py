"""All relations of a heterogeneous SAGE layer as one weighted graph.

Each node's features are projected into several *slots*: one for each relation that its type sends along, and one for
each output that it is the root of. The graph sums, into each row of each output, the slots that reach it.
"""

import functools
import itertools
import weakref
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gcnrt.graph.cache import graphs, may_cache
from gcnrt.graph.graph import Graph, is_recording, lasting
from gcnrt.graph.identity import queue_stamps
from gcnrt.graph.ready import Part, join, joined_once

_MOST_PACKINGS = 256


class Schema(NamedTuple):
    """Node types, relations and outputs are numbered from 0."""

    sources: tuple[int, ...]  # Of each relation: a node type.
    outputs: tuple[int, ...]  # Of each relation: the output that it is added to.
    means: tuple[bool, ...]  # Of each relation: whether it takes the mean, and not the sum.
    roots: tuple[int, ...]  # Of each output: the node type of its rows.


class Slots(NamedTuple):
    counts: tuple[int, ...]  # Of each node type.
    of_relations: tuple[int, ...]
    of_outputs: tuple[int, ...]


@functools.lru_cache(256)
def _slots_of(schema: Schema) -> Slots:
    owners = schema.sources + schema.roots
    slots = tuple(owners[:at].count(owner) for at, owner in enumerate(owners))
    counts = tuple(map(owners.count, range(max(owners) + 1)))
    return Slots(counts, slots[: len(schema.sources)], slots[len(schema.sources) :])


class Packing(NamedTuple):
    """Sums the parameters, end to end and cut into rows as wide as the output, into a weight and a bias by type."""

    graph: Graph
    sizes: list[int]  # In rows, of each type's weight and then its bias.
    slots: tuple[int, ...]  # How many each type has.
    roots: list[tuple[int, int]]  # Of each output: the type and the slot.
    outputs: list[int]  # That each parameter serves.
    types: list[int]  # Whose features each parameter meets.


_packings: dict[Hashable, Packing] = {}


def packing_for(schema: Schema, xs: Sequence[Tensor], biased: tuple[bool, ...]) -> Packing | None:
    """For parameters in the order: each relation's weight, root weight and any bias. None if it cannot be built now."""
    key = schema, tuple(x.shape[1] for x in xs), biased, xs[0].device
    if key not in _packings:
        if is_recording(xs[0]):
            return None
        if len(_packings) == _MOST_PACKINGS:
            _packings.clear()
        with torch.inference_mode(False):
            _packings[key] = _build_packing(*key)
    return _packings[key]


def _build_packing(schema: Schema, widths: tuple[int, ...], biased: tuple[bool, ...], device: torch.device) -> Packing:
    slots = _slots_of(schema)
    roots = list(zip(schema.roots, slots.of_outputs, strict=True))
    sizes = [size for count, width in zip(slots.counts, widths, strict=True) for size in (count * width, count)]
    parts = torch.arange(sum(sizes), device=device).split(sizes)
    weights = [part.view(count, -1) for part, count in zip(parts[::2], slots.counts, strict=True)]
    targets, outputs, types = [], [], []
    for source, output, slot, has_bias in zip(schema.sources, schema.outputs, slots.of_relations, biased, strict=True):
        root, root_slot = roots[output]
        own = [weights[source][slot], weights[root][root_slot], parts[2 * root + 1][root_slot, None]][: 2 + has_bias]
        targets += own
        outputs += [output] * len(own)
        types += [source, root, root][: len(own)]
    target = torch.cat(targets)
    graph = Graph(torch.stack([torch.arange(len(target), device=device), target]), (len(target), sum(sizes)))
    return Packing(graph, sizes, slots.counts, roots, outputs, types)


def joint_graph(schema: Schema, edges: Sequence[Tensor], nodes: tuple[int, ...], dtype: torch.dtype) -> Graph | None:
    """From the slots of `nodes` nodes of each type to the outputs' rows, with weights of this type.

    It is found again while the edges are unchanged. None if it would have to be built while a CUDA graph is recorded.
    """

    def build() -> Graph:
        return lasting(lambda: _build(schema, edges, nodes, dtype))

    if not may_cache(edges[0]):
        return None if is_recording(edges[0]) else build()
    # The splits of a data set may share their first relation.
    stamps, key = queue_stamps(*edges), (*map(weakref.ref, edges), schema, nodes, dtype)
    return graphs.peek(edges[0], stamps, key) if is_recording(edges[0]) else graphs.get(edges[0], stamps, key, build)


def joint_graph_of_batch(schema: Schema, parts: Sequence[Graph], nodes: tuple[int, ...], dtype: torch.dtype) -> Graph:
    """The same of each relation's Graph, with no check, sort or synchronisation."""

    def build() -> Graph:
        layout = _layout(schema, nodes)
        own = [*parts, *layout.rows]
        places = zip(own, layout.first_slots, layout.strides, layout.first_rows, layout.means, strict=True)
        graph, is_mean, degrees = join([*map(Part._make, places)], *layout.counts)
        return graph._with_weights(degrees.pow_(is_mean).to(dtype).reciprocal_()) if any(schema.means) else graph

    return joined_once(parts, (schema, nodes, dtype), build)


class _Layout(NamedTuple):
    """The lists go on after the relations: an output's root is one more, with an edge from each node to itself."""

    counts: tuple[int, int]  # The graph's sources and targets.
    rows: list[int]  # Of each output.
    first_slots: list[int]
    strides: list[int]
    first_rows: list[int]
    means: list[bool]


def _layout(schema: Schema, nodes: tuple[int, ...]) -> _Layout:
    slots, rows, sources = _slots_of(schema), [nodes[root] for root in schema.roots], schema.sources + schema.roots
    first_slots = [0, *itertools.accumulate(count * each for count, each in zip(nodes, slots.counts, strict=True))]
    first_rows = [0, *itertools.accumulate(rows)]
    return _Layout(
        (first_slots[-1], first_rows[-1]),
        rows,
        [first_slots[kind] + slot for kind, slot in zip(sources, slots.of_relations + slots.of_outputs, strict=True)],
        [slots.counts[kind] for kind in sources],
        [first_rows[output] for output in schema.outputs] + first_rows[:-1],
        [*schema.means, *[False] * len(rows)],
    )


def _build(schema: Schema, edges: Sequence[Tensor], nodes: tuple[int, ...], dtype: torch.dtype) -> Graph:
    """The same few launches and one synchronisation, however many relations there are."""
    layout, device = _layout(schema, nodes), edges[0].device
    own = torch.arange(max(layout.rows), device=device).expand(2, -1)
    lists = [*edges, *(own[:, :count] for count in layout.rows)]
    targets = [layout.rows[output] for output in schema.outputs] + layout.rows
    first_degrees = [0, *itertools.accumulate(targets)]
    facts: dict[str, Any] = {
        "edges": [each.shape[1] for each in lists],
        "sources": [nodes[source] for source in schema.sources + schema.roots],
        "targets": targets,
        "stride": layout.strides,
        "slot": layout.first_slots,
        "row": layout.first_rows,
        "degree": first_degrees[:-1],
        "mean": layout.means,
    }
    table = dict(
        zip(facts, torch.tensor([*facts.values()]).to(device, non_blocking=device.type == "cuda"), strict=True)
    )
    source, target = torch.cat(lists, 1)
    relation = torch.repeat_interleave(table["edges"], output_size=len(source))
    fits = (source >= 0) & (source < table["sources"][relation]) & (target >= 0) & (target < table["targets"][relation])
    ends = torch.stack([source * table["stride"][relation] + table["slot"][relation], target + table["row"][relation]])
    try:
        graph = Graph(ends.where(fits, -1), layout.counts)
    except IndexError as error:
        raise _first_error(edges, facts["sources"], facts["targets"]) or error from None
    if not any(schema.means):
        return graph
    place, is_mean = target + table["degree"][relation], table["mean"][relation]
    degrees = place.new_zeros(first_degrees[-1]).index_add_(0, place, is_mean)
    return graph._with_weights(degrees[place].clamp_(min=1).to(dtype).reciprocal_())


def _first_error(edges: Sequence[Tensor], sources: list[int], targets: list[int]) -> IndexError | None:
    """The error in the terms of its own relation."""
    for number, (edge_index, *counts) in enumerate(zip(edges, sources, targets, strict=False)):
        try:
            Graph(edge_index, (counts[0], counts[1]))
        except IndexError as error:
            return IndexError(f"in relation {number} of the layer, counted from 0: {error}")
    return None
