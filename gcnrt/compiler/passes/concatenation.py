"""Splits a concatenation under a GEMM: cat(a, b) W becomes a W1 + b W2, whose parts can leave the edges."""

import functools
import itertools

from gcnrt.compiler import build
from gcnrt.compiler.flow import Flow, Node, Place, rewrite
from gcnrt.compiler.passes.patterns import calls, either_way, is_linear_in_nodes, is_private


def split_concatenations(flow: Flow) -> bool:
    return rewrite(flow, lambda node: _rule(node) if node.place is Place.EDGE else None)


def _is_splittable(x: Node) -> bool:
    return x.op == "cat" and x["dim"] == len(x.shape) - 1 and is_linear_in_nodes(x)


def _parts(x: Node) -> list[Node]:
    """Neighbours that must stay on the edges stay joined."""
    parts: list[Node] = []
    for can_leave, group in itertools.groupby(x.args, is_linear_in_nodes):
        run = list(group)
        parts += run if can_leave or len(run) == 1 else [build.cat(run, -1)]
    return parts


def _total(parts: list[Node], terms: list[Node], bias: list[Node]) -> Node:
    """A GEMM adds in no set order. So the terms from one place meet, and can then move there, with the bias."""
    by_origin: dict[Place | None, list[Node]] = {}
    for part, term in zip(parts, terms, strict=True):
        by_origin.setdefault(part.origin, []).append(term)
    groups = [by_origin[origin] for origin in sorted(by_origin, key=lambda origin: origin is None)]
    groups[0] += bias
    return functools.reduce(build.add, (functools.reduce(build.add, group) for group in groups))


def _selected(node: Node, x: Node) -> Node | None:
    """One tower's slice of a concatenation is the concatenation of its slices."""
    dim = node["call"].argument("dim") - 1
    if not _is_splittable(x) or dim == x["dim"]:
        return None
    return build.cat([node.but(args=(part,), shape=part.shape[:dim] + part.shape[dim + 1 :]) for part in x.args], -1)


def _rule(node: Node) -> Node | None:
    if node.op == "rowwise" and calls(node, "select"):
        return _selected(node, node.args[0])
    if node.op == "linear" and _is_splittable(node.args[0]):
        x, weight, *bias = node.args
        parts = _parts(x)
        columns = build.split(weight, [part.shape[-1] for part in parts])
        return _total(parts, list(map(build.linear, parts, columns)), bias)
    if node.op != "sum" or len(node.args[0].shape) - 1 not in node["dims"]:
        return None
    (product,) = node.args
    if _is_splittable(product):
        parts = _parts(product)
        return _total(parts, [build.total(part, node["dims"]) for part in parts], [])
    for x, vector in either_way(product) if is_private(product, "mul") else ():
        if _is_splittable(x) and not vector.has_rows and vector.shape[-1:] == x.shape[-1:]:
            parts = _parts(x)
            pieces = build.split(vector, [part.shape[-1] for part in parts])
            return _total(parts, [build.total(term, node["dims"]) for term in map(build.mul, parts, pieces)], [])
    return None
