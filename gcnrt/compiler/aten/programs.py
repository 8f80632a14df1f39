"""Compiles each region with the passes of `fuse`, and puts one call of its program in place of its operations."""

import math
import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from torch import Tensor, fx

from gcnrt.compiler.aten.effects import drop_unused, pure
from gcnrt.compiler.aten.graphs import Graphs
from gcnrt.compiler.aten.indices import End
from gcnrt.compiler.aten.markers import MARKERS
from gcnrt.compiler.aten.nodes import ORIGIN, hint_of, insert, size_of, value_of
from gcnrt.compiler.aten.perceptrons import Perceptron, find_perceptrons
from gcnrt.compiler.aten.regions import Region, find_regions
from gcnrt.compiler.aten.rows import EDGES, Given
from gcnrt.compiler.flow import Flow, Node, Place
from gcnrt.compiler.programs import Program, compile_flow
from gcnrt.compiler.runtime.given import typed
from gcnrt.compiler.target import target_of
from gcnrt.graph import Graph

PROGRAM = "gcnrt_program"  # Among the `meta` of a program's call.
SAVED = "gcnrt_saved"  # Likewise: for each argument it may save, by position, whether the code might not.
LENGTH = "gcnrt_length"  # Likewise, if it is a perceptron, which takes no graph: the size of its first dimension.
_DATA = {Place.SOURCE: "sources", Place.TARGET: "targets", Place.EDGE_TYPE: "edges"}
Ends = tuple[fx.Node, fx.Node, fx.Node | None]  # Markers that use the sources, the targets and the edges' types.


def rewrite_regions(graph: fx.Graph) -> None:
    rewriter = _Rewriter(graph)
    find_regions(graph, rewriter.close)
    drop_unused(graph)
    for perceptron in find_perceptrons(graph):
        rewriter.fuse(perceptron)
    drop_unused(graph)


@dataclass
class _Operands:
    """A flow's inputs, in the order in which its program takes them."""

    rows: list[Given]
    weights: list[Given]

    def saved_by(self, program: Program, start: int) -> dict[int, bool]:
        """See SAVED. `start` is the position of the first."""
        starts = {"input": start, "weight": start + len(self.rows)}
        return {starts[op] + key: needs_copy for (op, key), needs_copy in program.saved.items()}


class _Rewriter:
    def __init__(self, graph: fx.Graph) -> None:
        self._markers = [node for node in graph.nodes if node.target in MARKERS]
        self._position = {node: at for at, node in enumerate(graph.nodes)}
        self._graphs, self._programs = Graphs(), dict[Hashable, Program]()

    def close(self, region: Region, before: fx.Node) -> None:
        members, ends = set(region.members), self._ends(region, before)
        results = [each for each in (*region.values, *region.reductions) if not members.issuperset(each.users)]
        if ends is None or not results:
            return
        _settle_gathers(region, ends)
        outputs = [region.reductions.get(each) or region.values[each].node for each in results]
        statistics = [each for norm in region.norms for each in (norm.mean, norm.variance)]
        outputs += statistics
        flow = Flow(dict(enumerate(outputs)), [], size_of(ends[0].args[2]) == size_of(ends[1].args[2]), has_pairs=False)
        edges = value_of(ends[0].args[1])
        flow.target = target_of(
            edges.device, hint_of(edges.shape[0]), max(hint_of(end.args[2]) or 0 for end in ends[:2])
        )
        operands = _number_inputs(flow)
        program = self._compiled(flow, results[0].meta[ORIGIN].has_autocast)
        if region.ending is None and program.after.edge_bytes >= program.before.edge_bytes:
            return
        dims = [
            each.args[3] if each in region.reductions else region.values[each].shape.index(EDGES) for each in results
        ]
        wraps = [self._wraps(region, end) for end in ends if end is not None]
        graph = self._graphs.between(*ends[:2], (wraps[0], wraps[1]), before)
        types = (None, 0, False) if ends[2] is None else (*ends[2].args[1:3], wraps[2])
        tensors = [each.node for each in (*operands.rows, *operands.weights)]
        function = _caller(program, [each.dim for each in operands.rows], dims + [0] * len(statistics))
        values = [*map(value_of, results), *(edges.new_empty(each.shape, dtype=each.dtype) for each in statistics)]
        call = insert(before, function, graph, *types, *tensors, value=values)
        call.meta |= {PROGRAM: program, ORIGIN: (region.ending or results[-1]).meta[ORIGIN]}
        call.meta[SAVED] = operands.saved_by(program, start=1 + len(types))
        items = (insert(before, operator.getitem, call, at) for at in range(len(values)))
        for result in results:
            result.replace_all_uses_with(next(items), lambda user: user not in members)
        for norm in region.norms:
            norm.hand_over(before, next(items), next(items))

    def fuse(self, perceptron: Perceptron) -> None:
        """If the analyzer makes a network of it."""
        values, length, before = perceptron
        results = [each for each in values if not values.keys() >= each.users.keys()]
        flow = Flow({at: values[each].node for at, each in enumerate(results)}, [], False, False, has_graph=False)
        start = next(iter(values))
        flow.target = target_of(value_of(start).device, hint_of(value_of(start).shape[0]), None)
        operands = _number_inputs(flow)
        program = self._compiled(flow, start.meta[ORIGIN].has_autocast)
        if not program.after.primitives:
            return

        @pure
        def network(*tensors: Tensor) -> list[Tensor]:
            return list(program.run(None, (), (), tensors, tensors[len(operands.rows) :]).values())

        tensors = [each.node for each in (*operands.rows, *operands.weights)]
        call = insert(before, network, *tensors, value=[*map(value_of, results)])
        call.meta |= {
            PROGRAM: program,
            ORIGIN: start.meta[ORIGIN],
            SAVED: operands.saved_by(program, 0),
            LENGTH: length,
        }
        for at, result in enumerate(results):
            result.replace_all_uses_with(insert(before, operator.getitem, call, at), lambda user: user not in values)

    def _compiled(self, flow: Flow, has_autocast: bool) -> Program:
        """A repeated block is compiled once."""
        if (key := (_outline(flow), flow.target, has_autocast)) not in self._programs:
            self._programs[key] = compile_flow(flow, has_autocast)
        return self._programs[key]

    def _ends(self, region: Region, before: fx.Node) -> Ends | None:
        """None unless it has two. With one row of an `edge_index`, it borrows the other from a marker elsewhere."""
        used = {End.of(marker): marker for marker in (*region.gathers.values(), *filter(None, [region.ending]))}
        widest_first = sorted(used.values(), key=lambda each: -_row_size(each))
        known = [*widest_first, *(each for each in self._markers if self._is_counted(each, before))]
        targets = [region.ending] if region.ending else [*used.values()][::-1]
        pairs = [(other, each) for each in targets for other in known if End.of(each).is_beside(End.of(other))]
        if pairs and not region.ending:  # Row 1 holds the targets, as the later programs will have it.
            pairs[0] = pairs[0] if End.of(pairs[0][1]).ids.at else pairs[0][::-1]  # type: ignore[union-attr]
        pairs += [(other, each) for each in targets for end, other in used.items() if end.ids != End.of(each).ids]
        if not pairs:
            return None
        others = (marker for end, marker in used.items() if end not in map(End.of, pairs[0]) and type(end.count) is int)
        return *pairs[0], next(others, None)

    def _is_counted(self, marker: fx.Node, before: fx.Node) -> bool:
        """Whether the number of its rows is known by then."""
        count = marker.args[2]
        return not isinstance(count, fx.Node) or self._position[count] < self._position[before]

    def _wraps(self, region: Region, marker: fx.Node) -> bool:
        """Ids may be negative only if every use allows it."""
        uses = (marker, *region.gathers.values(), *region.reductions)
        return all(each.args[4] for each in uses if End.of(each) == End.of(marker))


