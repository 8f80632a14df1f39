"""NeighborLoader's batches and arguments."""

import pickle

import numpy as np
import pytest
import torch
import torch_geometric.loader
from reference import random_edges
from torch_geometric.data import Data
from torch_geometric.loader import ImbalancedSampler
from torch_geometric.loader.utils import filter_data
from torch_geometric.sampler.base import SubgraphType

import gcnrt
from gcnrt._native import C
from gcnrt.loader import NeighborLoader

NODES, EDGES = 200, 1500


@pytest.fixture
def data():
    return Data(
        x=torch.randn(NODES, 12),
        y=torch.randint(3, (NODES,)),
        train_mask=torch.rand(NODES) < 0.3,
        some_index=torch.randn(3, NODES),
        edge_index=random_edges(NODES, NODES, EDGES, "hubs").index,
        edge_attr=torch.randn(EDGES, 3).half(),
        whole=torch.randn(7),
        name="graph",
    )


def assert_has_pygs_attributes(batch, data, device):
    assert {value.device.type for _, value in batch.items() if torch.is_tensor(value)} == {device}
    batch = batch.clone().cpu()
    expected = filter_data(data.clone().cpu(), batch.n_id, *batch.edge_index, batch.e_id)
    added = {"n_id", "e_id", "input_id", "batch_size", "num_sampled_nodes", "num_sampled_edges"}
    assert type(batch) is type(data) and set(batch.keys()) == set(expected.keys()) | added
    for name, value in expected.items():
        assert torch.equal(batch[name], value) if torch.is_tensor(value) else batch[name] == value


def test_a_batch_has_the_attributes_that_pyg_would_pick(device, data):
    data.array, data.num_nodes = np.arange(NODES), NODES
    for batch in NeighborLoader(data.to(device), [3, 2], batch_size=64):
        assert_has_pygs_attributes(batch, data, device)


@pytest.mark.gpu
@pytest.mark.parametrize("graph_on", ["cpu", "cuda"])
@pytest.mark.parametrize("pinned", [False, True])
def test_attributes_in_host_memory_arrive_while_the_gpu_is_busy(data, graph_on, pinned):
    given = data.clone().pin_memory() if pinned else data.clone()
    given.edge_index = given.edge_index.to(graph_on)
    copies = []
    for batch in NeighborLoader(given, [3, 2], batch_size=16, shuffle=True, device="cuda"):
        torch.cuda._sleep(5_000_000)  # The batch is read long after the host has dropped it.
        copies.append(batch.clone())
    for batch in copies:
        assert_has_pygs_attributes(batch, data, "cuda")


@pytest.mark.sanitized
@pytest.mark.parametrize("shape", [(50,), (50, 3), (50, 4), (50, 16), (50, 2, 600), (50, 0), (70_000, 4)])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_rows_of_any_size_are_fetched(device, shape, dtype):
    table, ids = (100 * torch.rand(shape)).to(dtype), torch.randint(shape[0], (shape[0] + 250,))
    held = table.pin_memory() if device == "cuda" else table
    assert torch.equal(C.fetch_rows(held, ids.to(device), None, None).cpu(), table[ids])
    slots = torch.full(shape[:1], -1, dtype=torch.int32)
    slots[[7, 3]] = torch.arange(2, dtype=torch.int32)
    cache, expected = table[:2].to(device), table.clone()
    expected[[7, 3]] = table[:2]
    assert torch.equal(C.fetch_rows(held, ids.to(device), cache, slots.to(device)).cpu(), expected[ids])


def test_lists_sparse_features_and_learned_features_are_picked(device, data):
    data = data.to(device)
    dense, data.words = data.x, [str(node) for node in range(NODES)]
    data.labels = np.array(data.words)
    data.x, data.learned = dense.to_sparse(), dense.clone().requires_grad_()
    batch = next(iter(NeighborLoader(data, [3], batch_size=8)))
    assert batch.labels.tolist() == batch.words
    assert batch.words == [str(node) for node in batch.n_id.tolist()]
    assert torch.equal(batch.x.to_dense(), dense[batch.n_id])
    batch.learned.sum().backward()
    assert data.learned.grad.sum() == batch.learned.numel()


