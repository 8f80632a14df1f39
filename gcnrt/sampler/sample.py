"""The nodes and edges of one batch, by type."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.sampler import HeteroSamplerOutput, SamplerOutput
from torch_geometric.utils import coalesce

from gcnrt._native import C
from gcnrt.devices import has_kernels
from gcnrt.graph.cache import attach_all
from gcnrt.graph.graph import Graph, adopt
from gcnrt.graph.leading import note_hops
from gcnrt.graph.moving import moves, when_moved
from gcnrt.sampler.population import ALL, Population, Type, ends_of


class Nodes(NamedTuple):
    n_id: Tensor
    batch: Tensor | None  # In disjoint samples, the seed that each belongs to.
    counts: list[int] | None  # Of the seeds, and of each hop.


class Edges(NamedTuple):
    edge_index: Tensor
    e_id: Tensor | None
    counts: list[int] | None  # Of each hop.


class Sample:
    """What `population` has drawn, moved to `device`. Without `fanouts` it is an induced subgraph, and has no hops."""

    def __init__(
        self,
        population: Population,
        arrays: C.SampleArrays,
        device: torch.device,
        fanouts: Sequence[list[int]] | None = None,
        may_repeat: bool = False,
    ) -> None:
        self.population, self.device, self._drawn = population, device, arrays
        self._arrays = arrays if device == population.device else arrays.to(device)
        self._fanouts, self._may_repeat = fanouts, may_repeat
        self.nodes = dict(zip(population.nodes, map(Nodes._make, self._arrays.nodes()), strict=True))
        self.edges = dict(zip(population.edge_types, map(Edges._make, self._arrays.edges()), strict=True))
        # For edges that no longer lie in the arrays: the row of each edge_index that is sorted.
        self._sorted_rows: dict[Type, int] = {}
        if fanouts is None:
            self._forget_hops()
        if population.is_reversed:
            self.edges = {name: each._replace(edge_index=each.edge_index.flip(0)) for name, each in self.edges.items()}
            self._sorted_rows = dict.fromkeys(self.edges, 0)

    def tensors(self) -> list[Tensor]:
        """Between them they own all its memory."""
        remade = [each for name in self._sorted_rows for each in self.edges[name][:2] if each is not None]
        return [*self._arrays.tensors(), *remade]

    def fold_owners(self, count: int) -> None:
        """Makes every `count`-th of the disjoint samples one."""
        for nodes in self.nodes.values():
            if nodes.batch is not None:
                nodes.batch.remainder_(count)

    def make_bidirectional(self) -> None:
        """Adds each edge's reverse, and merges those that repeat. Heterogeneous edges lose their ids, as in PyG."""
        self._forget_hops()
        if None in self.edges:
            (edge_index, e_id, _), count = self.edges[None], self.population.edges[None]
            assert e_id is not None
            both = torch.cat([edge_index, edge_index.flip(0)], 1), torch.cat([e_id, e_id + count])
            edge_index, ids = coalesce(*both, len(self.nodes[None].n_id), "min", sort_by_row=False)
            self.edges[None], self._sorted_rows[None] = Edges(edge_index, ids % max(count, 1), None), 1
            return
        output = self.output(None).to_bidirectional()
        for name, e_id in output.edge.items():
            if e_id is None:
                edge_index = torch.stack([output.row[name], output.col[name]])
                is_mirror = name[1].startswith("rev_")  # PyG makes these by exchanging another relation's rows.
                self.edges[name], self._sorted_rows[name] = Edges(edge_index, None, None), int(not is_mirror)

    def matches(self, edge_lists: Sequence[Tensor]) -> bool:
        """Whether each drawn edge is the one that its id names in these lists. It waits for a GPU."""
        return self._drawn.matches(list(edge_lists), self.population.is_reversed)

    def attach_graphs(self) -> dict[Type, Graph]:
        """Lets layers on the current stream find each relation's Graph through its `edge_index`."""
        if not has_kernels(self.device) or not self.edges:
            return {}
        repeats = [self._may_repeat or self.population.repeats_loops[each] for each in self.edges]
        most = [None if ALL in each else max(each) for each in zip(*self._fanouts or (), strict=True)]
        structures = self._arrays.structures(list(zip(most or [None] * len(repeats), repeats, strict=True)))
        graphs = list(map(self._graph, self.edges, structures, repeats))
        attach_all([each.edge_index for each in self.edges.values()], graphs, is_sample=self._fanouts is not None)
        if moves.are_reported:
            for (name, edges), may_repeat_loops in zip(self.edges.items(), repeats, strict=True):
                when_moved(edges.edge_index, self._attacher(name, may_repeat_loops))
        return dict(zip(self.edges, graphs, strict=True))

    def output(self, metadata: Any) -> Any:
        """In PyG's form."""
        node, batch, node_counts = ({name: each[at] for name, each in self.nodes.items()} for at in range(3))
        edge, edge_counts = ({name: each[at] for name, each in self.edges.items()} for at in (1, 2))
        row, col = ({name: each.edge_index[at] for name, each in self.edges.items()} for at in (0, 1))
        parts: list[dict[Type, Any]] = [node, row, col, edge, batch, node_counts, edge_counts]
        if None in self.nodes:
            return SamplerOutput(*(each[None] for each in parts), metadata=metadata)
        optional = (None if any(value is None for value in each.values()) else each for each in parts[4:])
        return HeteroSamplerOutput(*parts[:4], *optional, metadata=metadata)

    def _forget_hops(self) -> None:
        self._fanouts = None
        self.nodes = {name: each._replace(counts=None) for name, each in self.nodes.items()}
        self.edges = {name: each._replace(counts=None) for name, each in self.edges.items()}

    def _attacher(self, edge_type: Type, may_repeat_loops: bool) -> Callable[[Tensor], None]:
        """For a copy of a relation's edges. It holds no tensor."""
        sources, targets = (self.nodes[each] for each in ends_of(edge_type))
        sizes, row = (len(sources.n_id), len(targets.n_id)), self._sorted_rows.get(edge_type, 1)
        hops: Any = sources.counts, targets.counts, self.edges[edge_type].counts

        def attach(edge_index: Tensor) -> None:
            graph = adopt(C.adopt_edges(edge_index.int(), *sizes, row, may_repeat_loops), *sizes)
            if all(hops) and row == 1:
                note_hops(graph, *hops)
            attach_all([edge_index], [graph], is_sample=all(hops))

        return attach

    def _graph(self, edge_type: Type, structure: C.Structure, may_repeat_loops: bool) -> Graph:
        source, target = ends_of(edge_type)
        sources, targets, edges = self.nodes[source], self.nodes[target], self.edges[edge_type]
        sizes = sources.n_id.shape[0], targets.n_id.shape[0]
        if (row := self._sorted_rows.get(edge_type)) is not None:
            return adopt(C.adopt_edges(edges.edge_index.int(), *sizes, row, may_repeat_loops), *sizes)
        graph = adopt(structure, *sizes)
        if sources.counts and targets.counts and edges.counts is not None:
            note_hops(graph, sources.counts, targets.counts, edges.counts)
        return graph
