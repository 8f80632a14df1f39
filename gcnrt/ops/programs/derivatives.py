"""The gradient of a program is at most three more programs, which recompute its terms. So it has gradients too.

Tensors are known by keys: the operands, the results, the results' gradients, and then what each pass writes.
"""

import functools
from collections import defaultdict
from typing import NamedTuple

from gcnrt.ops.primitive import wide
from gcnrt.ops.programs.functions import FUNCTIONS
from gcnrt.ops.programs.networks.gradient import passes_for
from gcnrt.ops.programs.program import CONSTANTS, EXTREMES, STORES, Program, Result, write
from gcnrt.ops.programs.terms import GEMMS, MOST_SUMMED_COLUMNS, Term, apply, cast, load, replaced, total, where
from gcnrt.ordering import in_order

# The dimensions, -2 for heads and -1 for columns, along which a term was repeated. Its gradient is a sum along them,
# which is put off for as long as can be: at a node, it is taken once and not at each edge.
Pending = frozenset[int]
_NOTHING: Pending = frozenset()


class Piece(NamedTuple):
    """A part of an operand's gradient. That of a shared operand or a type's has yet to be summed over its rows."""

    operand: int
    key: int
    pending: tuple[int, ...]
    shape: tuple[int, int]
    factor: int | None = None  # For a network's matrix, the key of the rows that those of `key` are multiplied with.


class Gradient(NamedTuple):
    divisions: list[tuple[int, int]]  # These come first: the key of a result's gradient, and that of its divisor.
    passes: list[tuple[Program, list[int]]]  # With the keys of their operands.
    pieces: list[Piece]
    reads: frozenset[int]  # The keys of all that it needs.


@functools.cache
def gradient_of(program: Program, wanted: tuple[bool, ...], given: tuple[bool, ...]) -> Gradient:
    """For the `wanted` operands, from the `given` gradients of results."""
    seeds, divisions = _seeds(program, given)
    grads, next_key = _backpropagate(program, wanted, seeds), len(program.operands) + 2 * len(program.results)
    if program.is_network:
        passes, parts = passes_for(program, {at: sums[_NOTHING] for at, sums in grads.items()}, next_key)
        pieces = [Piece(at, key, (), shape, *factor) for at, (key, *factor), shape in parts]
    else:
        passes, pieces = _passes(program, grads, next_key)
    reads = {key for _, keys in passes for key in keys} | {divisor for _, divisor in divisions}
    reads |= {key for piece in pieces for key in (piece.key, piece.factor) if key is not None}
    return Gradient(divisions, passes, pieces, frozenset(reads))


def _passes(
    program: Program, grads: dict[int, dict[Pending, Term]], next_key: int
) -> tuple[list[tuple[Program, list[int]]], list[Piece]]:
    parts = [(at, *_as_result(program, at, *each)) for at, sums in grads.items() for each in sums.items()]
    places = [program.operands[at].place for at, _, _ in parts]
    # What belongs to neither end comes from a pass that is needed anyway.
    default = "source" if "source" in places and "target" not in places else "target"
    groups: dict[str, list[int]] = {"target": [], "source": [], "heads": []}
    for index, (place, (_, result, _)) in enumerate(zip(places, parts, strict=True)):
        groups["heads" if result.how == "edge_of_heads" else place if place in groups else default].append(index)

    passes, pieces, stored = list[tuple[Program, list[int]]](), list[Piece](), dict[Term, Term]()
    for name, members in groups.items():
        keys: dict[Result, int] = {}
        for at, result, pending in (parts[index] for index in members):
            result = result._replace(terms=(replaced(result.terms[0], stored),))
            (value,), slot = result.terms, result.slot(name)
            is_ready = result.how == "edge" and value.op == "load" and value.detail[1] == slot
            key = value.detail[0] if is_ready else keys.setdefault(result, next_key + len(keys))
            pieces.append(Piece(at, key, tuple(sorted(pending)), (slot.heads, slot.width)))
        if keys:
            passes.append(write(heavier_end(program) if name == "heads" else name, keys))
            next_key += len(keys)
        stored |= {each.terms[0]: load(key, each.slot(name)) for each, key in keys.items() if each.how == "edge"}
    return passes, pieces


def heavier_end(program: Program) -> str:
    """A pass loads its own row once, and the other end's at every edge."""
    sources, targets = (sum(s.bytes for s in program.operands if s.place == end) for end in ("source", "target"))
    return "source" if sources > targets else "target"


def _result_term(program: Program, result: Result) -> Term:
    at = program.results.index(result)
    return load(len(program.operands) + at, program.slots[at])


