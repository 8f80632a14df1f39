"""What a thread keeps while it goes through a row's edges, as C++. Results of one term share it where they can."""

from collections.abc import Callable
from typing import NamedTuple

import torch

from gcnrt.ops.programs.cpp import TYPES, block, each_column, method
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


def _accumulator_of(result: Result) -> Accumulator | None:
    kind = "" if result.how in STORES else _FINISHES[result.how][0]
    return Accumulator(kind, result.terms) if kind else None


class State:
    """A pass's State. A thread holds so many `columns`, and `column` spells one of a term's."""

    def __init__(self, program: Program, columns: int, column: Callable[[Term], str]) -> None:
        found = dict.fromkeys(filter(None, map(_accumulator_of, program.results)))
        peaks_first = sorted(found, key=lambda each: each.kind != "peak")
        self._column, self._names = column, {each: f"s{at}" for at, each in enumerate(peaks_first)}
        self._has_count = any(each.kind == "moments" for each in found)
        self.has_only_sums = {each.kind for each in found} == {"sum"}
        # The parts of a split row wait as this many values, of the widest type among them.
        self.dtype = max((each.dtype for each in found), key=lambda dtype: dtype.itemsize, default=torch.float32)
        self.values = self._has_count + sum(len(KINDS[e.kind].fields) * (columns if e.is_wide else 1) for e in found)

    def declaration(self) -> list[str]:
        members, kept, dtype = [], [], TYPES[self.dtype]
        for each, name in self._names.items():
            members.append(_declared(each, KINDS[each.kind].type, name))
            fields = ", ".join(self._member(each, "") + field for field in KINDS[each.kind].fields)
            kept.append(each_column(each.is_wide, f"keep<{dtype}>(body, {fields});"))
        if self._has_count:
            members, kept = [*members, f"{dtype} count;"], [*kept, "body(count);"]
        values = method("void values", "const Body& body", kept, qualifier="")
        return block("struct State", [*members, "template <class Body>", *values], ";")

    def statements(self, step: str) -> list[str]:
        """Those that "clear" it, "add" an edge to it, or "merge" another into it."""
        lines = []
        for each, name in self._names.items():
            if each.kind == "peak" and step != "clear":
                lines.append(_declared(each, "Rescaling<{W}>", f"scale_{name}"))
            scale = self._member(each.peak, "scale_") if each.kind in ("peak", "weighed") else None
            names = {"own": self._member(each, "state."), "other": self._member(each, "other."), "scale": scale}
            text = getattr(KINDS[each.kind], step).format(*map(self._column, each.terms), W=TYPES[each.dtype], **names)
            lines.append(each_column(each.is_wide, text))
        if not self._has_count or step == "clear":
            return lines + ["state.count = 0;"] * self._has_count
        count = "1" if step == "add" else "other.count"
        return [f"const auto share = {count} / (state.count + {count});", *lines, f"state.count += {count};"]

    def finished(self, result: Result) -> str:
        """One column of a reduction, for a row of `degree` edges."""
        each, value = _accumulator_of(result), _FINISHES[result.how][1]
        value = value if each is None else value.format(own=self._member(each, "state."), W=TYPES[each.dtype])
        return f"degree == 0 ? {int(result.how.endswith(('degree', '_ties')))} : {value}"

    def _member(self, each: Accumulator, owner: str) -> str:
        return owner + self._names[each] + "[i]" * each.is_wide


def _declared(each: Accumulator, dtype: str, name: str) -> str:
    return f"{dtype.format(W=TYPES[each.dtype])} {name}{'[kSize]' * each.is_wide};"
