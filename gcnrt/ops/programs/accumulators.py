"""What a thread keeps while it goes through a row's edges, as C++. Results of one term share it where they can."""

from typing import NamedTuple

import torch

from gcnrt.ops.programs.program import STORES, Program, Result
from gcnrt.ops.programs.terms import Term


class Kind(NamedTuple):
    """Statements about one column. {own} is the member, {0} and {1} the terms, and {W} their type."""

    type: str
    fields: tuple[str, ...]
    clear: str
    add: str
    merge: str


_EXTREME = (".value", ".ties"), "{own}.clear();", "{own}.merge({{{0}, 1}});", "{own}.merge({other});"
KINDS = {
    "sum": Kind("{W}", ("",), "{own} = 0;", "{own} += {0};", "{own} += {other};"),
    "max": Kind("Extreme<{W}, true>", *_EXTREME),
    "min": Kind("Extreme<{W}, false>", *_EXTREME),
    "moments": Kind(
        "Moments<{W}>",
        (".origin", ".mean", ".squares"),
        "{own}.clear();",
        "{own}.add({0}, state.count, share);",
        "{own}.merge({other}, state.count, share);",
    ),
    "peak": Kind(
        "{W}",
        ("",),
        "{own} = -kLargest<{W}>;",
        "{scale} = raise_peak({own}, capped({0}));",
        "{scale} = raise_peak({own}, {other});",
    ),
    "weighed": Kind(
        "{W}",
        ("",),
        "{own} = 0;",
        "{own} = fma({own}, {scale}.old, {1} * {scale}.fresh);",
        "{own} = fma({own}, {scale}.old, {other} * {scale}.fresh);",
    ),
}
_FINISHES = {  # Each reducer's kind, and its result for a row that has edges.
    "sum": ("sum", "{own}"),
    "mean": ("sum", "{own} / degree"),
    "peak": ("peak", "{own}"),
    "weighed": ("weighed", "{own}"),
    "centre": ("moments", "{own}.origin + {own}.mean"),
    "deviation": ("moments", "{own}.squares"),
    "degree": ("", "degree"),
}
for _how in ("max", "min"):
    _FINISHES |= dict.fromkeys((_how, f"pyg_{_how}"), (_how, "{own}.value"))
    _FINISHES[f"{_how}_ties"] = _how, "larger<{W}>({own}.ties, 1)"
    _FINISHES[f"pyg_{_how}_ties"] = _how, "larger<{W}>({own}.ties + ({own}.value == 0), 1)"


class Accumulator(NamedTuple):
    kind: str
    terms: tuple[Term, ...]

    @property
    def is_wide(self) -> bool:
        return any(each.width > 1 for each in self.terms)

    @property
    def dtype(self) -> torch.dtype:
        return self.terms[0].dtype

    @property
    def peak(self) -> "Accumulator":
        """The one that rescales a weighed sum."""
        return Accumulator("peak", self.terms[:1])


def finish_of(result: Result) -> tuple[Accumulator | None, str]:
    kind, expression = _FINISHES[result.how]
    return Accumulator(kind, result.terms) if kind else None, expression


def accumulators_of(program: Program) -> list[Accumulator]:
    """Peaks come first."""
    found = (finish_of(each)[0] for each in program.results if each.how not in STORES)
    return sorted(dict.fromkeys(filter(None, found)), key=lambda each: each.kind != "peak")
