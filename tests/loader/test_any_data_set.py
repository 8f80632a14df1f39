"""DataLoader serves whatever PyG's does, with the same draws from every generator."""

import collections
import random

import numpy as np
import pytest
import torch
import torch_geometric.loader
from loader.comparing import assert_same, is_by_kernel
from small_graphs import small_graphs
from torch_geometric import EdgeIndex
from torch_geometric.data import InMemoryDataset, TemporalData

from gcnrt.loader import DataLoader

Pair = collections.namedtuple("Pair", "graph label")


def draws():
    return random.random() + np.random.rand() + torch.rand(1)


class Augmented(torch.utils.data.Dataset):
    def __len__(self):
        return 6

    def __getitem__(self, number):
        return small_graphs(6)[number].update({"noise": draws()})


class Noisy(InMemoryDataset):
    def __init__(self):
        super().__init__()
        self.data, self.slices = self.collate(small_graphs(6))

    def get(self, number):
        return super().get(number).update({"noise": draws()})


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return (graph.update({"noise": draws()}) for graph in small_graphs(5))


def having(**makers):
    graphs = enumerate(small_graphs(6))
    return [graph.update({name: make(number, graph) for name, make in makers.items()}) for number, graph in graphs]


DATA_SETS = {
    "augmented": Augmented,
    "augmented in memory": Noisy,
    "iterable": Stream,
    "pairs": lambda: [[graph, graph, 1.5, "name"] for graph in small_graphs(6)],
    "named tuples": lambda: [Pair(graph, torch.ones(2)) for graph in small_graphs(6)],
    "dicts": lambda: [{"graph": graph, "label": 1} for graph in small_graphs(6)],
    "events": lambda: [TemporalData(src=torch.arange(3), dst=torch.arange(3) + 1, t=torch.rand(3)) for _ in range(6)],
    "nested": lambda: having(extra=lambda *_: {"energy": draws()}, parts=lambda *_: [draws(), draws()]),
    "arrays": lambda: having(array=lambda number, _: np.arange(number), tags=lambda number, _: [number]),
    "sparse": lambda: having(adj=lambda _, graph: torch.eye(graph.num_nodes).to_sparse()),
    "EdgeIndex": lambda: having(edge_index=lambda _, graph: EdgeIndex(graph.edge_index)),
    "learned": lambda: having(x=lambda _, graph: graph.x.requires_grad_()),
    "missing in the first": lambda: having(weight=lambda number, _: draws() if number >= 2 else None),
    "types that differ": lambda: having(y=lambda number, _: torch.ones(1).double() if number >= 2 else torch.ones(1)),
    "numbers that differ": lambda: having(y=lambda number, _: 0.5 if number >= 2 else 1),
    "widths that differ": lambda: having(x=lambda number, graph: graph.x[:, : 1 + number // 2]),
    "a narrow index": lambda: having(small_index=lambda *_: torch.zeros(1, dtype=torch.int16)),
}


def assert_serves_as_pyg(device, make, *arguments, **options):
    runs = []
    for kind, own in (DataLoader, {"device": device}), (torch_geometric.loader.DataLoader, {}):
        torch.manual_seed(1), np.random.seed(1), random.seed(1)
        loader = kind(make(), *arguments, **options, **own)
        runs.append([(batch, draws()) for _ in range(2) for batch in loader])
    assert_same(*runs)
    return [batch for batch, _ in runs[0]]


@pytest.mark.parametrize("name", DATA_SETS)
def test_any_data_set_is_served(device, name):
    batch = assert_serves_as_pyg(device, DATA_SETS[name], 2)[-1]
    graph = batch["graph"] if isinstance(batch, dict) else batch[0] if isinstance(batch, (list, tuple)) else batch
    assert graph.is_cuda == (device == "cuda")


def test_without_a_batch_size_each_item_is_a_batch(device):
    assert len(assert_serves_as_pyg(device, lambda: [small_graphs(2), small_graphs(3)], None)) == 4


def seed_numpy(worker):
    np.random.seed(worker + 5)


def test_workers_get_their_seeds_and_their_function(device):
    assert_serves_as_pyg(device, Augmented, 2, True, num_workers=1, worker_init_fn=seed_numpy, timeout=60)


class Drawing:
    def __iter__(self):
        return (int(2 * draws()) for _ in range(6))


def test_a_sampler_draws_between_the_steps_as_in_pyg(device):
    assert all(map(is_by_kernel, assert_serves_as_pyg(device, lambda: small_graphs(6), 2, sampler=Drawing())))


def test_a_sampler_sees_the_last_step(device):
    graphs, seen = small_graphs(6), []
    adaptive = (torch.tensor([len(seen), 0]) for _ in range(4))
    for batch in DataLoader(graphs, batch_sampler=adaptive, device=device):
        seen.append(batch[0].x)
    assert_same(seen, [graph.x for graph in graphs[:4]])


def test_an_epoch_has_a_length_and_outlives_a_bad_batch():
    epoch = iter(DataLoader(small_graphs(6), batch_sampler=[[9], [1, 2]]))
    with pytest.raises(IndexError):
        next(epoch)
    assert (len(epoch), next(epoch).num_graphs) == (2, 2)
