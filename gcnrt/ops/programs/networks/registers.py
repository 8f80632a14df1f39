"""Which of a tile's values wait in the stash, a warp's own memory that stays in L2.

What the compiler spills comes back a register at a time, and few warps are there to hide that. A stashed value comes
back in wide loads that are all under way at once.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch

from gcnrt.ops.programs.networks.schedule import Loop, Task
from gcnrt.ops.programs.networks.steps import Stepping, padded, sizes_of
from gcnrt.ops.programs.program import Program
from gcnrt.ops.programs.terms import GEMMS, Term

_APART_REGISTERS = 64  # Of the sums of the units that are in flight. See linear.cuh.


class Wait(NamedTuple):
    """From a task that makes or reads a value to the next that reads it."""

    value: Term
    made: int
    start: int
    end: int


def registers_of(x: Term) -> int:
    return padded(x.width) // 2 if x.width > 1 and x.dtype != torch.bool else 0


class Stash:
    """For a lane that has so many registers for its values. A loaded value is not stashed, but loaded again."""

    def __init__(self, program: Program, tasks: list[Task], registers: int, stepping: Stepping) -> None:
        self._stepping = stepping
        self._tasks, self._held, self.waits = tasks, list(_waits(program, tasks)), list[Wait]()
        for at in range(len(tasks)):
            near = [each for each in self._held if each.start <= at <= each.end]
            for wait in sorted(near, key=lambda each: (each.value.op != "load", each.start - each.end)):
                need, others = self._need(at, self._held), [each for each in self._held if each is not wait]
                if need > registers and self._need(at, others) < need:
                    self._held = others
                    self.waits.append(wait)
        self.fits = all(self._need(at, self._held) <= registers for at in range(len(tasks)))
        self.offsets, self.size = dict[tuple[Term, int], int](), 0  # In a lane's values, by the value and its task.
        self._place()

    def fetched_by(self, task: int) -> list[Wait]:
        return [each for each in self.waits if each.end == task]

    def _need(self, at: int, held: list[Wait]) -> float:
        task, passing = self._tasks[at], sum(registers_of(each.value) for each in held if each.start < at < each.end)
        coming, going = ([each.value for each in held if at == each[side]] for side in (3, 2))
        if isinstance(task, Loop):  # Results take the place of operands, span by span.
            less, more = sorted(sum(map(registers_of, each)) for each in (coming, going))
            return passing + more + less / 64
        if isinstance(task, int) or task.op not in GEMMS:
            return passing + sum(map(registers_of, {*coming, *going}))
        x, inputs, (terms, depth) = task.args[0], padded(sizes_of(task)[0]), self._stepping.form_of(task)
        steps, overlaps = math.ceil(inputs / depth), self._stepping.unit < self._stepping.panel
        unread = registers_of(x) if x in going else max(inputs - (2 + overlaps) * depth, 0) // 2 * (x in coming)
        apart = min(registers_of(task), _APART_REGISTERS) * (terms > 1 and steps > 1)
        left = terms * min(inputs, depth) // 4
        both = left + apart if steps > 2 or overlaps else max(left, apart)
        return passing + registers_of(task) + unread + left + both * (steps > 1)

    def _place(self) -> None:
        ends = {each[:2]: each.end for each in sorted(self.waits, key=lambda w: w.end) if each.value.op != "load"}
        for (value, made), _ in sorted(ends.items(), key=lambda item: item[0][1]):
            taken = [(first, first + registers_of(key[0])) for key, first in self.offsets.items() if ends[key] >= made]
            size, starts = registers_of(value), sorted([0, *(end for _, end in taken)])
            first = next(at for at in starts if all(at + size <= begin or end <= at for begin, end in taken))
            self.offsets[value, made], self.size = first, max(self.size, first + size)


def _waits(program: Program, tasks: list[Task]) -> Iterator[Wait]:
    latest: dict[Term, tuple[int, int]] = {}
    for at, task in enumerate(tasks):
        made = [] if isinstance(task, int) else task.terms if isinstance(task, Loop) else [task]
        read = program.results[task].terms if isinstance(task, int) else [arg for x in made for arg in x.args]
        for x in (x for x in dict.fromkeys(read) if x not in made and x.heads == 1 and registers_of(x)):
            yield Wait(x, *latest[x], at)
            latest[x] = latest[x][0], at
        latest |= dict.fromkeys(made, (at, at))
