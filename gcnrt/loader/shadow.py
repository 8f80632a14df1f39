"""ShaDow's mini-batches (Zeng et al., 2021): for each seed, the subgraph of some nodes near it."""

import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader
from torch_geometric.data import Batch
from torch_geometric.loader import ShaDowKHopSampler as PygShaDowKHopSampler

from gcnrt._native import C
from gcnrt.loader.assembly import Assembler, Fields
from gcnrt.loader.epochs import SamplingLoader, inherits
from gcnrt.sampler import arguments
from gcnrt.sampler.fanouts import checked_fanout
from gcnrt.sampler.population import ALL, Population, Seeds, random_key
from gcnrt.sampler.sample import Sample
from gcnrt.sampler.source import Source


class ShaDowKHopSampler(SamplingLoader, PygShaDowKHopSampler):
    """PyG's `ShaDowKHopSampler`. A batch is a `Batch` of one subgraph for each seed, whose place is in `root_n_id`.

    Args:
        depth, num_neighbors: so many hops, each along up to so many incoming edges of a node, or -1 for all.
        node_idx: the seeds, as node ids or a mask. By default every node.
        replace: whether a node with more edges than that may draw one more than once.
        device, kwargs: as in `NeighborLoader`.

    Example:
        >>> for batch in gcnrt.loader.ShaDowKHopSampler(data.cuda(), 2, 5, data.train_mask, batch_size=1024):
        ...     logits = model(batch.x, batch.edge_index)[batch.root_n_id]
    """

    def __init__(
        self,
        data: Any,
        depth: int,
        num_neighbors: int,
        node_idx: Tensor | None = None,
        replace: bool = False,
        *,
        device: torch.device | str | int | None = None,
        **kwargs: Any,
    ) -> None:
        arguments.check_homogeneous(data)
        if not inherits(self, PygShaDowKHopSampler, "__collate__"):
            raise NotImplementedError(f"{type(self).__name__} has a __collate__ of its own. Derive it from PyG's class")
        self.data, self.depth, self.replace = copy.copy(data), arguments.at_least("depth", depth, 0), replace
        self.num_neighbors = checked_fanout("num_neighbors", num_neighbors)
        self.node_idx, _ = arguments.checked_nodes("node_idx", node_idx, data.num_nodes)
        self._incoming = Source(self.data)
        self._assembler = Assembler(data, Source(self.data, order=C.RowOrder.BY_SOURCE, is_reversed=True), device)
        self.device, self._version, count = self._assembler.device, self._assembler.source.version, len(self.node_idx)
        DataLoader.__init__(self, range(count), **arguments.for_torch(kwargs, count))  # type: ignore[arg-type]

    def _draw(self, places: Tensor, population: Population, key: int) -> tuple[Sample, Fields]:
        count = population.nodes[None]
        # A node of a subgraph is known by subgraph * count + node.
        roots = (torch.arange(len(places), device="cpu") * count + self.node_idx[places]).to(population.device)
        found = torch.cat([roots, *self._hops(roots, count, key)]).unique()
        sample = Sample(
            population, population.induce(Seeds({None: found % count}, {None: found // count})), self.device
        )
        ptr = torch.searchsorted(found, torch.arange(len(places) + 1, device=found.device) * count)
        fields = {"batch": sample.nodes[None].batch, "ptr": ptr, "root_n_id": torch.searchsorted(found, roots)}
        return sample, {None: fields}

    def _hops(self, frontier: Tensor, count: int, key: int) -> Iterator[Tensor]:
        """As in torch-sparse, a node that is reached again draws again."""
        if self._version != self._assembler.source.version:
            self._incoming.refresh()
            self._version = self._assembler.source.version
        population = self._incoming.population()
        replacement = C.Replacement.IN_LONG_ROWS if self.replace else C.Replacement.NEVER
        generator = torch.Generator().manual_seed(key)
        for _ in range(self.depth):
            if not len(frontier):
                return
            seeds = Seeds({None: frontier % count})
            arrays = population.draw(seeds, [[self.num_neighbors]], random_key(generator), replacement)
            sample = Sample(population, arrays, population.device)
            sources, targets = sample.edges[None].edge_index
            frontier = (frontier - seeds.nodes[None])[targets] + sample.nodes[None].n_id[sources]
            frontier = frontier.unique() if self.num_neighbors == ALL else frontier
            yield frontier

    def _finish(self, batch: Any) -> Any:
        values = {name: value for name, value in batch.items() if name != "num_nodes"}
        if "y" in values and self.data.is_node_attr("y"):
            values["y"] = values["y"][values["root_n_id"]]
        return Batch(**values)
