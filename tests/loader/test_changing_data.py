"""DataLoader gives what PyG's would read at that moment, whatever has been done to the data set."""

import pytest
import torch
import torch_geometric.loader
from loader.comparing import assert_same, is_by_kernel, packed
from small_graphs import small_graphs
from torch.utils.data import Subset
from torch_geometric.data import InMemoryDataset

import gcnrt
from gcnrt.loader import DataLoader

COUNT = 12


def listed(place="cpu"):
    graphs = small_graphs(COUNT)
    for number, graph in enumerate(graphs):
        graph.update({"name": f"graph {number}", "mass": 0.5, "rank": number, "thin": torch.randn(1, 4, 4)[..., ::2]})
    return [graph.to(place) for graph in graphs]


def in_memory(place="cpu"):
    dataset = InMemoryDataset()
    dataset.data, dataset.slices = dataset.collate([graph.to(place) for graph in small_graphs(COUNT)])
    return dataset


def assert_follows(make, change, device, when):
    """The change comes after `when` batches of the first of three epochs."""
    runs = []
    for kind, options in (DataLoader, {"device": device}), (torch_geometric.loader.DataLoader, {}):
        torch.manual_seed(1)
        loader, batches = kind(dataset := make(), 3, shuffle=True, **options), []
        for _ in range(3):
            for batch in loader:
                batches.append(batch)
                if len(batches) == when:
                    change(dataset)
        runs.append(batches)
    assert_same(*runs)
    assert is_by_kernel(runs[0][0])
    return runs[0]


def each(change):
    return lambda graphs: [change(graph) for graph in graphs]


CHANGES = {
    "in place": each(lambda graph: graph.x.add_(1)),
    "through .data": each(lambda graph: graph.edge_index.data.copy_(graph.edge_index.flip(0))),
    "one value": lambda graphs: graphs[5].x.data[-1, -1].add_(1),
    "rows swapped": each(lambda graph: graph.x.data.copy_(graph.x.flip(0))),
    "strided": each(lambda graph: graph.thin.data.neg_()),
    "replaced": each(lambda graph: graph.update({"y": graph.y + 100})),
    "retyped": each(lambda graph: graph.update({"y": graph.y.view(torch.float64)})),
    "reshaped": each(lambda graph: graph.update({"y": graph.y.view(1, 1)})),
    "added": each(lambda graph: graph.update({"z": graph.y})),
    "deleted": each(lambda graph: graph.pop("y")),
    "renamed": each(lambda graph: graph.update({"name": "other"})),
    "numbers": each(lambda graph: graph.update({"mass": 1.5, "rank": graph.rank + 1})),
    "reversed": list.reverse,
}


@pytest.mark.sanitized
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(("when", "is_on_device"), [(1, False), (4, True)])
def test_a_list_is_followed(device, change, when, is_on_device):
    assert_follows(lambda: listed(device if is_on_device else "cpu"), CHANGES[change], device, when)


def test_a_list_that_shrinks_keeps_its_copy(device):
    loader = DataLoader(graphs := listed(), 5, device=device)
    next(iter(loader))
    del graphs[:4]
    assert_same([*loader], [*torch_geometric.loader.DataLoader(graphs, 5)])
    assert all(map(is_by_kernel, loader))


def test_a_copy_is_made_again_after_an_epoch_of_changed_graphs(device):
    batches = assert_follows(listed, CHANGES["replaced"], device, 4)
    assert [*map(is_by_kernel, batches)] == [True] * 4 + [False] * 4 + [True] * 4


def test_data_that_keeps_changing_is_copied_ever_more_rarely():
    loader, copies = DataLoader(graphs := listed(), COUNT), 0
    for _ in range(20):
        copies += is_by_kernel(next(iter(loader)))
        CHANGES["in place"](graphs)
    assert copies == 5


