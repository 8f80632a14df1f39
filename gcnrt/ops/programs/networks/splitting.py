"""Divides a network among several kernels, where one would outgrow its registers or the cache of instructions.

A gradient stores the operands of its GEMMs in any case, so a later kernel can load those and repeat little.
"""

import functools
from collections.abc import Iterable
from typing import NamedTuple

from gcnrt.ops.programs.networks.blocking import stash_of
from gcnrt.ops.programs.networks.steps import padded, sizes_of
from gcnrt.ops.programs.program import Program, Result, write
from gcnrt.ops.programs.terms import GEMMS, Term, gemms_in, load, replaced
from gcnrt.ordering import in_order

_MOST_STASHED = 128  # Of a lane's values. With more, the stashes of an H100's blocks fill half of its L2.
_MOST_ROW_BYTES = 6 << 10  # Into and out of all GEMMs. Their unrolled code then fills a cache of 128 KiB.
_MOST_REPEATED = 0.25  # Of those bytes, in GEMMs that both kernels do.
Results = dict[int, Result]  # By their positions in the whole.


class Part(NamedTuple):
    program: Program
    keys: list[int]  # Of its operands, among the whole's operands and then its results.
    result_keys: list[int]


@functools.cache
def parts_of(program: Program) -> list[Part]:
    """In the order in which they must run."""
    rest, done = dict(enumerate(program.results, len(program.operands))), list[Results]()
    while _is_too_large(write(program.rows, rest.values())[0]) and (halves := _best_halves(rest)):
        first, rest = halves
        done.append(first)
    if not done:
        return [Part(program, [*range(len(program.operands))], [*rest])]
    return [Part(*write(program.rows, each.values()), [*each]) for each in (*done, rest)]


def _is_too_large(program: Program) -> bool:
    return _row_bytes(program.gemms) > _MOST_ROW_BYTES or stash_of(program) > _MOST_STASHED


def _best_halves(results: Results) -> tuple[Results, Results] | None:
    """The first has one result, and those that need no other GEMM."""
    gemms, options = {key: _gemms_of([each]) for key, each in results.items()}, []
    for allowed in filter(None, dict.fromkeys(gemms.values())):
        first = {key: each for key, each in results.items() if gemms[key] <= allowed}
        stored = _stored(first, results)
        second = {k: r._replace(terms=(replaced(r.terms[0], stored),)) for k, r in results.items() if k not in first}
        sizes = _row_bytes(allowed), _row_bytes(_gemms_of(second.values()))
        if sizes[1] and sum(sizes) <= (1 + _MOST_REPEATED) * _row_bytes(_gemms_of(results.values())):
            options.append((max(sizes), first, second))
    return min(options, key=lambda each: each[0])[1:] if options else None


def _stored(first: Results, results: Results) -> dict[Term, Term]:
    """Loads for what is stored unrounded."""
    is_masked = _are_masked([each.terms[0] for each in results.values()])
    return {
        each.terms[0].args[1] if is_masked else each.terms[0]: load(key, each.slot("edge"))
        for key, each in first.items()
        if each.how == "edge" and each.dtype == each.terms[0].dtype and _gemms_of([each])
    }


def _are_masked(values: list[Term]) -> bool:
    """Whether one test of the operands puts numbers in place of whole rows, as for padding. Nothing needs those."""
    if any(x.op != "where" or x.args[0] is not values[0].args[0] or x.args[2].op != "number" for x in values):
        return False
    return all(x.width == 1 and x.op not in GEMMS for x in in_order(values[0].args[:1]))


def _gemms_of(results: Iterable[Result]) -> frozenset[Term]:
    return gemms_in(each.terms[0] for each in results)


def _row_bytes(gemms: Iterable[Term]) -> int:
    return sum(sum(map(padded, sizes_of(x))) * x.args[1].detail[1].dtype.itemsize for x in gemms)
