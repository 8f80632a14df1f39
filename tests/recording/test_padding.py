"""A loader's batches are replayed from padded buffers, with the results of plain steps on the real ones."""

from unittest import mock

import pytest
import torch
import torch.nn.functional as F
import torch_geometric.loader
import torch_geometric.nn as pyg
from recording.twins import assert_close
from small_graphs import CLASSES, WIDTH, small_graphs
from torch.utils.checkpoint import checkpoint
from torch_geometric.utils import add_self_loops

import gcnrt
from gcnrt.loader import DataLoader
from gcnrt.recording import CaptureWarning

pytestmark = pytest.mark.filterwarnings("ignore:The usage of `scatter")


class Net(torch.nn.Module):
    """`between(net, nn, x, batch)` runs between the first layer and the pooling."""

    def __init__(self, nn, between):
        super().__init__()
        self.first, self.norm, self.last = nn.GCNConv(WIDTH, 8), nn.BatchNorm(8), torch.nn.Linear(8, CLASSES)
        self.gine, self.gat = nn.GINEConv(nn.MLP([8, 8, 8]), edge_dim=WIDTH), nn.GATv2Conv(8, 4, 2, edge_dim=WIDTH)
        self.theirs, self.graph_norm = pyg.SAGEConv(8, 8, aggr=["mean", "max"]), nn.GraphNorm(8)
        self.rgcn, self.counting = nn.RGCNConv(8, 8, 2), Counting()
        self.compiled, self.cell = Dividing(), torch.nn.GRUCell(8, 8)
        if nn is gcnrt.nn:
            gcnrt.accelerate(self.compiled)
        for parameter in self.parameters():
            torch.nn.init.normal_(parameter, std=0.3)
        self.run = lambda x, batch: nn.global_mean_pool(between(self, nn, x, batch), batch.batch, batch.num_graphs)

    def forward(self, batch):
        x = self.first(batch.x, batch.edge_index).tanh()
        return self.last(self.run(x, batch)), x


def trainer(nn, between, device):
    torch.manual_seed(1)
    net = Net(nn, between).to(device)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.05)

    def step(batch):
        optimizer.zero_grad()
        logits, x = net(batch)
        loss = F.cross_entropy(logits, batch.y)
        loss.backward()
        optimizer.step()
        return loss.detach(), x.detach()

    return net, step


def measured_graphs(count):
    """With attributes for which zero is far from any real value."""
    graphs, generator = small_graphs(count, symmetric=True), torch.Generator().manual_seed(2)
    for number, graph in enumerate(graphs):
        graph.edge_attr = torch.randn(graph.num_edges, WIDTH, generator=generator)
        graph.count = 2 + graph.edge_attr[:, 0].abs()
        graph.time, graph.name = 1.7e6 + graph.x[:, :1], f"graph {number}"
    return graphs


def train_twins(device, between, graphs=None, **options):
    """Compares each step with PyG's on PyG's batches. Returns the captured step."""
    graphs, options = graphs or measured_graphs(48), options or {"batch_size": 8}
    (ours, step), (theirs, reference) = trainer(gcnrt.nn, between, device), trainer(pyg, between, device)
    captured = gcnrt.capture(step)
    loaders = DataLoader(graphs, device=device, **options), torch_geometric.loader.DataLoader(graphs, **options)
    for own, other in zip(*loaders, strict=True):
        assert_close(captured(own.to(device)), reference(other.to(device)))
        assert_close(ours.state_dict(), theirs.state_dict())
    return captured


def unit_lengths(batch):
    """A padding edge has the length zero."""
    source, target = batch.edge_index
    return (batch.edge_attr / batch.edge_attr.square().sum(1, keepdim=True).sqrt()) * batch.x[source].sin()


def codes(batch):
    """Zero, less one, would be outside the table."""
    return (batch.x[:, 0] > 0).long() + (batch.time[:, 0] > 1).long() - 1


def centred(batch):
    time = batch.time.clone()
    time -= 1.7e6
    return time


