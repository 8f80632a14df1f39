"""GINE's aggregation: relu(x[s] + a[e]), reduced over each target's edges."""

import operator

import torch
from torch import Tensor

from gcnrt._compat import run_while_tracing
from gcnrt.choice import Choice
from gcnrt.graph.graph import Graph
from gcnrt.ops.edge_primitives import At, Edges
from gcnrt.ops.edges import edge_map
from gcnrt.ops.primitive import FLOATS
from gcnrt.ops.programs import kernels
from gcnrt.ops.programs.primitive import ON_EDGES, edge_program
from gcnrt.ops.programs.program import parse


def reduce_rectified(graph: Graph, x: Tensor, features: Tensor, reduce: str, choice: Choice) -> Tensor:
    """Of [sources, ...] and [edges, ...] rows of one type. Where no kernel is generated, `edge_map` has a pass."""
    is_plain = x.dim() == features.dim() == 2 and x.shape[1] == features.shape[1] and reduce in ("sum", "mean")
    text = _text(x.device, x.dtype, operator.index(x.shape[1]), reduce) if is_plain else None
    if text is None:
        return edge_map(
            graph, "add_relu", At(x, "source"), At(features, "edge"), onto="target", reduce=reduce, choice=choice
        )
    edges = Edges.of(graph, choice)
    if torch.compiler.is_compiling():
        return ON_EDGES(*edges[:3], None, [x, features], text, *edges.settings)[0]
    return edge_program(parse(text), edges, None, x, features)[0]


@run_while_tracing
def _text(device: torch.device, dtype: torch.dtype, width: int, reduce: str) -> str | None:
    if not width or dtype not in FLOATS or not kernels.can_generate(device):
        return None
    name = str(dtype).removeprefix("torch.")
    degree = f", degree {'float64' if dtype == torch.float64 else 'float32'}" * (reduce == "mean")
    loads = f"load source {name} 1 {width}, load edge {name} 1 {width}"
    return f"target: {loads}, add 0 1, relu 2 -> {reduce} {name} 3{degree}"
