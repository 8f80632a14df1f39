"""A sum of embeddings becomes one small SpMM, whose gradient queues no atomics on the tables' few rows."""

from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor, fx

from gcnrt._compat import no_dispatch_modes
from gcnrt.choice import choose
from gcnrt.compiler.aten.effects import Writes, drop_unused, is_barrier, pure
from gcnrt.compiler.aten.graphs import look_up
from gcnrt.compiler.aten.indices import End
from gcnrt.compiler.aten.moves import IS_TABLE
from gcnrt.compiler.aten.nodes import Counts, first, insert, name_of, replace, shape_of, value_of
from gcnrt.compiler.aten.prelude import known_early
from gcnrt.graph import Graph
from gcnrt.ops import Propagation, conv

MOST_ROWS = 4096  # Of all the tables, which are copied side by side on every call.


@pure
def sum_of_embeddings(graph: Graph, *tables: Tensor) -> Tensor:
    return conv(Propagation(graph, "sum", choose()), torch.cat(tables))


def join_embeddings(graph: fx.Graph) -> None:
    counts, writes, graphs = Counts(graph), Writes(graph), dict[Hashable, fx.Node]()
    early, recent, sums = known_early(graph), set[fx.Node](), dict[fx.Node, list[fx.Node]]()
    for node in graph.nodes:
        recent = set() if is_barrier(node) else recent
        if node.meta.get(IS_TABLE) and node.args[1] in early and all(type(n) is int for n in shape_of(first(node))):
            sums[node] = [node]
        elif name_of(node) == "add" and not node.kwargs and not writes.touch(node):
            terms = [each for each in node.args if type(each) is not int or each]  # Python's `sum` starts from 0.
            if all(each in recent and each in sums and _is_only_for(each, node) for each in terms):
                sums[node] = [table for each in dict.fromkeys(terms) for table in sums.pop(each)]  # type: ignore[arg-type]
        recent.add(node)
    for node, gathers in sums.items():
        sizes: list[Any] = [each.args[2] for each in gathers]
        if len(gathers) > 1 and sum(sizes) <= MOST_ROWS:
            if (key := tuple(map(End.of, gathers))) not in graphs:
                make_edges = _edge_maker(sizes, value_of(node).device)
                ids = insert(node, torch.ops.aten.stack.default, [each.args[1] for each in gathers], 1)
                edges = insert(node, make_edges, ids, value=value_of(ids).new_empty(2, value_of(ids).numel()).long())
                graphs[key] = look_up(node, edges, sum(sizes), counts[shape_of(node)[0]], False, (False, False))
            replace(node, sum_of_embeddings, graphs[key], *map(first, gathers))
    drop_unused(graph)


def _is_only_for(term: Any, total: fx.Node) -> bool:
    is_alike = (shape_of(term), value_of(term).dtype) == (shape_of(total), value_of(total).dtype)
    return is_alike and len(term.users) == 1 and total.args.count(term) == 1


def _edge_maker(sizes: list[int], device: torch.device) -> Callable[[Tensor], Tensor]:
    with no_dispatch_modes():
        limits = torch.tensor(sizes, device=device)
        starts = limits.cumsum(0) - limits

    @pure
    def edges_of_embeddings(ids: Tensor) -> Tensor:
        """From the tables' rows to the rows of [rows, tables] ids. An id beyond its table reads no other table."""
        sources = torch.where(ids.clamp(min=0).minimum(limits - 1) == ids, ids + starts, -1)
        targets = torch.arange(ids.shape[0], device=device).unsqueeze(1).expand_as(sources)
        return torch.stack([sources, targets]).flatten(1)

    return edges_of_embeddings
