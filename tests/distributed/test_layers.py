"""Every option of the layers, in float64 against the same layer on the whole graph; and what travels."""

import copy

import pytest
import torch
import torch.distributed as dist
from reference import random_edges
from torch.nn import Linear, Sequential, Tanh
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch_geometric.nn import MLP

import gcnrt
from gcnrt import nn
from gcnrt.distributed import Partition, PartitionedGraph
from gcnrt.distributed.halo import Halo

NODES, WIDTH = 90, 6
CASES = {  # A layer, and what it is given beside x and the graph.
    "gcn narrowing": (lambda: nn.GCNConv(6, 3), ""),
    "gcn widening": (lambda: nn.GCNConv(6, 9, improved=True), ""),
    "gcn lazy": (lambda: nn.GCNConv(-1, 9), ""),
    "gcn stored weights": (lambda: nn.GCNConv(6, 3, improved=True), "stored"),
    "gcn learned weights": (lambda: nn.GCNConv(6, 3), "stored learned"),
    "gcn no loops": (lambda: nn.GCNConv(6, 6, add_self_loops=False), "learned"),
    "gcn plain": (lambda: nn.GCNConv(6, 3, normalize=False, bias=False), "learned"),
    "gcn mean": (lambda: nn.GCNConv(6, 3, aggr="mean"), "stored"),
    "gcn max": (lambda: nn.GCNConv(6, 3, aggr="max"), "stored"),
    "sage": (lambda: nn.SAGEConv(6, 3, normalize=True), "stored"),
    "sage max": (lambda: nn.SAGEConv(6, 3, "max", project=True), ""),
    "sage list": (lambda: nn.SAGEConv(6, 3, ["mean", "min"]), ""),
    "sage pair": (lambda: nn.SAGEConv((6, 2), 9, "sum"), "pair"),
    "graphconv mean": (lambda: nn.GraphConv(6, 9, "mean"), "stored learned"),
    "graphconv min": (lambda: nn.GraphConv(6, 3, "min"), "learned"),
    "gin linear": (lambda: nn.GINConv(Linear(6, 3), 0.3, train_eps=True), ""),
    "gin mlp": (lambda: nn.GINConv(MLP([6, 3, 4], norm=None)), "stored"),
    "gin widening": (lambda: nn.GINConv(Sequential(Linear(6, 9), Tanh())), ""),
    "gin max": (lambda: nn.GINConv(Linear(6, 3), aggr="max"), ""),
    "sg": (lambda: nn.SGConv(6, 3, K=2), "stored learned"),
    "tag": (lambda: nn.TAGConv(6, 3, K=2), "stored"),
    "appnp": (lambda: nn.APPNP(3, 0.2), ""),
    "lg": (lambda: nn.LGConv(), "learned"),
    "gcn2": (lambda: nn.GCN2Conv(6, 0.2, 0.5, 2), "first"),
    "gat narrowing": (lambda: nn.GATConv(6, 2, heads=2, residual=True), "stored"),
    "gat widening": (lambda: nn.GATConv(6, 4, heads=3, concat=False, aggr="mean"), ""),
    "gat no loops": (lambda: nn.GATConv((6, 2), 4, add_self_loops=False), "pair"),
    "gat edge features": (lambda: nn.GATConv(6, 4, heads=2, edge_dim=3), "features"),
    "maxk gcn": (lambda: nn.MaxKGCNConv(6, 12, 3), "stored learned"),
    "maxk gcn wide": (lambda: nn.MaxKGCNConv(6, 300, 3), ""),
    "maxk sage": (lambda: nn.MaxKSAGEConv(6, 12, 3), ""),
    "maxk gin": (lambda: nn.MaxKGINConv(6, 12, 3, train_eps=True), ""),
}


def spread(device, weight=None, dtype=torch.float64):
    """(edges, features, this rank's graph). Every fifth node has loops, and most have no edge from another part."""
    loops = torch.arange(0, NODES, 5).repeat(2, 2)
    edge_index = torch.cat([random_edges(NODES, NODES, 200, "blocks").index, loops], 1)
    owner = torch.arange(NODES) * dist.get_world_size() // NODES
    partition = Partition(edge_index, NODES, dist.get_world_size(), owner=owner, edge_weight=weight)
    x = torch.randn(NODES, WIDTH, dtype=dtype)
    return edge_index.to(device), x.to(device), PartitionedGraph(partition.part(dist.get_rank()), device)


