"""A fused layer among torch's other features, and its description."""

import functools
from xml.etree import ElementTree

import pytest
import torch
import torch.nn.functional as F
from functions import arguments, assert_matches_interpreter, layer_of, learned, summed
from torch.utils.checkpoint import checkpoint

import gcnrt
from examples.functions.cgat import CGAT
from examples.functions.gat import GAT
from gcnrt.compiler import Untraceable, compile_messages, softmax_over_incoming

pytestmark = pytest.mark.usefixtures("never_interpreted")


def gated(w, build=None):
    return layer_of(
        lambda edges: torch.sigmoid(edges.src["h"] @ w + edges.dst["h"]) * F.layer_norm(edges.src["h"] @ w, (6,)),
        lambda m, _: m.mean(1) / m.shape[1] + 1,
        build=build,
    )


def test_tracing_draws_no_random_number():
    layer, call, state = layer_of(lambda edges: F.dropout(edges.src["h"])), arguments(), torch.get_rng_state()
    layer.describe(*call)
    assert torch.equal(state, torch.get_rng_state())


def test_a_first_call_in_inference_mode_serves_training(device):
    w, call = learned(6, 6, device=device), arguments(device)
    layer = gated(w)
    with torch.inference_mode():
        layer(*call)
    assert_matches_interpreter(layer, call, [w])


def second_derivative(function, x):
    (first,) = torch.autograd.grad(function(x), x, create_graph=True)
    return torch.autograd.grad(first.square().sum(), x)


USES = {
    "second derivative": second_derivative,
    "checkpoint": lambda function, x: torch.autograd.grad(checkpoint(function, x, use_reentrant=False), x),
    "func.grad": lambda function, x: torch.func.grad(function)(x),
    "jvp": lambda function, x: torch.func.jvp(function, (x,), (torch.ones_like(x),)),
    "vmap": lambda function, x: torch.func.vmap(function)(torch.stack([x, 2 * x])),
    "compile": lambda function, x: torch.autograd.grad(torch.compile(function, backend="eager")(x), x),
}


@pytest.mark.parametrize("name", USES)
def test_a_first_call_may_come_under_a_transform(device, name):
    w, (graph, ndata, _) = learned(6, 6, device=device), arguments(device)
    ours, theirs = gated(w), gated(w, gcnrt.interpret)
    result = USES[name](lambda x: ours(graph, {"h": x})["y"].square().sum(), ndata["h"])
    reference = {"compile": USES["checkpoint"], "vmap": lambda f, x: torch.stack([f(x), f(2 * x)])}.get(
        name, USES[name]
    )
    torch.testing.assert_close(result, reference(lambda x: theirs(graph, {"h": x})["y"].square().sum(), ndata["h"]))


def test_export_leaves_a_compilation_that_serves_real_weights():
    graph, ndata, _ = arguments()
    model, x = GAT(6, 2).double(), ndata["h"].detach()
    model.forward = functools.partial(model.forward, graph)
    torch.testing.assert_close(torch.export.export(model, (x,)).module()(x), model(x))


def test_autocast_gives_the_interpreters_types(device):
    w, (graph, ndata, _) = torch.randn(6, 6, device=device), arguments(device)
    ours, theirs, data = gated(w), gated(w, gcnrt.interpret), {"h": ndata["h"].float()}
    exact = ours(graph, data)["y"]
    with torch.autocast(device, torch.bfloat16):
        y, reference = ours(graph, data)["y"], theirs(graph, data)["y"]
    assert y.dtype == reference.dtype and 0 < (y - exact).norm() < 2 * (reference - exact).norm()


@pytest.mark.gpu
def test_a_training_step_can_be_captured():
    graph, ndata, _ = arguments("cuda")
    model, x, label = CGAT(6, 4).cuda(), ndata["h"].detach().float(), torch.arange(14, device="cuda") % 3

    def step():
        h, penalty = model(graph, x, label)
        return torch.autograd.grad(h.square().sum() + penalty.sum(), [*model.parameters()])

    captured = gcnrt.capture(step)
    for _ in range(5):
        model.linear.weight.data.mul_(1.1)
        torch.testing.assert_close(captured(), step())
    assert captured.replays > 0


def test_a_graphs_own_weights_are_ignored():
    graph, ndata, edata = arguments()
    for weighted in (graph.gcn_norm(), gcnrt.Graph(graph.edges()[0], 14, torch.rand(40))):
        assert_matches_interpreter(layer_of(lambda edges: edges.src["h"]), (weighted, ndata, edata))


