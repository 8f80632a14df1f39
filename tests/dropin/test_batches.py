"""A batch that is moved keeps its Graph, unless its edges have changed."""

import pytest
import torch
import torch_geometric as pyg
from torch_geometric.data import Data

from gcnrt.dropin.batches import _reporting
from gcnrt.graph.identity import tally


def small_graph():
    return Data(torch.randn(9, 4), torch.randint(9, (2, 30)))


LOADERS = {
    "DataLoader": lambda: pyg.loader.DataLoader([small_graph() for _ in range(4)], batch_size=2),
    "NeighborLoader": lambda: pyg.loader.NeighborLoader(small_graph(), [2, 2], batch_size=3),
    "bidirectional": lambda: pyg.loader.NeighborLoader(small_graph(), [2], subgraph_type="bidirectional", batch_size=3),
    "ShaDow": lambda: pyg.loader.ShaDowKHopSampler(small_graph(), 2, 2, batch_size=3),
}


@pytest.mark.parametrize("name", LOADERS)
@pytest.mark.parametrize("is_changed", [False, True])
def test_a_moved_batch_builds_no_graph(installed, device, name, is_changed):
    batch, layer = next(iter(LOADERS[name]())), pyg.nn.SAGEConv(4, 4).to(device)
    if is_changed:
        batch.edge_index.data[1] = 0
    on_the_cpu = _reporting(lambda data, _: data.apply(torch.clone))  # There, `to` copies nothing.
    batch, misses = (on_the_cpu if device == "cpu" else Data.to)(batch, device), tally.misses
    y = layer(batch.x, batch.edge_index)
    assert tally.misses - misses == is_changed
    torch.testing.assert_close(y, layer._pyg_forward(batch.x, batch.edge_index))


def test_ids_stay_on_the_cpu_as_in_pyg(installed, device):
    data, labels = small_graph().to(device, "x"), torch.arange(30)
    data.e_id = labels.to(device)
    for kind in pyg.loader.NeighborLoader, pyg.loader.LinkNeighborLoader:
        batch = next(iter(kind(data, [2], batch_size=3)))
        assert labels[batch.input_id].tolist() == [0, 1, 2] and torch.equal(labels[batch.n_id], batch.n_id)
        assert (batch.x.device.type, batch.e_id.device.type) == (device, device)  # The data's own stays where it was.
        assert next(iter(kind(data, [2], device=device))).n_id.device.type == device
