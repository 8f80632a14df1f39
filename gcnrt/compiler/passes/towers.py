"""cat(a + b, c + d) becomes cat(a, c) + cat(b, d). Then one kernel serves all the towers of a layer."""

from gcnrt.compiler import build
from gcnrt.compiler.flow import Flow, Node, Place, rewrite

_ARITHMETIC = ("add", "sub", "mul", "div")


def join_towers(flow: Flow) -> bool:
    return flow.target.generates and rewrite(flow, _rule)


def _rule(node: Node) -> Node | None:
    if node.op != "cat" or node.place is not Place.EDGE or not _are_alike(node.args) or _on_edges(node.args) > 1:
        return None
    operands = (build.cat(each, node["dim"]) for each in zip(*(part.args for part in node.args), strict=True))
    return build.arithmetic(node.args[0].op, *operands)


def _are_alike(parts: tuple[Node, ...]) -> bool:
    """Whether they do the same arithmetic on whole rows, for nothing else."""
    if len({part.op for part in parts}) > 1 or parts[0].op not in _ARITHMETIC:
        return False
    return all(part.uses == 1 and all(x.has_rows and x.shape == part.shape for x in part.args) for part in parts)


def _on_edges(parts: tuple[Node, ...]) -> int:
    """The concatenations that would be left there."""
    if len({part.origin for part in parts}) == 1 and parts[0].origin is not None:
        return 0
    return sum(map(_on_edges, zip(*(part.args for part in parts), strict=True))) if _are_alike(parts) else 1
