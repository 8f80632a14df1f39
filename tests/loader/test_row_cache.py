"""Features in host memory, with their most used rows kept on the batches' device."""

import numpy as np
import pytest
import torch
from torch_geometric.data import Data
from typed_sampling import assert_same_batches, typed_graph

from gcnrt.loader import LinkNeighborLoader, NeighborLoader

NODES = 100


def hubs_graph(x):
    """Every node's sources are among the last ten."""
    return Data(x, torch.stack([torch.randint(NODES - 10, NODES, (900,)), torch.randint(NODES, (900,))]))


def mapped(x, path):
    np.save(path / "x.npy", x.numpy())
    return np.load(path / "x.npy", mmap_mode="r")


PLACES = {
    "host": lambda x, _: x,
    "columns": lambda x, _: x.t().contiguous().t(),
    "mapped": mapped,
    "pinned": lambda x, _: x.pin_memory(),
}


@pytest.mark.parametrize("place", ["host", "columns", "mapped", pytest.param("pinned", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("share", [0.001, 0.2, 1])
def test_cached_rows_change_no_batch(device, tmp_path, place, share):
    x = torch.randn(NODES, 5)
    data = hubs_graph(x)
    torch.manual_seed(1)
    expected = list(NeighborLoader(data, [3], batch_size=30, shuffle=True))
    data.x, data.edge_index = PLACES[place](x, tmp_path), data.edge_index.to(device)
    torch.manual_seed(1)
    assert_same_batches(list(NeighborLoader(data, [3], batch_size=30, shuffle=True, cached_share=share)), expected)


def test_each_node_type_has_its_own_rows(device):
    data = typed_graph(5)
    options = {"edge_label_index": data.edge_types[0], "batch_size": 4, "device": device}
    loaders = [
        LinkNeighborLoader(data, [2], cached_share=each, generator=torch.Generator(), **options) for each in (0, 0.5)
    ]
    assert_same_batches(*map(list, loaders))


def test_the_most_used_rows_are_those_kept_until_the_next_epoch(device):
    data = hubs_graph(torch.zeros(NODES, 2))
    loader = NeighborLoader(data, [3], batch_size=10, cached_share=0.1, device=device)
    batches = iter(loader)
    next(batches)
    data.x.data.fill_(1)  # torch does not count this write.
    assert all(torch.equal(batch.x[:, 0] == 0, batch.n_id >= NODES - 10) for batch in batches)
    assert all(batch.x.eq(1).all() for batch in loader)


@pytest.mark.parametrize("is_replaced", [False, True])
def test_rows_are_copied_again_after_a_write(device, is_replaced):
    data = hubs_graph(torch.zeros(NODES, 2))
    for number, batch in enumerate(NeighborLoader(data, [3], batch_size=20, cached_share=0.5, device=device)):
        assert batch.x.unique().tolist() == [number]
        data.x = data.x + 1 if is_replaced else data.x.add_(1)
