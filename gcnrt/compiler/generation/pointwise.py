"""torch's elementwise operators as terms, with the values and the gradients that torch gives at their corners."""

import inspect
import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from gcnrt._compat import CLAMP_HAS_GRADIENT_AT_BOUND
from gcnrt.compiler.calls import Call, Slot
from gcnrt.compiler.flow import Node
from gcnrt.ops.primitive import FLOATS
from gcnrt.ops.programs.functions import power
from gcnrt.ops.programs.terms import Term, apply, number, where

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
_COMPARISONS = {"gt": "gt", "ge": "ge", "eq": "eq", "ne": "ne", "greater": "gt", "greater_equal": "ge"}
_LOGIC = {"__and__": "and", "logical_and": "and", "bitwise_and": "and", "__or__": "or", "logical_or": "or"}
_LOGIC |= {"bitwise_or": "or", "logical_not": "not", "bitwise_not": "not"}


def _elu(self: Term, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Term:
    """The branch that is not taken gets a harmless operand, since zero times infinity would reach the gradient."""
    return where(self > 0, self * scale, apply("expm1", where(self > 0, 0, self) * input_scale) * (alpha * scale))


def _softplus(self: Term, beta: float = 1, threshold: float = 20) -> Term:
    soft = apply("softplus", self * beta, threshold)
    return soft if beta == 1 else soft / beta


def _gelu(self: Term, approximate: str = "none") -> Term:
    if approximate == "tanh":
        return self * 0.5 * (apply("tanh", (self + power(self, 3) * 0.044715) * math.sqrt(2 / math.pi)) + 1)
    return self * 0.5 * (apply("erf", self * math.sqrt(0.5)) + 1)


def _clamp(self: Term, min: Any = None, max: Any = None) -> Term:
    low = self if min is None else apply("maximum", self, min)
    limited = apply("detach", low if max is None else apply("minimum", low, max))
    above, below = (operator.ge, operator.le) if CLAMP_HAS_GRADIENT_AT_BOUND else (operator.gt, operator.lt)
    tests = [is_within(self, bound) for is_within, bound in ((above, min), (below, max)) if bound is not None]
    return where(tests[0] if len(tests) == 1 else apply("and", *tests), self, limited)


def _hardtanh(self: Term, min_val: float = -1, max_val: float = 1) -> Term:
    return where(self <= min_val, min_val, where(self >= max_val, max_val, self))


def _unary(op: str) -> Callable[..., Term]:
    return lambda self: apply(op, self)


def _binary(op: str) -> Callable[..., Term]:
    return lambda self, other: apply(op, self, other)


# Parameters have the names that the operators' schemas give them.
RULES: dict[str, Callable[..., Term]] = {
    **{op: _unary(op) for op in "abs cos detach erf exp expm1 log log1p relu sigmoid sin sqrt tanh".split()},
    **{name: _binary(op) for name, op in _COMPARISONS.items()},
    **{name: (_unary if op == "not" else _binary)(op) for name, op in _LOGIC.items()},
    **{name: _binary(name) for name in ("maximum", "minimum")},
    "lt": lambda self, other: self < other,
    "le": lambda self, other: self <= other,
    "square": lambda self: self * self,
    "reciprocal": lambda self: 1 / self,
    "rsqrt": lambda self: power(self, -0.5),
    "pow": lambda self, exponent: power(self, exponent),
    "leaky_relu": lambda self, negative_slope: where(self > 0, self, self * negative_slope),
    "elu": _elu,
    "selu": lambda self: _elu(self, _SELU_ALPHA, _SELU_SCALE),
    "celu": lambda self, alpha: _elu(self, alpha, 1, 1 / alpha),
    "softplus": _softplus,
    "silu": lambda self: self * apply("sigmoid", self),
    "mish": lambda self: self * apply("tanh", _softplus(self)),
    "gelu": _gelu,
    "hardtanh": _hardtanh,
    "relu6": lambda self: _hardtanh(self, 0, 6),
    "clamp": _clamp,
    "clip": _clamp,
    "clamp_min": lambda self, min: _clamp(self, min),
    "clamp_max": lambda self, max: _clamp(self, max=max),
    "where": lambda condition, self, other: where(condition, self, other),
    "masked_fill": lambda self, mask, value: where(mask, value, self),
}
_TESTS = (*_COMPARISONS, "lt", "le")
_TAKE_TENSORS = ("self", "other", "condition", "mask", "value")  # Any other parameter must be a constant.


def _arguments(call: Call) -> dict[str, Any]:
    return {name: call.argument(name) for name in inspect.signature(RULES[call.name]).parameters}


def has_rule(node: Node) -> bool:
    call = node["call"]
    if call.name not in RULES or call.item is not None or not node.args:
        return False
    given = _arguments(call)
    tensors = {name: node.args[each.index] for name, each in given.items() if isinstance(each, Slot)}
    is_known = all(each is None or isinstance(each, (Slot, int, float, str)) for each in given.values())
    if not is_known or not set(tensors) <= set(_TAKE_TENSORS) or (call.name != "where" and "self" not in tensors):
        return False
    if call.name in ("clamp", "clip") and given["min"] is given["max"] is None:
        return False
    if call.name == "pow" and given["exponent"] == 0:  # Its gradient is zeros, and not none.
        return False
    dtypes = {each.dtype for name, each in tensors.items() if name not in ("condition", "mask")}
    if call.name in _LOGIC:
        return dtypes == {torch.bool} and len(tensors) == len(given)
    if call.name in _TESTS:  # Of 16-bit values, it would have to round as torch does.
        return dtypes in ({torch.float32}, {torch.float64})
    return node.dtype in FLOATS and dtypes <= {node.dtype}


def as_term(node: Node, args: list[Term]) -> Term:
    """Of a node that `has_rule`, and its operands' terms."""
    call = node["call"]
    given = {name: args[each.index] if isinstance(each, Slot) else each for name, each in _arguments(call).items()}
    if call.name == "where" and not isinstance(given["self"], Term):
        given["self"] = number(given["self"], node.dtype)
    return RULES[call.name](**given)
