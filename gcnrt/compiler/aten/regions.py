"""Groups the work on each graph's edges into regions, each of which becomes one program.

A region grows from gathers, through work on rows, to reductions. It ends as soon as anything else reads one of its
values, so its program can run just before that reader, and nothing else moves.
"""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from torch import fx

from gcnrt._dynamo import enter_autocast, exit_autocast
from gcnrt.compiler import build
from gcnrt.compiler.annotate.step import Value
from gcnrt.compiler.aten.deferred import Deferred
from gcnrt.compiler.aten.effects import Writes, is_barrier, is_pure
from gcnrt.compiler.aten.indices import End
from gcnrt.compiler.aten.markers import gather_rows, reduce_rows, softmax_rows
from gcnrt.compiler.aten.nodes import ORIGIN, Size, calls, first, hint_of, name_of, shape_of, value_of
from gcnrt.compiler.aten.norms import Norm, is_training_norm, read_norm
from gcnrt.compiler.aten.rows import EDGES, Rows, given
from gcnrt.compiler.flow import VIEWS, Node, Place
from gcnrt.compiler.target import target_of

# Work that leaves the edges is done for every node, which does not pay if few of them are read.
MOST_NODES_FOR_AN_EDGE = 8


@dataclass(eq=False)
class Region:
    length: Size  # The number of edges.
    values: dict[fx.Node, Value] = field(default_factory=dict)  # Of the operations on edges.
    reductions: dict[fx.Node, Node] = field(default_factory=dict)
    gathers: dict[Node, fx.Node] = field(default_factory=dict)  # The marker of each broadcast.
    ending: fx.Node | None = None  # A reduction or softmax. All of them have its index, which is the targets'.
    others: list[fx.Node] = field(default_factory=list)  # Calls whose several results are among the values.
    norms: list[Norm] = field(default_factory=list)

    @property
    def members(self) -> list[fx.Node]:
        return [*self.values, *self.reductions, *self.others]

    def absorb(self, other: "Region") -> None:
        self.values |= other.values
        self.reductions |= other.reductions
        self.gathers |= other.gathers
        self.norms += other.norms
        self.ending, self.others = self.ending or other.ending, self.others + other.others


def find_regions(graph: fx.Graph, close: Callable[[Region, fx.Node], None]) -> None:
    """Calls `close` with each region and the first node that needs it. That may replace the region's members."""
    finder = _Finder(graph, close)
    for node in list(graph.nodes):
        finder.visit(node)


def escapes(node: fx.Node) -> bool:
    """Whether the user may ask for a gradient at it, so that later work must really be computed from it."""
    return any(user.op == "output" or is_barrier(user) for user in node.users)


