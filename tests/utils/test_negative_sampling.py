"""negative_sampling keeps PyG's guarantees, and gives as many pairs as are asked for."""

import itertools
from collections import Counter

import numpy as np
import pytest
import torch
import torch_geometric.utils
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.checkpoint import checkpoint
from torch_geometric import EdgeIndex

from gcnrt.utils import negative_sampling


def as_pairs(edge_index):
    return [tuple(pair) for pair in edge_index.t().tolist()]


def candidates(edge_index, num_nodes, undirected=False):
    real = set(as_pairs(edge_index))
    if isinstance(num_nodes, tuple):
        return set(itertools.product(*map(range, num_nodes))) - real
    return set(itertools.permutations(range(num_nodes), 2)) - real - {pair[::-1] for pair in real if undirected}


def random_edges(num_nodes, count, device):
    sizes = num_nodes if isinstance(num_nodes, tuple) else (num_nodes, num_nodes)
    return torch.stack([torch.randint(size, (count,)) for size in sizes]).to(device)


@settings(max_examples=80)
@given(
    st.integers(1, 30) | st.tuples(st.integers(1, 30), st.integers(1, 30)),
    st.integers(0, 60),
    st.none() | st.integers(0, 90),
    st.booleans(),
    st.sampled_from(["sparse", "dense"]),
    st.sampled_from([torch.int64, torch.int32]),
)
def test_the_pairs_are_distinct_candidates_and_as_many_as_can_be(
    device, num_nodes, edges, wanted, undirected, method, dtype
):
    edge_index = random_edges(num_nodes, edges, device).to(dtype)
    found = negative_sampling(edge_index, num_nodes, wanted, method, undirected)
    pairs, allowed = as_pairs(found), candidates(edge_index, num_nodes, undirected)
    wanted = edges if wanted is None else wanted
    if undirected and not isinstance(num_nodes, tuple):
        wanted, half = wanted // 2 * 2, len(pairs) // 2
        assert pairs[half:] == [pair[::-1] for pair in pairs[:half]] and all(a < b for a, b in pairs[:half])
    assert len(set(pairs)) == len(pairs) == min(wanted, len(allowed)) and set(pairs) <= allowed
    assert (found.dtype, found.device.type, found.is_contiguous()) == (torch.int64, device, True)


@pytest.mark.parametrize("num_nodes", [None, 7, (6, 7)])
@pytest.mark.parametrize("undirected", [False, True])
def test_asked_for_all_it_gives_pygs_pairs(device, num_nodes, undirected):
    edge_index = torch_geometric.utils.to_undirected(random_edges(6, 6, device))
    arguments = edge_index, num_nodes, 1000, "dense", undirected
    assert set(as_pairs(negative_sampling(*arguments))) == set(
        as_pairs(torch_geometric.utils.negative_sampling(*arguments))
    )


