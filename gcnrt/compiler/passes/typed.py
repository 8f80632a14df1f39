"""GEMMs with a matrix for each type. No copy of a matrix is made for each edge or node."""

import torch

from gcnrt.compiler import build
from gcnrt.compiler.flow import Flow, Movement, Node, Place, rewrite
from gcnrt.compiler.passes.patterns import either_way, is_private

PAIRS = {Place.SOURCE: Place.SOURCE_PAIR, Place.TARGET: Place.TARGET_PAIR}
_TYPES = (Place.NODE_TYPE, Place.EDGE_TYPE)


def fuse_types(flow: Flow) -> bool:
    if not flow.has_pairs:
        return rewrite(flow, lambda node: _typed_linear(node) or _bias(node))
    return rewrite(
        flow, lambda node: _on_pairs(node) or _typed_linear(node) or _bias(node) or _scale(node) or _at_pairs(node)
    )


def at_pairs(x: Node, pairs: Place) -> Node:
    """What a broadcast onto the edges gives each (node, edge type) pair."""
    return x.args[0] if x.origin is pairs else build.broadcast(x.args[0], x["origin"], pairs)


def _at_pairs(node: Node) -> Node | None:
    """Edges that share a node and a type share what is made from those two alone."""
    if node.movement is not Movement.DENSE or node.place is not Place.EDGE:
        return None
    operands = [arg for arg in node.args if arg.has_rows]
    origins = {arg.origin for arg in operands}
    for end, pairs in PAIRS.items():
        is_worthwhile = pairs in origins or all(arg.width == node.width > 1 for arg in operands)
        if len(origins) > 1 and origins <= {end, pairs, Place.EDGE_TYPE} and is_worthwhile:
            args = tuple(at_pairs(arg, pairs) if arg.has_rows else arg for arg in node.args)
            return build.broadcast(node.but(args=args, place=pairs), pairs)
    return None


def _by_type(x: Node) -> tuple[Node, Node] | None:
    """For a broadcast of a table with a row for each type: the table, and each row's type."""
    if x.origin in _TYPES:
        return x.args[0], Node("types", (), x.place, (), torch.int64, {"origin": x.origin})
    inner = _by_type(x.args[0]) if x.origin in PAIRS else None
    return inner and (inner[0], build.broadcast(inner[1], x["origin"], x.place))


def _on_pairs(node: Node) -> Node | None:
    if node.op != "matvec":
        return None
    x, matrices = node.args
    if matrices.origin is Place.EDGE_TYPE and node.place is Place.EDGE and x.origin in PAIRS:
        pairs = PAIRS[x["origin"]]
        return build.broadcast(node.but(op="project_pairs", args=(x.args[0], matrices.args[0]), place=pairs), pairs)
    if matrices.origin is Place.EDGE_TYPE and node.place is Place.EDGE and x.origin in PAIRS.values():
        return build.broadcast(build.matvec(x.args[0], at_pairs(matrices, x["origin"])), x["origin"])
    return None


def _typed_linear(node: Node) -> Node | None:
    typed = _by_type(node.args[1]) if node.op == "matvec" else None
    return typed and node.but(op="typed_linear", args=(node.args[0], *typed))


def _bias(node: Node) -> Node | None:
    for gemm, bias in either_way(node) if node.op == "add" else ():
        if is_private(gemm, "typed_linear") and len(gemm.args) == 3 and len(node.shape) == 1:
            types = gemm.args[2]
            if types.op == "types" and bias.origin is types["origin"] and bias.shape == gemm.shape:
                return gemm.but(args=(*gemm.args, bias.args[0]))
    return None


def _scale(node: Node) -> Node | None:
    """A factor for each edge type goes into that type's matrices."""
    for gemm, scale in either_way(node) if node.op == "mul" else ():
        if is_private(gemm, "project_pairs") and scale.origin is Place.EDGE_TYPE and gemm.shape == node.shape:
            x, matrices = gemm.args
            columns = build.reshape(scale.args[0], (*scale.shape[:-1], 1, scale.shape[-1]))
            return gemm.but(args=(x, build.mul(matrices, columns)))
    return None
