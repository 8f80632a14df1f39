"""Mini-batches of one large graph, by sampling the neighbours of some of its nodes."""

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, RandomSampler
from torch_geometric.loader import NeighborLoader as PygNeighborLoader

from gcnrt.loader import neighbor_arguments as arguments
from gcnrt.loader.attributes import attributes_of
from gcnrt.loader.prefetch import PrefetchStream
from gcnrt.loader.sampler import Sampler


class NeighborLoader(PygNeighborLoader):
    """PyG's `NeighborLoader` for a homogeneous graph. It samples where `data.edge_index` lives, and needs no pyg-lib.

    A batch is a `Data` whose first `batch_size` nodes are the seeds. It has the sampled rows of every attribute,
    `n_id` and `e_id` (the whole graph's numbers for its nodes and edges), `input_id`, `num_sampled_nodes` and
    `num_sampled_edges`. gcnrt's layers find its Graph ready, also after `trim_to_layer`.

    Args:
        data: a `Data` with an `edge_index`, which each batch reads as it is then.
        num_neighbors: how many incoming edges each node gets in each hop; -1 for all.
        input_nodes: the seeds, as node ids or a mask. By default every node.
        replace: whether an edge may be drawn more than once.
        transform: applied to each batch.
        batch_size, shuffle, sampler, drop_last, generator: as in torch's DataLoader. The generator, by default
            torch's own for the CPU, also seeds the sampling, which is then the same on every device.
        device: where batches go. By default the GPU that holds any part of `data`, or else the CPU. Attributes in
            host memory are sent while the last batch trains, and fastest if they are pinned.
        others: PyG's arguments for workers are accepted, and have no effect.

    Raises:
        NotImplementedError: for any other of PyG's arguments, unless it has its default value.

    Example:
        >>> loader = gcnrt.loader.NeighborLoader(data.cuda(), [15, 10], data.train_mask, batch_size=1024, shuffle=True)
        >>> for batch in loader:
        ...     logits = model(batch.x, batch.edge_index)[: batch.batch_size]
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Sequence[int],
        input_nodes: Tensor | Sequence[int] | None = None,
        input_time: None = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: None = None,
        weight_attr: None = None,
        transform: Callable[[Any], Any] | None = None,
        *,
        batch_size: int = 1,
        shuffle: bool | None = False,
        sampler: Iterable[int] | None = None,
        drop_last: bool = False,
        generator: torch.Generator | None = None,
        input_id: Tensor | None = None,
        device: torch.device | str | int | None = None,
        **others: Any,
    ) -> None:
        others |= {"input_time": input_time, "subgraph_type": subgraph_type, "disjoint": disjoint}
        others |= {"temporal_strategy": temporal_strategy, "time_attr": time_attr, "weight_attr": weight_attr}
        arguments.check_supported(others)
        arguments.check_data(data)
        if isinstance(batch_size, bool) or not hasattr(batch_size, "__index__") or batch_size < 1:
            raise ValueError(f"batch_size is {batch_size!r}, but must be an integer of at least 1")
        self.node_sampler = Sampler(data.edge_index, data.num_nodes, num_neighbors, replace)
        # Under the arguments' names, from which Lightning makes a loader for each rank.
        self.data, self.num_neighbors, self.input_nodes, self.input_id = data, num_neighbors, input_nodes, input_id
        self.replace, self.transform, self.device = replace, transform, arguments.home_of(data, device)
        graph_device = self.node_sampler.graph.device
        if graph_device.type == "cuda" and graph_device != self.device:
            raise ValueError(f"device is {self.device}, but the graph is on {graph_device}, and its batches stay there")
        seeds, ids = arguments.seeds_and_ids(input_nodes, input_id, data.num_nodes)
        self._seeds, self._input_ids, self._prefetch = seeds.cpu(), ids.cpu(), PrefetchStream(self.device)
        self._prefetch.catch_up()
        # PyG's own constructor would prepare its sampler. torch's refuses to shuffle nothing.
        places: Any = range(len(seeds))
        shuffle = bool(shuffle and places)
        DataLoader.__init__(self, places, int(batch_size), shuffle, sampler, drop_last=drop_last, generator=generator)
        self._is_ordered_here = sampler is None

    def __iter__(self) -> Iterator[Any]:
        key, size, count = self._draw_key(), self.batch_size, len(self._seeds)
        self._follow_edges()
        if not self._is_ordered_here:
            return self._batches(map(self._checked, self.batch_sampler), key)
        order = torch.arange(count, device="cpu")
        if isinstance(self.sampler, RandomSampler):  # It would make a Python list.
            order = torch.randperm(count, generator=self.generator, device=self._random_device()).cpu()
        starts = range(0, count - (size - 1 if self.drop_last else 0), size)
        return self._batches((order[at : at + size] for at in starts), key)

    def __call__(self, index: Tensor | Sequence[int]) -> Any:
        """One batch, whose seeds are at these places in `input_nodes`."""
        if not len(index):
            raise ValueError("index is empty, but a batch needs a seed")
        return next(self._batches([self._checked(index)], self._draw_key()))

    def enable_cpu_affinity(self, loader_cores: Any = None) -> contextlib.AbstractContextManager[None]:
        """It has no effect, since there are no workers."""
        return contextlib.nullcontext()

    def __repr__(self) -> str:
        return f"NeighborLoader(num_neighbors={self.node_sampler.num_neighbors}, batch_size={self.batch_size})"

    def _random_device(self) -> torch.device | str:
        return "cpu" if self.generator is None else self.generator.device

    def _draw_key(self) -> int:
        return int(torch.randint(1 << 62, (), generator=self.generator, device=self._random_device()))

    def _checked(self, places: Tensor | Sequence[int]) -> Tensor:
        order = torch.as_tensor(places, dtype=torch.int64, device="cpu")
        if len(outside := order[(order < 0) | (order >= len(self._seeds))]):
            raise IndexError(f"input node number {int(outside[0])} was asked for, but there are {len(self._seeds)}")
        return order

    def _follow_edges(self) -> bool:
        """Whether `data.edge_index` has changed, and is what will be sampled from now on."""
        has_changed = self.node_sampler.follow(self.data.edge_index)
        if has_changed:
            self._prefetch.catch_up()
        return has_changed

    def _batches(self, groups: Iterable[Tensor], key: int) -> Iterator[Any]:
        """A sampler is asked, and attributes are read, only when a batch is."""
        for places in groups:
            yield self._batch(places, key)
            key += len(places)

    def _batch(self, places: Tensor, key: int) -> Any:
        attributes = attributes_of(self.data, self.node_sampler.graph.num_targets)
        if not self.node_sampler.seems_to_hold(self.data.edge_index):
            self._follow_edges()
        travelling = [each for each in attributes if each.travels_to(self.device)]
        with self._prefetch.working(), torch.inference_mode(False):  # Slices of an inference tensor do not lead to it.
            drawn = self.node_sampler.sample(self._seeds[places].to(self.node_sampler.graph.device), key)
            sample, input_id = drawn.to(self.device), self._input_ids[places].to(self.device)
            fetched = {each.name: each.select(drawn, self.device) for each in travelling}
        self._prefetch.hand_over([*sample.tensors, input_id, *fetched.values()])
        if not drawn.matches(self.data.edge_index) and self._follow_edges():
            return self._batch(places, key)
        self.node_sampler.attach_graph(sample)
        values: dict[str, Any] = {"n_id": sample.n_id, "e_id": sample.e_id, "edge_index": sample.edge_index, **fetched}
        values |= {each.name: each.select(sample, self.device) for each in attributes if each.name not in fetched}
        values |= {"num_sampled_nodes": sample.node_counts, "num_sampled_edges": sample.edge_counts}
        values |= {"input_id": input_id, "batch_size": len(input_id), "batch": None}
        if "num_nodes" in self.data:
            values["num_nodes"] = len(sample.n_id)
        batch = copy.copy(self.data)
        for name, value in self.data.items():
            if name not in values and isinstance(value, Tensor):
                batch[name] = value.to(self.device)
        for name, value in values.items():
            batch[name] = value
        return batch if self.transform is None else self.transform(batch)
