"""The passes that make edge programs, and the analyzer's choice."""

import pytest
import torch
import torch.nn.functional as F
from functions import after, arguments, compiled, layer_of, learned
from reference import assert_as_accurate_over_draws, random_edges, with_gradients

import gcnrt
from gcnrt.choice import choose
from gcnrt.compiler import build
from gcnrt.compiler.calls import Call, Slot
from gcnrt.compiler.flow import Node, Place
from gcnrt.compiler.generation import pointwise
from gcnrt.ops.edge_primitives import Edges
from gcnrt.ops.programs import Result, edge_program, terms, write

pytestmark = pytest.mark.usefixtures("generating")
aten, X, Y = torch.ops.aten, Slot(0), Slot(1)

UNARY = "abs cos erf exp expm1 log log1p relu sigmoid sin sqrt tanh square reciprocal rsqrt selu silu mish gelu relu6"
CALLS = [
    *(Call(getattr(aten, name).default, (X,)) for name in (*UNARY.split(), "elu", "softplus", "hardtanh")),
    *(Call(aten.pow.Tensor_Scalar, (X, exponent)) for exponent in (2, 3, 0.5, -0.5, -2, 4, 1.7)),
    *(Call(aten.clamp.default, (X, *limits)) for limits in ((-1, 1), (None, 1), (1, -1))),
    *(Call(operator.default, (X, 1.0)) for operator in (aten.clamp_min, aten.clamp_max)),
    *(Call(operator.default, (X, 0.2)) for operator in (aten.leaky_relu, aten.celu, aten.elu)),
    *(Call(operator.default, (X, Y)) for operator in (aten.maximum, aten.minimum)),
    *(Call(getattr(aten, name).Tensor, (X, Y)) for name in "gt ge lt le eq ne".split()),
    Call(aten.softplus.default, (X, 2, 1)),
    Call(aten.gelu.default, (X,), (("approximate", "tanh"),)),
]


def test_each_pointwise_rule_has_torchs_values_and_gradients_at_its_corners(device):
    x = torch.tensor([[-800, -6, -1, -0.3, 0, 0.5, 1, 2.5, 6, 21, 800]], dtype=torch.float64, device=device)
    slot, graph = terms.Slot("edge", x.dtype, 1, x.shape[1]), random_edges(1, 1, 1).graph(device)
    given = [Node("input", (), Place.EDGE, slot.shape, x.dtype) for _ in range(2)]
    for call in CALLS:
        node = build.pointwise(None, given[0]).but(args=tuple(given), attrs={"call": call})
        assert pointwise.has_rule(node), call
        term = pointwise.as_term(node, [terms.load(0, slot), terms.load(1, slot)])
        program, keys = write("target", [Result("edge", (terms.cast(term, x.dtype),), x.dtype)])

        def ours(*operands, program=program, keys=keys):
            return edge_program(program, Edges.of(graph, choose()), None, *(operands[key] for key in keys))[0]

        def torchs(*operands, call=call):
            bound = call.map(lambda each: operands[each.index] if isinstance(each, Slot) else each)
            return bound.operator(*bound.args, **dict(bound.kwargs)).to(x.dtype)

        found = [with_gradients(lambda a, b, f=f: f(a, b) + 0 * b, x, x.abs()) for f in (ours, torchs)]
        torch.testing.assert_close(*found, equal_nan=True, msg=lambda text, call=call: f"{call}: {text}")


@pytest.mark.parametrize("has_gradient", [False, True])
def test_a_clamp_follows_either_of_torchs_rules_at_its_bounds(device, monkeypatch, has_gradient):
    monkeypatch.setattr(pointwise, "CLAMP_HAS_GRADIENT_AT_BOUND", has_gradient)
    x = torch.tensor([[-2.0, -1, 0, 1, 2]], device=device, requires_grad=True)
    term = pointwise.RULES["clamp"](terms.load(0, terms.Slot("edge", x.dtype, 1, 5)), -1, 1)
    program, _ = write("target", [Result("edge", (term,), x.dtype)])
    (y,) = edge_program(program, Edges.of(random_edges(1, 1, 1).graph(device), choose()), None, x)
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([[-1, -1, 0, 1, 1]], [[0, has_gradient, 1, has_gradient, 0]])


def ends(function):
    return lambda edges: function(edges.src["h"], edges.dst["h"], edges.data["e"], edges.data["w"])


def heads(x):
    return x.unflatten(-1, (2, 3))


def summed(m, nodes):
    return m.sum(1)


