"""A typed batch brings its Graphs: the layers give PyG's result on it, and build nothing."""

import copy
from collections import Counter

import pytest
import torch
from torch.profiler import ProfilerActivity
from torch_geometric import nn as pyg
from torch_geometric.data import Data
from torch_geometric.utils import trim_to_layer
from typed_sampling import typed_graph

import gcnrt
from gcnrt.loader import NeighborLoader
from gcnrt.nn import relations

RELATIONS = 5
NODES = 40


def ranges_in(call):
    activities = [ProfilerActivity.CPU, ProfilerActivity.CUDA][: 1 + torch.cuda.is_available()]
    with torch.profiler.profile(activities=activities) as profile:
        call()
    return Counter(event.name.removeprefix("gcnrt::") for event in profile.events())


def assert_as_pyg(make, device, features, *graph):
    """`features` is a tensor, a dict of them, or None."""
    theirs, found = make(pyg).double().to(device), []
    ours = gcnrt.accelerate(copy.deepcopy(theirs))
    for layer in theirs, ours:
        x = copy.deepcopy(features)
        xs = [each.requires_grad_() for each in listed(x) if each is not None and each.is_floating_point()]
        ys = listed(layer(x, *graph))
        inputs = [*xs, *layer.parameters()]
        loss = sum(y.sin().sum() for y in ys)
        found.append((ys, torch.autograd.grad(loss, inputs, materialize_grads=True)))
    torch.testing.assert_close(*found)


def listed(values):
    return [values[name] for name in sorted(values)] if isinstance(values, dict) else [values]


def heterogeneous_batch(seed, device, fanouts=(3, 2), **options):
    data = typed_graph(seed, most_nodes=30, most_edges=150).apply(torch.Tensor.double, "x")
    for name in "user", "item":
        ends = [torch.randint(data[each].num_nodes, (90,)) for each in (name, "user")]
        data[name, "knows", "user"].edge_index = torch.stack(ends)
    return next(iter(NeighborLoader(data.to(device), list(fanouts), "user", batch_size=3, **options)))


def sage(batch, aggr="mean"):
    def layer(nn, at):
        return nn.SAGEConv(4, 6, aggr="sum" if at % 3 == 1 else aggr, bias=at % 2 == 0)

    return lambda nn: nn.HeteroConv({kind: layer(nn, at) for at, kind in enumerate(batch.edge_types)})


def hgt(batch):
    return lambda nn: nn.HGTConv(4, 4, batch.metadata(), heads=2)


def typed_batch(device, types=None, **options):
    types = torch.randint(RELATIONS, (300,)) if types is None else types
    data = Data(torch.randn(NODES, 4).double(), torch.randint(NODES, (2, 300)), edge_type=types).to(device)
    return next(iter(NeighborLoader(data, [4, 3], batch_size=3, **options)))


@pytest.fixture(params=["joined", "sharing roots"])
def either_size(request, monkeypatch):
    if request.param != "joined":
        monkeypatch.setattr(relations, "FREE_ROWS", -(1 << 30))


SUBGRAPHS = [{}, {"disjoint": True}, {"subgraph_type": "induced"}, {"subgraph_type": "bidirectional"}]


