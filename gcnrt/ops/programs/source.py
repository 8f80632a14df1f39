"""Writes a program as a pass of csrc/kernels/edge_pass, in C++ that either device can compile."""

from collections.abc import Iterable, Iterator

import torch

from gcnrt.ops.programs.accumulators import KINDS, Accumulator, accumulators_of, finish_of
from gcnrt.ops.programs.functions import FUNCTIONS
from gcnrt.ops.programs.program import STORES, Program
from gcnrt.ops.programs.terms import Slot, Term
from gcnrt.ops.programs.tiling import occupancy_of, tiling_of

_TYPES = {torch.float32: "float", torch.float64: "double", torch.float16: "Half", torch.bfloat16: "BFloat16"}
_TYPES[torch.bool] = "bool"
_SPECIAL_NUMBERS = {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}
_VISIT = "const Visit& visit"


class Source:
    """`functor` defines `GeneratedPass`, for an includer that has defined `LaneOf<T>`. `cuda` is the whole file."""

    def __init__(self, program: Program, has_long_rows: bool = False) -> None:
        self.program, self.tiling, self._has_long_rows = program, tiling_of(program), has_long_rows
        self.row_heads = 1 if program.sums_heads else program.heads  # Those that have threads of their own.
        self._names = {each: f"t{at}" for at, each in enumerate(program.terms)}
        self._members = {each: f"s{at}" for at, each in enumerate(accumulators_of(program))}
        self._kept = max((each.dtype for each in self._members), key=lambda t: t.itemsize, default=torch.float32)
        self._has_count = any(each.kind == "moments" for each in self._members)
        sizes = [len(KINDS[each.kind].fields) * (self.tiling.columns if each.is_wide else 1) for each in self._members]
        self._kept_values = sum(sizes) + self._has_count
        self.state_bytes = self._kept_values * self._kept.itemsize
        if any(each.how not in STORES for each in program.results):  # Even a degree is written by the join.
            self.state_bytes = max(self.state_bytes, 1)

    def cuda(self) -> str:
        pack, vectors, lanes = self.tiling
        return (
            f'// {self.program.text}\n#include "kernels/edge_program/kernel.cuh"\n\nnamespace gcnrt {{\n\n'
            f"template <class T>\nusing LaneOf = GpuLane<T, {pack}, {vectors}>;\n"
            f"using Seats = FixedSeating<{self.row_heads}, {self.program.width}, {lanes}>;\n\n{self.functor()}\n"
            "}  // namespace gcnrt\n\nGCNRT_PROGRAM_KERNELS(gcnrt::GeneratedPass, gcnrt::Seats)\n"
        )

    def functor(self) -> str:
        program, kept = self.program, _TYPES[self._kept]
        only_sums = bool(self._members) and all(each.kind == "sum" for each in self._members)
        state_registers = self.state_bytes // 4 * (1 + only_sums)
        in_flight, blocks = occupancy_of(program, self.tiling, state_registers, self._has_long_rows)
        values = [
            _each(each.is_wide, f"keep<{kept}>(body, {', '.join(self._own(each, '') + f for f in KINDS[each.kind].fields)});")
            for each in self._members
        ]  # fmt: skip
        state = [self._declaration(each, KINDS[each.kind].type, name) for each, name in self._members.items()]
        if self._has_count:
            state, values = [*state, f"{kept} count;"], [*values, "body(count);"]
        members = [
            f"using Lane = LaneOf<{kept}>;",
            f"using Tensors = ProgramTensors<{len(program.operands) + len(program.results)}>;",
            f"static constexpr int kSize = Lane::kSize, kKeptValues = {self._kept_values};",
            f"static constexpr int kInFlight = {in_flight}, kResidentBlocks = {blocks};",
            *(["static constexpr bool kSumsInRuns = true;"] if only_sums else []),
            "const Tensors& tensors;",
            "EdgeTypes types;",
            "const int* indptr;",
            *_block("struct State", [*state, "template <class Body>", *_method("void values", "const Body& body", values, "")], ";"),
            *self._loads(),
            *_method("void clear", "State& state", [*self._statements("clear"), *["state.count = 0;"] * self._has_count]),
            *self._add(),
            *_method("void merge", "State& state, const State& other", self._counted("merge", "other.count")),
            *_method("void finish", "int row, const State& state", self._finish()),
        ]  # fmt: skip
        return "\n".join(_block("struct GeneratedPass", members, ";")) + "\n"

    def _loads(self) -> Iterator[str]:
        own, others, program = list[tuple[str, str]](), list[tuple[str, str]](), self.program
        rows = {"edge": "visit.edge, visit.wanted", "type": "type, type >= 0", "shared": "0, true"}
        rows[program.rows] = "row, true"
        for at, slot in enumerate(program.operands):
            stored, row = _TYPES[slot.dtype], rows.get(slot.place, "visit.neighbour, visit.wanted")
            call = f"load_columns<LaneOf<{stored}>>" if slot.width > 1 else f"load_number<{stored}>"
            member = f"LaneOf<{stored}>::Slice<{stored}> x{at};" if slot.width > 1 else f"Wide<{stored}> x{at};"
            (own if self._is_own(slot) else others).append((member, f"{call}(lane, tensors.at[{at}], {row}),"))
        typed = ["const int type = types.at(visit);"] * any(slot.place == "type" for slot in program.operands)
        names = ("open_head", "fetch_head") if program.sums_heads else ("open", "fetch")
        for struct, loads in (("Own", own), ("Loaded", others)):
            yield from _block(f"struct {struct}", [member for member, _ in loads], ";")
        yield from _method(f"Own {names[0]}", "int row", _block("return", [call for _, call in own], ";"))
        fetched = _block("return", [call for _, call in others], ";")
        yield from _method(f"Loaded {names[1]}", f"int row, {_VISIT}", [*typed, *fetched])

    def _is_own(self, slot: Slot) -> bool:
        return slot.place in (self.program.rows, "shared")

    def _add(self) -> list[str]:
        terms = [self._assignment(each) for each in self.program.terms]
        stored = [(at, each.terms[0]) for at, each in enumerate(self.program.results) if each.how in STORES]
        if not self.program.sums_heads:
            stores = [self._store(at, "visit.edge", self._column(x)) for at, x in stored]
            body = [*terms, "if (!visit.wanted) return;", *stores, *self._counted("add", "1")]
            return _method("void add", f"const Own& own, const Loaded& loaded, {_VISIT}, State& state", body)
        sums = {at: f"sum{at}[i]" if x.width > 1 else f"sum{at}" for at, x in stored}
        loads = ["const Own own = open_head(lane, row);", "const Loaded loaded = fetch_head(lane, row, visit);"]
        adds = [_each(x.width > 1, f"{sums[at]} += {self._column(x)};") for at, x in stored]
        body = [
            *(f"{_TYPES[x.dtype]} sum{at}{'[kSize]' * (x.width > 1)} = {{}};" for at, x in stored),
            "const Lane first = lane;",
            "#pragma unroll 4",
            *_block(
                f"for (int head = 0; head < {self.program.heads}; ++head)",
                ["Lane lane = first;", "lane.head = head;", *loads, *terms, *adds],
            ),
            "if (!visit.wanted) return;",
            *(self._store(at, "visit.edge", sums[at]) for at, _ in stored),
        ]
        return [
            *_method("int open", "int row", ["return row;"]),
            *_method("Loaded fetch", f"int row, {_VISIT}", ["return {};"]),
            *_method("void add", f"int row, const Loaded&, {_VISIT}, State& state", body),
        ]

    def _column(self, x: Term) -> str:
        return self._names[x] + "[i]" * (x.width > 1)

    def _assignment(self, x: Term) -> str:
        name, dtype = self._names[x], _TYPES[x.dtype]
        if x.op == "load":
            return f"const auto& {name} = {'own' if self._is_own(x.detail[1]) else 'loaded'}.x{x.detail[0]};"
        if x.op == "number":
            return f"const {dtype} {name} = {_SPECIAL_NUMBERS.get(x.detail[0], x.detail[0])};"
        args = [self._column(arg) for arg in x.args]
        if x.op == "total":
            return f"const {dtype} {name} = total_of<{dtype}>(lane, [&](int i) {{ return {args[0]}; }});"
        value = FUNCTIONS[x.op].source.format(*args, type=dtype, detail=_TYPES.get(x.detail))
        if x.width == 1:
            return f"const {dtype} {name} = {value};"
        return f"{dtype} {name}[kSize]; {_each(True, f'{name}[i] = {value};')}"

    def _store(self, at: int, row: str, value: str) -> str:
        slot, index = self.program.slots[at], len(self.program.operands) + at
        tensor = f"{{tensors.at[{index}].data, {slot.heads * slot.width}, {slot.width * (slot.heads > 1)}}}"
        call = f"store_number<{_TYPES[slot.dtype]}>(lane, {tensor}, {row}, {value});"
        if slot.width > 1:
            call = (
                f"store_columns<LaneOf<{_TYPES[slot.dtype]}>>(lane, {tensor}, {row}, [&](int i) {{ return {value}; }});"
            )
        return f"if (lane.head == 0) {call}" if slot.heads < self.row_heads else call

    def _own(self, each: Accumulator, owner: str) -> str:
        return owner + self._members[each] + "[i]" * each.is_wide

    def _declaration(self, each: Accumulator, dtype: str, name: str) -> str:
        return f"{dtype.format(W=_TYPES[each.dtype])} {name}{'[kSize]' * each.is_wide};"

    def _statements(self, step: str) -> Iterator[str]:
        for each, name in self._members.items():
            if each.kind == "peak" and step != "clear":
                yield self._declaration(each, "Rescaling<{W}>", f"scale_{name}")
            scale = self._own(each.peak, "scale_") if each.kind in ("peak", "weighed") else None
            names = {"own": self._own(each, "state."), "other": self._own(each, "other."), "scale": scale}
            statement = getattr(KINDS[each.kind], step).format(
                *map(self._column, each.terms), W=_TYPES[each.dtype], **names
            )
            yield _each(each.is_wide, statement)

    def _counted(self, step: str, count: str) -> list[str]:
        if not self._has_count:
            return [*self._statements(step)]
        share = f"const auto share = {count} / (state.count + {count});"
        return [share, *self._statements(step), f"state.count += {count};"]

    def _finish(self) -> Iterator[str]:
        yield "const int degree = indptr[row + 1] - indptr[row];"
        for at, result in enumerate(self.program.results):
            if result.how not in STORES:
                each, expression = finish_of(result)
                value = expression.format(own=each and self._own(each, "state."), W=each and _TYPES[each.dtype])
                is_count = result.how == "degree" or result.how.endswith("_ties")
                yield self._store(at, "row", f"degree == 0 ? {int(is_count)} : {value}")


def _each(is_wide: bool, statement: str) -> str:
    return f"lane.each([&](int i) {{ {statement} }});" if is_wide else statement


def _block(head: str, lines: Iterable[str], end: str = "") -> list[str]:
    return [f"{head} {{", *(f"  {line}" for line in lines), "}" + end]


def _method(name: str, parameters: str, lines: Iterable[str], qualifier: str = " const") -> list[str]:
    return _block(f"GCNRT_HD {name}(const Lane& lane, {parameters}){qualifier}", lines)
