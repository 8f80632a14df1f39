"""The table of rules, and those for operators that mix no rows."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from gcnrt._compat import schema_of
from gcnrt.compiler.aten.nodes import argument, first, is_plain, name_of, shape_of, value_of
from gcnrt.compiler.padding.editor import Editor, Refused

aten = torch.ops.aten
Rewrite = Callable[[Editor, fx.Node], None]


class Rule(NamedTuple):
    """`sizes` are the arguments in which it deals with a padded size. In any other, such a size is refused."""

    rewrite: Rewrite
    sizes: tuple[str, ...]


RULES: dict[str, Rule] = {}  # By an operator's name, as in "aten::sum".


def rule(names: str, namespace: str = "aten", sizes: str = "") -> Callable[[Rewrite], Rewrite]:
    def register(rewrite: Rewrite) -> Rewrite:
        RULES.update({f"{namespace}::{name}": Rule(rewrite, tuple(sizes.split())) for name in names.split()})
        return rewrite

    return register


def dim_of(node: fx.Node, default: int = 0) -> int:
    """Its `dim`, counted from the start."""
    dim = argument(node, "dim")
    return (default if dim is None else dim) % max(value_of(first(node)).dim(), 1)


@rule("permute unsqueeze squeeze alias detach copy copy_ _to_copy native_dropout bernoulli rand_like randn_like")
@rule("cumsum cumprod cummax cummin logcumsumexp diagonal diagonal_scatter")  # The padding comes last.
@rule("expand empty empty_strided new_empty new_empty_strided empty_permuted rand randn randint", sizes="size stride")
@rule("inductor_random inductor_randint inductor_force_stride_order", "prims", sizes="size stride")
def unchanged(editor: Editor, node: fx.Node) -> None:
    """Each real result is made of real values alone."""


@rule("sort topk unbind split glu")
def along_one_dim(editor: Editor, node: fx.Node) -> None:
    if editor.is_padded(size := shape_of(first(node))[dim_of(node)]):
        raise Refused(size)


@rule("_assert_scalar", sizes="self")
def assertion(editor: Editor, node: fx.Node) -> None:
    """A replay would not check it."""
    if not statically_known_true(value_of(first(node))):
        raise Refused


@rule("full", sizes="size fill_value")
@rule("scalar_tensor", sizes="s")
def full(editor: Editor, node: fx.Node) -> None:
    if editor.is_padded(number := node.args[-1]):
        value = editor.cast(editor.count(number), value_of(node).dtype)
        expanded = editor.emit(aten.expand.default, value, [*map(editor.size, shape_of(node))])
        editor.replace(editor.emit(aten.clone.default, expanded))  # A traced step may write to it.


@rule("iota", "prims", sizes="length start step")
def iota(editor: Editor, node: fx.Node) -> None:
    if editor.is_padded(start := argument(node, "start"), step := argument(node, "step")):
        steps = editor.emit(aten.mul.Tensor, editor.positions(shape_of(node)[0]), editor.count(step))
        editor.replace(editor.emit(aten.add.Tensor, steps, editor.count(start)))


def pointwise(editor: Editor, node: fx.Node) -> None:
    """A size that it uses as a number is read from the device."""
    is_division = name_of(node) in ("div", "floor_divide", "remainder", "fmod")
    if is_division and not value_of(node).is_floating_point() and is_plain(divisor := argument(node, "other")):
        editor.update(other=editor.filled(divisor, 1))  # A CPU traps on zero.
    numbers = [each for each in node.all_input_nodes if not is_plain(each) and editor.is_padded(each)]
    if not numbers:
        return
    if len(node.args) != 2 or any(editor.is_padded(each) for each in node.kwargs.values()):
        raise Refused(*numbers)
    # As a number would be: in the other operand's type unless its kind is higher, and never in 16 bits.
    kinds: list[Any] = [value_of(each) if is_plain(each) else _like(value_of(each)) for each in node.args]
    dtype = torch.result_type(*kinds)
    dtype = torch.promote_types(dtype, torch.float32) if dtype.is_floating_point else dtype
    operands = [editor.cast(each if is_plain(each) else editor.count(each), dtype) for each in node.args]  # type: ignore[arg-type]
    editor.replace(editor.emit(_on_tensors(node), *operands, **node.kwargs))


def _like(number: Any) -> int | float:
    return 1.0 if isinstance(number, (float, torch.SymFloat)) else 1


def _on_tensors(node: fx.Node) -> Any:
    name = {"clamp_min": "maximum", "clamp_max": "minimum"}.get(name_of(node), name_of(node))
    packet = getattr(aten, name)
    forms = ("Tensor_mode",) if "rounding_mode" in node.kwargs else ("Tensor", "Tensor_Tensor", "default")
    for overload in (operator.attrgetter(form)(packet) for form in forms if form in packet.overloads()):
        if all(isinstance(each.type, torch.TensorType) for each in schema_of(overload).arguments[:2]):
            return overload
    raise Refused
