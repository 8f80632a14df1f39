"""A layer's linear maps, which are modules: fused into `conv` where nobody could tell, and otherwise called."""

from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import has_global_hooks, has_hooks, is_autocast, members
from gcnrt.modes import is_eager
from gcnrt.nn.pyg import Linear
from gcnrt.ops import Propagation, conv
from gcnrt.ops.dense.api import is_worth_a_choice, linear
from gcnrt.ops.epilogue import Epilogue

Modules = tuple[Any, ...]


def is_bare(lin: Any) -> bool:
    """Whether the module is its weight and bias and no more. A lazy one has a hook until its first call."""
    return (type(lin) is Linear or type(lin) is torch.nn.Linear) and not has_hooks(lin) and not has_global_hooks()


def bare_weight(lin: Any, bare: Modules = ()) -> Tensor | None:
    """The weight of a module that is no more than that. Those in `bare` are known to be bare."""
    if not (lin in bare or is_bare(lin)):
        return None
    weight, bias = members(lin, "weight", "bias")
    return weight if bias is None else None


def through(lin: Any, x: Tensor) -> Tensor:
    """lin(x) for any module, by `gcnrt.linear` where it is a plain linear map and the GEMM is large."""
    if x.is_cuda and is_bare(lin) and is_worth_a_choice(x, lin.weight):
        return linear(x, lin.weight, lin.bias)
    return lin(x)


def as_messages(x: Tensor, propagation: Propagation) -> Tensor:
    """Features in the type that multiplying them by the edges' weights gives."""
    dtype = propagation.weight_type()
    return x if dtype is None or dtype == x.dtype else x.to(torch.promote_types(x.dtype, dtype))


def convolve(
    propagation: Propagation, x: Tensor, lin: Any, root: Any, root_lin: Any, epilogue: Epilogue, bare: Modules
) -> Tensor:
    """epilogue(lin(reduce(x)) + root_lin(root)), for any modules."""
    x = as_messages(x, propagation)
    if (lin in bare or is_bare(lin)) and (x.dim() == 2 or not is_autocast()):
        weight, bias = members(lin, "weight", "bias")  # First, as an export lists parameters in the order of their use.
        root_weight = None if root is None else bare_weight(root_lin, bare)
        if root is not x and is_eager() and (x.requires_grad or not propagation.aggregates_first(x, weight)):
            x = unshared(x, root)
        if root is None or root_weight is not None:
            return conv(propagation, x, weight, bias, root, root_weight, epilogue)
        y = conv(propagation, x, weight, bias)
    else:
        y = through(lin, conv(propagation, x))
    return epilogue(y if root is None else y + through(root_lin, root))


def unshared(x: Tensor, *saved: Tensor | None) -> Tensor:
    """For an input that gcnrt saves, and PyG only if it shares memory with these. The script may go on to change it."""
    memories = [each.untyped_storage() for each in saved if each is not None and each.layout == torch.strided]
    is_saved = bool(memories) and x.layout == torch.strided and x.untyped_storage() in memories
    return x.clone() if torch.is_grad_enabled() and not is_saved else x
