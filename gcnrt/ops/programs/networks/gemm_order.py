"""Orders a network's GEMMs so that few values wait in the stash, which is slow once all of them outgrow L2."""

import functools
import itertools
from collections.abc import Iterator

from gcnrt.ops.programs.networks.registers import Stash, registers_of
from gcnrt.ops.programs.networks.schedule import schedule
from gcnrt.ops.programs.networks.steps import Stepping
from gcnrt.ops.programs.program import Program
from gcnrt.ops.programs.terms import Term, gemms_in

_MOST_TRIES = 64  # Each takes a few milliseconds.
Order = tuple[Term, ...]


@functools.cache
def order_of(program: Program, registers: int, stepping: Stepping) -> Order:
    """Starts with the GEMMs that depend on the fewest others, and moves one at a time while that helps."""
    needs = {x: gemms_in(x.args) for x in program.gemms}

    def cost(order: Order) -> tuple[int, int]:
        stash = Stash(program, schedule(program, order), registers, stepping)
        return stash.size, sum(registers_of(each.value) for each in stash.waits)

    best = tuple(sorted(needs, key=lambda x: len(needs[x])))
    costs = {best: cost(best)}
    while any(costs[best]):
        untried = (each for each in _moves(best, needs) if each not in costs)
        for order in itertools.islice(untried, _MOST_TRIES - len(costs)):
            costs[order] = cost(order)
        best, previous = min(costs, key=costs.__getitem__), best
        if best is previous:
            break
    return best


def _moves(order: Order, needs: dict[Term, frozenset[Term]]) -> Iterator[Order]:
    for old, new in itertools.permutations(range(len(order)), 2):
        rest = order[:old] + order[old + 1 :]
        moved = (*rest[:new], order[old], *rest[new:])
        if all(needs[x].issubset(moved[:at]) for at, x in enumerate(moved)):
            yield moved
