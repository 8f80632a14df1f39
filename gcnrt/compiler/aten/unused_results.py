"""Keeps a result that the loss does not use from making the others' gradients NaN.

torch does not differentiate such a result. Inductor's backward pass takes zeros for its gradient, and zero times an
infinite derivative, such as that of `sqrt` at zero, is NaN.
"""

import torch
from torch import fx

from gcnrt._dynamo import primals_of
from gcnrt.compiler.aten.nodes import first, insert, is_float, name_of, value_of

aten = torch.ops.aten


def keep_zero_gradients(graph: fx.Graph) -> None:
    """In a backward pass, where only some of the results have a share. Each `where` reads nothing new, and is fused."""
    tangents = {*graph.find_nodes(op="placeholder")} - {*primals_of(graph)}
    shares = {each: {each} for each in tangents}
    for node in list(graph.nodes) if len(tangents) > 1 else ():
        gradients = [each for each in node.all_input_nodes if each in shares]
        if gradients and name_of(node) != "sym_size":
            shares[node] = set().union(*map(shares.__getitem__, gradients))
            if shares[node] != tangents and len(gradients) == 1 and _scales(node, gradients[0]):
                shares[_zero_where_zero(node, gradients[0])] = shares[node]


def _scales(node: fx.Node, gradient: fx.Node) -> bool:
    """Whether it multiplies or divides the gradient by a tensor."""
    is_scaling = name_of(node) == "mul" or (name_of(node) == "div" and first(node) is gradient)
    return is_scaling and all(map(is_float, node.args)) and value_of(gradient).dtype == value_of(node).dtype


def _zero_where_zero(node: fx.Node, gradient: fx.Node) -> fx.Node:
    before = node.next
    kept = insert(before, aten.where.self, insert(before, aten.eq.Scalar, gradient, 0), gradient, node)
    node.replace_all_uses_with(kept, lambda user: user is not kept)
    return kept
