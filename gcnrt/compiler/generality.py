"""Makes sure that a flow holds for any number of nodes and edges, by tracing again with other counts."""

import itertools
from typing import Any

from torch import fx

from gcnrt.compiler.annotate.reader import annotate
from gcnrt.compiler.capture.lengths import BRANCHES, IN_PYTHON
from gcnrt.compiler.capture.markers import ENTER
from gcnrt.compiler.capture.sizes import LARGE, MEDIUM, TINY, Sizes
from gcnrt.compiler.capture.trace import Functions, Inputs, Trace, trace
from gcnrt.compiler.capture.watch import Watch
from gcnrt.compiler.errors import Untraceable
from gcnrt.compiler.flow import Flow, Node


def flow_of(functions: Functions, inputs: Inputs, watch: Watch, is_square: bool) -> Flow:
    """Functions that read no count are traced once."""
    first = trace(functions, inputs, watch)
    flow = annotate(first, is_square)
    if watch.has_read_counts or any(node.attrs.get("mixes_rows") for node in flow.nodes()):
        for least in (MEDIUM, LARGE):
            larger = trace(functions, inputs, watch.again(Sizes.above(least, ())))
            _check_flows(flow.nodes(), annotate(larger, is_square).nodes())
    if watch.has_lost_counts:
        _check_traces(first, trace(functions, inputs, watch.again(Sizes(TINY, TINY, watch.sizes.degree))))
    return flow


def _check_flows(nodes: list[Node], others: list[Node]) -> None:
    for node, one, other in itertools.zip_longest(nodes, _outline(nodes), _outline(others)):
        if one != other:
            raise Untraceable(IN_PYTHON, (node or nodes[-1]).line)


def _outline(nodes: list[Node]) -> list[Any]:
    def facts(node: Node) -> Any:
        if node.op == "constant":
            return repr(node["tensor"].tolist())
        return repr(node.attrs), None if node.attrs.get("mixes_rows") and not node.has_rows else node.shape

    numbers = {node: at for at, node in enumerate(nodes)}
    return [(node.op, [numbers[arg] for arg in node.args], facts(node)) for node in nodes]


def _check_traces(first: Trace, tiny: Trace) -> None:
    """Tiny counts cannot be told from other sizes, so this compares the operations as they were recorded."""

    def recorded(step: fx.Node | None) -> list[Any]:
        found: list[Any] = []
        if step is not None:
            args = step.args[:2] if step.target is ENTER else step.args
            fx.node.map_aggregate((str(step.target), args, step.kwargs), found.append)
        return found

    lines = [context.line for context in first.watch.contexts]
    for at, steps in enumerate(itertools.zip_longest(first.module.graph.nodes, tiny.module.graph.nodes)):
        for one, other in itertools.zip_longest(*map(recorded, steps)):
            if repr(one) != repr(other) and not (type(one) is int and first.watch.sizes.divide(one)):
                raise Untraceable(BRANCHES, lines[min(at, len(lines) - 1)])