IN_MEMORY = {
    "through NumPy": lambda dataset: dataset._data.x.numpy().fill(2),
    "through a graph": lambda dataset: dataset[3].edge_index.zero_(),
    "replaced past the cache": lambda dataset: dataset._data.update({"y": dataset._data.y + 1}),
    "replaced": lambda dataset: setattr(dataset, "data", dataset._data.clone().update({"y": dataset._data.y + 1})),
    "transform": lambda dataset: setattr(dataset, "transform", lambda graph: graph.update({"y": torch.rand(1)})),
    "get": lambda dataset: setattr(dataset, "get", lambda _, get=dataset.get: get(0)),
    "indices": lambda dataset: setattr(dataset, "_indices", [1] * COUNT),
}


@pytest.mark.parametrize("change", IN_MEMORY)
@pytest.mark.parametrize("when", [1, 4])
def test_an_in_memory_dataset_is_followed(device, change, when):
    assert_follows(in_memory, IN_MEMORY[change], device, when)


def test_parts_and_unions_of_data_sets_are_followed(device):
    assert_follows(lambda: Subset(in_memory()[2:], [5, 1, 0, 7]), lambda part: part.indices.reverse(), device, 1)
    assert_follows(lambda: in_memory() + in_memory()[:3], lambda both: both[13].x.zero_(), device, 1)


def test_the_loaders_own_settings_are_followed(device):
    loader = DataLoader(listed(), 3, exclude_keys=(excluded := []), device=device)
    assert "y" in next(iter(loader))
    excluded.append("y")
    assert "y" not in next(iter(loader))
    loader.collate_fn = len
    assert next(iter(loader)) == 3


def move_an_edge(data):
    data.edge_index.data[:, 0] = data.graph_ptr[-2]


def mix_edges(data):
    order = torch.randperm(data.num_edges, device=data.x.device)
    data.edge_index.data[:], data.edge_attr.data[:] = data.edge_index[:, order], data.edge_attr[order]


PACKED = {
    "features": lambda data: data.x.data.add_(1),
    "columns": lambda data: setattr(data, "x", data.x.t().contiguous().neg().t()),
    "labels": lambda data: setattr(data, "y", data.y + 1),
    "removed": lambda data: setattr(data, "x", None),
    "edges mixed": mix_edges,
    "edge moved": move_an_edge,
}


@pytest.mark.sanitized
@pytest.mark.parametrize("change", PACKED)
@pytest.mark.parametrize("is_on_device", [False, True])
def test_a_collection_of_gcnrts_is_followed(device, change, is_on_device):
    data = packed(small_graphs(COUNT)).to(device if is_on_device else "cpu")
    loader = DataLoader(data, 4, device=device)
    for epoch in range(4):
        for number, batch in enumerate(loader):
            expected = data.select(slice(4 * number, 4 * number + 4)).to_pyg()
            names = set(expected.keys()) - {"num_nodes"}
            assert_same(*([each.get(name) for name in names] for each in (batch._store, expected._store)))
            if (epoch, number) == (0, 0 if change != "edge moved" else 2):
                PACKED[change](data)
    assert is_by_kernel(batch)


@pytest.mark.parametrize("make", [listed, lambda: packed(small_graphs(COUNT))])
def test_a_device_without_kernels_gets_the_same_batches(device, make, monkeypatch):
    expected = [*DataLoader(dataset := make(), 5, device=device)]
    for module in ("packed", "residence", "sizes"):
        monkeypatch.setattr(getattr(gcnrt.loader.collation, module), "has_kernels", lambda _: False)
    batches = [*DataLoader(dataset, 5, device=device)]
    assert_same(batches, expected)
    assert not any(map(is_by_kernel, batches)) and batches[0].x.device.type == device


@pytest.mark.parametrize("is_replaced", [False, True])
def test_an_edge_that_moves_into_a_graph_is_in_its_next_batch(device, is_replaced):
    data = packed(small_graphs(COUNT))
    batches = iter(DataLoader(data, COUNT // 2, device=device))
    next(batches)
    if is_replaced:
        data.edge_index = data.edge_index.clone()
    data.edge_index[:, 0] = data.graph_ptr[-2]
    assert torch.equal(next(batches).edge_index.cpu(), data.select(slice(COUNT // 2, None)).edge_index)
