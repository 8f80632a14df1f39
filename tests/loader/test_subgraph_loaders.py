"""The loaders whose batches are induced subgraphs: Cluster-GCN's, GraphSAINT's and ShaDow's."""

import copy
import dataclasses
from collections import Counter

import pytest
import torch
from scipy.stats import chisquare
from torch_geometric import nn as pyg
from torch_geometric.data import Data
from torch_geometric.loader import ClusterLoader as PygClusterLoader
from torch_geometric.utils import k_hop_subgraph
from typed_sampling import assert_same_batches

import gcnrt
from gcnrt import loader
from gcnrt._native import C

NODES, EDGES = 60, 300
SAINTS = {
    "nodes": loader.GraphSAINTNodeSampler,
    "edges": loader.GraphSAINTEdgeSampler,
    "walks": lambda data, size, **options: loader.GraphSAINTRandomWalkSampler(data, size, 2, **options),
}


@pytest.fixture
def data():
    edge_index = torch.randint(NODES, (2, EDGES))
    return Data(
        torch.randn(NODES, 4), edge_index, y=torch.arange(NODES), ids=torch.arange(NODES), edge_ids=torch.arange(EDGES)
    )


def seeded():
    return torch.Generator().manual_seed(3)


def assert_induced(batch, data):
    """In PyG's order: by source, and then by target."""
    nodes, graphs = batch.ids.tolist(), batch.batch.tolist() if "batch" in batch else [0] * len(batch.ids)
    places = {pair: place for place, pair in enumerate(zip(graphs, nodes, strict=True))}
    expected = sorted(
        [places[graph, source], places[graph, target], edge]
        for graph in set(graphs)
        for edge, (source, target) in enumerate(data.edge_index.t().tolist())
        if (graph, source) in places and (graph, target) in places
    )
    assert len(places) == len(nodes) and torch.equal(batch.x.cpu(), data.x[nodes])
    assert torch.cat([batch.edge_index, batch.edge_ids[None]]).t().tolist() == expected


@pytest.mark.parametrize("sparse_format", ["csr", "csc"])
@pytest.mark.parametrize("recursive", [False, True])
def test_cluster_batches_are_pygs(device, data, sparse_format, recursive):
    pytest.importorskip("pymetis")
    options = {"recursive": recursive, "log": False, "sparse_format": sparse_format}
    parts = loader.ClusterData(data.clone().to(device), 6, **options)
    on_cpu = copy.copy(parts)  # PyG orders a part's nodes by a sort that is not stable, so each device has its order.
    arrays = {name: value.cpu() for name, value in vars(parts.partition).items() if torch.is_tensor(value)}
    on_cpu.data, on_cpu.partition = parts.data.clone().cpu(), dataclasses.replace(parts.partition, **arrays)
    groups = [[4, 0], [2], [5, 1, 3]]
    assert_same_batches(
        list(loader.ClusterLoader(parts, batch_sampler=groups)), list(PygClusterLoader(on_cpu, batch_sampler=groups))
    )
    seen = torch.cat([batch.ids for batch in loader.ClusterLoader(parts, batch_size=4, shuffle=True)])
    assert sorted(seen.tolist()) == list(range(NODES))


def test_metis_finds_hidden_groups_and_its_file_serves_only_their_graph(tmp_path):
    pytest.importorskip("pymetis")
    inside = torch.randint(15, (2, 400)) * 4 + torch.randint(4, (400,))
    data = Data(edge_index=torch.cat([inside, torch.tensor([[0, 1, 2], [1, 2, 3]])], 1), x=torch.arange(60) % 4)
    for _ in range(2):
        parts = loader.ClusterData(data, 4, save_dir=tmp_path, log=False)
        assert sorted(parts[each].x.tolist() for each in range(4)) == [[group] * 15 for group in range(4)]
    data.edge_index = data.edge_index.flip(0)
    with pytest.raises(ValueError, match="another graph"):
        loader.ClusterData(data, 4, save_dir=tmp_path, log=False)


@pytest.mark.sanitized
@pytest.mark.parametrize("kind", SAINTS)
def test_saint_batches_are_induced_and_the_same_on_any_device(device, data, kind):
    options = {"num_steps": 4, "sample_coverage": 2, "log": False}
    batches, alone = (
        list(SAINTS[kind](data.clone().to(each), 9, generator=seeded(), **options)) for each in (device, "cpu")
    )
    for batch in batches:
        assert_induced(batch, data)
    assert len({tuple(batch.ids.tolist()) for batch in batches}) == 4
    for one, other in zip(batches, alone, strict=True):
        torch.testing.assert_close(one.to_dict(), other.to_dict(), check_device=False)


@pytest.mark.parametrize(
    ("kind", "chances"),
    [
        ("nodes", {(0,): 2, (1,): 1, (2,): 1}),
        ("edges", {(0, 1): 1, (0, 2): 1, (1, 2): 2, (2, 3): 2}),
        ("walks", {(0, 1, 2): 1, (0, 2, 3): 1, (1, 2, 3): 2, (2, 3): 2, (3,): 2}),
    ],
)
def test_saint_draws_follow_their_distribution(kind, chances):
    data = Data(edge_index=torch.tensor([[0, 0, 1, 2], [1, 2, 2, 3]]), x=torch.arange(4.0))
    counts = Counter(tuple(batch.x.long().tolist()) for batch in SAINTS[kind](data, 1, num_steps=600))
    expected = [600 * each / sum(chances.values()) for each in chances.values()]
    assert set(counts) == set(chances) and chisquare([counts[each] for each in chances], expected).pvalue > 1e-3


