"""A program is one pass over the edges of each row. Its text says all there is to it, and so serves as its name.

target: load source float32 1 64, load edge float32 1 64, add 0 1, relu 2 -> sum float32 3

One that is a network has GEMMs, or terms of several widths. Its rows may be "edge", which needs no graph.
"""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from gcnrt.ops.primitive import FLOATS, wide
from gcnrt.ops.programs.functions import FUNCTIONS
from gcnrt.ops.programs.terms import GEMMS, MOST_SUMMED_COLUMNS, Slot, Term, load, number, term
from gcnrt.ordering import in_order

PLACES = ("source", "target", "edge", "type", "shared")
STORES = ("edge", "edge_of_heads")  # They keep a term for each edge. The second sums over its heads.
# Tied extremes share the gradient. In PyG, an extreme of zero also ties with the zero that the result starts from.
EXTREMES = ("max", "min", "pyg_max", "pyg_min")
CONSTANTS = ("degree", "peak", *(f"{each}_ties" for each in EXTREMES))  # They have no gradient.
# "weighed" sums exp(logit - peak) * value, "deviation" the squares of value - "centre", and "centre" is a mean.
REDUCERS = ("sum", "mean", "weighed", "centre", "deviation", *EXTREMES, *CONSTANTS)
NETWORK_RESULTS = ("edge", "sum", "overall")  # The last is a sum over all edges.
_TYPES = {str(dtype).removeprefix("torch."): dtype for dtype in FLOATS}


class Result(NamedTuple):
    """What a pass writes. A row without edges gets zeros, but a degree or a count of ties is at least one."""

    how: str  # One of STORES or REDUCERS.
    terms: tuple[Term, ...]
    dtype: torch.dtype

    def slot(self, rows: str) -> Slot:
        heads = 1 if self.how == "edge_of_heads" else max((each.heads for each in self.terms), default=1)
        width = max((each.width for each in self.terms), default=1)
        place = "edge" if self.how in STORES else "shared" if self.how == "overall" else rows
        return Slot(place, self.dtype, heads, width)

    @property
    def companion(self) -> "Result | None":
        """The other result that its gradient needs."""
        dtype = wide(self.dtype)
        if self.how in EXTREMES:
            return Result(f"{self.how}_ties", self.terms, dtype)
        if self.how in ("weighed", "deviation"):
            return Result("peak" if self.how == "weighed" else "centre", self.terms[:1], self.terms[0].dtype)
        return Result("degree", (), dtype) if self.how in ("mean", "centre") else None


@dataclass(frozen=True, eq=False)
class Program:
    text: str
    rows: str  # "target", "source" or "edge": whose edges it takes together.
    operands: tuple[Slot, ...]
    terms: tuple[Term, ...]  # Operands first. A load's key is its position among the operands.
    results: tuple[Result, ...]

    @functools.cached_property
    def heads(self) -> int:
        return max(each.heads for each in self.terms)

    @functools.cached_property
    def width(self) -> int:
        return max(each.width for each in self.terms)

    @functools.cached_property
    def slots(self) -> tuple[Slot, ...]:
        """Of the results."""
        return tuple(each.slot(self.rows) for each in self.results)

    @functools.cached_property
    def gemms(self) -> list[Term]:
        return [each for each in self.terms if each.op in GEMMS]

    @functools.cached_property
    def is_network(self) -> bool:
        has_widths = len({each.width for each in self.terms} - {1}) > 1
        return bool(self.gemms) or has_widths or self.rows == "edge" or "shared" in (s.place for s in self.slots)

    @property
    def sums_heads(self) -> bool:
        return self.results[0].how == "edge_of_heads"


