"""The order of a network's work on a tile, in which few of its values are alive at once.

The GEMMs divide it into phases. A result is written as soon as it can be, a test is taken as soon as it can be and kept
in bits, and what follows from the operands alone is made again in each phase that needs it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from gcnrt.ops.programs.program import Program
from gcnrt.ops.programs.terms import GEMMS, Term
from gcnrt.ordering import in_order


class Loop(NamedTuple):
    """Elementwise terms of one width, operands first."""

    terms: list[Term]


Task = Loop | Term | int  # Or a GEMM or a `total`, or the position of a result to write.


def is_streamed(x: Term) -> bool:
    """Whether it loads rows from memory, where a shared vector stays in the cache."""
    return x.op == "load" and x.width > 1 and x.detail[1].place != "shared"


def schedule(program: Program, gemms: Sequence[Term]) -> list[Task]:
    """With its GEMMs in this order."""
    return _Scheduler(program, gemms).tasks


class _Scheduler:
    def __init__(self, program: Program, gemms: Sequence[Term]) -> None:
        self.tasks: list[Task] = []
        self._beneath = {x: {*in_order([x])} for x in program.terms}
        self._tests = [x for x in program.terms if x.dtype == torch.bool and self._gemms(x)]
        self._ready = {x for x in program.terms if x.op == "number"}
        self._seen = set[Term]()  # What has ever been ready.
        results = {at: each.terms[0] for at, each in enumerate(program.results)}
        self._unwritten = dict(sorted(results.items(), key=lambda item: len(self._beneath[item[1]])))
        self._is_writing = False
        for gemm in gemms:
            self._make(gemm.args[0])
            self._write_what_is_near()
            self._add(gemm, [gemm])
            self._ready -= {x for x in self._ready if x.width > 1 and not self._gemms(x)}
        self._write(list(self._unwritten))

    def _gemms(self, x: Term) -> list[Term]:
        return [each for each in self._beneath[x] if each.op in GEMMS]

    def _add(self, task: Task, made: list[Term]) -> None:
        self.tasks.append(task)
        self._seen.update(made)
        self._ready.update(made)

    def _make(self, x: Term) -> None:
        """All its GEMMs are done."""
        while x not in self._ready:
            terms, others = ([x], [*x.args]) if x.op == "total" else self._elementwise(x)
            if (other := next((each for each in others if each not in self._ready), None)) is not None:
                self._make(other)
                continue
            if x.op != "total":
                known = self._ready | {*terms}
                terms += [t for t in self._tests if t not in known and t.width == x.width and known.issuperset(t.args)]
            self._add(x if x.op == "total" else Loop(terms), terms)
            self._ready -= {each for each in terms if each is not x and _is_shared_vector(each)}
            self._write_what_is_near()

    def _elementwise(self, x: Term) -> tuple[list[Term], list[Term]]:
        """What one loop would compute for it, and what that needs first."""
        inside, others = {x}, list[Term]()
        for each in reversed(terms := in_order([x])):
            for arg in (arg for arg in each.args if each in inside and arg not in self._ready):
                if arg.op == "total" or arg.width != x.width:
                    others.append(arg)
                else:
                    inside.add(arg)
        return [each for each in terms if each in inside], others

    def _write_what_is_near(self) -> None:
        """The results that need no further GEMM, and no row that has yet to be read."""

        def is_near(x: Term) -> bool:
            return all(each in self._seen for each in self._beneath[x] if each.op in GEMMS or is_streamed(each))

        if not self._is_writing:
            self._write([at for at, x in self._unwritten.items() if is_near(x)])

    def _write(self, positions: list[int]) -> None:
        self._is_writing = True
        for at in positions:
            self._make(self._unwritten.pop(at))
            self.tasks.append(at)
        self._is_writing = False


def _is_shared_vector(x: Term) -> bool:
    """Each loop loads it for itself."""
    return x.op == "load" and x.width > 1 and not is_streamed(x)
