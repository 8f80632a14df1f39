"""Pads a traced step, and runs it operator by operator."""

from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch import Tensor, fx

from gcnrt import _dynamo
from gcnrt._compat import no_autocast
from gcnrt.compiler import padding
from gcnrt.compiler.aten.effects import drop_unused
from gcnrt.compiler.aten.indices import lineage, original
from gcnrt.compiler.aten.nodes import ORIGIN, Size, argument, insert, shape_of, symbols_of, value_of
from gcnrt.compiler.aten.prelude import NODE_COUNTS
from gcnrt.compiler.padding.operators import pad_edges, sides_of
from gcnrt.compiler.replays.scalars import move_numbers
from gcnrt.compiler.steps import launches
from gcnrt.compiler.steps.tracer import FIXES_SIZE, Tracer
from gcnrt.compiler.steps.values import Unpaddable, base_of, written_in
from gcnrt.graph import edge_list, graph_of

aten = torch.ops.aten
Sizes = tuple[int, ...]


class PaddedStep:
    """Every symbol must be padded by at least one row when it runs.

    Attributes:
        read, written: real tensors. What is written through a view is listed whole.
        guards_at: whether each thing that the step's Python and its shapes took for granted holds at some sizes.
        shapes_at: those of the results.
    """

    def __init__(self, tracer: Tracer, results: Sequence[Tensor]) -> None:
        graph, symbols = tracer.graph, [*tracer.symbols]
        nodes = [*map(tracer.node_of, results)]
        self.shapes_at = _dynamo.formula(symbols, [*map(shape_of, nodes)])
        graph.output(nodes)
        self.read = [*{*tracer.inputs.values()} - {*tracer.constants}]
        targets = written_in(graph)
        self.written = [tensor for node, tensor in tracer.inputs.items() if node in targets]
        with torch.no_grad(), no_autocast(), tracer.mode, _dynamo.symbolic_kernels():
            drop_unused(graph)
            launches.share_repeats(graph)
            move_numbers(graph, value_of(tracer.slack))
            edges = _pad_edges(tracer)
            traced = {*graph.nodes}
            if refused := padding.pad(tracer.symbols, tracer.slack, symbols):
                raise _refusal(graph, next(iter(refused.values())))
            launches.choose_kernels(graph, traced)
            launches.share_repeats(graph)
        for node, counts in edges.items():
            _share_graph(node, counts)
        guards, equals = _dynamo.guards_on(tracer.mode, symbols)
        if equals != symbols:
            raise Unpaddable(FIXES_SIZE)
        self.guards_at = _dynamo.formula(symbols, guards)
        self._graph, self._inputs = graph, tracer.inputs
        self._symbols, self._sizes, self._slack = symbols, [*tracer.symbols.values()], tracer.slack

    def autotune(self, capacity: Sizes) -> None:
        with torch.no_grad(), no_autocast():
            launches.autotune(self._graph, lambda sizes: _dynamo.formula(self._symbols, sizes)(*capacity))

    def run(self, capacity: Sizes, slack: Tensor) -> list[Tensor]:
        given: dict[fx.Node, Any] = {**self._inputs, self._slack: slack}
        given.update(zip(self._sizes, capacity, strict=True))
        interpreter = fx.Interpreter(torch.nn.Module(), graph=self._graph)
        interpreter.extra_traceback = False
        with torch.no_grad(), no_autocast():
            return interpreter.run(initial_env=given, enable_io_processing=False)


def _pad_edges(tracer: Tracer) -> dict[fx.Node, tuple[Any, Any]]:
    """Returns each edge list that the step builds a Graph of, with its counts of sources and targets."""
    made, counted = dict[Any, fx.Node](), dict[fx.Node, tuple[Any, Any]]()
    written = written_in(tracer.graph)
    for node in list(tracer.graph.nodes):
        if (sides := sides_of(node)) is None:
            continue
        given = argument(node, "edge_index")
        edges, sizes = original(given), (*sides, shape_of(given)[1])
        if not written.isdisjoint(map(base_of, lineage(given))):
            raise Unpaddable("writes to edges that a layer reads. Make new ones instead", node.meta[ORIGIN].line)
        if not symbols_of(*sizes) and given.op == "placeholder":
            continue  # It is a Graph's own.
        if not all(sympy.sympify(each).is_polynomial() for each in sides):
            raise _refusal(tracer.graph, str(node.target))  # Padding edges might find no padding nodes.
        if (edges, sides) not in made:
            with tracer.graph.inserting_before(node):
                counts = [_number(tracer, each) for each in sizes]
            new = _with_padding(node, edges, counts) if symbols_of(*sizes) else insert(node, aten.alias.default, edges)
            made[edges, sides], new.meta[NODE_COUNTS], counted[new] = new, sides, (counts[0], counts[1])
        node.replace_input_with(given, made[edges, sides])
    return counted


def _number(tracer: Tracer, size: Size) -> Any:
    if isinstance(size, int) or size in tracer.symbols:
        return tracer.symbols.get(size, size)
    function = _dynamo.formula([*tracer.symbols], size)
    node = tracer.graph.call_function(function, (*tracer.symbols.values(),))
    node.meta["val"] = tracer.mode.shape_env.create_symintnode(size, hint=None)
    return node


def _with_padding(before: fx.Node, edges: fx.Node, counts: list[Any]) -> fx.Node:
    """The pass makes real counts of the sizes that are used as numbers."""
    options = {"dtype": torch.int64, "device": value_of(edges).device}
    real = insert(before, aten.cat.default, [insert(before, aten.full.default, [1], n, **options) for n in counts])
    value = value_of(edges).new_empty(value_of(edges).shape, dtype=torch.int32)
    return insert(before, pad_edges, edges, *counts[:2], False, False, False, real, None, value=value)


def _share_graph(edges: fx.Node, counts: tuple[Any, Any]) -> None:
    """With any list but a Graph's own, each operator would build one for itself."""
    users = [*edges.users]
    listed = insert(edges.next, _own_edges, edges, counts, value=value_of(edges))
    for user in users:
        user.replace_input_with(edges, listed)


def _own_edges(edges: Tensor, counts: tuple[int, int]) -> Tensor:
    return edge_list(graph_of(edges, counts))


def _refusal(graph: fx.Graph, operator: str) -> Unpaddable:
    node = next((each for each in graph.nodes if padding.IS_REFUSED in each.meta), None)
    problem = f"calls `{operator}` on a batch's nodes or edges, which a replay pads. Do that outside the step"
    return Unpaddable(problem, None if node is None else node.meta[ORIGIN].line)
