"""knn, radius and nearest against brute force. Whole coordinates make every distance exact, and many of them tie."""

import math

import pytest
import torch
import torch_geometric.nn
from geometry_reference import nearest_pairs, pairs_within, periodic_edges, squared_distances, without_loops
from hypothesis import given, settings
from hypothesis import strategies as st

import gcnrt
from gcnrt._native import C
from gcnrt.graph import edge_list
from gcnrt.nn import knn, knn_graph, nearest, radius, radius_graph

METHODS = pytest.mark.parametrize("method", ["cells", "tiles"])
SIZES = st.sampled_from([0, 1, 2, 7, 33, 129, 300])


@st.composite
def clouds(draw):
    """(x, y, batch_x, batch_y), with flat axes, duplicates and empty clouds."""
    sizes = torch.tensor(draw(st.lists(st.tuples(SIZES, SIZES), min_size=1, max_size=3)))
    spans = torch.tensor(draw(st.lists(st.sampled_from([1, 3, 20]), min_size=1, max_size=6)))
    dtype, origin = draw(st.sampled_from([(torch.float32, -5), (torch.float32, 1e7), (torch.float64, 1e15)]))
    batches = [torch.repeat_interleave(each) for each in sizes.T]
    return *[((torch.rand(len(each), len(spans)) * spans).floor().to(dtype) + origin) for each in batches], *batches


def search(device, method, x, y, batch_x, batch_y, most, r=None):
    """Without y, no point is its own neighbour."""
    tensors = [None if each is None else each.to(device) for each in (x, y, batch_x, batch_y)]
    return C.neighbours(*tensors, most, r, y is None, None, True, False, method)[0].cpu()


@METHODS
@pytest.mark.sanitized
@settings(max_examples=40)
@given(clouds(), st.sampled_from([0, 1, 5, 32, 33, 65, 1000]))
def test_the_nearest_come_in_order_and_the_lower_id_wins_a_tie(device, method, clouds, k):
    x, _, batch, _ = clouds
    assert torch.equal(search(device, method, *clouds, k), nearest_pairs(squared_distances(*clouds), k))
    among_themselves = without_loops(squared_distances(x, x, batch, batch))
    assert torch.equal(search(device, method, x, None, batch, None, k), nearest_pairs(among_themselves, k))


@METHODS
@pytest.mark.sanitized
@settings(max_examples=40)
@given(clouds(), st.sampled_from([0, 1e-30, 1, 2.5, 5, math.inf]), st.sampled_from([1, 32, 64, 70, 1000]))
def test_a_radius_keeps_the_lowest_ids_strictly_within_it(device, method, clouds, r, most):
    x, _, batch, _ = clouds
    assert torch.equal(search(device, method, *clouds, most, r), pairs_within(squared_distances(*clouds), r, most))
    among_themselves = without_loops(squared_distances(x, x, batch, batch))
    assert torch.equal(search(device, method, x, None, batch, None, most, r), pairs_within(among_themselves, r, most))


SHAPES = {
    "plain": lambda x: x,
    "far from the origin": lambda x: x + 1e4,
    "with outliers": lambda x: torch.cat([x, x[:3] * 1e12]),
    "whose squares overflow": lambda x: x * 1e30,
    "whose squares vanish": lambda x: x * 1e-30,
    "half": lambda x: (x * 1000).half(),
    "bfloat16": lambda x: x.bfloat16(),
    "integers": lambda x: (x * 100).long() + 2**40,
    "transposed": lambda x: x.T.contiguous().T,
}


@pytest.mark.parametrize("dimensions", [3, 64])
@pytest.mark.parametrize("shape", SHAPES)
def test_distances_are_those_of_float64(device, shape, dimensions):
    x = SHAPES[shape](torch.randn(300, dimensions))
    squares = without_loops(squared_distances(x, x))
    sources, targets = knn_graph(x.to(device), 9).cpu()
    expected = squares[tuple(nearest_pairs(squares, 9))]
    torch.testing.assert_close(squares[targets, sources], expected, rtol=2e-6, atol=0)


def test_queries_outside_the_cloud_find_its_nearest_side(device):
    x, y = torch.randint(12, (900, 3)).float(), torch.randint(-30, 40, (200, 3)).float()
    assert torch.equal(search(device, "cells", x, y, None, None, 6), nearest_pairs(squared_distances(x, y), 6))
    assert torch.equal(search(device, "cells", x, y, None, None, 99, 20), pairs_within(squared_distances(x, y), 20, 99))


def test_the_public_functions_lay_out_their_results_as_pyg_does(device):
    x, y = torch.randn(50, 3, dtype=torch.float64, device=device), torch.randn(20, 3, device=device)
    across, within = squared_distances(x, y), squared_distances(x, x)
    pairs = [
        (knn(x, y, 4), nearest_pairs(across, 4)),
        (nearest(y, x), nearest_pairs(across, 1)[1]),
        (radius(x, y, 2.0, max_num_neighbors=5), pairs_within(across, 2.0, 5)),
        (knn_graph(x, 4), nearest_pairs(without_loops(within), 4).flip(0)),
        (knn_graph(x, 4, loop=True, flow="target_to_source"), nearest_pairs(within, 4)),
        (radius_graph(x, 9.0), pairs_within(without_loops(within), 9.0, 32).flip(0)),
        (radius_graph(x, 9.0, loop=True, max_num_neighbors=None), pairs_within(within, 9.0, None).flip(0)),
        (knn(x, y, 4, cosine=True), nearest_pairs(-torch.cosine_similarity(y[:, None], x[None], -1).cpu(), 4)),
    ]
    for found, expected in pairs:
        torch.testing.assert_close(found, expected.to(device))


