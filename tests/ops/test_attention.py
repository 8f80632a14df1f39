"""gcnrt.attention, and the GAT layer in one call."""

import edge_reference as reference
import pytest
import torch
from attention_cases import assert_all_close, assert_close_over_draws, operands, ours, plain
from edge_reference import assert_matches_with_gradients
from hypothesis import assume, given
from hypothesis import strategies as st
from reference import DTYPES, edges, random_edges, with_gradients
from torch.autograd import gradcheck, gradgradcheck

import gcnrt
from gcnrt.choice import Choice
from gcnrt.ops import Scoring, gat
from gcnrt.ops.epilogue import Epilogue

SCORES = ["additive", "gatv2", "dot"]
SETTINGS = st.sampled_from([{}, {"kernel": "spmm"}, {"kernel": "sag", "group_size": 7}])
HEADS = st.sampled_from([(8, 8), (1, 1), (1, 7), (3, 4), (2, 22), (1, 64), (1, 256), (1, 260)])
SMALL = random_edges(5, 4, 14, "hubs")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("score", SCORES)
def test_it_is_as_accurate_as_torch(device, score, dtype):
    graph = random_edges(300, 200, 4000, "hubs")
    named = operands(graph, score, 2, 16, dtype)
    assert_matches_with_gradients(ours(graph, device, score, named), plain(graph, score, named), named.values(), device)


@pytest.mark.parametrize("score", SCORES)
@given(edges(), HEADS, st.sampled_from(DTYPES), st.booleans(), st.booleans(), SETTINGS)
def test_any_graph_shape_and_setting_gives_the_result(score, device, graph, shape, dtype, edge_terms, loops, settings):
    assume(graph.count <= 30 * graph.sources * graph.targets)  # Hundreds of equal terms drift in the reference too.
    names = list(operands(graph, score, *shape, dtype, edge_terms, loops))
    assert_close_over_draws(
        ours(graph, device, score, names, self_loops=loops, **settings),
        plain(graph, score, names, loops=loops),
        lambda: operands(graph, score, *shape, dtype, edge_terms, loops).values(),
        device,
        dtype,
    )


@pytest.mark.parametrize("score", SCORES[1:])
@pytest.mark.parametrize("key_width", [3, 12])
def test_keys_and_values_may_differ_in_width(device, score, key_width):
    named = operands(SMALL, score, 2, 8, torch.float64, True, key_width=key_width)
    found = with_gradients(ours(SMALL, device, score, named), *named.values(), device=device)
    assert_all_close(found, with_gradients(plain(SMALL, score, named), *named.values()))


def test_slices_of_one_projection_serve_as_they_are(device):
    graph, together = random_edges(30, 30, 200).graph(device), torch.randn(30, 3, 2, 8, device=device)
    copies = [each.contiguous() for each in together.unbind(1)]
    assert torch.equal(gcnrt.attention(graph, *together.unbind(1)), gcnrt.attention(graph, *copies))


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.sanitized
def test_dropout_drops_the_same_edges_in_every_pass_and_route(device, score):
    graph = random_edges(60, 60, 1500, "symmetric")
    named = operands(graph, score, 3, 4, torch.float64)
    keywords = {"dropout": 0.25, "self_loops": True, "group_size": 16}
    torch.manual_seed(1)
    found = with_gradients(ours(graph, device, score, named, **keywords), *named.values(), device=device)
    torch.manual_seed(1)
    y, weights = ours(graph, device, score, named, return_weights=True, **keywords)(
        *(x.to(device) for x in named.values())
    )
    factors = (weights != 0).cpu() / torch.tensor(0.75).double()
    exact = with_gradients(plain(graph, score, named, loops=True, factors=factors), *named.values())
    assert_all_close([y, *found], [exact[0], *exact])
    undropped = reference.attention(graph, score, **named, loops=True)[1]
    assert_all_close([weights], [undropped * factors])
    assert (weights.cpu()[undropped > 0] == 0).double().mean().item() == pytest.approx(0.25, abs=0.02)


