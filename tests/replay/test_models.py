"""Models of many kinds, replayed. Most take too long to compile for a CPU's share of the tests."""

import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from replay.pairs import WIDTH, Pair, batch, descend
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_geometric.utils import add_self_loops, scatter, softmax, to_dense_batch

import gcnrt

on_gpu = pytest.mark.parametrize("device", [pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)


class Model(nn.Module):
    def __init__(self, body, layer=None):
        super().__init__()
        self.body, self.layer, self.linear = body, layer, nn.Linear(WIDTH, WIDTH)

    def forward(self, data):
        return self.body(self, self.linear(data.x), data)


def layer(make, *fields):
    return lambda: Model(lambda net, x, data: net.layer(x, *[data[name] for name in fields]), make())


def perceptron():
    return nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.BatchNorm1d(WIDTH), nn.Tanh())


def forces(net, x, data):
    pos = data.x.detach().requires_grad_()
    lengths = (pos[data.edge_index[0]] - 2 * pos[data.edge_index[1]]).norm(dim=1, keepdim=True)
    energy = pyg.global_add_pool(x.index_add(0, data.edge_index[1], x[data.edge_index[0]] * lengths.cos()), data.batch)
    return torch.autograd.grad(energy.tanh().sum(), pos, create_graph=True)[0]


def with_loops(net, x, data):
    source, target = add_self_loops(data.edge_index, num_nodes=x.size(0))[0]
    weights = softmax((x[source] * x[target]).sum(1), target, num_nodes=x.size(0))
    return torch.zeros_like(x).index_add(0, target, weights[:, None] * x[source])


EDGES, FEATURES = ("edge_index",), ("edge_index", "edge_attr")
PADDED = {
    "GCN": layer(lambda: pyg.GCNConv(WIDTH, WIDTH), *EDGES),
    "weighted GCN": lambda: Model(
        lambda net, x, data: net.layer(x, data.edge_index, net.linear(data.edge_attr)[:, 0].sigmoid()),
        pyg.GCNConv(WIDTH, WIDTH, add_self_loops=False),
    ),
    "SAGE": layer(lambda: pyg.SAGEConv(WIDTH, WIDTH), *EDGES),
    "SAGE's maximum": layer(lambda: pyg.SAGEConv(WIDTH, WIDTH, aggr="max"), *EDGES),
    "GINE": layer(lambda: pyg.GINEConv(perceptron(), train_eps=True), *FEATURES),
    "GAT": layer(lambda: pyg.GATConv(WIDTH, 4, heads=2), *EDGES),
    "GAT with features on loops": layer(lambda: pyg.GATConv(WIDTH, 4, heads=2, edge_dim=WIDTH), *FEATURES),
    "GATv2 with features on loops": layer(lambda: pyg.GATv2Conv(WIDTH, 4, heads=2, edge_dim=WIDTH), *FEATURES),
    "GATv2": layer(lambda: pyg.GATv2Conv(WIDTH, 4, heads=2, edge_dim=WIDTH, add_self_loops=False), *FEATURES),
    "Transformer": layer(lambda: pyg.TransformerConv(WIDTH, 4, heads=2, edge_dim=WIDTH), *FEATURES),
    "GEN": layer(lambda: pyg.GENConv(WIDTH, WIDTH, learn_t=True), *FEATURES),
    "ResGated": layer(lambda: pyg.ResGatedGraphConv(WIDTH, WIDTH), *EDGES),
    "GraphNorm": layer(lambda: pyg.GraphNorm(WIDTH), "batch"),
    "Set2Set": layer(lambda: pyg.Set2Set(WIDTH, 2), "batch"),
    "GPS": layer(lambda: pyg.GPSConv(WIDTH, pyg.GINConv(perceptron()), heads=2), "edge_index", "batch"),
    "pools": lambda: Model(lambda net, x, data: pyg.global_max_pool(x - x.mean(0), data.batch) * data.y),
    "a loss on nodes": lambda: Model(lambda net, x, data: F.mse_loss(x, data.x) + F.cross_entropy(x, data.kinds[:, 0])),
    "a checkpoint": lambda: Model(
        lambda net, x, data: checkpoint(lambda x: x.exp().sin() - x.mean(0), x, use_reentrant=False)
    ),
    "forces": lambda: Model(forces),
    "loops": lambda: Model(with_loops),
}


@on_gpu
@pytest.mark.parametrize("name", PADDED)
def test_padded_replays_match_the_model_as_written(device, name):
    pair = Pair(PADDED[name](), device)
    pair.train(pair.batches(3, 60) + pair.batches(5))
    assert pair.replayer.replays >= 3 and "Not padded" not in pair.details(), pair.details()


