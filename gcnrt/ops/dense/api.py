"""`linear` as callers see it: any leading dimensions, autocast, and an account of what would run."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gcnrt._compat import float32_precision, is_autocast
from gcnrt._native import C
from gcnrt.choice import current
from gcnrt.devices import has_kernels, lacks_tensor_core_kernels
from gcnrt.graph import inputs
from gcnrt.modes import is_eager, is_leaving_python
from gcnrt.ops.dense.rules import gemm
from gcnrt.ops.primitive import PLAIN_TENSORS, autocast

KERNELS = ("auto", "hytis", "torch")

# Multiply-adds that take cuBLAS about as long in float32 as an autograd node in Python takes the host.
FEWEST_PRODUCTS = 1 << 30
NARROWEST_TO_ADD_APART = 192  # From this input width on, our float32 GEMM saves more than a separate addition costs.


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, row_scale: Tensor | None = None, kernel: str = "auto"
) -> Tensor:
    """row_scale[..., None] * (x @ weight.T) + bias: `torch.nn.functional.linear`, faster on tall and odd shapes.

    Float32 keeps float32's accuracy, on the tensor cores, unless torch's flag allows TF32.

    Args:
        x: [..., in], in float32, float64, float16 or bfloat16.
        weight: [out, in], of x's type.
        bias: [out], of x's type.
        row_scale: [...], one factor for each row of x, of any floating type.
        kernel: "auto", "hytis" (ours; not for the CPU or float64) or "torch". A forced kernel runs or raises, and
            computes the gradients too.

    Returns:
        [..., out], of x's type.

    Example:
        >>> gcnrt.linear(torch.ones(2, 3), torch.ones(1, 3), torch.tensor([0.5]), row_scale=torch.tensor([1.0, 2.0]))
        tensor([[3.5000], [6.5000]])
    """
    inputs.check_one_of("kernel", kernel, KERNELS)
    _check(x, weight, bias, row_scale)
    if is_autocast():
        x, weight, bias = autocast(x), autocast(weight), None if bias is None else autocast(bias)
    if kernel != "hytis" and (is_leaving_python() or not has_kernels(x.device)):
        if row_scale is None:
            return torch.nn.functional.linear(x, weight, bias)
        y = (torch.nn.functional.linear(x, weight) * row_scale.unsqueeze(-1)).to(x.dtype)
        return y if bias is None else y + bias
    if x.dim() == 2:
        return gemm(x, weight, bias, row_scale, kernel, current.choice.portable)
    row_scale = None if row_scale is None else row_scale.reshape(-1)
    y = gemm(_rows(x), weight, bias, row_scale, kernel, current.choice.portable)
    return y.view(*x.shape[:-1], weight.shape[0])


def is_worth_a_choice(x: Tensor, weight: Tensor) -> bool:
    """Whether a layer should call `linear`. Other cases keep torch's host cost, types and error messages."""
    if not x.is_cuda or type(x) not in PLAIN_TENSORS or type(weight) not in PLAIN_TENSORS:
        return False
    if not torch.compiler.is_compiling() and x.numel() * weight.shape[0] < FEWEST_PRODUCTS:
        return False
    return _is_dense(x) and _is_dense(weight) and x.dtype == weight.dtype and x.is_floating_point()