def test_dropout_differs_between_calls_and_may_drop_everything(device):
    graph, x = random_edges(20, 20, 200).graph(device), torch.randn(20, 2, 4, device=device)
    assert not torch.equal(*(gcnrt.attention(graph, x, x, x, dropout=0.5) for _ in range(2)))
    assert not gcnrt.attention(graph, x, x, x, dropout=1.0).any()


@pytest.mark.parametrize("score", SCORES)
def test_huge_scores_pick_one_neighbour_in_both_directions(device, score):
    graph = random_edges(40, 40, 600, "hubs")
    graph.index = graph.index.unique(dim=1)
    named = operands(graph, score, 2, 24, torch.float32)
    named["key"] *= 1e8
    found = with_gradients(ours(graph, device, score, named, group_size=8), *named.values(), device=device)
    exact = with_gradients(plain(graph, score, named), *named.values(), dtype=torch.float64)
    assert_all_close([found[0], found[3]], [exact[0], exact[3]], torch.float32)
    assert all(each.isfinite().all() for each in found)


@pytest.mark.parametrize("score", SCORES)
def test_second_and_forward_derivatives(device, score):
    named = operands(SMALL, score, 2, 2, torch.float64, True, True)
    function = ours(SMALL, device, score, named, self_loops=True)
    tensors = [each.to(device).requires_grad_() for each in named.values()]
    assert gradcheck(function, tensors, check_forward_ad=True, check_batched_grad=True, fast_mode=True)
    assert gradgradcheck(function, tensors, fast_mode=True)


@pytest.mark.parametrize("score", SCORES)
def test_the_operator_is_registered_rightly_and_compiles(device, score):
    named = operands(SMALL, score, 2, 4, torch.bfloat16, True)
    tensors = {name: each.to(device).requires_grad_() for name, each in named.items()}
    given = [tensors.get(name) for name in ("query", "key", "value", "vector", "edge_key", "edge_value", "seed")]
    arguments = SMALL.index.to(device), *given, *Scoring(score), "auto", 0, 0
    torch.library.opcheck(torch.ops.gcnrt.attention.default, arguments, test_utils=("test_schema", "test_faketensor"))
    graph = SMALL.graph(device)

    def function(*tensors):
        return gcnrt.attention(graph, score=score, **dict(zip(named, tensors, strict=True)))

    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(*(with_gradients(each, *named.values(), device=device) for each in (compiled, function)))


def gat_tensors(nodes, heads, width, dtype):
    shapes = (nodes, 6), (heads * width, 6), (1, heads, width), (1, heads, width), (heads * width,)
    return [(torch.randn(shape) / shape[-1] ** 0.5).to(dtype) for shape in shapes]


@given(edges(square=True), HEADS, st.sampled_from(DTYPES), st.booleans())
def test_a_whole_gat_layer_matches_its_parts(device, graph, shape, dtype, loops):
    def parts(x, weight, att_src, att_dst, bias):
        value = (x @ weight.T).unflatten(1, shape)
        value = value + (value.to(dtype) - value).detach()  # As it is stored, which decides each score's side of zero.
        y = reference.attention(
            graph, "additive", (value * att_dst).sum(2), (value * att_src).sum(2), value, loops=loops
        )
        return y[0].flatten(1) + bias

    def whole(*tensors):
        return gat(graph.graph(device), *tensors, Scoring("additive", self_loops=loops), Choice())

    assert_close_over_draws(whole, parts, lambda: gat_tensors(graph.targets, *shape, dtype), device, dtype)


