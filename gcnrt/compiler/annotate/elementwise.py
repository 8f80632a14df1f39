"""Operations that treat each element by itself."""

import torch

from gcnrt.compiler import build
from gcnrt.compiler.annotate.step import Step, Value, operands_of
from gcnrt.compiler.calls import Call
from gcnrt.compiler.flow import Node, Place

aten = torch.ops.aten
ARITHMETIC = {"add": "add", "sub": "sub", "subtract": "sub", "rsub": "sub", "mul": "mul", "multiply": "mul"}
ARITHMETIC |= {"div": "div", "divide": "div", "true_divide": "div"}
# Those that torch does not tag as pointwise.
_UNTAGGED = frozenset(
    "__and__ __or__ __xor__ absolute arctan celu detach elu fill floor_divide gelu greater greater_equal hardshrink "
    "hardsigmoid hardswish hardtanh isclose isfinite leaky_relu less less_equal log_sigmoid masked_fill mish negative "
    "not_equal relu6 selu silu softplus softshrink special_expit threshold where zero".split()
)
_DROPOUTS = ("dropout", "alpha_dropout", "rrelu")
_RANDOM = (*_DROPOUTS, "rand_like", "randn_like", "randint_like", "bernoulli", "normal", "uniform", "exponential")


def is_random(call: Call) -> bool:
    is_off = call.argument("train") is False or call.argument("training") is False
    return not is_off and ("dropout" in call.name or torch.Tag.nondeterministic_seeded in call.operator.tags)


def any_elementwise(step: Step) -> Node | None:
    call = step.call
    if call.name == "dropout" and not (step["train"] and step["p"]):
        return step.first.node
    if is_random(call):
        return step.calling("random", call, step.aligned) if call.name in _RANDOM and _keeps_shape(step) else None
    if torch.Tag.pointwise in call.operator.tags or call.name in _UNTAGGED or call.name in _DROPOUTS:
        return step.calling("pointwise", call, step.aligned)
    return None


def _keeps_shape(step: Step) -> bool:
    return any(value.shape == step.shape for value in operands_of(step.call))


def arithmetic(step: Step) -> Node | None:
    """With an `alpha`, torch rounds the product and the sum once, and so runs as written."""
    if not step.dtype.is_floating_point or step["rounding_mode"] is not None or step["alpha"] not in (None, 1):
        return any_elementwise(step)
    left, right = (
        build.cast(step.aligned(value), step.dtype) if isinstance(value, Value) else build.number(value, step.dtype)
        for value in step.call.args[:2]
    )
    left, right = (right, left) if step.call.name == "rsub" else (left, right)
    return build.arithmetic(ARITHMETIC[step.call.name], left, right)


def negative(step: Step) -> Node | None:
    if not step.dtype.is_floating_point:
        return any_elementwise(step)
    return build.mul(step.first.node, build.number(-1, step.dtype))


def copy(step: Step) -> Node:
    """Nothing in a flow is changed in place, so a copy is at most a change of type."""
    return build.cast(step.first.node, step.dtype)


def filled(step: Step, device: torch.device) -> Node:
    """Such as `ones_like`: one shared element, broadcast."""
    name, shape = step.call.name, step.without_rows()
    value = step["fill_value"] if "full" in name else int("ones" in name)
    call = Call(aten.full.default, ((1,) * len(shape), value), (("dtype", step.dtype), ("device", device)))
    element = Node("pointwise", (), Place.SHARED, (1,) * len(shape), step.dtype, {"call": call})
    return build.expand(step.lift(element), shape)


COPIES = "to _to_copy type_as clone contiguous alias lift_fresh_copy".split()
FILLS = "zeros ones full empty zeros_like ones_like full_like empty_like new_zeros new_ones new_full new_empty".split()
RULES = {**dict.fromkeys(ARITHMETIC, arithmetic), **dict.fromkeys(COPIES, copy), "neg": negative}