# (the message of the source, the target, the edge's features and its number; the reduction; the passes that it takes)
FUSED = {
    "gate": (lambda s, d, e, w: (s + d + e).sigmoid() * s, summed, 1),
    "several reductions": (
        lambda s, d, e, w: s * e,
        lambda m, _: m.mean(1) + m.amax(1) * m.amin(1) + m.std(1, False),
        1,
    ),
    "softmax for each feature": (lambda s, d, e, w: (s + e).relu(), lambda m, _: ((2 * m).softmax(1) * m).sum(1), 1),
    "softmax for each head": (
        lambda s, d, e, w: heads(s * d + e),
        lambda m, _: (m.tanh().sum(-1, keepdim=True).softmax(1) * m).sum(1),
        1,
    ),
    "distances and norms": (
        lambda s, d, e, w: F.layer_norm(s + e, (6,)) * (s - d).norm(dim=1, keepdim=True),
        summed,
        1,
    ),
    "masks": (lambda s, d, e, w: torch.where((w > 0) & ~(s < d), e, 0.5).masked_fill(s > e, 2), summed, 1),
    "what a reduction gave": (lambda s, d, e, w: (s + e).tanh(), lambda m, _: (m - m.mean(1, True)).abs().amax(1), 2),
}


def passes_of(description):
    return description.count("Runs on a generated kernel")


@pytest.mark.parametrize("name", FUSED)
def test_a_message_is_never_stored(device, name):
    message, reduce, passes = FUSED[name]
    description = compiled(ends(message), reduce, call=arguments(device))
    assert (passes_of(description), description.edge_bytes_after) == (passes, 0)


def test_a_result_is_the_callers_to_change(device):
    layer, call = layer_of(ends(lambda s, d, e, w: s * e), lambda m, _: m.amax(1)), arguments(device)
    gradients = (torch.autograd.grad(f(layer(*call)["y"]).sum(), call[1]["h"]) for f in (torch.relu, torch.relu_))
    torch.testing.assert_close(*gradients)


def test_a_kernel_reads_each_edges_type(device):
    description = compiled(lambda edges: (edges.data["e"] * edges.type["r"]).relu(), call=arguments(device))
    assert (passes_of(description), description.edge_bytes_after) == (1, 0)


def test_the_analyzer_leaves_the_primitives_and_torch_what_they_do_as_well(device):
    w = learned(6, 6, device=device)
    description = compiled(ends(lambda s, d, e, _: s * (e.sin().cos() @ w)), weights=[w], call=arguments(device))
    assert "edge_program" not in after(description)
    assert "Runs on the primitives" in description and "because one of them does it all" in description
    assert "torch or Inductor (test_generating.py" in description and "it neither gathers nor reduces" in description


def test_a_long_expression_is_cut_into_several_kernels(device, monkeypatch):
    monkeypatch.setattr("gcnrt.compiler.generation.sinks.MOST_OPERATIONS", 4)
    message = ends(lambda s, d, e, w: (((s + e).sin() * d).cos() * s).tanh() + d)
    assert passes_of(compiled(message, call=arguments(device))) == 2


def test_a_matrix_for_each_edge_is_never_made(device):
    network = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.Linear(6, 6 * 5)).to(device, torch.float64)
    message = ends(lambda s, d, e, w: (s[:, None] @ network(e).view(-1, 6, 5))[:, 0])
    description = compiled(message, lambda m, _: m.amax(1), weights=network.parameters(), call=arguments(device))
    assert description.edge_bytes_after == 0


def test_a_linear_map_of_a_difference_leaves_the_edges_and_keeps_its_digits_far_from_the_origin(device):
    def layer(build, linear):
        message = lambda edges: linear(torch.cat([edges.src["h"] - edges.dst["h"], edges.dst["h"].sin()], 1)).tanh()  # noqa: E731
        return layer_of(message, build=build)

    graph, linear = random_edges(20, 20, 200).graph(device), torch.nn.Linear(16, 8).to(device)
    wide = torch.nn.Linear(16, 8).to(device, torch.float64)
    wide.load_state_dict(linear.state_dict())
    runs = (
        (layer(gcnrt.fuse, linear), linear),
        (layer(gcnrt.interpret, linear), linear),
        (layer(gcnrt.interpret, wide), wide),
    )

    def outcome(run, module, x):
        y = run(graph, {"h": (x := x.to(module.weight).requires_grad_())})["y"]
        return [each.cpu() for each in (y, *torch.autograd.grad(y.sum(), [x, *module.parameters()]))]

    def draw():
        x = torch.randn(20, 8) + 1e5
        return zip(*(outcome(*each, x) for each in runs), strict=True)

    assert_as_accurate_over_draws(draw)
    assert runs[0][0].describe().edge_bytes_after == 0 or torch.cuda.get_device_capability() not in ((8, 0), (9, 0))


def test_a_residual_may_be_added_in_place_after_a_generated_kernel(device):
    functions = lambda e: {"m": (e.src["h"] + e.dst["h"]).tanh()}, lambda n: {"h": n.mailbox["m"].sum(1)}
    graph, x = random_edges(9, 9, 40).graph(device), torch.randn(9, 4, dtype=torch.float64, device=device)

    def gradient(layer):
        h = x.requires_grad_() * 1
        h += layer(graph, {"h": h})["h"]
        return torch.autograd.grad(h.sin().sum(), x)

    torch.testing.assert_close(gradient(layer := gcnrt.fuse(*functions)), gradient(gcnrt.interpret(*functions)))
    assert "edge_program" in str(layer.describe())