@pytest.mark.filterwarnings("ignore:There exist node types", "ignore:Cannot convert to bidirectional")
class TestHeterogeneous:
    @pytest.mark.sanitized
    @pytest.mark.parametrize("options", SUBGRAPHS)
    def test_sage_gives_pygs_result(self, device, either_size, options):
        for seed in range(8):
            batch = heterogeneous_batch(seed, device, **options)
            assert_as_pyg(sage(batch), device, batch.x_dict, batch.edge_index_dict)

    @pytest.mark.parametrize("options", SUBGRAPHS)
    @pytest.mark.parametrize("fanouts", [[1], [-1, -1, -1]])  # Fewer edges than sources, and more.
    def test_hgt_gives_pygs_result(self, device, options, fanouts):
        for seed in range(5):
            batch = heterogeneous_batch(seed, device, fanouts, **options)
            assert_as_pyg(hgt(batch), device, batch.x_dict, batch.edge_index_dict)

    def test_more_relations_than_one_launch_describes(self, device):
        data = typed_graph(0, most_nodes=30).apply(torch.Tensor.double, "x")
        for number in range(40):
            data["user", f"more{number}", "user"].edge_index = torch.randint(data["user"].num_nodes, (2, number))
        batch = next(iter(NeighborLoader(data.to(device), [2, 1], "user", batch_size=3)))
        assert_as_pyg(sage(batch), device, batch.x_dict, batch.edge_index_dict)

    @pytest.mark.parametrize("make", [sage, hgt])
    def test_the_first_hops_serve_too(self, device, make):
        batch = heterogeneous_batch(0, device)
        counts = batch.num_sampled_nodes_dict, batch.num_sampled_edges_dict
        x, edges, _ = trim_to_layer(1, *counts, batch.x_dict, batch.edge_index_dict)
        assert_as_pyg(make(batch), device, {name: each.clone() for name, each in x.items()}, edges)

    @pytest.mark.parametrize("make", [sage, hgt])
    def test_a_write_to_the_edges_is_seen(self, device, either_size, make):
        batch = heterogeneous_batch(0, device)
        edges = max(batch.edge_index_dict.values(), key=torch.numel)
        for _ in range(2):
            assert_as_pyg(make(batch), device, batch.x_dict, batch.edge_index_dict)
            edges.data.copy_(edges.roll(1, 1) // 2)
        edges.data[0, 0] = 1000
        with pytest.raises(IndexError, match="1000"):
            make(batch)(gcnrt.nn).double().to(device)(batch.x_dict, batch.edge_index_dict)

    @pytest.mark.parametrize("make", [sage, hgt])
    def test_a_layer_only_compares_the_checksums(self, device, either_size, make):
        batch = heterogeneous_batch(0, device)
        layer = make(batch)(gcnrt.nn).double().to(device)
        copies = {kind: each.flip(1) for kind, each in batch.edge_index_dict.items()}
        assert ranges_in(lambda: layer(batch.x_dict, copies))["build"] > 0
        ranges = ranges_in(lambda: layer(batch.x_dict, batch.edge_index_dict))
        assert [ranges[name] for name in ("build", "sort", "checked_types", "checksum")] == [0, 0, 0, 1]
        assert ranges["cudaStreamSynchronize"] == 0


RGCN = [{}, {"aggr": "sum", "num_bases": 2}, {"aggr": "max"}, {"num_blocks": 2}]


@pytest.mark.parametrize("subgraph", SUBGRAPHS)
@pytest.mark.parametrize("options", RGCN)
def test_rgcn_gives_pygs_result(device, options, subgraph):
    batch = typed_batch(device, **subgraph)
    edges = batch.edge_index, batch.edge_type
    assert_as_pyg(lambda nn: nn.RGCNConv(4, 6, RELATIONS + 1, **options), device, batch.x, *edges)
    if "num_blocks" not in options:
        assert_as_pyg(lambda nn: nn.RGCNConv(NODES, 6, RELATIONS, **options), device, batch.n_id, *edges)


@pytest.mark.parametrize("options", RGCN)
def test_rgcn_only_compares_the_checksums(device, options):
    batch, layer = typed_batch(device), gcnrt.nn.RGCNConv(4, 6, RELATIONS, **options).double().to(device)
    copied = ranges_in(lambda: layer(batch.x, batch.edge_index.flip(1), batch.edge_type))
    assert min(copied["build"], copied["sort"], copied["checked_types"]) > 0
    ranges = ranges_in(lambda: layer(batch.x, batch.edge_index, batch.edge_type))
    assert [ranges[name] for name in ("build", "sort", "checked_types", "checksum")] == [0, 0, 0, 1]
    assert ranges["cudaStreamSynchronize"] == 0


def test_a_write_to_the_types_is_seen(device):
    batch = typed_batch(device)
    batch.edge_type.data.copy_(batch.edge_type.flip(0))
    assert_as_pyg(lambda nn: nn.RGCNConv(4, 6, RELATIONS), device, batch.x, batch.edge_index, batch.edge_type)


@pytest.mark.parametrize("bad", [-1, RELATIONS, 1 << 40])
def test_a_type_out_of_range_is_refused_by_the_layer(device, bad):
    batch = typed_batch(device, torch.full((300,), bad))
    with pytest.raises(IndexError, match=rf"edge_type\[0\] is {bad}"):
        gcnrt.nn.RGCNConv(4, 6, RELATIONS).double().to(device)(batch.x, batch.edge_index, batch.edge_type)


@pytest.mark.parametrize("types", [torch.rand(300), torch.zeros(300, 2, dtype=torch.int64), ["a"] * 300])
def test_an_edge_type_of_another_kind_is_only_an_attribute(types):
    assert len((batch := typed_batch("cpu", types)).edge_type) == batch.num_edges