@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
@pytest.mark.parametrize(
    "find",
    [
        lambda x, **more: knn_graph(x, 5, loop=True, **more),
        lambda x, **more: radius_graph(x, 0.3, **more),
        lambda x, **more: radius_graph(x, 0.7, cell=[1, 1, 0.3], **more),
    ],
)
def test_edges_come_with_their_graph(device, find, flow):
    x = torch.rand(60, 3, device=device, requires_grad=True)
    edge_index, is_reversed = find(x, flow=flow), flow == "target_to_source"
    graph = C.cached_graph(edge_index, ((60, 60), is_reversed))
    assert torch.equal(edge_list(graph).long(), edge_index.flip(0) if is_reversed else edge_index)
    ours, theirs = gcnrt.nn.GCNConv(3, 4, flow=flow).to(device), torch_geometric.nn.GCNConv(3, 4, flow=flow).to(device)
    theirs.load_state_dict(ours.state_dict())
    for _ in range(2):
        results = [layer(x, edge_index) for layer in (ours, theirs)]
        torch.testing.assert_close(*[(y, *torch.autograd.grad(y.square().sum(), x)) for y in results])
        edge_index.data[0, :9] = 7


@pytest.mark.parametrize("pbc", [(True, True, True), (True, False, True), (False, False, False)])
def test_each_periodic_image_within_the_radius_is_an_edge(device, pbc):
    cells = torch.tensor([[[2.0, 0, 0], [0.7, 1.5, 0], [0.2, -0.4, 0.8]], [[3, 0, 0], [0, 3, 0], [0, 0, 3]]]).double()
    clouds = [(torch.rand(9, 3).double() * 2 - 0.5) @ cell for cell in cells]  # Some lie outside their cell.
    batch = torch.arange(18, device=device) // 9
    options = {"cell": cells, "pbc": pbc, "max_num_neighbors": None, "return_shifts": True}
    edge_index, shifts = radius_graph(torch.cat(clouds).to(device), 1.3, batch, **options)
    expected = [
        (neighbour + first, centre + first, *shift)
        for first, x, cell in zip((0, 9), clouds, cells, strict=True)
        for neighbour, centre, *shift in periodic_edges(x, 1.3, cell, pbc, 4)
    ]
    assert expected and sorted(map(tuple, torch.cat([edge_index.T, shifts], 1).tolist())) == sorted(expected)


def spoiled(x, value):
    return x.index_fill(0, torch.tensor([2], device=x.device), value)


REFUSALS = [
    (lambda x, batch: knn_graph(spoiled(x, math.nan), 2), r"x\[2\] has a NaN"),
    (lambda x, batch: radius(x, spoiled(x, math.inf), 1.0), r"y\[2\] has a NaN or an infinite"),
    (lambda x, batch: knn_graph(spoiled(x, 0), 2, cosine=True), r"x\[2\] .* zero"),
    (lambda x, batch: knn_graph(x.double() * 1e200, 2), "overflow"),
    (lambda x, batch: knn_graph(x, 2, batch.flip(0)), "batch must be sorted, but falls to 0 at place 3"),
    (lambda x, batch: radius_graph(x, 1.0, batch.flip(0), cell=2.0), "batch must be sorted"),
    (lambda x, batch: knn_graph(x, 2, batch - 1), "cannot be negative"),
    (lambda x, batch: knn_graph(x, 2, batch * 2**62), "below 100000000"),
    (lambda x, batch: knn_graph(x, 2, batch[1:]), "each of the 6 points"),
    (lambda x, batch: knn(x, x, 2, batch), "must both be given"),
    (lambda x, batch: knn(x, x[:, :2], 2), "x has 3 dimensions, but y has 2"),
    (lambda x, batch: knn_graph(batch + 2**60, 1), "subtract an origin"),
    (lambda x, batch: knn_graph(x, -1), "k is -1"),
    (lambda x, batch: knn_graph(x.repeat(10_000, 1), 50_000), "a graph has at most"),
    (lambda x, batch: knn_graph(x, 1, flow="up"), "flow is 'up'"),
    (lambda x, batch: radius_graph(x, math.nan), "r is nan"),
    (lambda x, batch: nearest(x, x, batch, batch * 0), "none in y"),
    (lambda x, batch: radius_graph(x, 1.0, cell=[1, 1, 0]), "independent"),
    (lambda x, batch: radius_graph(x, 1.0, cell=[1, 1]), r"cell has shape \[2\]"),
    (lambda x, batch: radius_graph(x, 1.0, batch * 2, cell=torch.eye(3).repeat(2, 1)), "batch has 3 clouds"),
    (lambda x, batch: radius_graph(x, 1.0, cell=1e-4), "images"),
]


@pytest.mark.parametrize(("call", "message"), REFUSALS, ids=[message for _, message in REFUSALS])
def test_bad_input_is_named(device, call, message):
    with pytest.raises(ValueError, match=message):
        call(torch.rand(6, 3, device=device), torch.arange(6, device=device) // 3)