def summed(tensor):
    dist.all_reduce(tensor := tensor.contiguous())
    return tensor


def compare(device, name):
    make, given = CASES[name]
    stored = torch.rand(236, dtype=torch.float64) + 0.5 if "stored" in given else None
    edge_index, x, graph = spread(device, stored)
    whole = gcnrt.Graph(edge_index, NODES, None if stored is None else stored.to(device))
    if stored is None and isinstance(make(), (nn.GCNConv, nn.MaxKGCNConv)):
        whole = edge_index
    layer = make().to(device, torch.float64)
    shape = {"learned": (236,), "features": (236, 3)}.get(given.rpartition(" ")[2])
    inputs = [x] if shape is None else [x, torch.rand(shape, dtype=torch.float64).to(device) + 0.5]
    rows = [graph.nodes, graph.edge_ids][: len(inputs)]
    own = [each[ids].requires_grad_() for each, ids in zip(inputs, rows, strict=True)]

    def run(layer, graph, x, *rest):
        torch.manual_seed(1)  # For a lazy layer's weights.
        if "first" in given:
            return layer(x, x.sin(), graph)
        return layer((x, x[:, :2]) if "pair" in given else x, graph, *rest)

    twin = copy.deepcopy(layer)
    ours, wanted = run(twin, graph, *own), run(layer, whole, *[each.requires_grad_() for each in inputs])
    direction = torch.randn(wanted.shape, dtype=torch.float64).to(device)
    wanted.backward(direction)
    ours.backward(direction[graph.nodes])
    close = {"rtol": 1e-10, "atol": 1e-10}
    assert_close(ours, wanted[graph.nodes], **close)
    for mine, theirs, ids in zip(own, inputs, rows, strict=True):
        assert_close(mine.grad, theirs.grad[ids], **close)
    for mine, theirs in zip(twin.parameters(), layer.parameters(), strict=True):
        assert_close(summed(mine.grad), theirs.grad, **close)
    assert gcnrt.report(twin)[0].kernel is not None


@pytest.mark.parametrize("name", CASES)
def test_outputs_and_all_gradients_are_those_of_the_whole_graph(ranks, name):
    ranks.run(compare, ranks.device, name)


def spoil_unused_nodes(device):
    """Node 0 has no edge. Node 1 sends only to the last node, which another rank may own."""
    edge_index = torch.cat([torch.randint(2, NODES, (2, 200)), torch.tensor([[1], [NODES - 1]])], 1)
    owner = torch.arange(NODES) * dist.get_world_size() // NODES
    graph = PartitionedGraph(
        Partition(edge_index, NODES, dist.get_world_size(), owner=owner).part(dist.get_rank()), device
    )
    x = torch.randn(NODES, WIDTH, dtype=torch.float64).to(device)
    spoiled = x.index_fill(0, torch.tensor(0, device=device), torch.nan)
    for layer, features, upstream in (
        (nn.SAGEConv(6, 3, root_weight=False), lambda ids: spoiled[ids], torch.ones_like(x[:, :1])),
        (nn.GINConv(Linear(6, 3)), lambda ids: (spoiled[ids], x[ids]), torch.ones_like(x[:, :1])),
        (nn.GCNConv(6, 9, add_self_loops=False, bias=False), lambda ids: x[ids], spoiled[:, :1]),
    ):
        weight, ids = next(layer.to(x).parameters()), graph.nodes
        (ours,) = torch.autograd.grad((layer(features(ids), graph) * upstream[ids]).sum(), weight)
        (wanted,) = torch.autograd.grad((layer(features(...), edge_index.to(device)) * upstream).sum(), weight)
        assert_close(summed(ours), wanted)


def test_a_nan_at_a_node_without_edges_reaches_no_weight(ranks):
    ranks.run(spoil_unused_nodes, ranks.device)


def bytes_per_row(layer, x, graph):
    """(forwards, backwards), once the degrees have been exchanged."""
    layer, x, own = layer.to(x.device), x[graph.nodes], graph.sizes[dist.get_rank()]
    layer(x, graph)
    start = graph.bytes_sent
    y = layer(x, graph)
    middle = graph.bytes_sent
    y.sum().backward()
    return (middle - start) / own.sent, (graph.bytes_sent - middle) / own.halo