def _seeds(program: Program, given: tuple[bool, ...]) -> tuple[list[tuple[Term, Pending, Term]], list[tuple[int, int]]]:
    """The gradients of the terms that are reduced or stored, and the divisions that they count on."""
    seeds, divisions = [], []
    for at, (result, slot) in enumerate(zip(program.results, program.slots, strict=True)):
        if not given[at] or result.how in CONSTANTS:
            continue
        key, x = len(program.operands) + len(program.results) + at, result.terms[0]
        other = _result_term(program, result.companion) if result.companion else x
        if result.how in ("mean", "centre", *EXTREMES):
            divisions.append((key, other.detail[0]))
            slot = slot._replace(dtype=wide(slot.dtype))
        grad = cast(load(key, slot), x.dtype)
        if result.how in EXTREMES:
            grad = where(apply(f"is_{result.how[-3:]}", x, _result_term(program, result)), grad, 0)
        elif result.how == "deviation":
            grad = grad * 2 * (x - other)
        elif result.how == "weighed":
            x = apply("weigh", x, other) * result.terms[1]
        seeds.append((x, _NOTHING, grad))
    return seeds, divisions


def _backpropagate(
    program: Program, wanted: tuple[bool, ...], seeds: list[tuple[Term, Pending, Term]]
) -> dict[int, dict[Pending, Term]]:
    """For each wanted operand that the seeds reach, the terms of its gradient at an edge."""
    sums: dict[Term, dict[Pending, Term]] = defaultdict(dict)

    def add(x: Term, pending: Pending, grad: Term) -> None:
        sums[x][pending] = sums[x][pending] + grad if pending in sums[x] else grad

    terms, varies = in_order(x for x, _, _ in seeds), set[Term]()
    for x in terms:
        if x.op == "load":
            varies |= {x} if x.detail[0] < len(wanted) and wanted[x.detail[0]] else set()
        elif x.args and FUNCTIONS[x.op].gradient and not varies.isdisjoint(x.args):
            varies.add(x)
    for seed in seeds:
        add(*seed)
    kept = {
        each.terms[0]: _result_term(program, each)
        for each in program.results
        if each.how == "edge" and each.terms[0].args and FUNCTIONS[each.terms[0].op].keeps_result
    }
    for x in (x for x in reversed(terms) if x in varies and x.args):
        for pending, grad in (_summed_over_columns(sums[x], program) if x.op == "total" else sums[x]).items():
            parts = FUNCTIONS[x.op].gradient(grad, kept.get(x, x), *x.args)  # type: ignore[misc]
            for arg, part in zip(x.args, parts, strict=True):
                repeated = {dim for dim, a, b in ((-2, arg.heads, x.heads), (-1, arg.width, x.width)) if a < b}
                if part is None or arg not in varies:
                    continue
                if program.is_network:  # Its widths differ, so a sum over columns cannot be put off.
                    add(arg, pending, total(part, x.width) if -1 in repeated and x.op not in GEMMS else part)
                else:
                    add(arg, pending | repeated, part)
    loads = [x for x in terms if x.op == "load" and x in varies and sums[x]]
    can_sum = program.width <= MOST_SUMMED_COLUMNS
    return {
        x.detail[0]: _summed_over_columns(sums[x], program) if can_sum and _is_per_edge(x.detail[1].place) else sums[x]
        for x in loads
    }


def _is_per_edge(place: str) -> bool:
    return place in ("edge", "type")


def _summed_over_columns(sums: dict[Pending, Term], program: Program) -> dict[Pending, Term]:
    done: dict[Pending, Term] = {}
    for pending, grad in sums.items():
        grad, pending = total(grad, program.width) if -1 in pending else grad, pending - {-1}
        done[pending] = done[pending] + grad if pending in done else grad
    return done


def _as_result(program: Program, operand: int, pending: Pending, grad: Term) -> tuple[Result, Pending]:
    """What a pass writes for this part of a gradient, and the sums that remain."""
    slot = program.operands[operand]
    for dim, own, size in ((-2, grad.heads, program.heads), (-1, grad.width, program.width)):
        if dim in pending and own == 1:
            grad, pending = grad * size, pending - {dim}
    how = "sum" if not _is_per_edge(slot.place) else STORES[-2 in pending]
    pending -= {-2} if how == "edge_of_heads" else set()
    is_final = not pending and slot.place not in ("shared", "type")
    return Result(how, (grad,), slot.dtype if is_final else wide(slot.dtype)), pending
