"""The operations of a term: each in C++, in torch, and differentiated as torch does it."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from gcnrt.ops.programs.terms import Term, apply, cast, gemm, total, where


class Function(NamedTuple):
    """`gradient(grad, result, *operands)` is linear in `grad`, and gives a term or None for each operand."""

    source: str  # {0} is the first operand, and {type} the result's type.
    torch: Callable[..., Any]
    gradient: Callable[..., tuple[Term | None, ...]] | None = None
    keeps_result: bool = False  # torch saves it for the gradient, so users' code cannot have written over it.


def power(x: Term, exponent: float) -> Term:
    """With the exponents that torch treats by themselves."""
    if exponent in (1, 2, 3):
        return x if exponent == 1 else power(x, exponent - 1) * x
    if exponent in (-0.5, -1):
        return 1 / power(x, -exponent)
    return apply("root", x) if exponent == 0.5 else apply("pow", x, exponent)


def _of_power(grad: Term, y: Term, x: Term, exponent: Term) -> tuple[Term | None, None]:
    value = float(exponent.detail[0])
    return None if value == 0 else grad * (power(x, value - 1) * value), None


def _of_extreme(grad: Term, a: Term, b: Term) -> tuple[Term, Term]:
    """For the larger of the two. Where they tie, each gets half."""
    shared = where(apply("eq", a, b), grad * 0.5, grad)
    return where(a < b, 0, shared), where(a > b, 0, shared)


def _of_linear(grad: Term, y: Term, x: Term, matrix: Term) -> tuple[Term, Term]:
    """An x of one column stands for all of the matrix's."""
    grad_x = gemm("transposed" if y.op == "linear" else "linear", grad, matrix)
    grad_matrix = apply("outer", grad, x) if y.op == "linear" else apply("outer", x, grad)
    return total(grad_x, grad_x.width) if x.width == 1 else grad_x, grad_matrix


def _softplus(x: torch.Tensor, threshold: torch.Tensor) -> torch.Tensor:
    """The branch that is not taken gets a harmless operand, since zero times infinity would reach the gradient."""
    return torch.where(x > threshold, x, torch.where(x > threshold, 0, x).exp().log1p())


def _of_softplus(grad: Term, y: Term, x: Term, threshold: Term) -> tuple[Term, None]:
    return grad * apply("sigmoid", where(x > threshold, math.inf, x)), None


def _weigh(logit: torch.Tensor, peak: torch.Tensor) -> torch.Tensor:
    return (logit.clamp(max=torch.finfo(logit.dtype).max) - peak).exp()


_ERF_SLOPE = 2 / math.sqrt(math.pi)  # At zero.
FUNCTIONS = {
    "add": Function("{0} + {1}", operator.add, lambda g, y, a, b: (g, g)),
    "sub": Function("{0} - {1}", operator.sub, lambda g, y, a, b: (g, -g)),
    "mul": Function("{0} * {1}", operator.mul, lambda g, y, a, b: (g * b, g * a)),
    "div": Function("{0} / {1}", operator.truediv, lambda g, y, a, b: (g / b, -g * (y / b))),
    "fma": Function("fma({0}, {1}, {2})", lambda a, b, c: a * b + c, lambda g, y, a, b, c: (g * b, g * a, g)),
    "neg": Function("-{0}", operator.neg, lambda g, y, x: (-g,)),
    "abs": Function("fabs({0})", torch.abs, lambda g, y, x: (g * apply("sign", x),)),
    "sign": Function("{type}(({0} > 0) - ({0} < 0))", torch.sign),
    "exp": Function("exp({0})", torch.exp, lambda g, y, x: (g * y,), True),
    "expm1": Function("expm1({0})", torch.expm1, lambda g, y, x: (g * apply("exp", x),)),
    "log": Function("log({0})", torch.log, lambda g, y, x: (g / x,)),
    "log1p": Function("log1p({0})", torch.log1p, lambda g, y, x: (g / (x + 1),)),
    "sqrt": Function("sqrt({0})", torch.sqrt, lambda g, y, x: (g / (y * 2),), True),
    "root": Function("sqrt({0})", torch.sqrt, lambda g, y, x: (g / (y * 2),)),  # As a power, whose result torch drops.
    "pow": Function("pow({0}, {1})", torch.pow, _of_power),
    "sin": Function("sin({0})", torch.sin, lambda g, y, x: (g * apply("cos", x),)),
    "cos": Function("cos({0})", torch.cos, lambda g, y, x: (g * -apply("sin", x),)),
    "tanh": Function("tanh({0})", torch.tanh, lambda g, y, x: (g * (1 - y * y),), True),
    "softplus": Function("{0} > {1} ? {0} : log1p(exp({0}))", _softplus, _of_softplus),  # With its threshold.
    "sigmoid": Function("1 / (1 + exp(-{0}))", torch.sigmoid, lambda g, y, x: (g * (1 - y) * y,), True),
    "erf": Function("erf({0})", torch.erf, lambda g, y, x: (g * (apply("exp", -(x * x)) * _ERF_SLOPE),)),
    "relu": Function("{0} < 0 ? 0 : {0}", torch.relu, lambda g, y, x: (where(y <= 0, 0, g),), True),
    "maximum": Function("larger({0}, {1})", torch.maximum, lambda g, y, a, b: _of_extreme(g, a, b)),
    "minimum": Function("smaller({0}, {1})", torch.minimum, lambda g, y, a, b: _of_extreme(g, b, a)),
    "where": Function("{0} ? {1} : {2}", torch.where, lambda g, y, c, a, b: (None, where(c, g, 0), where(c, 0, g))),
    "gt": Function("{0} > {1}", operator.gt),
    "ge": Function("{0} >= {1}", operator.ge),
    "eq": Function("{0} == {1}", operator.eq),
    "ne": Function("{0} != {1}", operator.ne),
    "and": Function("{0} && {1}", operator.and_),
    "or": Function("{0} || {1}", operator.or_),
    "not": Function("!{0}", operator.invert),
    "detach": Function("{0}", torch.detach),
    # A softmax's numerator, from a logit and its row's peak. The softmax does not depend on that peak.
    "weigh": Function("exp_of(capped({0}) - {1})", _weigh, lambda g, y, logit, peak: (g * y, None)),
    # Whether a value is its row's extreme, which an earlier pass has found. Every pass computes the same bits.
    "is_max": Function("{0} == {1}", operator.eq),
    "is_min": Function("{0} == {1}", operator.eq),
    # Only a network has these. They take [edges, in] rows and a matrix.
    "linear": Function("", lambda x, matrix: x @ matrix.t(), _of_linear),
    "transposed": Function("", operator.matmul, _of_linear),
    # These take their Term's `detail` too.
    "cast": Function("{type}({0})", torch.Tensor.to, lambda g, y, x: (cast(g, x.dtype),)),
    "round": Function("widen(narrow<{detail}>({0}))", lambda x, dtype: x.to(dtype).to(x.dtype), lambda g, y, x: (g,)),
    "total": Function("", lambda x: x.sum(-1, keepdim=True), lambda g, y, x: (g,)),
}