def test_a_gat_layer_with_dropout_has_second_derivatives(device):
    graph, scoring = random_edges(5, 5, 14).graph(device), Scoring("additive", dropout=0.3, self_loops=True)

    def layer(*tensors):
        torch.manual_seed(2)
        return gat(graph, *tensors, scoring, Choice())

    tensors = [each.to(device).requires_grad_() for each in gat_tensors(5, 2, 3, torch.float64)]
    assert gradcheck(layer, tensors, fast_mode=True) and gradgradcheck(layer, tensors, fast_mode=True)
    first, again = (torch.autograd.grad(layer(*tensors).sum(), tensors, create_graph=each) for each in (False, True))
    torch.testing.assert_close(first, again)


@pytest.mark.parametrize("epilogue", [Epilogue(), Epilogue("relu"), Epilogue("none", 0.4), Epilogue("relu", 0.4)])
@pytest.mark.parametrize("residual_rows", [5, 1])
@pytest.mark.parametrize("create_graph", [False, True])
def test_a_gat_layers_epilogue_matches_torchs_own_steps(device, epilogue, residual_rows, create_graph):
    graph, scoring = random_edges(5, 5, 14).graph(device), Scoring("additive", dropout=0.3, self_loops=True)
    tensors = [*gat_tensors(5, 2, 3, torch.float64), torch.randn(residual_rows, 6, dtype=torch.float64)]
    *parameters, residual = tensors = [each.to(device).requires_grad_() for each in tensors]

    def stepwise():
        y = gat(graph, *parameters, scoring, Choice()) + residual
        return torch.nn.functional.dropout(y.relu() if epilogue.activation == "relu" else y, epilogue.dropout)

    def derivatives(layer):
        torch.manual_seed(2)
        y = layer()
        first = torch.autograd.grad(y.sin().sum(), tensors, create_graph=create_graph)
        return y, first, torch.autograd.grad(first[0].square().sum(), tensors) if create_graph else None

    found = derivatives(lambda: gat(graph, *parameters, scoring, Choice(), residual, epilogue))
    torch.testing.assert_close(found, derivatives(stepwise))


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"score": "cosine"}, ValueError, "score is 'cosine'"),
        ({"score": "gatv2"}, ValueError, "needs a `vector`"),
        ({"score": "additive"}, ValueError, r"query has shape \[4, 2, 3\], but must have \[4, 2\]"),
        ({"key": torch.ones(4, 2, 3)}, IndexError, r"key has shape \[4, 2, 3\]"),
        ({"value": torch.ones(5, 6)}, ValueError, r"must be \[sources, heads, width\]"),
        ({"edge_key": torch.ones(14, 2, 3), "self_loops": True}, ValueError, "18 edges, added loops included"),
        ({"scale": torch.ones(())}, TypeError, "Multiply the query by a learned scale"),
        ({"score": "additive", "scale": 2}, ValueError, "scale belongs to"),
        ({"dropout": 1.5}, ValueError, "dropout is 1.5"),
        ({"kernel": "sag_push"}, ValueError, "'sag_push' has no form of attention"),
    ],
)
def test_bad_input_is_named(changes, error, words):
    with pytest.raises(error, match=words):
        gcnrt.attention(SMALL.graph("cpu"), **(operands(SMALL, "dot", 2, 3, torch.float32) | changes))


@pytest.mark.parametrize("return_weights", [False, True])
@pytest.mark.parametrize("width", [8, 260])
def test_terms_of_nodes_and_edges_that_cancel_are_added_first(return_weights, width, device):
    given = operands(SMALL, "dot", 2, width, torch.float32, edge_terms=True)
    for name in ("key", "value"):
        given[name], given[f"edge_{name}"] = given[name] + 1e5, given[f"edge_{name}"] - 1e5
    attend = ours(SMALL, device, "dot", given, return_weights=return_weights)
    found, exact = (
        attend(*(each.to(device, dtype) for each in given.values())) for dtype in (torch.float32, torch.float64)
    )
    torch.testing.assert_close(found, exact, atol=1e-5, rtol=1e-5, check_dtype=False)