def test_a_bipartite_graph_takes_a_dict_for_each_end(device):
    graph = gcnrt.Graph(torch.tensor([[0, 1, 1, 4], [0, 0, 2, 2]], device=device), (5, 3))
    ndata = {"h": learned(5, 6, device=device)}, {"h": learned(3, 6, device=device)}
    assert_matches_interpreter(gated(learned(6, 6, device=device)), (graph, ndata, {}))


def test_results_are_the_callers_to_change():
    graph, ndata, _ = arguments()
    given = ndata["h"].detach().clone()
    layer = gcnrt.fuse(
        lambda edges: {"m": edges.src["h"]},
        summed,
        lambda nodes: {"own": nodes.data["h"].clone(), "a": nodes.data["y"] * 2, "b": nodes.data["y"] * 2},
    )
    results = layer(graph, {"h": given})
    results["own"].zero_(), results["a"].zero_()
    assert torch.equal(given, ndata["h"]) and results["b"].any()


def test_the_description_counts_the_bytes_and_names_what_is_left():
    w = learned(6, 4)
    layer = layer_of(lambda edges: F.dropout(edges.src["h"] @ w))
    with pytest.raises(RuntimeError, match="has not been called"):
        layer.describe()
    description = layer.describe(*arguments())
    assert (description.edge_bytes_before, description.edge_bytes_after) == (8 * (6 + 4 + 4), 8 * (4 + 4))
    assert "48 saved" in description and "dropout, which cannot move: 32 bytes (test_layer.py:" in description


def test_users_text_stays_text(tmp_path):
    key, (graph, ndata, _) = "</text><script>'\"\n\x00&", arguments()
    layer = gcnrt.fuse(lambda edges: {key: edges.src[key]}, lambda nodes: {key: nodes.mailbox[key].sum(1)})
    assert list(layer(graph, {key: ndata["h"]})) == [key]
    layer.describe().save(tmp_path / "layer.svg")
    elements = list(ElementTree.parse(tmp_path / "layer.svg").iter())
    assert {each.tag.partition("}")[2] for each in elements} == {"svg", "rect", "text", "path"}
    assert any(repr(key) in (each.text or "") for each in elements)
    with pytest.raises(ValueError, match="must end in '.svg' or '.txt'"):
        layer.describe().save(tmp_path / "layer.png")


def test_compiled_messages_take_a_context_and_a_softmax():
    def message(edges):
        return softmax_over_incoming(edges.data["w"] * edges.context["scale"]) * edges.src["h"]

    messages, (graph, ndata, edata) = compile_messages(message), arguments()
    for scale in (1.0, 3.0):
        reference = layer_of(
            lambda edges, scale=scale: {"m": edges.src["h"], "w": edges.data["w"] * scale},
            lambda m, nodes: (nodes.mailbox["w"].softmax(1) * m).sum(1),
            build=gcnrt.interpret,
        )
        program, weights = messages.find(graph, ndata, ndata, edata, {"scale": scale})
        y = program.run(graph, ndata, ndata, edata, weights)["result"]
        torch.testing.assert_close(y, reference(graph, ndata, edata)["y"])


def test_compiled_messages_raise_where_fuse_would_interpret():
    graph, ndata, edata = arguments()
    with pytest.raises(Untraceable, match="a tensor's values.*test_layer.py"):
        compile_messages(lambda edges: edges.src["h"] * edges.data["w"].sum().item()).find(graph, ndata, ndata, edata)


def test_a_tensor_may_be_both_a_layers_edge_weight_and_a_factor_of_a_message(device):
    index, (x, scale), weight = torch.randint(9, (2, 40)).to(device), torch.rand(2, 9, 1).to(device), torch.rand(40)
    graph, data = gcnrt.Graph(index, 9), ({"h": x.repeat(1, 4), "scale": scale}, {"w": weight.to(device)})
    functions = (
        lambda edges: {"m": edges.src["h"] * edges.src["scale"] * edges.data["w"].unsqueeze(1)},
        lambda nodes: {"h": nodes.mailbox["m"].sum(1)},
    )
    gcnrt.nn.GCNConv(1, 1).to(device)(x, graph, data[1]["w"])
    torch.testing.assert_close(gcnrt.fuse(*functions)(graph, *data), gcnrt.interpret(*functions)(graph, *data))