def project(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear` for layers."""
    return (linear if is_worth_a_choice(x, weight) else torch.nn.functional.linear)(x, weight, bias)


def add_projection(total: Tensor, x: Tensor, weight: Tensor, may_overwrite: bool) -> Tensor:
    """total + x @ weight.T. Overwriting `total` makes it one kernel, and is right if nothing has saved or seen it."""
    is_plain = may_overwrite and is_eager() and not is_autocast() and x.layout == torch.strided
    if not (is_plain and total.dim() == 2 and x.shape[:-1] == total.shape[:1] and total.dtype == x.dtype):
        return total + project(x, weight)
    is_float32 = x.dtype == torch.float32 and float32_precision("cuda", "matmul") != "tf32"
    if is_float32 and x.shape[1] >= NARROWEST_TO_ADD_APART and is_worth_a_choice(x, weight):
        return total.add_(linear(x, weight))
    return total.addmm_(x, weight.t())


@dataclass(frozen=True)
class LinearDecision:
    """What `linear` would run, and why. The plan is our best even where torch's kernel runs, and None if there is none.

    Attributes:
        kernel: "hytis" or "torch".
        reason: one sentence.
        tile: (rows, columns) of the tiles in full waves.
        last_wave_tile: the smaller tile of the last wave, if there are two levels.
        slices: how many parts the inner dimension is cut into.
        estimated_us: of our plan. After autotuning, it is the time measured.
        torch_us: the same for cuBLAS.
    """

    kernel: str
    reason: str
    tile: tuple[int, int] | None = None
    last_wave_tile: tuple[int, int] | None = None
    slices: int | None = None
    estimated_us: float | None = None
    torch_us: float | None = None


def explain_linear(x: Tensor, weight: Tensor) -> LinearDecision:
    """The decision for `linear(x, weight)`, with x [..., in] and weight [out, in]. Nothing is multiplied.

    The weight's gradient is the GEMM `linear(gradient.T, x.T)`.

    Example:
        >>> gcnrt.explain_linear(torch.ones(2, 3), torch.ones(1, 3)).kernel
        'torch'
    """
    _check(x, weight, None, None)
    if not x.is_cuda:
        return LinearDecision("torch", "Our kernels are for GPUs.")
    if not has_kernels(x.device):
        return LinearDecision("torch", "Our kernels do not run on this GPU.")
    if lacks_tensor_core_kernels(x.device):
        return LinearDecision("torch", "Our kernels need the tensor cores of compute capability 8.0 or later.")
    problem = C.dense.problem(_rows(x), weight, False)
    if problem is None:
        return LinearDecision("torch", "Our kernels do not take operands of this type, size or strides.")
    ours, plan, estimated_us, torch_us, reason = C.dense.choose_here(problem, x.device, current.choice.portable)
    if plan is None:
        return LinearDecision("torch", reason)
    return LinearDecision(
        "hytis" if ours else "torch", reason, plan.coarse, plan.fine, plan.slices, estimated_us, torch_us
    )


def _is_dense(tensor: Tensor) -> bool:
    """Dynamo traces no sparse tensor, and lets no backward pass read `layout`."""
    return torch.compiler.is_compiling() or tensor.layout == torch.strided


def _rows(x: Tensor) -> Tensor:
    return x.unsqueeze(0) if x.dim() == 1 else x.flatten(0, -2)


def _check(x: Tensor, weight: Tensor, bias: Tensor | None, row_scale: Tensor | None) -> None:
    """What tracing needs checked, and what flattening would hide. The operator checks the rest."""
    for name, value in (("x", x), ("weight", weight), ("bias", bias), ("row_scale", row_scale)):
        if not isinstance(value, Tensor) and (value is not None or name in ("x", "weight")):
            raise TypeError(f"{name} is a {type(value).__name__}, but must be a tensor")
        if value is not None and not _is_dense(value):
            raise ValueError(f"{name} must be a dense tensor, but its layout is {value.layout}")
    if x.dim() == 0 or weight.dim() != 2 or x.shape[-1] != weight.shape[1]:
        raise RuntimeError(
            f"x has shape {list(x.shape)} and weight has shape {list(weight.shape)}, "
            "but they must be [..., in] and [out, in]"
        )
    if row_scale is not None and not row_scale.is_floating_point():
        raise TypeError(f"row_scale holds {row_scale.dtype}, but must hold floating-point numbers; use .float()")
    if row_scale is not None and row_scale.shape != x.shape[:-1]:
        raise ValueError(f"row_scale has shape {list(row_scale.shape)}, but must have shape {list(x.shape[:-1])}")
