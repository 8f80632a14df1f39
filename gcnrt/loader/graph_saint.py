"""GraphSAINT's mini-batches (Zeng et al., 2020): the subgraph of some random nodes, with weights that undo its bias."""

import functools
import io
from pathlib import Path
from typing import Any

import torch
from rich.console import Console
from rich.progress import Progress
from torch import Tensor
from torch.utils.data import DataLoader
from torch_geometric import loader as pyg
from torch_geometric.typing import SparseTensor

from gcnrt._native import C
from gcnrt._native.files import write_whole
from gcnrt._pyg import DrawsNodesWith, saint_nodes
from gcnrt.graph.inputs import as_edge_index
from gcnrt.loader.assembly import Assembler, Fields
from gcnrt.loader.epochs import SamplingLoader
from gcnrt.sampler import arguments
from gcnrt.sampler.population import Population, Seeds, random_key
from gcnrt.sampler.sample import Sample
from gcnrt.sampler.source import Source

# As in PyG: the largest edge_norm, and what stands in for the count of a node or an edge that was never drawn.
MOST_EDGE_NORM, NEVER_DRAWN = 1e4, 0.1


class GraphSAINTSampler(DrawsNodesWith, SamplingLoader, pyg.GraphSAINTSampler):
    """The base of the GraphSAINT samplers. As in PyG, a subclass says which nodes a batch has."""

    def __init__(
        self,
        data: Any,
        batch_size: int,
        num_steps: int = 1,
        sample_coverage: int = 0,
        save_dir: str | None = None,
        log: bool = True,
        *,
        device: torch.device | str | int | None = None,
        **kwargs: Any,
    ) -> None:
        arguments.check_homogeneous(data)
        if taken := [name for name in ("node_norm", "edge_norm") if name in data]:
            raise ValueError(f"data already has {taken[0]}, but the sampler makes its own. Delete or rename it")
        self._size = arguments.at_least("batch_size", batch_size, 1)
        self.num_steps = arguments.at_least("num_steps", num_steps, 1)
        self.data, self.sample_coverage, self.save_dir, self.log = data, sample_coverage, save_dir, log
        self.N, self.E = data.num_nodes, data.num_edges
        self._assembler = Assembler(data, Source(data, order=C.RowOrder.BY_SOURCE, is_reversed=True), device)
        self.device = self._assembler.device
        DataLoader.__init__(self, range(num_steps), batch_size=1, **arguments.for_torch(kwargs, num_steps))  # type: ignore[arg-type]
        if sample_coverage > 0:
            self.node_norm, self.edge_norm = (each.to(self.device) for each in self._norms())

    @functools.cached_property
    def adj(self) -> Any:
        """For a subclass that was written for PyG's. It needs torch-sparse."""
        sources, targets = self.data.edge_index
        return SparseTensor(sources, col=targets, value=torch.arange(self.E), sparse_sizes=(self.N, self.N))

    def draw_nodes(self, size: int) -> Tensor:
        """Some may repeat."""
        raise NotImplementedError

    def _name(self) -> str:
        return type(self).__name__.lower()

    def _edges(self) -> Tensor:
        if not self._assembler.source.population().edges[None]:
            raise ValueError(f"data has no edges, so a {type(self).__name__} has nothing to draw")
        return as_edge_index(self._assembler.source.data.edge_index)

    def _subgraph(self, population: Population, key: int, device: torch.device) -> Sample:
        self._draws = torch.Generator().manual_seed(key)
        nodes = saint_nodes(self, self._size).unique()
        return Sample(population, population.induce(Seeds({None: nodes})), device)

    def _draw(self, places: Tensor, population: Population, key: int) -> tuple[Sample, Fields]:
        sample = self._subgraph(population, key, self.device)
        nodes, edges = sample.nodes[None].n_id, sample.edges[None].e_id
        fields: dict[str, Any] = {"num_nodes": len(nodes)}
        if self.sample_coverage > 0:
            if population.edges[None] != len(self.edge_norm):
                raise ValueError("data's edges have changed since their norms were estimated. Make a new sampler")
            fields |= {"node_norm": self.node_norm[nodes], "edge_norm": self.edge_norm[edges]}
        return sample, {None: fields}

    def _norms(self) -> tuple[Tensor, Tensor]:
        """Kept in `save_dir`, in PyG's file."""
        if self.save_dir is None:
            return self._estimate_norms()
        path = Path(self.save_dir, f"{self._name()}_{self.sample_coverage}.pt")
        if not path.exists():
            content = io.BytesIO()
            torch.save(tuple(each.cpu() for each in self._estimate_norms()), content)
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, content.getvalue())
        node_norm, edge_norm = torch.load(path, "cpu", weights_only=True)
        if (len(node_norm), len(edge_norm)) != (self.N, self.E):
            raise ValueError(f"{path} holds the norms of another graph. Delete it, or name another save_dir")
        return node_norm, edge_norm

    def _estimate_norms(self) -> tuple[Tensor, Tensor]:
        population, key = self._assembler.source.population(), random_key(self.generator)
        node_counts, edge_counts = (
            torch.zeros(size, dtype=torch.int64, device=population.device) for size in (self.N, self.E)
        )
        samples, drawn, wanted = 0, 0, self.N * self.sample_coverage
        with Progress(console=Console(stderr=True), disable=not self.log) as progress:
            task = progress.add_task("Estimating GraphSAINT's norms", total=wanted)
            while drawn < wanted or samples % self.num_steps:
                sample = self._subgraph(population, key + samples, population.device)
                node_counts[sample.nodes[None].n_id] += 1
                edge_counts[sample.edges[None].e_id] += 1
                samples, drawn = samples + 1, drawn + len(sample.nodes[None].n_id)
                progress.update(task, completed=drawn)
        sources = as_edge_index(self.data.edge_index)[0].to(population.device)
        edge_norm = (node_counts[sources].float() / edge_counts).clamp_(max=MOST_EDGE_NORM).nan_to_num_(NEVER_DRAWN)
        return samples / node_counts.float().clamp_(min=NEVER_DRAWN) / self.N, edge_norm


