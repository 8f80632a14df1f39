"""Writes a network as the C++ that csrc/kernels/edge_network runs on each warp's slice of a tile."""

from collections.abc import Iterator

import torch

from gcnrt.ops.programs.cpp import TYPES, block, literal
from gcnrt.ops.programs.functions import FUNCTIONS
from gcnrt.ops.programs.networks.blocking import GROUP_THREADS, STAGES_OFFSET, Blocking
from gcnrt.ops.programs.networks.registers import Stash, Wait
from gcnrt.ops.programs.networks.schedule import Loop, is_streamed, schedule
from gcnrt.ops.programs.networks.steps import sizes_of
from gcnrt.ops.programs.program import Program
from gcnrt.ops.programs.terms import GEMMS, Term

_TENSORS, _EDGES = "const Tensors& tensors", "const SortedEdges& edges"
_WITHOUT_BRANCHES = {
    "div": "ptx::quotient({0}, {1})",
    "sigmoid": "sigmoid({0})",
    "softplus": "softplus({0}, {1})",
    "relu": "ptx::at_least_zero({0})",
}


class NetworkSource:
    """`struct` defines `Generated`, and `cuda` is the whole file. Its tensors are operands, results and sums' parts."""

    def __init__(self, program: Program, blocking: Blocking) -> None:
        self.program, self.blocking, self._tasks = program, blocking, schedule(program, blocking.gemms)
        self.sums = [at for at, each in enumerate(program.results) if each.how != "edge"]
        self._gemms = list(blocking.gemms)
        self._stash = Stash(program, self._tasks, blocking.registers, blocking.stepping)
        steps, size = blocking.stepping.stream_of(self._gemms)
        threads, shared_bytes = blocking.warpgroups * GROUP_THREADS, STAGES_OFFSET + blocking.stages * size
        self.sizes = threads, steps, size, shared_bytes, 4 * self._stash.size  # See loaded.h.
        self._names: dict[Term, str] = {}

    def cuda(self, with_wgmma: bool) -> str:
        return (
            f"// {self.program.text}\n#define GCNRT_WGMMA_ENGINE {int(with_wgmma)}\n"
            f'#include "kernels/edge_network/kernel.cuh"\n\nnamespace gcnrt::network {{\n\n{self.struct()}\n'
            "}  // namespace gcnrt::network\n\nGCNRT_NETWORK_KERNELS(gcnrt::network::Generated)\n"
        )

    def struct(self) -> str:
        program, blocking, (threads, steps, size, *_) = self.program, self.blocking, self.sizes
        overall = [at for at in self.sums if program.results[at].how == "overall"]
        members = [
            f"using Tensors = ProgramTensors<{len(program.operands) + len(program.results) + len(self.sums)}>;",
            f"static constexpr int kThreads = {threads}, kStashValues = {self._stash.size};",
            f"static constexpr int kSteps = {steps}, kStepBytes = {size}, kStages = {blocking.stages};",
            f"static constexpr bool kHasGraph = {int(program.rows != 'edge')};",
            *(f"using Sum{at} = OverallSum<{program.slots[at].width}>;" for at in overall),
            *block(f"static void pack({_TENSORS}, int step, uint8_t* packed)", self._packs()),
            *block(f"static void begin({_TENSORS})", (f"Sum{at}::clear({self._parts(at)});" for at in overall)),
            "template <class Ring>",
            *block(f"__forceinline__ static void run({_TENSORS}, {_EDGES}, Slice& slice, Ring& ring)", self._run()),
            *block(f"static void join({_TENSORS}, {_EDGES}, int warps, int sum)", self._joins()),
        ]
        return "\n".join(block("struct Generated", members, ";")) + "\n"

    def _result(self, at: int) -> str:
        return f"tensors.at[{len(self.program.operands) + at}]"

    def _parts(self, at: int) -> str:
        return self._result(len(self.program.results) + self.sums.index(at))

    def _form(self, gemm: Term) -> str:
        sizes = *sizes_of(gemm), self.blocking.stepping.form_of(gemm)[1], self.blocking.stepping.panel
        return ", ".join([TYPES[gemm.args[1].detail[1].dtype], *map(str, sizes)])

    def _packs(self) -> Iterator[str]:
        first = 0
        for gemm in self._gemms:
            end, (key, _) = first + self.blocking.stepping.steps_of(gemm)[0], gemm.args[1].detail
            call = f"pack_step<{self._form(gemm)}, {int(gemm.op != 'linear')}>"
            yield f"if (step < {end}) return {call}(tensors.at[{key}], step - {first}, packed, kStepBytes);"
            first = end

    def _joins(self) -> Iterator[str]:
        for index, at in enumerate(self.sums):
            slot, is_overall = self.program.slots[at], self.program.results[at].how == "overall"
            name, given = ("join_overall_sum", "warps") if is_overall else ("join_node_sums", "edges")
            call = f"{name}<{TYPES[slot.dtype]}, {slot.width}>({given}, {self._parts(at)}, {self._result(at)})"
            yield f"if (sum == {index}) {call};"

    def _run(self) -> Iterator[str]:
        yield from ["slice.find_types(edges.types);"] * any(slot.place == "type" for slot in self.program.operands)
        phases = self._first_reads()
        for number, task in enumerate(self._tasks):
            waits = self._stash.fetched_by(number)
            fetches = [self._fetch(each) for each in waits]
            if isinstance(task, Loop):
                yield from self._loop(task.terms, number, fetches)
            elif isinstance(task, Term) and task.op in GEMMS:  # Memory works on the next phase's rows meanwhile.
                yield from (_prefetch(x, x.detail[1].place) for x in phases[self._gemms.index(task) + 1])
                if task is self._gemms[-1]:
                    yield from (_prefetch(x, "next_edge") for x in phases[0] if x.detail[1].place == "edge")
                yield _declaration(task, name := self._name(task, number))
                fetch = f"[&](int span) {{ {' '.join(fetches)} }}"
                form = f"{self._form(task)}, {self.blocking.stepping.unit}"
                yield f"linear<{form}>(ring, {name}, {fetch}, {self._values(task.args[0])});"
                yield from _each_span(task.width, self._stashes([task], number))
            else:
                yield from _each_span(waits[0].value.width, fetches) if waits else ()
                yield from [self._write(task)] if isinstance(task, int) else self._total(task, number)
        stores = [(at, slot) for at, slot in enumerate(self.program.slots) if slot.place == "edge"]
        clears = (f"clear_skipped<{TYPES[s.dtype]}, {s.width}>(slice, {self._result(at)});" for at, s in stores)
        yield from block("if (slice.has_skipped())", clears)

    def _first_reads(self) -> list[list[Term]]:
        """The rows that each phase is the first to load."""
        phases: list[list[Term]] = [[]]
        for task in self._tasks:
            if isinstance(task, Loop):
                phases[-1] += [x for x in task.terms if is_streamed(x) and not any(x in each for each in phases)]
            elif task in self._gemms:
                phases.append([])
        return phases

    def _name(self, x: Term, task: int) -> str:
        self._names[x] = f"t{self.program.terms.index(x)}_{task}"
        return self._names[x]

    def _value(self, x: Term, is_wide: bool = True) -> str:
        """At a lane's value `i`, or else at its edge `i`."""
        if x.op == "number":
            return f"float({literal(x.detail[0])})"
        return f"{self._names[x]}[{'edge_of(i)' if is_wide and x.width == 1 else 'i'}]"

    def _values(self, x: Term) -> str:
        return f"[&](int i) {{ return {self._value(x)}; }}"

    def _load(self, x: Term) -> str:
        key, slot = x.detail
        given, stored = f"{self._names[x]}, tensors.at[{key}], {_rows(slot.place)}", TYPES[slot.dtype]
        if x.width == 1:
            return f"load_numbers<{stored}>({given});"
        return f"load_span<{stored}, {x.width}, {int(slot.place == 'shared')}>({given}, span);"

    def _fetch(self, wait: Wait) -> str:
        if wait.value.op == "load":
            return self._load(wait.value)
        return f"fetch_span({self._names[wait.value]}, slice, {self._stash.offsets[wait[:2]]}, span);"

    def _stashes(self, made: list[Term], task: int) -> list[str]:
        offsets = self._stash.offsets
        return [f"stash_span({self._names[x]}, slice, {offsets[x, task]}, span);" for x in made if (x, task) in offsets]

    def _loop(self, terms: list[Term], number: int, fetches: list[str]) -> Iterator[str]:
        width, body, tests = terms[0].width, list[str](), dict[Term, str]()
        yield from (_declaration(x, self._name(x, number)) for x in terms)
        for x in (x for x in terms if x.op != "load"):
            name, args = self._names[x], [tests.get(arg) or self._value(arg, width > 1) for arg in x.args]
            source = (width > 1 and _WITHOUT_BRANCHES.get(x.op)) or FUNCTIONS[x.op].source
            value = source.format(*args, type=TYPES[x.dtype], detail=TYPES.get(x.detail))
            if x.dtype == torch.bool and width > 1:
                tests[x] = f"is_{name}"
                body += [f"const bool is_{name} = {value};", f"{name}.set(i, is_{name});"]
            else:
                body.append(f"{name}[i] = {value};")
        loads = [self._load(x) for x in terms if x.op == "load"]
        if width == 1:
            yield from (*loads, *_unrolled("i", "0", "2", body))
        else:
            values = _unrolled("i", "span * kSpanValues", "(span + 1) * kSpanValues", body)
            yield from _each_span(width, [*fetches, *loads, *values, *self._stashes(terms, number)])
        later = [task for task in self._tasks[number + 1 :] if isinstance(task, Loop)]
        read_later = {arg for task in later for x in task.terms for arg in x.args if arg not in task.terms}
        yield from (f"{self._names[x]}.settle();" for x in tests if x in read_later)

    def _total(self, x: Term, number: int) -> list[str]:
        name, (summed,) = self._name(x, number), x.args
        return [_declaration(x, name), f"sum_columns<{summed.width}>({name}, {self._values(summed)});"]

    def _write(self, at: int) -> str:
        result, slot = self.program.results[at], self.program.slots[at]
        values = self._values(result.terms[0])
        if result.how == "edge":
            return f"store_rows<{TYPES[slot.dtype]}, {slot.width}>(slice, {self._result(at)}, {values});"
        if result.how == "overall":
            return f"Sum{at}::add(slice, {self._parts(at)}, {values});"
        return f"sum_onto_nodes<{slot.width}>(slice, {_rows(slot.place)}, edges.nodes, {self._parts(at)}, {values});"


def _declaration(x: Term, name: str) -> str:
    if x.width == 1:
        return f"Pair<{TYPES[x.dtype]}> {name};"
    return f"Bits<{x.width}> {name};" if x.dtype == torch.bool else f"float {name}[values_of({x.width})];"


def _rows(place: str) -> str:
    return f"slice.{place}" if place in ("type", "shared") else f"slice.ids.{place}"


def _prefetch(x: Term, rows: str) -> str:
    key, slot = x.detail
    return f"prefetch<{slot.bytes}, {TYPES[slot.dtype]}>(tensors.at[{key}], {_rows(rows)});"


def _each_span(width: int, lines: list[str]) -> list[str]:
    return _unrolled("span", "0", f"spans_of({width})", lines)


def _unrolled(index: str, first: str, end: str, lines: list[str]) -> list[str]:
    return ["#pragma unroll", *block(f"for (int {index} = {first}; {index} < {end}; ++{index})", lines)] * bool(lines)