@pytest.mark.parametrize("is_additive", [False, pytest.param(True, marks=pytest.mark.gpu)])
def test_attention_within_graphs_stays_fused_under_padding(device, is_additive):
    def attended(net, x, data):
        rows, mask = to_dense_batch(torch.cat([x, x.cos()], 1), data.batch)
        rows, seen = rows.unflatten(2, (2, WIDTH)).transpose(1, 2), mask[:, None, None]
        y = F.scaled_dot_product_attention(rows, rows.sin(), 2 * rows, seen.float().log() if is_additive else seen)
        return y.transpose(1, 2)[mask].sum(1) + x

    pair = Pair(Model(attended), device, torch.float32)
    pair.train(pair.batches(3, 60) + pair.batches(4), rtol=1e-4, atol=1e-4)
    assert pair.replayer.replays >= 3 and "Not padded" not in pair.details(), pair.details()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as trace:
        pair.ours(batch(device, 500, dtype=torch.float32))
    assert "gcnrt_compiler::dense_attention" in {event.name for event in trace.events()}


class Stack(nn.ModuleList):
    def forward(self, x, *others):
        for each in self:
            x = each(x, *others)
        return x


def test_pools_by_the_same_ids_share_one_sort(device):
    def pooled(net, x, data):
        pools = pyg.global_add_pool, pyg.global_mean_pool, pyg.global_max_pool
        return sum(pool(x + at, data.batch, data.y.size(0)).tanh() for at, pool in enumerate(pools))

    pair = Pair(Model(pooled), device).train([batch(device, 50)])
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as trace:
        pair.ours(batch(device, 60))
    names = [event.name for event in trace.events()]  # The counts that their gradients need share a second sort.
    assert [names.count(each) for each in ("gcnrt_compiler::group", "gcnrt::pool")] == [2, 0]
    assert pair.train(pair.batches(4)).replayer.replays == 4


@pytest.mark.parametrize("name", ["GINE", pytest.param("GPS", marks=pytest.mark.gpu)])
def test_blocks_that_were_compiled_once_are_replayed_together(device, small_blocks, name):
    fields = FEATURES if name == "GINE" else (*EDGES, "batch")
    pair = Pair(layer(lambda: Stack(PADDED[name]().layer for _ in range(3)), *fields)(), device)
    pair.train(pair.batches(3, 60) + pair.batches(3))
    assert pair.replayer.replays >= 3 and "Compiled once" in pair.details() and "Not padded" not in pair.details()


@on_gpu
def test_inductors_own_code_is_replayed_in_float32_and_under_autocast(device, real_inductor):
    pair = Pair(PADDED["GINE"](), device, torch.float32)
    pair.train(pair.batches(3, 60) + pair.batches(5), rtol=1e-3, atol=1e-4)
    assert pair.replayer.replays == 6
    for data in [batch(device, nodes, dtype=torch.float32) for nodes in (57, 58, 59, 55, 52, 56)]:
        with torch.autocast(device, torch.bfloat16):
            ours, theirs = pair.ours(data), pair.theirs(data)
        descend(ours)
        torch.testing.assert_close(ours.float(), theirs.float(), rtol=0, atol=0.1)
    assert pair.replayer.replays == 4 and all(each.grad.isfinite().all() for each in pair.ours.parameters())


def test_dropout_is_fresh_and_a_mask_that_is_given_costs_no_replay(device):
    pair, x = Pair(Model(lambda net, x, data: F.dropout(x[data.mask] * 0 + 1, 0.5)), device), batch(device, 50)
    del x.batch
    x.mask, results = torch.arange(50, device=device) % 3 == 0, []
    for _ in range(5):
        results += descend(pair.ours(x))
    assert pair.replayer.replays == 3 and not torch.equal(*results[-2:]) and {*results[-1].unique().tolist()} == {0, 2}
    x.mask.data[1] = True
    assert pair.ours(x).shape == (18, WIDTH) and pair.ours._compiled_call_impl.log.traces == 1


@torch.library.custom_op("gcnrt_tests::centred", mutates_args=())
def centred(x: torch.Tensor) -> torch.Tensor:
    return x - x.mean(0)


centred.register_fake(torch.empty_like)


def test_an_operator_that_has_not_declared_how_it_treats_rows_is_not_replayed(device):
    pair = Pair(Model(lambda net, x, data: x * centred(data.x).tanh()), device)
    assert pair.train(pair.batches(4)).replayer.replays == 0
    assert "Not replayed, because it is not known whether gcnrt_tests.centred" in pair.details()


