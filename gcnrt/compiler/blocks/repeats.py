"""Finds the blocks, by the graph's operations alone: a loop over any list of modules, or over none, leaves a period."""

import itertools
import math
import statistics
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from torch import fx

from gcnrt.compiler.blocks.cuts import LEAST_BLOCK, can_be_cut, costs_of_cuts, operations_of
from gcnrt.compiler.blocks.invariants import hoist_invariants
from gcnrt.compiler.blocks.parts import Part, layout_of, part_of, spelling_of

LEAST_SAVED = 200  # Operations, which take about ten seconds to compile. Fewer are not worth the fusions lost at cuts.


def parts_of(module: fx.GraphModule, shared: Sequence[fx.Node]) -> list[Part]:
    """In order. There are none unless they leave much less to compile."""
    if _size_of(module.graph) < LEAST_SAVED or not can_be_cut(module.graph):
        return []
    hoist_invariants(module.graph)
    operations = operations_of(module.graph)
    cuts = sorted({*_cuts(operations, costs_of_cuts(operations), 0, len(operations))} - {0})

    def cut_at(cuts: list[int]) -> list[Part]:
        stretches = itertools.pairwise([0, *cuts, None])
        return [part_of(module, operations[start:end], shared, end is None) for start, end in stretches]

    forms = [part.form for part in cut_at(cuts)]
    is_repeated = [forms.count(form) > 1 for form in forms]
    parts = cut_at([cut for cut, sides in zip(cuts, itertools.pairwise(is_repeated), strict=True) if any(sides)])
    left = sum(_size_of(part.graph, module) for part in {part.form: part for part in parts}.values())
    return parts if left + LEAST_SAVED <= _size_of(module.graph) else []


def _cuts(operations: list[fx.Node], costs: list[float], start: int, end: int) -> Iterator[int]:
    """Around the blocks of the repeat that saves most between these places, and then of those on either side."""
    weights = np.cumsum([0, *map(_weight_of, operations)])
    begin, stop, period = _longest_repeat(operations[start:end], weights[start : end + 1])
    if not period:
        return

    def cuts_from(place: int) -> list[int]:
        return [at for at in range(place, min(start + stop + 1, len(costs)), period) if costs[at] < math.inf]

    def cost_of(cuts: list[int]) -> float:
        """Of cuts that are about as narrow, those that leave more blocks are better."""
        return statistics.fmean(map(costs.__getitem__, cuts)) * (1 + 1 / len(cuts))

    choices = [cuts for cuts in map(cuts_from, range(start + begin, start + begin + period)) if len(cuts) > 2]
    if cuts := min(choices, key=cost_of, default=None):
        yield from (*_cuts(operations, costs, start, cuts[0]), *cuts, *_cuts(operations, costs, cuts[-1], end))


def _longest_repeat(operations: list[fx.Node], weights: np.ndarray) -> tuple[int, int, int]:
    """(its start, its end, its period), or zeros. `weights` has the sum of those before each."""
    numbers: dict[Hashable, int] = {}
    kinds = ((spelling_of(node, lambda _: 0), layout_of(node)) for node in operations)
    tokens = np.array([numbers.setdefault(kind, len(numbers)) for kind in kinds])
    best, most = (0, 0, 0), LEAST_SAVED // 2
    for period in range(1, len(tokens) // 2 + 1):
        breaks = np.flatnonzero(np.concatenate([[True], tokens[period:] != tokens[:-period], [True]]))
        at = int(np.diff(breaks).argmax())
        start, end = int(breaks[at]), int(breaks[at + 1]) - 1 + period
        size = weights[start + period] - weights[start] if end > start + period else 0
        if size >= LEAST_BLOCK and (saved := size * ((end - start) // period - 1)) > most:
            best, most = (start, end, period), saved
    return best


def _size_of(graph: fx.Graph, owner: fx.GraphModule | None = None) -> int:
    return sum(_weight_of(node, owner) for node in operations_of(graph))


def _weight_of(node: fx.Node, owner: fx.GraphModule | None = None) -> int:
    """A checkpoint or an autograd Function counts what it holds."""
    owner = owner or node.graph.owning_module
    held = (getattr(owner, str(each.target), None) for each in node.all_input_nodes if each.op == "get_attr")
    return 1 + sum(_size_of(each.graph) for each in held if isinstance(each, fx.GraphModule))
