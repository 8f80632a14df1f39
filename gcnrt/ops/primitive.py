"""Gives a registered operator its derivatives and its vmap rule, for eager code, torch.compile and torch.func alike."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from gcnrt._compat import below_autograd, is_autocast, run_while_tracing, set_forward_grad_enabled
from gcnrt._native import C  # noqa: F401 (loading the extension defines the operators)
from gcnrt.modes import is_eager, is_transforming

PLAIN_TENSORS = (Tensor, torch.nn.Parameter)  # Those that the extension may be given without the dispatcher.
FLOATS = (torch.float32, torch.float16, torch.bfloat16, torch.float64)  # Those that the kernels take.


class Primitive(torch.autograd.Function):
    """A subclass names its `operator`, and defines `fake`, `setup_context`, `backward` and `tangent` for it.

    `tangent(ctx, saved tensors, tangents)` is `jvp` in a form that an outer jvp can differentiate.
    """

    operator: Any
    fake: Callable[..., Any]
    tangent: Callable[..., Tensor | None]
    call: Callable[..., Tensor]  # What `register` returns.

    @classmethod
    def batched(
        cls, call: Callable[..., Tensor], size: int, dims: tuple[int | None, ...], *args: Any
    ) -> tuple[Any, int]:
        """The vmap rule: by default, one call for each member of the batch."""

        def member(index: int) -> Any:  # For an empty batch, a member of zeros gives the shape.
            def pick(arg: Tensor, dim: int) -> Tensor:
                return arg.select(dim, index) if size else arg.sum(dim, dtype=arg.dtype)

            return call(*[arg if dim is None else pick(arg, dim) for arg, dim in zip(args, dims, strict=True)])

        results = [member(index) for index in range(max(size, 1))]
        if isinstance(results[0], Tensor):
            return torch.stack(results)[:size], 0
        return tuple(torch.stack(each)[:size] for each in zip(*results, strict=True)), 0


class Bilinear(Primitive):
    """An operator that is linear in each of two arguments. A subclass defines only `fake` and `gradient`."""

    factors: tuple[int, int]  # Their places among the arguments.
    gradient: Callable[..., Tensor]  # (whether it is the first factor's, grad_y, the arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        save(ctx, *[each if isinstance(each, Tensor) else None for each in inputs])
        ctx.constants = [None if isinstance(each, Tensor) else each for each in inputs]

    @classmethod
    def backward(cls, ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        args, wanted = _arguments(ctx, ctx.saved_tensors), ctx.needs_input_grad
        grads = {at: cls.gradient(at == cls.factors[0], grad_y, *args) for at in cls.factors if wanted[at]}
        return tuple(map(grads.get, range(len(args))))

    @classmethod
    def tangent(cls, ctx: Any, saved: Any, tangents: Any) -> Tensor | None:
        args, changed = _arguments(ctx, saved), [at for at in cls.factors if tangents[at] is not None]
        return total(*[cls.call(*args[:at], tangents[at], *args[at + 1 :]) for at in changed])


def _arguments(ctx: Any, saved: Any) -> list[Any]:
    return [constant if tensor is None else tensor for tensor, constant in zip(saved, ctx.constants, strict=True)]


def register(rules: type[Primitive]) -> Callable[..., Tensor]:
    """The operator as a function that every mode of torch can differentiate.

    The same rules serve three forms: torch.func needs a Function with `setup_context`, a Function without it costs
    eager code less, and tracers want the operator itself.
    """
    operator = rules.operator

    def forward(*args: Any) -> Tensor:
        with below_autograd():
            return operator(*args)

    def eager_forward(ctx: Any, *args: Any) -> Tensor:
        result = forward(*args)
        rules.setup_context(ctx, args, result)
        return result

    def jvp(ctx: Any, *tangents: Any) -> Tensor | None:
        # torch turns forward mode off here, which would make a jvp of a jvp silently zero.
        with set_forward_grad_enabled(True):
            return rules.tangent(ctx, _primals(ctx.saved_tensors), tangents)

    def transformable(*args: Any) -> Tensor:
        return rules.apply(*args)

    @run_while_tracing
    def keep_whole() -> None:
        torch.compiler.allow_in_graph(transformable)  # Dynamo cannot look inside a Function that has a `jvp`.

    def call(*args: Any) -> Tensor:
        if is_eager():
            return apply_eagerly(*args) if torch.is_grad_enabled() else forward(*args)
        if not is_transforming():
            return operator(*args)
        if torch.compiler.is_dynamo_compiling():
            keep_whole()
        return transformable(*args)

    def vmap(info: Any, dims: tuple[int | None, ...], *args: Any) -> tuple[Tensor, int]:
        return rules.batched(call, info.batch_size, dims, *args)

    methods = {"forward": staticmethod(eager_forward), "backward": staticmethod(rules.backward)}
    eager: Any = type(rules.__name__, (torch.autograd.Function,), methods)
    apply_eagerly = bare_apply(eager)
    transforms: list[Callable[..., Any]] = [forward, jvp, vmap, call]
    for method in transforms:
        setattr(rules, method.__name__, staticmethod(method))
    torch.library.register_fake(operator, rules.fake)
    torch.library.register_autograd(operator, rules.backward, setup_context=rules.setup_context)
    torch.library.register_vmap(operator, vmap)
    return call


def without_derivatives(operator: Any, fake: Callable[..., Any]) -> Any:
    """Gives an operator that is never differentiated what tracing and vmap need."""
    torch.library.register_fake(operator, fake)
    torch.library.register_vmap(operator, lambda info, *args: Primitive.batched(operator, info.batch_size, *args))
    return operator


def bare_apply(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """For eager code. `Function.apply` is a Python wrapper for torch.func, and a quarter of a small call's time."""
    return super(torch.autograd.Function, function).apply  # type: ignore[misc]


def _primals(tensors: Iterable[Tensor | None]) -> list[Tensor | None]:
    """There is only level 0. It is named because a compiled graph enters it without telling `forward_ad`."""
    return [None if tensor is None else forward_ad.unpack_dual(tensor, level=0).primal for tensor in tensors]


def save(ctx: Any, *tensors: Tensor | None) -> None:
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)


def own_rows(x: Tensor) -> Tensor:
    """For a primitive that saves its input where PyG saves gathered rows, so that `x += layer(x)` works as there."""
    return x.clone() if is_eager() and x.grad_fn is not None and torch.is_grad_enabled() else x


def as_type(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """A cast that does nothing costs the host, and under torch.compile gives a Function's result a zero gradient."""
    return tensor if tensor.dtype == dtype else tensor.to(dtype)


def autocast(operand: Tensor) -> Tensor:
    """In the type in which torch would run a GEMM."""
    if not is_autocast() or not operand.is_floating_point() or operand.dtype == torch.float64:
        return operand
    kind = operand.device.type
    return operand.to(torch.get_autocast_dtype(kind)) if torch.is_autocast_enabled(kind) else operand


def total(*terms: Tensor | None) -> Tensor | None:
    """The sum of the terms that are not None."""
    present = [term for term in terms if term is not None]
    return sum(present[1:], present[0]) if present else None


def wide(dtype: torch.dtype) -> torch.dtype:
    """The type of sums and weights for features of this type."""
    return torch.float64 if dtype == torch.float64 else torch.float32
