"""Ordinary PyG models are one graph, and give PyG's numbers in each of torch's modes."""

import copy
import pickle

import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from compiler.models.comparing import EDGES, NODES, WIDTH, Function, assert_agree, details, graph, outcome, pair_of
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.utils import add_self_loops, negative_sampling, remove_self_loops, scatter

import gcnrt
from gcnrt.graph.identity import tally


def molecules(*sizes, device="cpu"):
    graphs = [Data(*graph(nodes=size, edges=3 * size), y=torch.randn(1, 1).double()) for size in sizes]
    return Batch.from_data_list(graphs).to(device)


class Regressor(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = pyg.GPSConv(WIDTH, pyg.GINEConv(nn.Linear(WIDTH, WIDTH)), heads=2)
        self.gate, self.cell, self.head = pyg.CGConv(WIDTH), nn.GRUCell(WIDTH, WIDTH), nn.Linear(WIDTH, 1)

    def forward(self, data):
        x = self.conv(data.x, data.edge_index, data.batch, edge_attr=data.edge_attr)
        x = self.cell(self.gate(x, data.edge_index), x) / data.num_nodes
        return F.mse_loss(self.head(pyg.global_mean_pool(x, data.batch)), data.y)


class Classifier(nn.Module):
    def __init__(self, inputs=WIDTH):
        super().__init__()
        self.first, self.norm = pyg.GCNConv(inputs, WIDTH), nn.BatchNorm1d(WIDTH)
        self.second = pyg.EdgeConv(pyg.Linear(2 * WIDTH, 3))

    def forward(self, x, edge_index):
        return self.second(self.norm(self.first(x, edge_index)).relu(), edge_index)


def test_batches_of_any_size_share_one_graph(device):
    ours, theirs = pair_of(Regressor(), device)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for sizes in [(7, 9, 5), (12, 4, 6, 8, 5), (4, 4, 5, 9)]:
            assert_agree(ours, theirs, molecules(*sizes, device=device))
    assert gcnrt.report(ours)[0].reason == "Is compiled as 1 graph, with no breaks."


@pytest.mark.parametrize("through", ["entrance", "backend"])
def test_a_batch_vector_that_is_rewritten_is_read_afresh(device, through):
    theirs = Function(lambda self, x, batch: pyg.global_add_pool(self.linear(x), batch)).to(device, torch.float64)
    ours = gcnrt.compile(copy.deepcopy(theirs)) if through == "entrance" else torch.compile(theirs, backend="gcnrt")
    x, batch = graph(device)[0], torch.arange(NODES, device=device) // 5
    for _ in range(3):
        assert_agree(ours, theirs, x, batch)
        batch.data[-1] += 1


def test_the_whole_pipeline(device, real_inductor):
    def loss(self, data):
        return F.cross_entropy(self.net(data.x, data.edge_index)[data.mask], data.y[data.mask])

    (ours, theirs), (x, edge_index, _) = pair_of(Function(loss, net=Classifier()), device), graph(device)
    data = Data(x, edge_index, y=torch.arange(NODES) % 3, mask=torch.arange(NODES) % 2 == 0).to(device)
    for _ in range(2):  # Inductor must not have written over the Graph's edges.
        assert_agree(ours, theirs, data)
    data.edge_index.data[0] = edge_index[0].flip(0)
    assert_agree(ours, theirs, data)


def test_one_look_up_serves_every_layer_both_ways(device):
    (ours, _), given = pair_of(Classifier(), device), graph(device)[:2]
    outcome(ours, *given)
    before = tally.hits + tally.misses
    outcome(ours, *given)
    assert tally.hits + tally.misses - before <= 2  # The hand-written layer's and the compiled one's.


def test_training_evaluation_and_inference(device):
    (ours, theirs), given = pair_of(Classifier(), device), graph(device)[:2]
    for is_training, mode in [(True, torch.enable_grad), (False, torch.inference_mode), (True, torch.enable_grad)]:
        with mode():
            assert_agree(ours.train(is_training), theirs.train(is_training), *given)


def test_the_backend_is_known_by_name(device):
    theirs = Classifier().to(device, torch.float64)
    ours = torch.compile(copy.deepcopy(theirs), backend="gcnrt", fullgraph=True)
    assert_agree(ours, theirs, *graph(device)[:2])
    assert "Found messages" in repr(gcnrt.report(ours))


def test_a_heterogeneous_model(device):
    relations = [("a", "to", "b"), ("b", "to", "a"), ("a", "near", "a")]
    data = HeteroData({kind: {"x": graph()[0]} for kind in "ab"})
    for relation in relations:
        data[relation].edge_index = graph()[1].roll(len(relation[1]))
    convs = pyg.HeteroConv({each: pyg.ResGatedGraphConv(WIDTH, 3) for each in relations})
    model = Function(lambda self, data: self.convs(data.x_dict, data.edge_index_dict), convs=convs)
    assert_agree(*pair_of(model, device), data.to(device))


def test_lazy_layers_are_compiled_from_the_second_call(device):
    ours, given = gcnrt.compile(Classifier(-1).to(device, torch.float64), strict=True), graph(device)[:2]
    ours(*given)
    theirs = Classifier().to(device, torch.float64)
    theirs.load_state_dict(ours.state_dict())
    assert_agree(ours, theirs, *given)
    assert gcnrt.report(ours)[0].kernel == "compiled"


def test_autocast(device):
    (ours, theirs), (x, edge_index, _) = (each.float() for each in pair_of(Classifier(), device)), graph(device)
    exact = theirs(x.float(), edge_index)
    with torch.autocast(device, torch.bfloat16):
        y, reference = ours(x.float(), edge_index), theirs(x.float(), edge_index)
    assert y.dtype == reference.dtype and 0 < (y - exact).norm() < 2 * (reference - exact).norm()
    y.sum().backward()


@pytest.mark.parametrize("inductor", [False, True])
def test_checkpointed_layers_are_rewritten_and_keep_nothing_for_the_edges(device, inductor):
    def body(self, x, edge_index):
        return checkpoint(self.conv, self.linear(x), edge_index, use_reentrant=False)

    (ours, theirs), given = (
        pair_of(Function(body, conv=pyg.CGConv(WIDTH)), device, inductor=inductor),
        graph(device)[:2],
    )
    assert_agree(ours, theirs, *given)
    assert "Found messages" in details(ours)
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        ours(*given)
    assert saved and not any(each.is_floating_point() and EDGES in each.shape for each in saved)


def energy(self, pos, edge_index):
    source, target = edge_index
    messages = self.linear(pos[source]).sin() * (pos[source] - pos[target]).square().sum(1, keepdim=True)
    return scatter(messages, target, dim_size=len(pos)).tanh().sum()


def forces(self, pos, edge_index):
    pos = pos.detach().requires_grad_()
    return torch.autograd.grad(energy(self, pos, edge_index), pos, create_graph=True)[0]


def forces_along_edges(self, pos, edge_index):
    h = self.linear(pos)
    vectors = h[edge_index[0]] - h[edge_index[1]]
    total = scatter(vectors * h[edge_index[0]], edge_index[1], dim_size=len(pos)).tanh().sum()
    return torch.autograd.grad(total, vectors, create_graph=True)[0]


@pytest.mark.parametrize("body", [forces, forces_along_edges])
def test_training_on_forces(device, body):
    ours, theirs = pair_of(Function(body), device)
    assert_agree(ours, theirs, *graph(device)[:2])
    assert "Found messages" in details(ours) and "Without Inductor" not in details(ours)


def test_forces_that_are_taken_outside_the_model(device):
    (pos, edge_index, _), results = graph(device), []
    for model in pair_of(Function(energy), device):
        (force,) = torch.autograd.grad(model(pos.requires_grad_(), edge_index), pos, create_graph=True)
        results.append(torch.autograd.grad(force.square().sum(), model.linear.weight))
    torch.testing.assert_close(*results)


def test_negative_pairs_are_drawn_in_the_graph_and_afresh(device):
    def body(self, x, edge_index):
        pairs, z = negative_sampling(edge_index, len(x), 40), self.linear(x)
        return pairs, (z[pairs[0]] * z[pairs[1]]).sum(1), z

    (ours, _), (x, edge_index, _) = pair_of(Function(body), device), graph(device)
    (pairs, scores, z), again = ours(x, edge_index), ours(x, edge_index)[0]
    torch.testing.assert_close(scores, (z[pairs[0]] * z[pairs[1]]).sum(1))
    assert pairs.shape == (2, 40) and not torch.equal(pairs, again)
    assert {*map(tuple, pairs.t().tolist())}.isdisjoint(map(tuple, edge_index.t().tolist()))


def test_an_encoder_is_compiled_for_its_own_calls():
    (ours, theirs), given = pair_of(pyg.GAE(Classifier())), graph()[:2]
    torch.testing.assert_close(ours.encode(*given), theirs.encode(*given))
    assert [row.kernel for row in gcnrt.report(ours) if row.name == "encoder"] == ["compiled"]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_it_is_still_the_same_model_and_a_copy_has_its_own_weights(duplicate):
    theirs, given = Classifier().double(), graph()[:2]
    model = copy.deepcopy(theirs)
    before = list(model.parameters()), list(model.state_dict())
    assert (
        gcnrt.compile(model, inductor=False) is model and (list(model.parameters()), list(model.state_dict())) == before
    )
    twin = duplicate(model)
    model.first.reset_parameters()
    assert_agree(twin, theirs, *given)


def test_ddp(tmp_path):
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        heavy = nn.Sequential(nn.Linear(WIDTH, 600), nn.Linear(600, 600), nn.Linear(600, WIDTH))  # Several buckets.
        model = Function(lambda self, x, edges: self.net(self.heavy(x), edges), net=Classifier(), heavy=heavy)
        del model.linear, model.wide
        (ours, theirs), given = pair_of(model), graph()[:2]
        for model in (nn.parallel.DistributedDataParallel(ours, bucket_cap_mb=1), theirs) * 2:
            model(*given).square().sum().backward()
        torch.testing.assert_close(*([each.grad for each in model.parameters()] for model in (ours, theirs)))
        assert "Found messages" in details(ours)
    finally:
        torch.distributed.destroy_process_group()


def test_edges_that_a_mask_has_chosen_need_no_count_of_nodes(device):
    def body(self, x, edge_index):
        return self.conv(x, add_self_loops(remove_self_loops(edge_index)[0])[0])

    assert_agree(*pair_of(Function(body, conv=pyg.CGConv(WIDTH)), device), *graph(device)[:2])


def test_a_layer_that_has_been_explained_does_not_break_the_trace():
    ours, theirs = pair_of(Classifier())
    ours.first.explain = False
    assert_agree(ours, theirs, *graph()[:2])