@pytest.mark.parametrize(("num_nodes", "undirected"), [(7, False), (7, True), ((5, 8), False)])
@pytest.mark.parametrize("wanted", [2, 12], ids=["by rejection", "from a list"])
def test_every_candidate_is_as_likely_to_come_first_or_last(num_nodes, undirected, wanted):
    edge_index, draws = random_edges(num_nodes, 4, "cpu"), 600
    samples = [as_pairs(negative_sampling(edge_index, num_nodes, wanted, "sparse", undirected)) for _ in range(draws)]
    allowed = {pair for pair in candidates(edge_index, num_nodes, undirected) if not undirected or pair[0] < pair[1]}
    for place in (0, wanted // 2 - 1 if undirected else -1):
        seen, mean = Counter(sample[place] for sample in samples), draws / len(allowed)
        assert set(seen) == allowed
        assert sum((count - mean) ** 2 / mean for count in seen.values()) < len(allowed) + 4 * (2 * len(allowed)) ** 0.5


def test_low_ids_of_a_large_graph_are_not_favoured(device):
    nodes = int(2**32 / 16.5)  # 32 random bits would give the lower half 17 chances for the upper half's 16.
    found = negative_sampling(random_edges(nodes, 1, device), nodes, 100_000)
    assert abs((found < nodes // 2).double().mean() - 0.5) < 0.005


@pytest.mark.parametrize("num_nodes", [3 * 10**9, 2**32, 10**12, (10**10, 10**11)])
@pytest.mark.parametrize("undirected", [False, True])
def test_billions_of_nodes_do_not_overflow(device, num_nodes, undirected):
    found = negative_sampling(random_edges(num_nodes, 50, device), num_nodes, 1000, "dense", undirected)
    shares = found.cpu() / torch.tensor(num_nodes, dtype=torch.float64).view(-1, 1)
    assert len(set(as_pairs(found))) == 1000 and 0 <= shares.min() and shares.max() < 1
    assert ((shares.mean(1) - 0.5).abs() < 0.05).all()


def test_a_nearly_complete_graph_gives_its_few_missing_edges(device):
    every = (~torch.eye(300, dtype=torch.bool, device=device)).nonzero()[torch.randperm(300 * 299)].t()
    assert set(as_pairs(negative_sampling(every[:, 5:], 300))) == set(as_pairs(every[:, :5]))
    assert negative_sampling(every, 300).shape == (2, 0)


@pytest.mark.parametrize("undirected", [False, True])
def test_the_most_crowded_graph_that_is_drawn_from_gives_enough(device, undirected):
    edge_index = random_edges(20, 38, device)
    for _ in range(100):
        pairs = as_pairs(negative_sampling(edge_index, 20, 40, force_undirected=undirected))
        assert len(set(pairs)) == len(pairs) == 40 and set(pairs) <= candidates(edge_index, 20)


@pytest.mark.parametrize(("wanted", "count"), [(0.5, 5), (1.99, 19), (np.int64(3), 3), (np.float64(2), 20), (0, 0)])
def test_a_float_multiplies_the_number_of_edges(device, wanted, count):
    assert negative_sampling(random_edges(30, 10, device), np.int64(30), wanted).shape == (2, count)


@pytest.mark.parametrize("num_nodes", [None, 0, 1, (0, 3), (3, 0)])
def test_a_graph_without_candidates_gives_none(device, num_nodes):
    assert negative_sampling(torch.empty(2, 0, dtype=torch.int64, device=device), num_nodes, 4).shape == (2, 0)


def test_an_edge_index_tells_its_number_of_nodes(device):
    edge_index = EdgeIndex([[0], [1]], sparse_size=(3, 3), device=device)
    assert set(as_pairs(negative_sampling(edge_index, num_neg_samples=9))) == candidates(edge_index.as_tensor(), 3)


def test_torchs_seed_decides_and_the_edges_are_left_alone(device):
    edge_index = random_edges(50, 40, device)
    before, found = edge_index.clone(), []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        found.append(as_pairs(negative_sampling(edge_index, 50)))
    assert found[0] == found[1] != found[2] and torch.equal(edge_index, before)


@pytest.mark.parametrize(
    ("edges", "arguments", "error", "message"),
    [
        ([[0, 1], [1, 3]], (3,), IndexError, r"edge_index\[1, 1\] is 3, but there are 3 nodes. Are the ids counted"),
        ([[0, -1], [1, 2]], (), IndexError, r"edge_index\[0, 1\] is -1"),
        ([[0, 4], [1, 4]], ((2, 5),), IndexError, "is 4, but there are 2 sources"),
        ([[0], [1]], (-3,), ValueError, "num_nodes holds -3"),
        ([[0], [1]], (3, -1), ValueError, "num_neg_samples"),
        ([[0], [1]], (3, "2"), TypeError, "num_neg_samples"),
        ([[0], [1]], (3, 1, "quick"), AssertionError, "method is 'quick'"),
        ([[0.0], [1.0]], (), ValueError, "int64"),
    ],
)
def test_bad_input_is_named(device, edges, arguments, error, message):
    with pytest.raises(error, match=message):
        negative_sampling(torch.tensor(edges, device=device), *arguments)


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager_decomp_partition")


def scores(z, edge_index, *arguments):
    sources, targets = negative_sampling(edge_index, *arguments)
    return (z[sources] * z[targets]).sum(1).sigmoid().mean()


@pytest.mark.parametrize(
    "loss",
    [
        lambda z, edges: scores(z, edges) - 2 * scores(z, edges),
        lambda z, edges: scores(z, edges, len(z), edges.shape[1], "sparse", True),
        lambda z, edges: scores(z, edges, (len(z), len(z)), 1.5),
    ],
    ids=["twice", "undirected", "bipartite ratio"],
)
def test_compiled_it_draws_what_it_draws_eagerly(device, loss):
    functions = loss, compiled(loss)
    for nodes, edges in (30, 40), (50, 21):
        z, edge_index = torch.randn(nodes, 3, device=device, requires_grad=True), random_edges(nodes, edges, device)
        found = []
        for function in functions:
            torch.manual_seed(1)
            found.append([y := function(z, edge_index), *torch.autograd.grad(y, z)])
        torch.testing.assert_close(*found)


def test_a_compiled_checkpoint_draws_the_same_pairs_again(device):
    """On a GPU torch gives it a generator of its own. A sum of products is half of its gradient times its input."""

    def products(z, edge_index):
        sources, targets = negative_sampling(edge_index)
        return (z[sources] * z[targets]).sum()

    z, edge_index = torch.randn(30, 3, device=device).double().requires_grad_(), random_edges(30, 40, device)
    y = compiled(lambda *args: checkpoint(products, *args, use_reentrant=False))(z, edge_index)
    torch.testing.assert_close((torch.autograd.grad(y, z)[0] * z).sum(), 2 * y)