def test_saint_norms_make_sums_unbiased_and_are_kept(data, tmp_path):
    options = {"num_steps": 400, "sample_coverage": 100, "save_dir": tmp_path / "new", "log": False}
    sampler = SAINTS["walks"](data, 20, **options)
    loss, messages, seen = 0, torch.zeros(NODES), torch.zeros(NODES)
    for batch in sampler:
        loss += float(batch.node_norm.sum()) / len(sampler)
        messages.index_add_(0, batch.ids[batch.edge_index[0]], batch.edge_norm)
        seen[batch.ids] += 1
    assert loss == pytest.approx(1, abs=0.02)
    torch.testing.assert_close(messages / seen, data.edge_index[0].bincount(minlength=NODES).float(), rtol=0.3, atol=0)
    assert torch.equal(SAINTS["walks"](data, 20, **options).edge_norm, sampler.edge_norm)
    with pytest.raises(ValueError, match="norms of another graph"):
        SAINTS["walks"](data.subgraph(torch.arange(30)), 20, **options)


@pytest.mark.sanitized
@pytest.mark.parametrize(("fanout", "replace"), [(-1, False), (99, True), (2, False), (2, True), (0, False)])
def test_shadow_gives_each_seed_a_subgraph_near_it(device, data, fanout, replace):
    seeds = torch.tensor([5, 9, 5, 30])
    (batch,), alone = (
        list(
            loader.ShaDowKHopSampler(data.clone().to(each), 2, fanout, seeds, replace, batch_size=4, generator=seeded())
        )
        for each in (device, "cpu")
    )
    assert_same_batches([batch], alone)
    assert_induced(batch, data)
    assert batch.y.tolist() == batch.ids[batch.root_n_id].tolist() == seeds.tolist() and batch.num_graphs == 4
    for seed, nodes in zip(seeds.tolist(), batch.ids.split(batch.ptr.diff().tolist()), strict=True):
        near = k_hop_subgraph(seed, 2, data.edge_index, num_nodes=NODES)[0].tolist()
        assert nodes.tolist() == near if fanout in (-1, 99) else set(nodes.tolist()) <= set(near)
        assert fanout == -1 or len(nodes) <= 1 + fanout + fanout**2


@pytest.mark.parametrize("kind", ["saint", "shadow"])
@pytest.mark.parametrize("name", ["GCNConv", "GATConv", "SAGEConv"])
def test_layers_find_a_subgraphs_graph_ready(device, data, monkeypatch, kind, name):
    data.edge_index[:, :6] = 5  # Loops that repeat.
    data = data.to(device)
    batches = SAINTS["walks"](data, 60) if kind == "saint" else loader.ShaDowKHopSampler(data, 2, 3, batch_size=9)
    batch = next(iter(batches))
    monkeypatch.setattr(C, "shared_structure", None)
    theirs, ours = (getattr(each, name)(4, 3).to(device) for each in (pyg, gcnrt.nn))
    ours.load_state_dict(theirs.state_dict())
    x = batch.x.requires_grad_()
    found, expected = (layer(x, batch.edge_index) for layer in (ours, theirs))
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), x) for each in (found, expected)))


def test_a_subclass_has_its_say_in_a_batch(data):
    pytest.importorskip("pymetis")

    class First(loader.GraphSAINTSampler):
        def _sample_nodes(self, batch_size):
            return torch.arange(batch_size)

    class Counting(loader.ClusterLoader):
        def _collate(self, batch):
            return super()._collate(batch).num_nodes

    assert next(iter(First(data, 3))).ids.tolist() == [0, 1, 2]
    assert sum(Counting(loader.ClusterData(data, 3, log=False))) == NODES


@pytest.mark.gpu
def test_clusters_take_attributes_and_partitions_from_any_device(data, tmp_path):
    pytest.importorskip("pymetis")
    expected = list(loader.ClusterLoader(loader.ClusterData(data, 3, save_dir=tmp_path, log=False)))
    data.edge_index, data.x = data.edge_index.cuda(), data.x.pin_memory()
    assert_same_batches(list(loader.ClusterLoader(loader.ClusterData(data, 3, save_dir=tmp_path, log=False))), expected)


def test_saint_follows_edges_that_are_rewritten(data):
    for batch in SAINTS["walks"](data, 20, num_steps=3):
        assert_induced(batch, data)
        data.edge_index.data[:] = data.edge_index.roll(1, 1)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda data: loader.ClusterData(data, 0), ValueError, "num_parts is 0"),
        (lambda data: loader.ClusterData(data.to_heterogeneous(), 2), TypeError, "data is a HeteroData"),
        (lambda data: loader.ClusterLoader(data), TypeError, "cluster_data is a Data"),
        (lambda data: loader.GraphSAINTNodeSampler(data, 0), ValueError, "batch_size is 0"),
        (lambda data: loader.GraphSAINTRandomWalkSampler(data, 2, -1), ValueError, "walk_length is -1"),
        (
            lambda data: loader.GraphSAINTEdgeSampler(data.update({"edge_norm": 1}), 2),
            ValueError,
            "already has edge_norm",
        ),
        (
            lambda data: loader.GraphSAINTEdgeSampler(data.edge_subgraph(data.edge_ids < 0), 2, 1, 1),
            ValueError,
            "has no edges",
        ),
        (lambda data: loader.ShaDowKHopSampler(data, 2, -2), ValueError, "num_neighbors is -2"),
        (lambda data: loader.ShaDowKHopSampler(data, 2, 2, [NODES]), IndexError, r"node_idx\[0\] is 60"),
    ],
)
def test_a_bad_argument_is_named(data, make, error, message):
    with pytest.raises(error, match=message):
        make(data)
