"""Expressions of what an edge can read. Equal ones are one object, so common subexpressions need no search."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from gcnrt.ops.primitive import wide
from gcnrt.ordering import in_order

MOST_COLUMNS = 1 << 20  # Of a row, as for every kernel.
MOST_SUMMED_COLUMNS = 512  # Of a `total`, whose columns one warp must hold.
GEMMS = ("linear", "transposed")  # Rows times the transpose of a shared [out, in] matrix, or times the matrix itself.
_TESTS = ("gt", "ge", "eq", "ne", "and", "or", "not", "is_max", "is_min")


class Slot(NamedTuple):
    """A tensor [rows, heads, width]. It has no dimension for a single head, and none for rows if it is shared."""

    place: str  # "source", "target", "edge", "type" or "shared".
    dtype: torch.dtype
    heads: int
    width: int

    @property
    def shape(self) -> tuple[int, ...]:
        """Of a row."""
        return (self.heads, self.width) if self.heads > 1 else (self.width,)

    @property
    def bytes(self) -> int:
        return self.heads * self.width * self.dtype.itemsize


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    """[heads, width] values at each edge, in float32, float64 or bool. A size of 1 broadcasts."""

    op: str
    args: tuple["Term", ...]
    detail: Any  # A load's (key, Slot), a number's text, or the type of a cast or a rounding.
    dtype: torch.dtype
    heads: int
    width: int

    def __add__(self, other: "Term | float") -> "Term":
        return apply("add", self, other)

    def __sub__(self, other: "Term | float") -> "Term":
        return apply("sub", self, other)

    def __rsub__(self, other: float) -> "Term":
        return apply("sub", other, self)

    def __mul__(self, other: "Term | float") -> "Term":
        return self if other == 1 else apply("mul", self, other)

    def __truediv__(self, other: "Term | float") -> "Term":
        return apply("div", self, other)

    def __rtruediv__(self, other: float) -> "Term":
        return apply("div", other, self)

    def __neg__(self) -> "Term":
        return apply("neg", self)

    def __gt__(self, other: "Term | float") -> "Term":
        return apply("gt", self, other)

    def __ge__(self, other: "Term | float") -> "Term":
        return apply("ge", self, other)

    def __lt__(self, other: "Term | float") -> "Term":
        return apply("gt", other, self)

    def __le__(self, other: "Term | float") -> "Term":
        return apply("ge", other, self)


@functools.cache
def term(op: str, args: tuple[Term, ...], detail: Any) -> Term:
    if op == "load":
        slot = detail[1]
        return Term(op, args, detail, wide(slot.dtype), slot.heads, slot.width)
    if op == "number":
        return Term(op, args, detail, detail[1], 1, 1)
    dtype = torch.bool if op in _TESTS else detail if op == "cast" else args[-1].dtype
    if op in GEMMS:
        return Term(op, args, detail, dtype, 1, args[1].heads if op == "linear" else args[1].width)
    if op == "outer":  # An edge's share of a matrix's gradient. No program holds one.
        return Term(op, args, detail, dtype, args[0].width, args[1].width)
    width = 1 if op == "total" else max(arg.width for arg in args)
    return Term(op, args, detail, dtype, max(arg.heads for arg in args), width)


def load(key: int, slot: Slot) -> Term:
    return term("load", (), (key, slot))


def number(value: float, dtype: torch.dtype) -> Term:
    return term("number", (), (repr(float(value)), wide(dtype)))  # As text, because 0.0 == -0.0 and NaN != NaN.


def apply(op: str, *args: Term | float) -> Term:
    """One of `FUNCTIONS`. Numbers take the type of the other operands."""
    dtype = next((arg.dtype for arg in args if isinstance(arg, Term) and arg.dtype != torch.bool), torch.float32)
    return term(op, tuple(arg if isinstance(arg, Term) else number(arg, dtype) for arg in args), None)


def where(test: Term, chosen: Term | float, other: Term | float) -> Term:
    return apply("where", test, chosen, other)


def cast(x: Term, dtype: torch.dtype) -> Term:
    """A 16-bit value is rounded, and held in float32."""
    x = x if x.dtype == wide(dtype) else term("cast", (x,), wide(dtype))
    is_exact = dtype == x.dtype or (x.op == "load" and x.detail[1].dtype == dtype)
    return x if is_exact else term("round", (x,), dtype)


def total(x: Term, width: int) -> Term:
    """The sum over each head's `width` columns."""
    return apply("total", x) if x.width > 1 else x * width


def gemm(op: str, x: Term, matrix: Term) -> Term:
    """One of GEMMS, which rounds x to the type of the loaded matrix."""
    is_rounded = x.op == "round" and x.detail == matrix.detail[1].dtype
    return apply(op, x.args[0] if is_rounded else x, matrix)


def gemms_in(roots: Iterable[Term]) -> frozenset[Term]:
    """Among these terms and all that they depend on."""
    return frozenset(x for x in in_order(roots) if x.op in GEMMS)


def replaced(root: Term, others: Mapping[Term, Term]) -> Term:
    new: dict[Term, Term] = {}
    for each in in_order([root]):
        new[each] = others.get(each) or term(each.op, tuple(new[arg] for arg in each.args), each.detail)
    return new[root]
