"""Takes a linear map inside the scaling of a broadcast: (s a) W becomes s (a W), and a W can leave the edges."""

from gcnrt.compiler import build
from gcnrt.compiler.flow import Flow, Node, Place, rewrite
from gcnrt.compiler.passes.patterns import scaled_broadcast


def postpone_scaling(flow: Flow) -> bool:
    return rewrite(flow, _rule)


def _rule(node: Node) -> Node | None:
    if node.op != "linear" or node.place is not Place.EDGE:
        return None
    x, weight, *bias = node.args
    if (parts := scaled_broadcast(x)) is None:
        return None
    result = build.mul(build.linear(parts[0], weight), parts[1])
    return build.add(result, *bias) if bias else result
