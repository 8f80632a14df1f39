"""Attention on the tiles of spmm_tc. The CPU follows the same plan."""

import pytest
import torch
from attention_cases import assert_all_close, assert_close_over_draws, operands, ours, plain
from edge_reference import assert_matches_with_gradients
from hypothesis import assume, given
from hypothesis import strategies as st
from reference import Edges, clustered_edges, edges, random_edges, skip_if_impossible, with_gradients
from torch_geometric.nn import GATConv

import gcnrt

SCORES = ["additive", "dot"]
TYPES = [torch.float32, torch.float16, torch.bfloat16]
HEADS = st.sampled_from([(8, 8), (1, 1), (1, 7), (3, 32), (2, 44), (1, 64), (2, 100), (1, 128)])


@pytest.fixture(autouse=True)
def needs_tiles(device):
    skip_if_impossible("spmm_tc", device)


def cliques(count=6, size=50):
    """Without repeated edges, so that whole windows are finished by the tiles alone."""
    community = torch.arange(count * size) // size
    is_edge = (community[:, None] == community) & (torch.rand(count * size, count * size) < 0.7)
    return Edges(is_edge.nonzero().t(), count * size, count * size)


@pytest.mark.sanitized
@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("width", [24, 64, 128])
@pytest.mark.parametrize("make", [cliques, clustered_edges])
def test_it_is_as_accurate_as_torch(device, score, dtype, width, make):
    graph = make()
    named = operands(graph, score, 2, width, dtype)
    on_tiles = ours(graph, device, score, named, kernel="spmm_tc", self_loops=width == 64)
    assert_matches_with_gradients(on_tiles, plain(graph, score, named, loops=width == 64), named.values(), device)


@pytest.mark.parametrize("score", SCORES)
@given(edges(), HEADS, st.sampled_from(TYPES), st.booleans(), st.sampled_from([None, 7]))
def test_any_graph_and_shape_gives_the_result(score, device, graph, shape, dtype, loops, group_size):
    assume(graph.count <= 30 * graph.sources * graph.targets)  # Hundreds of equal terms drift in the reference too.
    names = list(operands(graph, score, *shape, dtype))
    assert_close_over_draws(
        ours(graph, device, score, names, self_loops=loops, kernel="spmm_tc", group_size=group_size),
        plain(graph, score, names, loops=loops),
        lambda: operands(graph, score, *shape, dtype).values(),
        device,
        dtype,
    )


@pytest.mark.parametrize("score", SCORES)
def test_a_hub_s_window_is_shared_among_blocks(device, score):
    graph = random_edges(3000, 70, 30_000, "hubs")
    named = operands(graph, score, 1, 32, torch.float32)
    on_tiles = ours(graph, device, score, named, kernel="spmm_tc")
    assert_matches_with_gradients(on_tiles, plain(graph, score, named), named.values(), device)


@pytest.mark.sanitized
@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("operand", ["query", "key", "value"])
def test_a_nan_reaches_only_the_rows_that_it_does_without_tiles(device, score, operand):
    graph = cliques()
    named = operands(graph, score, 2, 16, torch.float32)
    named[operand][60, 1] = torch.nan
    found, expected = (
        with_gradients(ours(graph, device, score, named, kernel=kernel), *named.values(), device=device)
        for kernel in ("spmm_tc", "sag")
    )
    assert all(torch.equal(mine.isnan(), theirs.isnan()) for mine, theirs in zip(found, expected, strict=True))
    assert found[0].isnan().any() and not found[0][:50].isnan().any()
    assert_all_close([x.nan_to_num() for x in found], [x.nan_to_num().cpu().double() for x in expected], torch.float32)


@pytest.mark.parametrize("size", [3, 30, 1e4])
def test_the_weights_of_large_scores_still_add_up_to_one(device, size):
    """Each target hands its gradient out whole, though repeated edges are scored apart from the tiles."""
    graph = clustered_edges()
    query, key, value = (x.to(device) for x in operands(graph, "dot", 2, 32, torch.float32).values())
    y = gcnrt.attention(graph.graph(device), query * size, key, value.requires_grad_(), kernel="spmm_tc")
    (shares,) = torch.autograd.grad(y.sum(), value)
    torch.testing.assert_close(
        shares.double().sum(0).cpu(), torch.full((2, 32), len(graph.index[1].unique())).double(), rtol=1e-6, atol=0
    )


@pytest.mark.parametrize("settings", [{}, {"group_size": 8}, {"kernel": "spmm_tc"}], ids=str)
@pytest.mark.parametrize("faint", [1, 4, 32])
def test_large_values_of_faint_first_neighbours_leave_the_gradients_accurate(device, faint, settings):
    graph = Edges(torch.ones(64, 64).nonzero().t(), 64, 64)
    tensors = operands(graph, "additive", 1, 16, torch.float32)
    tensors["key"][:faint] = -150
    tensors["value"][:faint] *= 1e6
    function, in_torch = ours(graph, device, "additive", [*tensors], **settings), plain(graph, "additive", [*tensors])
    assert_close_over_draws(function, in_torch, tensors.values, device, torch.float32)


def test_a_hub_s_weights_keep_their_digits_in_float16(device):
    count = 200_000
    edge_index = torch.stack([torch.arange(count).repeat(2), torch.arange(2).repeat_interleave(count)]).to(device)
    query, key, value = (torch.zeros(rows, 1, 8, device=device).half() for rows in (2, count, count))
    y = gcnrt.attention(gcnrt.Graph(edge_index, (count, 2)), query, key, value.requires_grad_(), kernel="spmm_tc")
    (shares,) = torch.autograd.grad(y, value, torch.full_like(y, 2**14))
    torch.testing.assert_close(shares, torch.full_like(shares, 2**15 / count), rtol=5e-4, atol=0)


def test_a_gat_layer_gives_pyg_s_numbers(device):
    index, x = cliques().index.to(device), torch.randn(300, 12, device=device)
    theirs, layer = GATConv(12, 16, 4).to(device), gcnrt.nn.GATConv(12, 16, 4, kernel="spmm_tc").to(device)
    layer.load_state_dict(theirs.state_dict())
    found, expected = (
        [y := each(x, index), *torch.autograd.grad(y.square().sum(), each.parameters())] for each in (layer, theirs)
    )
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("score", "width", "dtype", "options", "reason"),
    [
        ("gatv2", 8, torch.float32, {}, "GATv2's score"),
        ("dot", 8, torch.float32, {"dropout": 0.5}, "dropout"),
        ("dot", 136, torch.float32, {}, "at most 128 columns"),
        ("dot", 8, torch.float64, {}, "no float64 form"),
    ],
)
def test_what_tiles_cannot_do_is_refused(device, score, width, dtype, options, reason):
    named = operands(graph := cliques(), score, 1, width, dtype)
    with pytest.raises(ValueError, match=reason):
        ours(graph, device, score, named, kernel="spmm_tc", **options)(*(x.to(device) for x in named.values()))
