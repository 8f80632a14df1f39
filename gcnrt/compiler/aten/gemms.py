"""Sends GEMMs to `linear`."""

from typing import Any, NamedTuple

import torch
from torch import fx

from gcnrt.compiler.aten.effects import Writes, drop_unused
from gcnrt.compiler.aten.nodes import (
    Counts,
    argument,
    calls,
    hint_of,
    insert,
    is_float,
    name_of,
    replace,
    shape_of,
    value_of,
)
from gcnrt.devices import has_kernels

aten = torch.ops.aten
SPELLINGS = ("linear", "mm", "matmul", "addmm")


class Gemm(NamedTuple):
    """x @ weight.T + bias, with operands in the type of `node`, as autocast would give them."""

    node: fx.Node
    x: Any
    weight: Any  # [out, in]
    bias: Any

    def typed(self) -> "Gemm":
        dtype = value_of(self.node).dtype

        def cast(x: Any) -> Any:
            return x if x is None or value_of(x).dtype == dtype else insert(self.node, aten.to.dtype, x, dtype)

        return Gemm(self.node, *map(cast, self[1:]))


def read_gemm(node: fx.Node, writes: Writes) -> Gemm | None:
    """If the node multiplies rows by a matrix of a fixed size."""
    name = name_of(node)
    if name not in SPELLINGS or not is_float(node) or writes.touch(node):
        return None
    if name == "addmm":
        (bias, x, weight), is_plain = node.args[:3], argument(node, "alpha") == argument(node, "beta") == 1
    else:
        (x, weight), bias, is_plain = node.args[:2], argument(node, "bias"), True
    if not is_plain or not all(map(is_float, node.all_input_nodes)) or not has_kernels(value_of(node).device):
        return None
    is_matrix = len(shape_of(weight)) == 2 and all(type(size) is int and size for size in shape_of(weight))
    if not is_matrix or len(shape_of(x)) < 2 or (bias is not None and shape_of(bias) != shape_of(node)[-1:]):
        return None
    return Gemm(node, x, weight if name == "linear" else insert(node, aten.t.default, weight), bias)


def send_to_linear(graph: fx.Graph) -> None:
    counts, writes = Counts(graph), Writes(graph)
    for node in list(graph.nodes):
        gemm = read_gemm(node, writes)
        if gemm is not None and (len(shape_of(node)) == 2 or None not in map(hint_of, value_of(node).shape)):
            _, x, weight, bias = gemm.typed()
            x = x if len(shape_of(x)) == 2 else insert(node, aten.flatten.using_ints, x, 0, -2)
            y = insert(node, torch.ops.gcnrt.linear.default, x, weight, bias, None, "auto", False)
            replace(node, aten.reshape.default, y, [counts[size] for size in shape_of(node)])
    drop_unused(graph)


def is_default_linear(node: Any) -> bool:
    """Whether it calls gcnrt's, with no scale for its rows and no kernel chosen."""
    return calls(node, torch.ops.gcnrt.linear.default) and node.args[3:] == (None, "auto", False)