class Centre(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 1

    @staticmethod
    def backward(ctx, gradient):
        return gradient - gradient.mean(0)


class Counting(pyg.MessagePassing):
    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def message(self, x_j, size_i):
        return x_j if size_i < 200 else -x_j


class Dividing(pyg.MessagePassing):
    def forward(self, x, edge_index, count):
        return self.propagate(edge_index, x=x, count=count)

    def message(self, x_j, count):
        return x_j / count.view(-1, 1)


def hooked(net, nn, x, batch):
    gain = net.last.bias[0] * 1
    gain.register_hook(lambda gradient: gradient * x.detach().mean())
    return x * gain


def scores(nn, x, pairs):
    return gcnrt.edge_dot(x, x, pairs) if nn is gcnrt.nn else (x[pairs[0]] * x[pairs[1]]).sum(1)


def scattered(utils, x, batch):
    return sum(utils.scatter(x - 2, batch.batch, 0, batch.num_graphs, each) for each in ("mean", "max")).mean(0)


def written_through_views(net, nn, x, batch):
    y = x * 1
    pairs = y.view(-1, 2, 4)
    pairs[:, 0].mul_(2)
    y[:, 5], y[-1] = 1.0, x[0]
    y.t().add_(batch.count.mean()).relu_()
    return y + pairs.flatten(1)


def perturbed(net, nn, x, batch):
    """As FLAG's adversarial steps are written."""
    noise = torch.zeros_like(x).requires_grad_()
    (x.detach() + noise).sin().sum().backward()
    noise.data = (noise.detach() + 0.1 * noise.grad.sign()).data
    return x + noise


def rewired(net, nn, x, batch):
    edges, rows = torch.arange(6, device=x.device).view(2, 3).clone(), net.gat.lin_l.weight[:, :WIDTH]
    before = net.first(rows, edges)
    edges[0].add_(1)
    return x * (before + net.first(rows, edges)).mean(0)


def with_other_weights(net, nn, x, batch):
    weights = net.last.weight.data
    net.last.weight.data = weights * 2
    y = x * net.last(x).detach().mean()
    net.last.weight.data = weights
    return y


# Each tuple is one step, since each takes a second to trace.
PADDED = {
    "layers": (
        lambda net, nn, x, b: net.norm(x).relu(),
        lambda net, nn, x, b: net.gat(net.gine(x, b.edge_index, b.edge_attr), b.edge_index, b.edge_attr),
        lambda net, nn, x, b: net.theirs(x, b.edge_index),
        lambda net, nn, x, b: net.first.bias * net.compiled(x, b.edge_index, b.count),
    ),
    "edges made in the step": (
        lambda net, nn, x, b: net.gine(x, b.edge_index.flip(0), b.edge_attr),
        lambda net, nn, x, b: net.gine(x, b.edge_index // 2, b.edge_attr),
        lambda net, nn, x, b: net.first(b.x, add_self_loops(b.edge_index, num_nodes=b.num_nodes)[0]),
        lambda net, nn, x, b: x * scores(nn, x, b.edge_index).mean(),
    ),
    "pools and scatters": (
        lambda net, nn, x, b: x * nn.global_max_pool(x - 2, b.batch)[b.batch],
        lambda net, nn, x, b: x * nn.global_add_pool(x, b.batch // 2, 4).mean(0),
        lambda net, nn, x, b: x * scattered((gcnrt if nn is gcnrt.nn else torch_geometric).utils, x, b),
        lambda net, nn, x, b: net.graph_norm(x, b.batch, b.num_graphs),
        lambda net, nn, x, b: x * pyg.global_max_pool(x - 2, b.batch, b.num_graphs).mean(0),
        lambda net, nn, x, b: x + x.new_zeros(b.num_graphs, 8).index_add_(0, b.batch, x + 1).mean(),
    ),
    "not finite at zero": (
        lambda net, nn, x, b: net.gine(x, b.edge_index, unit_lengths(b) * net.last.bias[0]),
        lambda net, nn, x, b: x * F.embedding(codes(b), net.gat.lin_l.weight.repeat(2, 1)),
        lambda net, nn, x, b: x * net.first(b.x, b.edge_index, b.count.log() * (b.count - 1) ** net.last.bias[0]),
        lambda net, nn, x, b: x + (b.time - 1.7e6).half().float() * net.last.bias[0],
        lambda net, nn, x, b: x + centred(b).exp_().square_().neg_().tanh() * net.last.bias[0],
        lambda net, nn, x, b: x * (x.masked_fill(b.time < 1, -torch.inf) * net.last.bias[0]).softmax(1),
    ),
    "within rows": (
        lambda net, nn, x, b: torch.cat([x[:, :4], x.view(-1, 2, 4).sum(1)], 1).softmax(-1) * x,
        lambda net, nn, x, b: x * ~(x > 0) + F.elu(x * 1, inplace=True),
        lambda net, nn, x, b: x * x.size(1) / b.num_features / len(b) + F.dropout(x, 0.5, training=False),
        lambda net, nn, x, b: x * b.to(x.device).x[:, :1] * ("name" in b),
        lambda net, nn, x, b: net.cell(F.group_norm(x, 2, net.first.bias, net.first.bias), x),
        written_through_views,
        perturbed,
        lambda net, nn, x, b: x * b.batch.type(torch.int)[:, None] if isinstance(x, torch.Tensor) else -x,
    ),
    "across rows": (
        lambda net, nn, x, b: x * x[b.ptr[1:] - 1 - b.ptr[-1]].mean(0) / b.ptr[-1],
        lambda net, nn, x, b: x - x.mean(0) + x.softmax(0) + F.normalize(x, dim=0),
        lambda net, nn, x, b: x @ (x.t() @ x).tanh() + x * x[-1] + x.roll(1, 0),
        lambda net, nn, x, b: x * F.mse_loss(x[:, :WIDTH], b.x) + x / b.num_nodes,
    ),
    "own code in the backward pass": (
        lambda net, nn, x, b: Centre.apply(x),
        lambda net, nn, x, b: checkpoint(net.norm, x, use_reentrant=True, preserve_rng_state=False),
        hooked,
    ),
}
REFUSED = [
    ("calls `aten.sort", lambda net, nn, x, b: x.sort(0).values),
    ("goes another way", lambda net, nn, x, b: x if b.num_nodes < 200 else -x),
    ("goes another way", lambda net, nn, x, b: net.counting(x, b.edge_index)),
    ("as a Python int", lambda net, nn, x, b: x / len(x)),
    ("could not be recorded", lambda net, nn, x, b: x if x.nbytes < 6400 else -x),
    ("is no tensor", lambda net, nn, x, b: x if b.name[0] < "graph 2" else -x),
    ("is no tensor", lambda net, nn, x, b: x if getattr(b, "name", None) else -x),
    ("is no tensor", lambda net, nn, x, b: x if isinstance(b.to_dict()["name"], list) else -x),
    ("writes to the batch", lambda net, nn, x, b: net.gine(x, b.edge_index, b.edge_attr.mul_(2))),
    ("writes to the batch", lambda net, nn, x, b: x * b.y.data.clamp_(max=1).sum()),
    ("writes to the batch", lambda net, nn, x, b: b.update({"hidden": x.detach()}).hidden * x),
    ("asks whether", lambda net, nn, x, b: x if isinstance(b.num_nodes, int) else -x),
    ("asks whether", lambda net, nn, x, b: x if type(x) is torch.Tensor else -x),
    ("writes to edges", rewired),
    ("assigns to `.data`", with_other_weights),
    ("assigns to `.data`", lambda net, nn, x, b: setattr(b.time, "data", b.time * 2) or x),
]


def normalised(net, nn, x, batch):
    return net.norm(x).relu()


@pytest.mark.parametrize("case", PADDED)
def test_batches_of_many_sizes_share_one_recording(device, case):
    step = train_twins(device, lambda *args: sum(each(*args).tanh() for each in PADDED[case]))
    assert (step.recordings, step.replays) == (1, 4)


def test_what_a_layer_derives_from_a_batch_does_not_pass_for_a_change(device):
    graphs = small_graphs(48)
    for graph in graphs:
        graph.edge_type = (graph.edge_attr[:, 0] > 0).long()
    step = train_twins(device, lambda net, nn, x, b: net.rgcn(x, b.edge_index, b.edge_type), graphs)
    assert (step.recordings, step.replays) == (1, 4)


@pytest.mark.parametrize(("reason", "case"), REFUSED)
def test_what_cannot_be_padded_runs_plainly(device, reason, case):
    with pytest.warns(CaptureWarning, match=f"test_padding.py.*{reason}"):
        assert train_twins(device, case, measured_graphs(32)).replays == 0


def test_a_batch_that_takes_another_branch_runs_plainly(device):
    graphs = small_graphs(8, symmetric=True, least=20) + small_graphs(2, symmetric=True)
    groups = [[0, 1], [2, 3], [4, 5], [8, 9], [6, 7]]
    limit = graphs[8].num_nodes + graphs[9].num_nodes
    step = train_twins(device, lambda net, nn, x, b: x if b.num_nodes > limit else -x, graphs, batch_sampler=groups)
    assert (step.recordings, step.replays) == (1, 2)


def test_dropout_on_nodes_is_fresh_on_each_replay(device):
    step = gcnrt.capture(lambda batch: F.dropout(torch.ones_like(batch.x), 0.5))
    batch = next(iter(DataLoader(small_graphs(20), 10, device=device)))
    *_, earlier, last = (step(batch) for _ in range(4))
    assert step.replays == 2 and last.shape == batch.x.shape
    assert {*last.unique().tolist()} == {0, 2} and not torch.equal(earlier, last)


def test_the_optimiser_and_clipping_are_replayed_with_the_passes(device):
    def trained(wrap):
        net, _ = trainer(gcnrt.nn, lambda net, nn, x, b: x, device)
        adam = torch.optim.Adam(net.parameters(), 0.01, eps=1e-3)

        def step(batch):
            adam.zero_grad(set_to_none=False)
            F.cross_entropy(net(batch)[0], batch.y).backward()
            norm = torch.nn.utils.clip_grad_norm_(net.parameters(), 0.1)
            adam.step()
            return norm

        step = wrap(step)
        norms = [*map(step, DataLoader(small_graphs(24), 4, device=device))]
        return step, (norms, net.state_dict(), net.last.weight.grad)

    (step, found), (_, expected) = trained(gcnrt.capture), trained(lambda step: step)
    assert_close(found, expected)
    assert step.replays >= 3


def test_an_edge_that_leads_into_the_padding_raises(device):
    conv = gcnrt.nn.LGConv()
    step = gcnrt.capture(lambda batch: conv(batch.x, batch.edge_index))
    *good, bad = DataLoader(small_graphs(16), 4, device=device)
    bad.edge_index[0, 0] = bad.num_nodes
    for batch in good:
        step(batch)
    with pytest.raises(IndexError):
        step(bad).cpu()
        step(good[0])
    assert step.recordings == 1


def test_a_step_that_returns_its_batch_returns_the_real_one(device):
    step = gcnrt.capture(lambda batch: (batch.x.sin(), batch))
    with pytest.warns(CaptureWarning, match="is no tensor"):
        for batch in DataLoader(measured_graphs(20), 4, device=device):
            assert step(batch)[1].name == batch.name


def test_float16_does_not_overflow_in_the_padding(device):
    encoder = torch.nn.Linear(1, 4).to(device)

    def gradient(pool, batch):
        with torch.autocast(device, torch.float16):
            hidden = encoder(batch.time - 1.7e6).float()
        return torch.autograd.grad(pool(hidden, batch.batch, batch.num_graphs).sum(), encoder.weight)[0]

    step = gcnrt.capture(lambda batch: gradient(gcnrt.nn.global_add_pool, batch))
    for batch in DataLoader(measured_graphs(24), 4, device=device):
        torch.testing.assert_close(step(batch).half(), gradient(pyg.global_add_pool, batch).half())
    assert step.replays == 4


def test_batches_that_pyg_collates_are_replayed_too(device):
    graphs = measured_graphs(48)
    for graph in graphs:
        graph.extra = {"energy": torch.ones(1)}
    step = train_twins(device, normalised, graphs)
    assert (step.recordings, step.replays) == (1, 4)


def test_a_large_batch_and_a_short_one_get_their_own_recordings(device):
    graphs = small_graphs(60, symmetric=True) + small_graphs(1, symmetric=True, least=700)
    groups = [group for first in range(0, 16, 4) for group in ([first, 20, 21], [first, 60, 60], [first + 1])]
    step = train_twins(device, normalised, graphs, batch_sampler=groups)
    assert (step.recordings, step.replays) == (3, 6)


CHANGES = {
    "features replaced": lambda batch: batch.update({"x": batch.x + 1}),
    "features through .data": lambda batch: batch.x.data.add_(1),
    "edges through .data": lambda batch: batch.edge_index.data[0].copy_(batch.edge_index[0].flip(0)),
    "graphs through .data": lambda batch: batch.batch.data.copy_(batch.batch.flip(0)),
}


@pytest.mark.sanitized
@pytest.mark.parametrize("change", CHANGES)
def test_a_replay_reads_the_batch_as_it_is_now(device, change):
    def pooled(nn, batch):
        return nn.global_add_pool(nn.LGConv()(batch.x, batch.edge_index), batch.batch)

    step = gcnrt.capture(lambda batch: pooled(gcnrt.nn, batch))
    for number, batch in enumerate(DataLoader(small_graphs(24), 4, device=device)):
        if number >= 4:
            CHANGES[change](batch)
        assert_close(step(batch), pooled(pyg, batch))
    assert step.replays == 4


def test_graphs_that_were_merged_are_counted_again(device):
    step = gcnrt.capture(lambda batch: gcnrt.nn.global_add_pool(batch.x, batch.batch))
    for number, batch in enumerate(DataLoader(small_graphs(20), 4, device=device)):
        if number == 4:
            batch.batch //= 2
        assert_close(step(batch), pyg.global_add_pool(batch.x, batch.batch))
    assert step.replays == 2


def test_the_layers_of_a_recording_share_one_graph(device, monkeypatch):
    conv, build = gcnrt.nn.LGConv(), mock.Mock(wraps=gcnrt.Graph)
    monkeypatch.setattr(gcnrt.graph.cache, "Graph", build)
    step = gcnrt.capture(lambda batch: conv(conv(batch.x, batch.edge_index), batch.edge_index))
    for batch in DataLoader(small_graphs(16), 4, device=device):
        step(batch)
    assert (step.replays, [type(call.args[0]) for call in build.call_args_list].count(torch.Tensor)) == (2, 1)


def test_evaluation_replays_beside_training(device):
    net, _ = trainer(gcnrt.nn, normalised, device)
    predict = gcnrt.capture(lambda *, batch: net(batch)[0])
    for number, batch in enumerate(DataLoader(small_graphs(40), 4, device=device)):
        net.train(number % 2 == 0)
        with torch.no_grad():
            assert_close(predict(batch=batch), net(batch)[0])
    assert predict.recordings == 2


def test_fresh_pairs_are_scored_by_a_replay(device):
    z = torch.randn(30, 8, device=device, requires_grad=True)

    def gradient(score, pairs):
        return torch.autograd.grad(score(z, z, pairs).sin().sum(), z)

    step = gcnrt.capture(lambda pairs: gradient(gcnrt.edge_dot, pairs))
    for pairs in torch.randint(30, (6, 2, 200), device=device):
        assert_close(step(pairs), gradient(lambda a, b, pairs: (a[pairs[0]] * b[pairs[1]]).sum(1), pairs))
    assert step.replays > 1