class GraphSAINTNodeSampler(GraphSAINTSampler, pyg.GraphSAINTNodeSampler):
    """PyG's sampler of `batch_size` nodes, each drawn in proportion to its outgoing edges.

    Args:
        num_steps: batches in an epoch.
        sample_coverage: above 0, batches get `node_norm` and `edge_norm`, from this many draws for each node.
        save_dir: keeps those norms for the next run.
        device, kwargs: as in `NeighborLoader`.

    Example:
        >>> loader = gcnrt.loader.GraphSAINTNodeSampler(data.cuda(), 6000, num_steps=5, sample_coverage=100)
    """

    def draw_nodes(self, size: int) -> Tensor:
        edges = self._edges()
        return edges[0, torch.randint(edges.shape[1], (size,), generator=self._draws, device="cpu")]


class GraphSAINTEdgeSampler(GraphSAINTSampler, pyg.GraphSAINTEdgeSampler):
    """PyG's sampler of the ends of `batch_size` edges. The arguments are those of `GraphSAINTNodeSampler`.

    As in PyG, an edge is drawn in proportion to its source's incoming edges plus its target's outgoing ones.
    """

    _prepared: tuple[int, Any] = 0, None  # The graph's version, and the running sums of its edges' weights.

    def draw_nodes(self, size: int) -> Tensor:
        edges, version = self._edges(), self._assembler.source.version
        if self._prepared[0] != version:
            outgoing, incoming = (each.bincount(minlength=self.N) for each in edges)
            weights = incoming[edges[0]] + outgoing[edges[1]]
            sums = (weights if weights.any() else weights + 1).cumsum(0)
            self._prepared = version, (sums, int(sums[-1]))
        sums, total = self._prepared[1]
        points = (torch.rand(size, dtype=torch.float64, generator=self._draws, device="cpu") * total).long()
        return edges[:, torch.searchsorted(sums, points.clamp_(max=total - 1).to(sums.device), right=True)].flatten()


class GraphSAINTRandomWalkSampler(GraphSAINTSampler, pyg.GraphSAINTRandomWalkSampler):
    """PyG's sampler of `batch_size` walks of `walk_length` steps. The rest is as in `GraphSAINTNodeSampler`."""

    def __init__(
        self,
        data: Any,
        batch_size: int,
        walk_length: int,
        num_steps: int = 1,
        sample_coverage: int = 0,
        save_dir: str | None = None,
        log: bool = True,
        **kwargs: Any,
    ) -> None:
        self.walk_length = arguments.at_least("walk_length", walk_length, 0)
        super().__init__(data, batch_size, num_steps, sample_coverage, save_dir, log, **kwargs)

    def _name(self) -> str:
        return f"{super()._name()}_{self.walk_length}"

    def draw_nodes(self, size: int) -> Tensor:
        starts = torch.randint(self.N, (size,), generator=self._draws, device="cpu")
        return self._assembler.source.population().walk(starts, self.walk_length, random_key(self._draws)).flatten()
