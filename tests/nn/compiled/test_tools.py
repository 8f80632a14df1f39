"""A layer with a compiled `message` still works with the tools of torch and PyG."""

import copy
import gc
import pickle
import weakref

import pytest
import torch
import torch_geometric.nn as pyg
from nn.compiled.comparing import NODES, WIDTH, assert_agree, inputs, pair_of
from torch.utils.checkpoint import checkpoint

import gcnrt
from gcnrt.graph.recent import RecentGraphs


def gated():
    return pyg.ResGatedGraphConv(WIDTH, 4)


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = gated()

    def forward(self, x, edge_index):
        return self.conv(x, edge_index).relu()


def test_it_is_still_the_same_layer():
    layer = gated()
    before = repr(layer), list(layer.parameters()), list(layer.state_dict())
    gcnrt.accelerate(gcnrt.accelerate(layer.double()))(*inputs())
    assert type(layer).__bases__[-1] is pyg.ResGatedGraphConv
    assert (repr(layer), list(layer.parameters()), list(layer.state_dict())) == before


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_a_copy_is_compiled_and_has_weights_of_its_own(duplicate):
    original, theirs = pair_of(pyg.CGConv(WIDTH))
    original(*inputs())
    ours = duplicate(original)
    original.reset_parameters()
    assert_agree(ours, theirs, *inputs())
    assert gcnrt.report(ours)[0].kernel == "compiled"


def test_its_class_makes_new_layers():
    layer = type(gcnrt.accelerate(gated()))(WIDTH, 3).double()
    assert layer(*inputs()).shape == (NODES, 3) and gcnrt.report(layer)[0].kernel == "compiled"


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    "convert",
    [
        lambda layer, given: torch.jit.script(layer),
        lambda layer, given: torch.jit.trace(layer, given),
        lambda layer, given: torch.compile(layer, backend="eager", fullgraph=True),
        lambda layer, given: torch.export.export(layer, given).module(),
    ],
    ids=["script", "trace", "compile", "export"],
)
def test_another_compiler_gets_pygs_code(convert):
    (ours, theirs), given = pair_of(gated()), inputs()
    ours(*given)
    torch.testing.assert_close(convert(ours, given)(*given), theirs(*given))
    ours(*given)
    assert gcnrt.report(ours)[0].kernel == "compiled"


@pytest.mark.parametrize(
    "use",
    [
        lambda call, x: torch.func.vmap(call)(torch.stack([x, -x])),
        lambda call, x: torch.func.jvp(call, (x,), (x.cos(),)),
        lambda call, x: torch.autograd.grad(checkpoint(call, x, use_reentrant=False).square().sum(), x),
        lambda call, x: torch.autograd.functional.hvp(lambda x: call(x).square().sum(), x, x.cos()),
        lambda call, x: (torch.inference_mode()(call)(x), torch.autograd.grad(call(x).square().sum(), x)),
    ],
    ids=["vmap", "jvp", "checkpoint", "second derivative", "inference, then training"],
)
def test_autograds_tools(device, use):
    (x, edge_index), layers = inputs(device), pair_of(pyg.CGConv(WIDTH), device)
    calls = [lambda x, layer=layer: layer(x, edge_index) for layer in layers]
    torch.testing.assert_close(*(use(call, x.requires_grad_()) for call in calls))


@pytest.mark.parametrize("is_first", [False, True])
def test_to_hetero(is_first):
    relations = [("user", "likes", "item"), ("item", "liked_by", "user")]
    x = {"user": torch.randn(4, WIDTH), "item": torch.randn(6, WIDTH)}
    likes = torch.tensor([[0, 1, 3, 3], [5, 0, 2, 5]])
    edges = dict(zip(relations, (likes, likes.flip(0)), strict=True))

    theirs = pyg.to_hetero(Network(), (list(x), relations))
    ours = pyg.to_hetero(gcnrt.accelerate(Network()) if is_first else Network(), (list(x), relations))
    (ours if is_first else gcnrt.accelerate(ours)).load_state_dict(theirs.state_dict())
    torch.testing.assert_close(ours(x, edges), theirs(x, edges))
    assert [row.kernel for row in gcnrt.report(ours)] == ["compiled"] * 2


def test_a_layer_that_has_run_can_die():
    layer, _ = pair_of(pyg.CGConv(WIDTH))
    layer(*inputs())
    reference = weakref.ref(layer)
    del layer
    gc.collect()
    assert reference() is None


def test_edges_that_are_made_afresh_find_their_graph_until_others_come(device):
    graphs, (_, edge_index), counts = RecentGraphs(), inputs(device), (NODES, NODES)
    edge_index = edge_index[:, 3:]  # An earlier test's layer may still hold the Graph of all of them.
    first = weakref.ref(graphs.find(edge_index.clone(), counts, False))
    assert first() is None
    kept = weakref.ref(graphs.find(edge_index.clone(), counts, False))
    again = weakref.ref(graphs.find(edge_index.clone(), counts, False))
    assert again() is kept() is not None
    assert torch.equal(graphs.find(edge_index.roll(1, 1), counts, False).edges()[0], edge_index.roll(1, 1))
    assert kept() is None


def test_edges_that_are_rewritten_are_noticed(device):
    (ours, theirs), (x, edge_index) = pair_of(gated(), device), inputs(device)
    for _ in range(2):
        assert_agree(ours, theirs, x, edge_index)
        edge_index[0] = edge_index[0].flip(0)
