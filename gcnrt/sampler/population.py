"""The one sampling core: a graph that is prepared for drawing neighbours, induced subgraphs and walks."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.devices import has_kernels
from gcnrt.graph import Graph, graph_of, native_graph

# Edges of one hop. Up to this many, a GPU would rather work on room that may stay empty than wait for a count.
MOST_UNCOUNTED = {"cuda": 1 << 22, "cpu": 0}
ALL = -1  # As a fan-out.

Type = Any  # Of nodes, a name. Of edges, a triple. In a homogeneous graph both are None.


def ends_of(edge_type: Type) -> tuple[Type, Type]:
    return (None, None) if edge_type is None else (edge_type[0], edge_type[-1])


def random_key(generator: torch.Generator | None = None) -> int:
    """What decides a sample, on every device. By default it comes from torch's generator for the CPU."""
    return int(torch.randint(1 << 62, (), generator=generator, device="cpu" if generator is None else generator.device))


class Relation(NamedTuple):
    edge_index: Tensor
    order: C.RowOrder = C.RowOrder.GIVEN
    keys: Tensor | None = None  # int64 for each edge: see csrc/kernels/sample/population.h.


class Seeds(NamedTuple):
    """int64 tensors, on any device."""

    nodes: Mapping[Type, Tensor]
    owners: Mapping[Type, Tensor] | None = None  # For disjoint samples, each seed's: a number below that of the seeds.
    times: Tensor | None = None  # Of each owner.


class Population:
    """A copy of a graph, which gives each node's incoming edges or, if it `is_reversed`, its outgoing ones."""

    def __init__(
        self,
        nodes: dict[Type, int],
        relations: Mapping[Type, Relation],
        device: torch.device,
        is_reversed: bool = False,
    ) -> None:
        self.nodes, self.is_reversed = nodes, is_reversed
        self.device = device if has_kernels(device) else torch.device("cpu")
        self.process = os.getpid()
        numbers = {node_type: number for number, node_type in enumerate(nodes)}
        self.edge_types = sorted(relations, key=lambda each: numbers[self.ends(each)[0]])
        self.edges = {each: relations[each].edge_index.shape[1] for each in self.edge_types}
        self.repeats_loops: dict[Type, bool] = {}
        arguments = []
        for edge_type in self.edge_types:
            (source, target), (edge_index, order, keys) = self.ends(edge_type), relations[edge_type]
            graph = native_graph(self._graph(edge_type, edge_index.to(self.device), order))
            keys = None if keys is None else keys.to(self.device).contiguous()
            arguments.append((graph, numbers[source], numbers[target], order, keys))
            # Two nodes of different types may get the same number in a sample.
            self.repeats_loops[edge_type] = source != target or C.has_repeated_loops(graph)
        self._native = C.Population(self.device, list(nodes.values()), arguments)

    def ends(self, edge_type: Type) -> tuple[Type, Type]:
        """The type of the nodes that a relation finds, and the type of those that it starts from."""
        source, target = ends_of(edge_type)
        return (target, source) if self.is_reversed else (source, target)

    def draw(
        self,
        seeds: Seeds,
        fanouts: Sequence[list[int]],
        key: int,
        replacement: C.Replacement = C.Replacement.NEVER,
        latest: bool = False,
        induced: bool = False,
    ) -> C.SampleArrays:
        """Each hop has a fan-out for each of `edge_types`."""
        counts = [len(seeds.nodes[each]) if each in seeds.nodes else 0 for each in self.nodes]
        nodes, owners = self._joined(seeds.nodes), None if seeds.owners is None else self._joined(seeds.owners)
        times = seeds.times
        if times is not None:
            times = self._here(torch.nn.functional.pad(times, (0, len(nodes) - len(times))))
        most_uncounted = MOST_UNCOUNTED[self.device.type]
        return self._native.sample(
            nodes, counts, owners, times, list(fanouts), replacement, latest, induced, key, most_uncounted
        )

    def induce(self, seeds: Seeds) -> C.SampleArrays:
        """All edges between these nodes, that are early enough and stay with one owner."""
        return self.draw(seeds, [[ALL] * len(self.edge_types)], 0, induced=True)

    def walk(self, starts: Tensor, steps: int, key: int, p: float = 1.0, q: float = 1.0) -> Tensor:
        """[starts, steps + 1]. Unless `p` and `q` are 1, the rows must be ordered BY_SOURCE."""
        return self._native.walk(self._here(starts), steps, p, q, key)

    def _graph(self, edge_type: Type, edge_index: Tensor, order: C.RowOrder) -> Graph:
        source, target = ends_of(edge_type)
        counts = self.nodes[source], self.nodes[target]
        try:
            # Only in this case would the layers' Graph, which lives as long as the tensor, have the arrays needed.
            if order == C.RowOrder.GIVEN and not self.is_reversed:
                return graph_of(edge_index, counts)
            graph = Graph(edge_index, counts)  # Before it is flipped, so that an error names the caller's row.
        except IndexError as error:
            raise IndexError(error if edge_type is None else f"in {edge_type}: {error}") from None
        return Graph(edge_index.flip(0), counts[::-1]) if self.is_reversed else graph

    def _joined(self, by_type: Mapping[Type, Tensor]) -> Tensor:
        parts = [by_type[each] for each in self.nodes if each in by_type]
        return self._here(parts[0] if len(parts) == 1 else torch.cat(parts))

    def _here(self, values: Tensor) -> Tensor:
        return values.to(self.device, torch.int64, non_blocking=self.device.type == "cuda").contiguous()