def count_bytes():
    _, x, graph = spread("cpu", dtype=torch.float32)
    narrowing = nn.GCNConv, nn.SAGEConv, nn.GraphConv, nn.GATConv, lambda *widths: nn.GINConv(Linear(*widths))
    for make in narrowing:
        assert bytes_per_row(make(WIDTH, 2), x, graph) == (8, 8)
        assert bytes_per_row(make(WIDTH, 50), x, graph) == (4 * WIDTH, 0)  # x needs no gradient.
    assert bytes_per_row(nn.GINConv(MLP([WIDTH, 2, 50])), x, graph) == (8, 8)
    for make in (nn.MaxKGCNConv, nn.MaxKSAGEConv, nn.MaxKGINConv):
        assert bytes_per_row(make(WIDTH, 200, 3), x, graph) == (3 * 5, 3 * 4)


def test_a_row_travels_once_each_way_on_the_narrower_side_or_as_cbsr(world):
    world(3).run(count_bytes)


def travel_narrowly(device, precision, row_bytes, rounding):
    edge_index, _, graph = spread(device)
    x, own = torch.randn(NODES, 32).to(device).requires_grad_(), graph.sizes[dist.get_rank()]
    direction, mine = torch.randn(NODES, 32).to(device), x[graph.nodes].detach().requires_grad_()
    wanted = gcnrt.aggregate(gcnrt.Graph(edge_index, NODES), x)
    wanted.backward(direction)
    with gcnrt.options(precision=precision):
        ours = graph.aggregate(mine)
    ours.backward(direction[graph.nodes])  # Outside the block, and still in its precision.
    assert graph.bytes_sent == (own.sent + own.halo) * row_bytes
    for result, exact in ((ours, wanted[graph.nodes]), (mine.grad, x.grad[graph.nodes])):
        assert (result - exact).norm() < rounding * exact.norm()

    two_parts = Partition(edge_index, NODES, len(graph.sizes), owner=torch.arange(NODES) % 2 * (len(graph.sizes) > 1))
    graph = PartitionedGraph(two_parts.part(dist.get_rank()), device)  # Of three parts, one is empty.
    for layer in (nn.GCNConv(32, 16), nn.SAGEConv(32, 40), nn.GATConv(32, 16), nn.MaxKGCNConv(32, 16, 16)):
        wanted = layer.to(device)(x, edge_index)
        with gcnrt.options(precision=precision):
            ours = layer(x[graph.nodes], graph)
        ours.sum().backward()
        assert (ours - wanted[graph.nodes]).norm() <= rounding * wanted[graph.nodes].norm()


@pytest.mark.parametrize(
    ("precision", "row_bytes", "rounding"), [("bf16", 64, 2**-8), ("fp8", 32 + 4, 2**-4), ("int8", 32 + 4, 2**-6)]
)
def test_rows_and_gradients_travel_in_the_chosen_precision(ranks, precision, row_bytes, rounding):
    ranks.run(travel_narrowly, ranks.device, precision, row_bytes, rounding)


def record_order(name):
    _, x, graph = spread("cpu")
    layer, events = CASES[name][0]().double(), []
    with torch.no_grad():
        layer(x[graph.nodes], graph)
    halo = graph._reducer.halo
    start, noted = halo.start, layer._noted

    def starting(*arguments):
        events.append("send")
        arrival = start(*arguments)
        return lambda: events.append("wait") or arrival()

    def noting(y):
        events.append("gather")
        y.grad_fn.register_prehook(lambda _: events.append("gather"))
        return noted(y)

    halo.start, layer._noted = starting, noting
    layer(x[graph.nodes], graph).sum().backward()
    return " ".join(events)


@pytest.mark.parametrize("name", ["gcn narrowing", "sage max", "gat narrowing"])
def test_local_edges_are_aggregated_while_rows_travel_in_both_directions(world, name):
    assert all(order.count("send gather wait") == 2 for order in world(3).run(record_order, name))


def use_primitives(device):
    edge_index, x, graph = spread(device)
    whole, own = gcnrt.Graph(edge_index, NODES), x[graph.nodes]
    with torch.inference_mode():  # What is prepared here must serve the backward pass below.
        for reduce in ("sum", "mean", "max"):
            assert_close(graph.aggregate(own, reduce=reduce), gcnrt.aggregate(whole, x, reduce=reduce)[graph.nodes])
            sparse = gcnrt.aggregate(whole, gcnrt.maxk(x, 2), reduce=reduce)
            assert_close(graph.aggregate(gcnrt.maxk(own, 2), reduce=reduce), sparse[graph.nodes])
    layer = nn.TransformerConv(WIDTH, 4).to(device, torch.float64)
    own.requires_grad_(), x.requires_grad_()
    ours = layer((graph.with_halo(own), own), graph.edge_index).sum() + graph.aggregate(own, reduce="mean").sum()
    for _ in range(2):
        ours.backward(retain_graph=True)
    (2 * (layer(x, whole).sum() + gcnrt.aggregate(whole, x, reduce="mean").sum())).backward()
    assert_close(own.grad, x.grad[graph.nodes])