@pytest.mark.parametrize("place", ["device", "host", pytest.param("pinned", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("is_replaced", [False, True])
def test_features_are_read_when_their_batch_is_asked_for(device, data, place, is_replaced):
    put = {"device": lambda x: x.to(device), "host": torch.Tensor.cpu, "pinned": torch.Tensor.pin_memory}[place]
    data.x, data.edge_index, seen = put(torch.zeros(NODES, 12)), data.edge_index.to(device), []
    for number, batch in enumerate(NeighborLoader(data, [3], batch_size=50, device=device)):
        data.x = put(data.x + 1) if is_replaced else data.x.fill_(number + 1)
        seen.append(batch.x)
    assert [each.unique().tolist() for each in seen] == [[0], [1], [2], [3]]


def reorder(data):
    order = torch.randperm(data.num_edges, device=data.x.device)
    data.edge_index.data[:], data.edge_attr.data[:] = data.edge_index[:, order], data.edge_attr[order]


REWRITES = {
    "reordered through .data": reorder,
    "reversed in place": lambda data: data.edge_index.copy_(data.edge_index.flip(0)),
    "halved": lambda data: data.update({"edge_index": data.edge_index[:, ::2], "edge_attr": data.edge_attr[::2]}),
}


@pytest.mark.parametrize("rewrite", REWRITES)
def test_batches_follow_edges_that_are_rewritten(device, data, rewrite):
    data = data.to(device)
    for batch in NeighborLoader(data, [-1], batch_size=50):
        assert torch.equal(data.edge_index[:, batch.e_id], batch.n_id[batch.edge_index])
        assert torch.equal(data.edge_attr[batch.e_id], batch.edge_attr)
        assert batch.num_edges == torch.isin(data.edge_index[1], batch.n_id[:50]).sum()
        REWRITES[rewrite](data)


def test_an_epoch_finds_an_edge_that_was_moved_to_its_seed(device):
    data = Data(torch.randn(3, 2), torch.tensor([[0, 0], [1, 2]])).to(device)
    loader = NeighborLoader(data, [-1], [1])
    assert next(iter(loader)).e_id.tolist() == [0]
    data.edge_index.data[1, 1] = 1
    assert next(iter(loader)).e_id.tolist() == [0, 1]


def test_a_sampler_is_asked_only_when_a_batch_is(data):
    seeds = []

    class Adaptive:
        def __iter__(self):
            return (10 * len(seeds) for _ in range(3))

    for batch in NeighborLoader(data, [2], sampler=Adaptive()):
        seeds.append(int(batch.n_id[0]))
    assert seeds == [0, 10, 20]


def test_a_device_without_kernels_gets_its_batches(device, data, monkeypatch):
    for module in (gcnrt.sampler.population, gcnrt.sampler.sample, gcnrt.sampler.source, gcnrt.loader.attributes):
        monkeypatch.setattr(module, "has_kernels", lambda _: False)
    for batch in NeighborLoader(data.to(device), [3, 2], batch_size=64):
        assert_has_pygs_attributes(batch, data, device)


def test_the_datas_own_ids_are_kept(data):
    data.n_id = torch.arange(NODES) + 1000
    assert next(iter(NeighborLoader(data, [3], batch_size=2))).n_id[:2].tolist() == [1000, 1001]


@pytest.mark.parametrize("shuffle", [False, True])
def test_an_epoch_seeds_each_input_node_once(device, data, shuffle):
    nodes = data.train_mask.nonzero()[:, 0]
    for given, ids in ((data.train_mask.to(device), nodes), (nodes.tolist(), torch.arange(len(nodes)))):
        loader = NeighborLoader(data.to(device), [2], given, batch_size=16, shuffle=shuffle)
        batches = list(loader)
        seeds = torch.cat([batch.n_id[: batch.batch_size] for batch in batches]).cpu()
        assert len(batches) == len(loader) and torch.equal(seeds, nodes) != shuffle
        assert torch.equal(seeds.sort().values, nodes)
        assert torch.equal(torch.cat([batch.input_id for batch in batches]).cpu()[seeds.argsort()], ids)


@pytest.mark.parametrize(("seeds", "sizes"), [(0, []), (3, []), (4, [4]), (11, [4, 4])])
def test_drop_last_leaves_whole_batches(data, seeds, sizes):
    loader = NeighborLoader(data, [2], list(range(seeds)), batch_size=4, drop_last=True)
    assert [batch.batch_size for batch in loader] == sizes and len(loader) == len(sizes)


def test_torchs_seed_decides_the_batches(device, data):
    loader = NeighborLoader(data.to(device), [2, 2], batch_size=64, shuffle=True)

    def epoch(seed=None):
        if seed is not None:
            torch.manual_seed(seed)
        return [batch.e_id.tolist() for batch in loader]

    first, second = epoch(1), epoch()
    assert first != second and first == epoch(1) and first != epoch(2)


def test_a_sampler_a_call_and_a_transform_work_as_in_pyg(data):
    loader = NeighborLoader(data, [2], batch_size=8, sampler=ImbalancedSampler(data, num_samples=20))
    assert [batch.batch_size for batch in loader] == [8, 8, 4] and len(loader) == 3
    loader = NeighborLoader(data, [2], [10, 20, 30], transform=lambda batch: batch.n_id[: batch.batch_size].tolist())
    assert loader([2, 0]) == [30, 10]
    with pytest.raises(IndexError, match="number 3"):
        loader([3])


def test_pygs_layer_wise_inference_takes_it(device, data):
    model, data = gcnrt.nn.GraphSAGE(12, 8, 2).to(device).eval(), data.to(device)
    found = model.inference(NeighborLoader(data, [-1], batch_size=64), device, device)
    torch.testing.assert_close(found, model(data.x, data.edge_index), rtol=1e-4, atol=1e-4)


def test_lightning_can_give_each_rank_its_share(data):
    utilities = pytest.importorskip("lightning.pytorch.utilities.data")
    loader = NeighborLoader(data, [2], [10, 20, 30, 40], batch_size=8, shuffle=True)
    assert utilities._is_dataloader_shuffled(loader)
    share = torch.utils.data.DistributedSampler(loader.dataset, 2, 1, shuffle=False)
    assert [batch.n_id[:2].tolist() for batch in utilities._update_dataloader(loader, share)] == [[20, 40]]


def test_every_other_loader_is_pygs():
    assert gcnrt.loader.HGTLoader is torch_geometric.loader.HGTLoader


def test_defaults_and_arguments_for_workers_are_accepted(data):
    others = {"num_workers": 4, "persistent_workers": True, "disjoint": False, "time_attr": None}
    loader = NeighborLoader(data, [2], None, None, False, SubgraphType.directional, **others)
    with loader.enable_cpu_affinity():
        assert len(loader) == NODES


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"subgraph_type": "both"}, ValueError, "subgraph_type is 'both'"),
        ({"temporal_strategy": "first"}, ValueError, "temporal_strategy is 'first'"),
        ({"weight_attr": "absent"}, ValueError, "weight_attr is 'absent'"),
        ({"weight_attr": "edge_attr"}, ValueError, "data.edge_attr has shape"),
        ({"time_attr": "whole"}, ValueError, "time_attr is 'whole'"),
        ({"time_attr": "y", "weight_attr": "y"}, ValueError, "time_attr and weight_attr"),
        ({"input_time": torch.ones(NODES)}, ValueError, "'time_attr' is not set"),
        ({"input_time": torch.ones(3), "time_attr": "y"}, ValueError, r"input_time has shape \[3\]"),
        ({"input_time": torch.full((NODES,), torch.nan), "time_attr": "y"}, ValueError, r"input_time\[0\] is NaN"),
        ({"data": [1]}, TypeError, "data is a list"),
        ({"num_neighbors": {("a", "to", "a"): [2]}}, ValueError, "num_neighbors is a dict"),
        ({"input_nodes": ("a", None)}, ValueError, "input_nodes names the node type 'a'"),
        ({"cached_share": 20}, ValueError, "cached_share is 20"),
        ({"device": "cpu", "transform_sampler_output": print}, ValueError, "device and cached_share"),
        ({"shufle": True}, TypeError, "shufle"),
        ({"num_neighbors": 5}, TypeError, "num_neighbors is 5"),
        ({"num_neighbors": [2, -2]}, ValueError, r"num_neighbors\[1\] is -2"),
        ({"batch_size": 0}, ValueError, "batch_size is 0"),
        ({"input_nodes": [0, NODES]}, IndexError, rf"input_nodes\[1\] is {NODES}"),
        ({"input_nodes": [-1]}, IndexError, r"input_nodes\[0\] is -1"),
        ({"input_nodes": [0.5]}, TypeError, "input_nodes holds"),
        ({"input_nodes": torch.ones(3, dtype=torch.bool)}, ValueError, "mask of 3"),
        ({"data": Data(x=torch.ones(2, 1), edge_index=torch.tensor([[0], [2]]))}, IndexError, "is 2"),
    ],
)
def test_a_bad_argument_is_named(data, arguments, error, message):
    with pytest.raises(error, match=message):
        NeighborLoader(**{"data": data, "num_neighbors": [2]} | arguments)


def test_a_batch_too_large_to_number_is_refused_at_once(device, data):
    loader = NeighborLoader(data.to(device), [1_000_000_000], batch_size=NODES, replace=True)
    with pytest.raises(ValueError, match="lower num_neighbors"):
        next(iter(loader))


def test_data_that_has_shrunk_is_refused(data):
    loader = NeighborLoader(data, [2])
    data.x = data.x[:10]
    with pytest.raises(ValueError, match="x is for 10 nodes, but the graph that the loader samples has 200"):
        next(iter(loader))


def test_a_loader_can_be_sent_to_another_process(device):
    data = Data(torch.randn(30, 2), torch.randint(30, (2, 200))).to(device)
    loader = NeighborLoader(data, [3], batch_size=8, generator=torch.Generator().manual_seed(1))
    twin = pickle.loads(pickle.dumps(loader))
    torch.testing.assert_close(*([(batch.x, batch.edge_index) for batch in each] for each in (twin, loader)))
