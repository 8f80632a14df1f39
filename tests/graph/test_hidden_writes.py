"""Every cache sees writes that torch's version counter does not."""

import copy

import pytest
import torch
import torch.distributed as dist
import torch_geometric.nn as pyg
from ranks import Ranks
from torch.nn.parallel import DistributedDataParallel

import gcnrt
from gcnrt.graph import graph_of
from gcnrt.graph.cache import attach
from gcnrt.graph.identity import tally
from gcnrt.ops.pooling import vouch_sorted

NODES, EDGES, WIDTH = 12, 40, 4

WRITES = {
    "data": lambda tensor, values: tensor.data.copy_(values),
    "new data": lambda tensor, values: setattr(tensor, "data", values),
    "dlpack": lambda tensor, values: torch.from_dlpack(tensor).copy_(values),
    "foreach": lambda tensor, values: torch._foreach_copy_([tensor.data], [values]),
}


def drawn(device):
    tensors = {
        "edges": torch.randint(NODES, (2, EDGES)),
        "reversed": torch.randint(NODES, (EDGES, 2)).t(),
        "weight": torch.rand(EDGES),
        "types": torch.randint(3, (EDGES,)),
        "ids": torch.randperm(NODES),
        "batch": torch.randperm(NODES) % 3,
    }
    return {name: tensor.to(device) for name, tensor in tensors.items()}


def hetero(nn):
    return nn.HeteroConv({("a", name, "a"): nn.SAGEConv(WIDTH, 2) for name in "rs"})


def hgt(nn):
    return nn.HGTConv(WIDTH, 2, (["a"], [("a", name, "a") for name in "rs"]))


def on_relations(layer, x, given):
    return layer({"a": x}, {("a", "r", "a"): given["edges"], ("a", "s", "a"): given["reversed"]})["a"]