def write(rows: str, results: Iterable[Result]) -> tuple[Program, list[int]]:
    """The program of these distinct results and then of their companions, and the keys of its operands."""
    every = list(results)
    for result in every:
        every += [result.companion] if result.companion and result.companion not in every else []
    numbers = {each: at for at, each in enumerate(in_order(each for result in every for each in result.terms))}

    def words(*parts: Any) -> str:
        return " ".join(str(numbers[p] if isinstance(p, Term) else p).removeprefix("torch.") for p in parts)

    def details(each: Term) -> tuple[Any, ...]:
        return each.detail[1] if each.op == "load" else each.detail if each.op == "number" else (each.detail,)

    terms = (words(each.op, *each.args, *(details(each) if each.detail else ())) for each in numbers)
    text = f"{rows}: {', '.join(terms)} -> {', '.join(words(each.how, each.dtype, *each.terms) for each in every)}"
    return parse(text), [each.detail[0] for each in numbers if each.op == "load"]


@functools.cache
def parse(text: str) -> Program:
    try:
        program = _parsed(text)
        _check(program)
    except (ValueError, LookupError) as error:
        raise ValueError(f"{text!r} is not an edge program: {error!r}") from None
    return program


def _parsed(text: str) -> Program:
    rows, _, rest = text.partition(": ")
    listed, written = (part.split(", ") for part in rest.split(" -> "))
    operands, terms = list[Slot](), list[Term]()
    for op, *words in map(str.split, listed):
        if op == "load":
            operands.append(Slot(words[0], _TYPES[words[1]], int(words[2]), int(words[3])))
            terms.append(load(len(operands) - 1, operands[-1]))
        elif op == "number":
            terms.append(number(float(words[0]), _TYPES[words[1]]))
        else:
            detail = _TYPES[words.pop()] if op in ("cast", "round") else None
            terms.append(term(op, tuple(terms[int(word)] for word in words), detail))
    results = (
        Result(how, tuple(terms[int(word)] for word in words), _TYPES[dtype])
        for how, dtype, *words in map(str.split, written)
    )
    return Program(text, rows, tuple(operands), tuple(terms), tuple(results))


def _check(program: Program) -> None:
    """A kernel trusts the sizes."""
    unknown = {each.op for each in program.terms} - {"load", "number", *FUNCTIONS}
    unknown |= {each.how for each in program.results} - {*STORES, *REDUCERS, *NETWORK_RESULTS}
    unknown |= {each.place for each in program.operands} - {*PLACES} | {program.rows} - {*PLACES[:3]}
    if unknown:
        raise ValueError(f"unknown words: {', '.join(sorted(unknown))}")
    if program.is_network:
        return _check_network(program)
    if any(each.heads not in (1, program.heads) or each.width not in (1, program.width) for each in program.terms):
        raise ValueError("its operands do not broadcast")
    if lacking := {each.companion for each in program.results} - {None, *program.results}:
        raise ValueError(f"a result lacks its {lacking.pop().how}")  # type: ignore[union-attr]
    if any((each.how == "edge_of_heads") != program.sums_heads for each in program.results):
        raise ValueError("a pass that sums over heads does nothing else")
    if program.width > MOST_SUMMED_COLUMNS and any(each.op == "total" for each in program.terms):
        raise ValueError(f"it sums over {program.width} columns, but the limit is {MOST_SUMMED_COLUMNS}")


def _check_network(program: Program) -> None:
    for each in program.terms:
        rows, width = each.args, each.args[0].width if each.op == "total" else each.width
        if each.op in GEMMS:
            x, matrix = each.args
            if matrix.op != "load" or matrix.detail[1].place != "shared" or 1 in (matrix.heads, matrix.width):
                raise ValueError("a GEMM needs a shared matrix")
            rows, width = (x,), matrix.width if each.op == "linear" else matrix.heads
        if any(x.heads > 1 or x.width not in (1, width) for x in rows):
            raise ValueError("its operands do not broadcast")
    if any(each.how not in NETWORK_RESULTS or [x.heads for x in each.terms] != [1] for each in program.results):
        raise ValueError("a network only stores and sums rows")
    if program.rows == "edge" and any(s.place not in ("edge", "shared") for s in program.operands):
        raise ValueError("it gathers, but has no graph")
    if program.rows == "edge" and any(each.how == "sum" for each in program.results):
        raise ValueError("it sums onto nodes, but has no graph")
    if (widest := max(program.heads, program.width)) > MOST_SUMMED_COLUMNS:
        raise ValueError(f"it is {widest} columns wide, but the limit is {MOST_SUMMED_COLUMNS}")