def _row_size(marker: fx.Node) -> int:
    """One index may be used on tensors that are not known to be equally long. Only one of them can be an end."""
    return math.prod(hint_of(size) or 1 for at, size in enumerate(value_of(marker).shape) if at != marker.args[3])


def _settle_gathers(region: Region, ends: Ends) -> None:
    """A gather by any further index stays outside, and the flow is given its result."""
    places = {End.of(marker): place for marker, place in zip(ends, _DATA, strict=True) if marker is not None}
    for node, marker in region.gathers.items():
        if (place := places.get(End.of(marker))) is None:
            node.op, node.args, node.attrs = "input", (), {"of": "edges", "key": Given(marker, marker.args[3])}  # type: ignore[arg-type]
        else:
            node.attrs["origin"], node.args[0].place, node.args[0].attrs["of"] = place, place, _DATA[place]


def _number_inputs(flow: Flow) -> _Operands:
    """After this the flow refers to no node of the ATen graph."""
    found: dict[str, dict[Given, int]] = {"key": {}, "index": {}}
    for node in flow.nodes():
        if node.op in ("input", "weight"):
            numbers = found[name := "key" if node.op == "input" else "index"]
            node.attrs[name] = numbers.setdefault(node[name], len(numbers))
    return _Operands(list(found["key"]), list(found["index"]))


def _outline(flow: Flow) -> Hashable:
    numbers: dict[Node, int] = {node: at for at, node in enumerate(flow.nodes())}
    rows = [(n.op, [*map(numbers.get, n.args)], n.place, n.shape, n.dtype, n.attrs, n.line) for n in numbers]
    return repr((rows, [*map(numbers.get, flow.outputs.values())], flow.is_square, flow.has_graph))


def _caller(program: Program, dims: list[Any], result_dims: list[Any]) -> Callable[..., list[Tensor]]:
    """A program has its rows in front. These are the dimensions in which the user's tensors have them."""

    @pure
    def edge_program(graph: Graph, types: Tensor | None, count: int, wraps: bool, *tensors: Tensor) -> list[Tensor]:
        rows = [x.movedim(dim, 0) if dim else x for x, dim in zip(tensors, dims, strict=False)]
        graph = graph if types is None else typed(graph, types, count, wraps)
        results = program.run(graph, rows, rows, rows, tensors[len(dims) :]).values()
        return [y.movedim(0, dim).contiguous() if dim else y for y, dim in zip(results, result_dims, strict=True)]

    return edge_program
