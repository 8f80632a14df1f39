"""AOTAutograd computes with sizes in tensors on the CPU, as for the gradient of a loss's mean."""

import operator

import torch
from torch import fx

from gcnrt.compiler.aten.effects import is_random
from gcnrt.compiler.aten.nodes import first, is_plain, name_of, value_of
from gcnrt.compiler.padding.editor import tensors_of

_COPIES = ("copy", "copy_", "_to_copy")


def needs_other_device(node: fx.Node, device: torch.device) -> bool:
    """A number that follows from sizes alone may lie on the CPU, if it is not copied or returned. So may a seed."""
    given = [each.device == device for operand in node.all_input_nodes for each in tensors_of(operand)]
    if node.op == "output" or node.target is torch.ops.prims.device_put.default or name_of(node) in _COPIES:
        return not all(given) or any(each.device != device for each in tensors_of(node))
    if "attention" in name_of(first(node) if node.target is operator.getitem else node):
        return False
    is_number = not (any(given) or is_random(node))
    return any(each.device != device and (each.dim() or not is_number) for each in tensors_of(node))


def _is_host_number(tensor: torch.Tensor, device: torch.device) -> bool:
    return tensor.device != device and not tensor.dim()


def move_numbers(graph: fx.Graph, like: torch.Tensor) -> None:
    """To the device of this fake tensor, where padding keeps the real sizes."""
    for node in graph.nodes:
        if node.op == "call_function" and is_plain(node) and _is_host_number(value_of(node), like.device):
            if name_of(node) in ("full", "scalar_tensor"):
                node.update_kwarg("device", like.device)
            elif not any(is_plain(each) and value_of(each).device == like.device for each in node.all_input_nodes):
                continue
            node.meta["val"] = like.new_empty((), dtype=value_of(node).dtype)