@on_gpu
def test_what_cannot_be_padded_is_replayed_at_sizes_that_recur(device):
    pair = Pair(Model(lambda net, x, data: x.sort(0).values.cumsum(0).tanh()), device)
    assert pair.train([batch(device, nodes) for nodes in range(50, 55)]).replayer.replays == 0
    assert pair.train(pair.batches(4, 60)).replayer.replays == 2 and "because of aten.sort" in pair.details()


def test_a_buffer_whose_data_is_assigned_follows_every_call(device):
    def body(net, x, data):
        net.average.data = 0.9 * net.average + 0.1 * x.detach().mean(0)
        return x.tanh()

    model = Model(body)
    model.average = nn.Buffer(torch.zeros(WIDTH))
    pair = Pair(model, device)
    pair.train(pair.batches(5, 50))


def test_results_that_are_views_of_one_tensor_keep_their_rows(device):
    def body(net, x, data):
        both = torch.cat([x, net.linear(data.edge_attr)]).tanh().sin()
        return both[: len(x)], both[len(x) :]

    pair = Pair(Model(body), device)
    pair.train(pair.batches(2))


@on_gpu
def test_a_bad_graph_id_raises_before_the_optimiser_runs(device):
    pair = Pair(Model(lambda net, x, data: pyg.global_add_pool(x.tanh(), data.batch, data.y.size(0))), device)
    pair.train([batch(device, nodes) for nodes in (58, 59, 60)] + pair.batches(2))
    data = batch(device)
    data.batch[-1] = 4
    with pytest.raises(IndexError):
        descend(pair.ours(data))
    assert pair.train(pair.batches(1)).replayer.replays == 5


@on_gpu
def test_recordings_share_their_memory(device):
    pair = Pair(Model(lambda net, x, data: net.linear(x.repeat(1, 64).tanh().view(-1, WIDTH)).tanh().mean()), device)
    pair.train(pair.batches(4, 9000))
    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved()
    pair.train(pair.batches(4, 2000) + pair.batches(4, 4000))
    torch.cuda.empty_cache()
    assert pair.replayer.recordings == 3 and torch.cuda.memory_reserved() <= before + (24 << 20)


@on_gpu
def test_a_recording_that_fails_leaves_the_model_running(device, monkeypatch):
    pair, forward = Pair(PADDED["GINE"](), device), gcnrt.replay.passes.Passes.forward
    monkeypatch.setattr(gcnrt.replay.passes.Passes, "forward", lambda self: (forward(self), torch.cuda.synchronize()))
    assert pair.train(pair.batches(6)).replayer.replays == 0 and "recording it raised" in pair.details()
    assert not torch.equal(torch.rand(9, device=device), torch.rand(9, device=device))
    monkeypatch.setattr(gcnrt.replay.passes.Passes, "forward", forward)
    assert (other := Pair(PADDED["GCN"](), device)).train(other.batches(3, 60)).replayer.replays == 1


@on_gpu
def test_ddp_averages_the_gradients_of_replays(device, tmp_path):
    torch.distributed.init_process_group(
        "nccl" if device == "cuda" else "gloo", f"file://{tmp_path}/store", world_size=1, rank=0
    )
    try:
        wide = nn.Sequential(
            perceptron(), *map(nn.Linear, (WIDTH, 400, 400), (400, 400, 400)), nn.Tanh(), nn.Linear(400, 4)
        )
        pair = Pair(layer(lambda: pyg.GINEConv(wide), *FEATURES)(), device)  # Its buckets split its graph.
        wrapped = {pair.ours: nn.parallel.DistributedDataParallel(pair.ours, bucket_cap_mb=1), pair.theirs: pair.theirs}
        for data in pair.batches(3, 60) + pair.batches(4):
            pair.agree(lambda model: descend(wrapped[model](data)))  # noqa: B023
        assert pair.details().count("Replayed") > 1 and "Not " not in pair.details(), pair.details()
    finally:
        torch.distributed.destroy_process_group()


@on_gpu
def test_replay_can_be_switched_off(device):
    pair = Pair(PADDED["SAGE"](), device, replay=False)
    assert pair.train(pair.batches(4)).replayer is None


def test_a_product_is_summed_onto_fixed_nodes_along_changing_edges(device):
    def body(net, x, data):
        source, target = data.edge_index
        return scatter(x[:, :1].exp()[source] * data.edge_attr, target, dim_size=len(x))

    pair = Pair(Model(body), device)
    batches = pair.batches(8, 50)
    for data in batches:
        del data.batch  # With it, the nodes would be padded too.
    assert pair.train(batches).replayer.replays >= 3


@pytest.mark.gpu
def test_inductor_gives_a_padded_operand_its_own_strides(real_inductor):
    test_a_product_is_summed_onto_fixed_nodes_along_changing_edges("cuda")