class _Finder:
    def __init__(self, graph: fx.Graph, close: Callable[[Region, fx.Node], None]) -> None:
        self._rows, self._writes, self._on_close = Rows(graph), Writes(graph), close
        self._open: dict[fx.Node, Region] = {}  # By member.
        self._gathered: dict[fx.Node, Size] = {}  # Gathers and their views, which each region reads for itself.
        self._deferred = Deferred()

    def visit(self, node: fx.Node) -> None:
        if is_barrier(node) or node.op == "output":
            self._close(list(self._open), node)
            self._deferred = Deferred()
            if node.target not in (enter_autocast, exit_autocast):
                self._gathered.clear()
        elif node not in self._open:
            self._close(
                [each for each in node.all_input_nodes if each in self._open and each.target is reduce_rows], node
            )
            regions = dict.fromkeys(self._open.values())
            self._close([norm.node for each in regions for norm in each.norms if norm.is_touched_by(node)], node)
            may_move = is_pure(node) and not self._writes.touch(node)
            if not (self._join_norm(node) or (may_move and self._join(node))):
                self._close(node.all_input_nodes, node)
                if may_move:
                    self._deferred.offer(node)
        if node in self._open and escapes(node):
            self._close([node], next(each for each in _following(node) if each not in self._open))

    def _close(self, members: Iterable[fx.Node], before: fx.Node) -> None:
        for region in dict.fromkeys(self._open[each] for each in members if each in self._open):
            for member in region.members:
                del self._open[member]
            self._on_close(region, before)

    def _join(self, node: fx.Node) -> bool:
        """Whether it needs no open region to be closed."""
        if node.target is gather_rows:
            if _is_worth_moving(node) and not escapes(node):
                self._gathered[node] = shape_of(node.args[1])[0]
            return False
        is_ending = node.target in (reduce_rows, softmax_rows)
        operands = [first(node)] if is_ending else node.all_input_nodes
        regions = list(dict.fromkeys(self._open[each] for each in operands if each in self._open))
        lengths = {*(each.length for each in regions), *(self._gathered[e] for e in operands if e in self._gathered)}
        lengths |= set(shape_of(node.args[1]) if is_ending else ())
        endings = [each for each in (*(region.ending for region in regions), is_ending and node) if each]
        if len(lengths) != 1 or len({*map(End.of, endings)}) > 1 or lengths & {0, 1}:  # type: ignore[arg-type]
            return False
        if is_ending and node.args[1] in self._open:
            return False
        new = Region(lengths.pop(), ending=node if is_ending else None)
        if not (self._read_ending(node, new) if is_ending else self._read_rows(node, new)):
            return False
        if not regions and node in new.values and _only_views(new.values[node].node) and not escapes(node):
            self._gathered[node] = new.length
            return True
        region, *others = [*regions, new]
        for other in others:
            region.absorb(other)
        self._open |= {member: region for other in others or [new] for member in other.members}
        return True

    def _join_norm(self, node: fx.Node) -> bool:
        """Its running statistics are updated when the region ends, which is before anything else uses them."""
        region = self._open.get(first(node)) if is_training_norm(node) else None
        if region is None or not target_of(value_of(node).device, None, None).generates:
            return False
        if self._writes.reach(node, *node.args[:3]) or any(each in self._open for each in node.all_input_nodes[1:]):
            return False
        if (read := read_norm(node, lambda operand: self._value(operand, region))) is None:
            return False
        region.values[node], self._open[node] = read[0], region
        region.norms += filter(None, read[1:])
        return True

    def _value(self, node: fx.Node, region: Region) -> Value | None:
        if node in self._open:
            return self._open[node].values.get(node)
        if self._gathered.get(node) == region.length or node in self._deferred:
            value = self._gather(node, region) if node.target is gather_rows else self._read(node, region)
            if value is not None:
                return value
        return self._rows.outside(node, region.length)

    def _read(self, node: fx.Node, region: Region) -> Value | None:
        return self._rows.read(node, region.length, lambda operand: self._value(operand, region))

    def _gather(self, marker: fx.Node, region: Region) -> Value | None:
        """Which end it reads is settled when the region is complete."""
        shape, dim = self._rows.shape(marker, region.length), marker.args[3]
        if shape is None:
            return None
        rows = given(first(marker), dim, Place.SOURCE, shape[:dim] + shape[dim + 1 :])  # type: ignore[arg-type, index, operator]
        node = build.broadcast(rows, Place.SOURCE)
        node.line, region.gathers[node] = marker.meta[ORIGIN].line, marker
        return Value(node, shape)

    def _read_rows(self, node: fx.Node, region: Region) -> bool:
        has_several = isinstance(value_of(node), (list, tuple))
        if not name_of(node) or (has_several and not all(calls(user, operator.getitem) for user in node.users)):
            return False
        region.others = [node] if has_several else []
        for result in node.users if has_several else [node]:
            value = (
                None if self._writes.reach(result) or (has_several and escapes(result)) else self._read(result, region)
            )
            if value is None:
                return False
            region.values[result] = value
        return True

    def _read_ending(self, node: fx.Node, region: Region) -> bool:
        rows = self._value(first(node), region)
        if rows is None or rows.shape[node.args[3]] is not EDGES or not rows.node.width:  # type: ignore[index]
            return False
        if node.target is softmax_rows:
            region.values[node] = Value(result := build.softmax(rows.node), rows.shape)
        else:
            region.reductions[node] = result = build.reduce(rows.node, node.args[5], "pyg")  # type: ignore[arg-type]
        result.line = node.meta[ORIGIN].line
        return True


def _following(node: fx.Node) -> Iterable[fx.Node]:
    while True:
        yield (node := node.next)


def _is_worth_moving(gather: fx.Node) -> bool:
    """The comparison is guarded, so graphs of the other kind get a compilation of their own."""
    edges, nodes = value_of(gather.args[1]).shape[0], value_of(gather.args[2])
    return None in (hint_of(edges), hint_of(nodes)) or bool(nodes <= MOST_NODES_FOR_AN_EDGE * edges)


def _only_views(node: Node) -> bool:
    while node.op in VIEWS:
        node = node.args[0]
    return node.op == "broadcast" and node.args[0].op == "input"
