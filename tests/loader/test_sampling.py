"""What the sampler draws: valid edges, numbered as PyG numbers them, and uniformly."""

import itertools
import math
from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from reference import edges, random_edges
from scipy.stats import chisquare
from torch_geometric.data import Data
from torch_geometric.utils import k_hop_subgraph

from gcnrt.loader import NeighborLoader
from gcnrt.sampler import population as sampling

LEAST_P_VALUE = 1e-3


def one_batch(edge_index, nodes, fanouts, seeds, device, seed=0, **options):
    data, generator = Data(edge_index=edge_index.to(device), num_nodes=nodes), torch.Generator().manual_seed(seed)
    (batch,) = NeighborLoader(data, fanouts, seeds, batch_size=len(seeds), generator=generator, **options)
    return batch.cpu()


def assert_valid(batch, edge_index, nodes, fanouts, seeds, replace):
    """Walks the hops again, taking only the choice of edges from the batch."""
    degrees, ids = torch.bincount(edge_index[1], minlength=nodes).tolist(), batch.e_id.tolist()
    assert torch.equal(batch.n_id[batch.edge_index], edge_index[:, batch.e_id].long())
    found, numbers, expected, node_counts, edge_counts = list(seeds), {}, [], [len(seeds)], []
    for number, node in enumerate(seeds):
        numbers.setdefault(node, number)
    sources = edge_index[0].tolist()
    for fanout in fanouts:
        known, before = len(found), len(expected)
        for target in range(known - node_counts[-1], known):
            degree = degrees[found[target]]
            count = degree if fanout == -1 else fanout if replace and degree else min(degree, fanout)
            own = ids[len(expected) : len(expected) + count]
            assert len(own) == count and (len(set(own)) == count or (replace and fanout != -1))
            for edge in own:
                if numbers.setdefault(sources[edge], len(found)) == len(found):
                    found.append(sources[edge])
                expected.append([numbers[sources[edge]], target])
        node_counts.append(len(found) - known)
        edge_counts.append(len(expected) - before)
    assert batch.n_id.tolist() == found and batch.edge_index.t().tolist() == expected
    assert (batch.num_sampled_nodes, batch.num_sampled_edges) == (node_counts, edge_counts)


@pytest.mark.sanitized
@pytest.mark.parametrize("most_uncounted", [0, 100, 1 << 22])
@given(edges(square=True), st.lists(st.integers(-1, 6), max_size=3), st.booleans(), st.data())
def test_a_sample_is_valid(device, monkeypatch, most_uncounted, graph, fanouts, replace, data):
    monkeypatch.setitem(sampling.MOST_UNCOUNTED, device, most_uncounted)
    nodes = max(graph.sources, 1)
    seeds = data.draw(st.lists(st.integers(0, nodes - 1), min_size=1, max_size=12))
    batch = one_batch(graph.index, nodes, fanouts, seeds, device, replace=replace)
    assert_valid(batch, graph.index, nodes, fanouts, seeds, replace)


@pytest.mark.parametrize("replace", [False, True])
def test_a_large_sample_is_valid_and_the_same_on_any_device_and_threads(device, replace):
    graph, seeds, fanouts = random_edges(30_000, 30_000, 400_000, "hubs"), [15_000, *range(500)], [100, 5, 2]
    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(3)
        batch = one_batch(graph.index, 30_000, fanouts, seeds, device, replace=replace)
        torch.set_num_threads(1)
        alone = one_batch(graph.index, 30_000, fanouts, seeds, "cpu", replace=replace)
    finally:
        torch.set_num_threads(threads)
    assert_valid(batch, graph.index, 30_000, fanouts, seeds, replace)
    assert torch.equal(batch.e_id, alone.e_id)


def test_all_neighbours_are_pygs_k_hop_subgraph(device):
    graph, seeds = random_edges(400, 400, 1200), [3, 7]
    batch = one_batch(graph.index, 400, [-1, -1, -1], seeds, device)
    nodes, _, _, kept = k_hop_subgraph(seeds, 3, graph.index, num_nodes=400, directed=True)
    assert torch.equal(batch.n_id.sort().values, nodes) and torch.equal(batch.e_id.sort().values, kept.nonzero()[:, 0])


def draws(degree, fanout, rows, device, replace=False, seed=0):
    """[rows, fanout]: which of their edges many rows of one degree drew."""
    edge_index = torch.stack([torch.arange(degree).repeat(rows), torch.arange(rows).repeat_interleave(degree)])
    batch = one_batch(edge_index, max(rows, degree), [fanout], range(rows), device, seed, replace=replace)
    return batch.e_id.view(rows, fanout) % degree


def assert_uniform(outcomes, possible):
    counts = Counter(outcomes)
    assert len(counts) == possible
    assert chisquare(list(counts.values())).pvalue > LEAST_P_VALUE


@pytest.mark.parametrize(("degree", "fanout"), [(2, 1), (7, 3), (10, 8), (40, 2), (40, 38)])
def test_every_set_of_neighbours_is_equally_likely(device, degree, fanout):
    sets = map(frozenset, draws(degree, fanout, 16_000, device).tolist())
    assert_uniform(sets, math.comb(degree, fanout))


def test_with_replacement_every_sequence_is_equally_likely(device):
    assert_uniform(map(tuple, draws(5, 3, 10_000, device, replace=True).tolist()), 5**3)


def test_rows_and_seeds_draw_independently(device):
    first, second = (draws(6, 1, 10_000, device, seed=seed).flatten().tolist() for seed in (0, 1))
    assert_uniform(zip(first, second, strict=True), 36)
    assert_uniform(zip(first[::2], first[1::2], strict=True), 36)


def test_batches_and_epochs_draw_independently(device):
    star = Data(edge_index=torch.tensor([[1, 2, 3], [0, 0, 0]], device=device), num_nodes=4)
    loader = NeighborLoader(star, [1], [0] * 100, batch_size=50)
    picks = [[batch.e_id.tolist() for batch in loader] for _ in range(20)]
    assert_uniform(itertools.chain(*(zip(*epoch, strict=True) for epoch in picks)), 9)
    pairs = (zip(early[0], late[0], strict=True) for early, late in zip(picks[::2], picks[1::2], strict=True))
    assert_uniform(itertools.chain(*pairs), 9)
