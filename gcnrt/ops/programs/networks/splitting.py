"""Divides a network among several kernels, where one would outgrow its registers and the cache of instructions."""

import functools
import math

from gcnrt.ops.programs.edits import with_only
from gcnrt.ops.programs.networks.blocking import stash_of
from gcnrt.ops.programs.networks.steps import padded, sizes_of
from gcnrt.ops.programs.program import Program
from gcnrt.ops.programs.terms import GEMMS, Term
from gcnrt.ordering import in_order

_MOST_STASHED = 128  # Of a lane's values. With more, the stashes of an H100's blocks fill half of its L2.
_MOST_REPEATED = 0.25  # Of the GEMMs' work, which both kernels may do.

Part = tuple[Program, list[int], list[int]]  # With the positions of its operands and of its results in the whole.


@functools.cache
def parts_of(program: Program) -> list[Part]:
    """A result goes with the result whose terms it shares, so that the parts repeat few."""
    whole = [(program, [*range(len(program.operands))], [*range(len(program.results))])]
    beneath = [{*in_order(each.terms)} for each in program.results]
    gemms = [{x for x in terms if x.op in GEMMS} for terms in beneath]
    largest = max(range(len(gemms)), key=lambda at: _work(gemms[at]))
    others = set[Term]().union(*(terms for terms, own in zip(beneath, gemms, strict=True) if own - gemms[largest]))
    if not others or _work(others & gemms[largest]) > _MOST_REPEATED * _work({*program.gemms}):
        return whole
    if stash_of(program) <= _MOST_STASHED:
        return whole
    is_first = [
        own <= gemms[largest] and len(terms - beneath[largest]) <= len(terms - others)
        for terms, own in zip(beneath, gemms, strict=True)
    ]
    parts = []
    for positions in ([at for at, each in enumerate(is_first) if each is side] for side in (True, False)):
        half, keys = with_only(program, positions)
        for part, operands, results in parts_of(half):
            parts.append((part, [keys[at] for at in operands], [positions[at] for at in results]))
    return parts


def _work(terms: set[Term]) -> int:
    return sum(math.prod(map(padded, sizes_of(x))) for x in terms if x.op in GEMMS)