# (what makes the layer, what calls it, the tensors that it reads)
USES = {
    "gcn": (lambda nn: nn.GCNConv(WIDTH, 2), lambda f, x, t: f(x, t["edges"], t["weight"]), "edges weight"),
    "gat": (lambda nn: nn.GATConv(WIDTH, 2), lambda f, x, t: f(x, t["reversed"]), "reversed"),
    "rgcn": (
        lambda nn: nn.RGCNConv(NODES, 2, 3),
        lambda f, x, t: f(t["ids"], t["edges"], t["types"]),
        "edges types ids",
    ),
    "hetero": (hetero, on_relations, "edges reversed"),
    "hgt": (hgt, on_relations, "edges reversed"),
    "compiled": (
        lambda nn: pyg.LEConv(WIDTH, 2) if nn is pyg else gcnrt.accelerate(pyg.LEConv(WIDTH, 2)),
        lambda f, x, t: f(x, t["edges"], t["weight"]),
        "edges weight",
    ),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
@pytest.mark.parametrize("make, call, names", USES.values(), ids=USES)
def test_a_layer_gives_pygs_result_after_each_write(device, make, call, names, write):
    ours, theirs = make(gcnrt.nn).to(device), make(pyg).to(device)
    ours.load_state_dict(theirs.state_dict())
    x, given = torch.randn(NODES, WIDTH, device=device), drawn(device)
    for name in names.split():
        call(ours, x, given), call(ours, x, given)
        write(given[name], drawn(device)[name])
        torch.testing.assert_close(call(ours, x, given), call(theirs, x, given))


@pytest.mark.parametrize("inference", [False, True])
def test_pools_and_pair_scores_follow_their_ids(device, inference):
    with torch.inference_mode(inference):
        x, given = torch.randn(NODES, WIDTH, device=device), drawn(device)
        batch, pairs = given["batch"], given["edges"]
        for _ in range(2):
            torch.testing.assert_close(gcnrt.nn.global_mean_pool(x, batch), pyg.global_mean_pool(x, batch))
            torch.testing.assert_close(gcnrt.edge_dot(x, x, pairs), (x[pairs[0]] * x[pairs[1]]).sum(1))
            batch.data.copy_(given["ids"] % 5)
            pairs.data.copy_(given["reversed"])


@pytest.mark.parametrize("layout", ["coo", "csr"])
@pytest.mark.parametrize("is_learned", [False, True])
def test_a_matrix_follows_the_tensors_that_it_was_made_from(device, layout, is_learned):
    rows, values = torch.arange(NODES + 1, device=device), torch.rand(NODES, device=device)
    entries = torch.stack([rows[:-1], torch.randperm(NODES, device=device)])
    if layout == "coo":
        matrix = torch.sparse_coo_tensor(entries, values, (NODES, NODES), is_coalesced=True, check_invariants=True)
    else:
        matrix = torch.sparse_csr_tensor(rows, entries[1], values, (NODES, NODES), check_invariants=True)
    matrix.requires_grad_(is_learned)
    layer, x = gcnrt.nn.LGConv(normalize=False), torch.randn(NODES, WIDTH, device=device)
    for write in (lambda: None, lambda: values.mul_(3), lambda: entries[1].add_(1).remainder_(NODES)):
        write()
        torch.testing.assert_close(layer(x, matrix), values[:, None] * x[entries[1]])


def test_weights_that_a_fused_optimizer_learns_between_frozen_calls(device):
    edges, weight = drawn(device)["edges"], torch.nn.Parameter(torch.rand(EDGES, device=device))
    adam = torch.optim.Adam([weight], fused=True)
    for _ in range(2):
        assert torch.equal(graph_of(edges, (NODES, NODES), weight.requires_grad_(False)).edges()[1], weight)
        weight.grad = torch.ones_like(weight)
        adam.step()


@torch.no_grad()
def test_cached_true_keeps_the_first_values_of_learned_weights_as_pyg_does(device):
    x, given = torch.randn(NODES, WIDTH, device=device), drawn(device)
    arguments = x, given["edges"], given["weight"].requires_grad_()
    layer = gcnrt.nn.GCNConv(WIDTH, 2, cached=True).to(device)
    first = layer(*arguments)
    given["weight"].uniform_()
    torch.testing.assert_close(copy.deepcopy(layer)(*arguments), first)
    layer.register_message_forward_hook(lambda *_: None)
    torch.testing.assert_close(layer(*arguments), first)


@pytest.mark.gpu
def test_edges_that_a_cuda_graph_writes():
    edges, recording = drawn("cuda")["edges"], torch.cuda.CUDAGraph()
    with torch.cuda.graph(recording):
        edges.add_(7).remainder_(NODES)
    for _ in range(3):
        recording.replay()
        assert torch.equal(graph_of(edges, (NODES, NODES)).edges()[0], edges)


def test_what_a_loader_vouched_for_is_checked_at_its_first_use(device):
    x, given = torch.randn(NODES, WIDTH, device=device), drawn(device)
    edges, batch = given["edges"], torch.arange(NODES, device=device) // 6
    attach(edges, gcnrt.Graph(edges, NODES))
    vouch_sorted(batch, 2)
    edges.data.copy_(given["reversed"])
    batch.data.copy_(given["batch"])
    assert torch.equal(graph_of(edges, (NODES, NODES)).edges()[0], edges)
    torch.testing.assert_close(gcnrt.nn.global_add_pool(x, batch), pyg.global_add_pool(x, batch))


class WithBuffers(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = gcnrt.nn.GCNConv(WIDTH, 2)
        self.register_buffer("edges", torch.randint(NODES, (2, EDGES)))
        self.register_buffer("weight", torch.rand(EDGES))

    def forward(self, x):
        return self.conv(x, self.edges, self.weight)


def builds_in_each_step():
    model, builds = DistributedDataParallel(WithBuffers()), []
    for step in range(4):
        if step == 2 and dist.get_rank() == 0:
            model.module.edges.add_(1).remainder_(NODES)
        before = tally.misses
        model(torch.randn(NODES, WIDTH)).sum().backward()
        builds.append(tally.misses - before)
    return builds


def test_ddp_rebuilds_a_registered_buffer_only_when_its_broadcast_changes_it():
    ranks = Ranks(2)
    try:
        assert ranks.run(builds_in_each_step) == [[2, 0, 2, 0]] * 2
    finally:
        ranks.stop()