def test_aggregate_and_with_halo_serve_other_layers(ranks):
    ranks.run(use_primitives, ranks.device)


def compile_and_recompute():
    _, x, graph = spread("cpu")
    layer, own = nn.GCNConv(6, 3).double(), x[graph.nodes].requires_grad_()

    def block(x):
        return layer(x.sin(), graph).square().sum()

    wanted = torch.autograd.grad(block(own), own)
    assert_close(torch.autograd.grad(torch.compile(block, backend="eager")(own), own), wanted)
    assert_close(torch.autograd.grad(checkpoint(block, own, use_reentrant=False), own), wanted)


def test_it_runs_under_torch_compile_and_activation_checkpointing(world):
    world(3).run(compile_and_recompute)


def send_one_number():
    """Its gradient is an expanded scalar, whose strides are zero."""
    partition = Partition(torch.tensor([[0], [1]]), 3, 3, node_data={"x": torch.ones(3, 5)[:, :1]})
    graph = PartitionedGraph(partition.part(dist.get_rank()))
    x = graph.node_data["x"].requires_grad_()
    graph.with_halo(x).sum().backward()
    return x.grad.item()


def test_a_single_number_travels(world):
    assert world(3).run(send_one_number) == [2, 1, 1]


def under_autocast(device):
    edge_index, x, graph = spread(device, dtype=torch.float32)
    for name in ("gcn narrowing", "gcn widening", "sage", "gin mlp", "gat narrowing", "gat widening"):
        layer = CASES[name][0]().to(device)
        with torch.autocast(device, torch.bfloat16):
            ours, wanted = layer(x[graph.nodes], graph), layer(x, edge_index)[graph.nodes]
        ours.sum().backward()
        assert ours.dtype == wanted.dtype, name
        assert (ours - wanted).norm() < 4 * torch.finfo(torch.bfloat16).eps * wanted.norm(), name


def test_autocast_gives_the_same_types(ranks):
    ranks.run(under_autocast, ranks.device)


def send_to_oneself(device):
    """One rank cuts no edge, and so this is the only way for one GPU to run NCCL's all-to-all."""
    sent = torch.tensor([3, 0, 3], device=device)
    counts = [3 * (rank == dist.get_rank()) for rank in range(dist.get_world_size())]
    x = torch.randn(5, 4, device=device, requires_grad=True)
    own, wait = Halo(sent, counts, counts, None).send(x)
    near, far = own.square().sum(), wait()
    assert torch.equal(far, x[sent])
    assert_close(*[torch.autograd.grad(each, x) for each in (near + far.sum(), x.square().sum() + x[sent].sum())])


def test_the_backend_carries_rows_and_their_gradients(ranks):
    ranks.run(send_to_oneself, ranks.device)


def misuse():
    _, x, graph = spread("cpu", dtype=torch.float32)
    own = x[graph.nodes]
    for error, words, call in (
        (ValueError, r"x\[graph.nodes\]", lambda: nn.GCNConv(6, 3)(x, graph)),
        (ValueError, "edges of this part", lambda: nn.GCNConv(6, 3)(own, graph, torch.ones(236))),
        (ValueError, "this part has", lambda: nn.GATConv(6, 3, edge_dim=1)(own, graph, torch.ones(236, 1))),
        (ValueError, "flipped", lambda: nn.SAGEConv(6, 3, flow="target_to_source")(own, graph)),
        (ValueError, "StdAggregation", lambda: nn.SAGEConv(6, 3, "std")(own, graph)),
        (ValueError, "attention weights", lambda: nn.GATConv(6, 3)(own, graph, return_attention_weights=True)),
        (TypeError, "takes no PartitionedGraph", lambda: nn.GATv2Conv(6, 3)(own, graph)),
        (ValueError, "dropout=0", lambda: nn.APPNP(2, 0.1, dropout=0.5)(own, graph)),
    ):
        with pytest.raises(error, match=words):
            call()


def test_what_cannot_run_is_refused_with_the_reason(world):
    world(3).run(misuse)
