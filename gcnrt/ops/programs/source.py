"""Writes a program as a pass of csrc/kernels/edge_pass, in C++ that either device can compile."""

from collections.abc import Iterator

from gcnrt.ops.programs.accumulators import State
from gcnrt.ops.programs.cpp import TYPES, block, each_column, literal, method
from gcnrt.ops.programs.functions import FUNCTIONS
from gcnrt.ops.programs.program import STORES, Program
from gcnrt.ops.programs.terms import Slot, Term
from gcnrt.ops.programs.tiling import occupancy_of, tiling_of

_VISIT = "const Visit& visit"


class Source:
    """`functor` defines `GeneratedPass`, for an includer that has defined `LaneOf<T>`. `cuda` is the whole file."""

    def __init__(self, program: Program, has_long_rows: bool = False) -> None:
        self.program, self.tiling, self._has_long_rows = program, tiling_of(program), has_long_rows
        self.row_heads = 1 if program.sums_heads else program.heads  # Those that have threads of their own.
        self._names = {each: f"t{at}" for at, each in enumerate(program.terms)}
        self._state = State(program, self.tiling.columns, self._column)
        reduces = any(each.how not in STORES for each in program.results)  # Even a degree is written by the join.
        self.state_bytes = max(self._state.values * self._state.dtype.itemsize, int(reduces))

    def cuda(self) -> str:
        pack, vectors, lanes = self.tiling
        return (
            f'// {self.program.text}\n#include "kernels/edge_program/kernel.cuh"\n\nnamespace gcnrt {{\n\n'
            f"template <class T>\nusing LaneOf = GpuLane<T, {pack}, {vectors}>;\n"
            f"using Seats = FixedSeating<{self.row_heads}, {self.program.width}, {lanes}>;\n\n{self.functor()}\n"
            "}  // namespace gcnrt\n\nGCNRT_PROGRAM_KERNELS(gcnrt::GeneratedPass, gcnrt::Seats)\n"
        )

    def functor(self) -> str:
        program, state = self.program, self._state
        state_registers = self.state_bytes // 4 * (1 + state.has_only_sums)
        in_flight, blocks = occupancy_of(program, self.tiling, state_registers, self._has_long_rows)
        members = [
            f"using Lane = LaneOf<{TYPES[state.dtype]}>;",
            f"using Tensors = ProgramTensors<{len(program.operands) + len(program.results)}>;",
            f"static constexpr int kSize = Lane::kSize, kKeptValues = {state.values};",
            f"static constexpr int kInFlight = {in_flight}, kResidentBlocks = {blocks};",
            *["static constexpr bool kSumsInRuns = true;"] * state.has_only_sums,
            "const Tensors& tensors;",
            "EdgeTypes types;",
            "const int* indptr;",
            *state.declaration(),
            *self._loads(),
            *method("void clear", "State& state", state.statements("clear")),
            *self._add(),
            *method("void merge", "State& state, const State& other", state.statements("merge")),
            *method("void finish", "int row, const State& state", self._finish()),
        ]
        return "\n".join(block("struct GeneratedPass", members, ";")) + "\n"

    def _loads(self) -> Iterator[str]:
        own, others, program = list[tuple[str, str]](), list[tuple[str, str]](), self.program
        rows = {"edge": "visit.edge, visit.wanted", "type": "type, type >= 0", "shared": "0, true"}
        rows[program.rows] = "row, true"
        for at, slot in enumerate(program.operands):
            stored, row = TYPES[slot.dtype], rows.get(slot.place, "visit.neighbour, visit.wanted")
            call = f"load_columns<LaneOf<{stored}>>" if slot.width > 1 else f"load_number<{stored}>"
            member = f"LaneOf<{stored}>::Slice<{stored}> x{at};" if slot.width > 1 else f"Wide<{stored}> x{at};"
            (own if self._is_own(slot) else others).append((member, f"{call}(lane, tensors.at[{at}], {row}),"))
        typed = ["const int type = types.at(visit);"] * any(slot.place == "type" for slot in program.operands)
        names = ("open_head", "fetch_head") if program.sums_heads else ("open", "fetch")
        for struct, loads in (("Own", own), ("Loaded", others)):
            yield from block(f"struct {struct}", [member for member, _ in loads], ";")
        yield from method(f"Own {names[0]}", "int row", block("return", [call for _, call in own], ";"))
        fetched = block("return", [call for _, call in others], ";")
        yield from method(f"Loaded {names[1]}", f"int row, {_VISIT}", [*typed, *fetched])

    def _is_own(self, slot: Slot) -> bool:
        return slot.place in (self.program.rows, "shared")

    def _add(self) -> list[str]:
        terms = [self._assignment(each) for each in self.program.terms]
        stored = [(at, each.terms[0]) for at, each in enumerate(self.program.results) if each.how in STORES]
        if not self.program.sums_heads:
            stores = [self._store(at, "visit.edge", self._column(x)) for at, x in stored]
            body = [*terms, "if (!visit.wanted) return;", *stores, *self._state.statements("add")]
            return method("void add", f"const Own& own, const Loaded& loaded, {_VISIT}, State& state", body)
        sums = {at: f"sum{at}[i]" if x.width > 1 else f"sum{at}" for at, x in stored}
        loads = ["const Own own = open_head(lane, row);", "const Loaded loaded = fetch_head(lane, row, visit);"]
        adds = [each_column(x.width > 1, f"{sums[at]} += {self._column(x)};") for at, x in stored]
        body = [
            *(f"{TYPES[x.dtype]} sum{at}{'[kSize]' * (x.width > 1)} = {{}};" for at, x in stored),
            "const Lane first = lane;",
            "#pragma unroll 4",
            *block(
                f"for (int head = 0; head < {self.program.heads}; ++head)",
                ["Lane lane = first;", "lane.head = head;", *loads, *terms, *adds],
            ),
            "if (!visit.wanted) return;",
            *(self._store(at, "visit.edge", sums[at]) for at, _ in stored),
        ]
        return [
            *method("int open", "int row", ["return row;"]),
            *method("Loaded fetch", f"int row, {_VISIT}", ["return {};"]),
            *method("void add", f"int row, const Loaded&, {_VISIT}, State& state", body),
        ]

    def _column(self, x: Term) -> str:
        return self._names[x] + "[i]" * (x.width > 1)

    def _assignment(self, x: Term) -> str:
        name, dtype = self._names[x], TYPES[x.dtype]
        if x.op == "load":
            return f"const auto& {name} = {'own' if self._is_own(x.detail[1]) else 'loaded'}.x{x.detail[0]};"
        if x.op == "number":
            return f"const {dtype} {name} = {literal(x.detail[0])};"
        args = [self._column(arg) for arg in x.args]
        if x.op == "total":
            return f"const {dtype} {name} = total_of<{dtype}>(lane, [&](int i) {{ return {args[0]}; }});"
        value = FUNCTIONS[x.op].source.format(*args, type=dtype, detail=TYPES.get(x.detail))
        if x.width == 1:
            return f"const {dtype} {name} = {value};"
        return f"{dtype} {name}[kSize]; {each_column(True, f'{name}[i] = {value};')}"

    def _store(self, at: int, row: str, value: str) -> str:
        slot, index = self.program.slots[at], len(self.program.operands) + at
        tensor = f"{{tensors.at[{index}].data, {slot.heads * slot.width}, {slot.width * (slot.heads > 1)}}}"
        call = f"store_number<{TYPES[slot.dtype]}>(lane, {tensor}, {row}, {value});"
        if slot.width > 1:
            call = (
                f"store_columns<LaneOf<{TYPES[slot.dtype]}>>(lane, {tensor}, {row}, [&](int i) {{ return {value}; }});"
            )
        return f"if (lane.head == 0) {call}" if slot.heads < self.row_heads else call

    def _finish(self) -> Iterator[str]:
        yield "const int degree = indptr[row + 1] - indptr[row];"
        for at, result in enumerate(self.program.results):
            if result.how not in STORES:
                yield self._store(at, "row", self._state.finished(result))
