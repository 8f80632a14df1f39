import pytest
import torch
from hypothesis import given
from reference import Edges, edges, random_edges

import gcnrt
from gcnrt._native import C
from gcnrt.graph.statistics import range_of_types


@given(edges())
def test_statistics_match_the_dense_matrix(device, given):
    matrix, stats = given.dense(), gcnrt.analyze(given.graph(device))
    degrees, square = matrix.sum(1), given.sources == given.targets
    assert (stats.nodes, stats.sources, stats.edges) == (given.targets, given.sources, given.count)
    assert (stats.max_degree, stats.empty_rows) == (degrees.max(), (degrees == 0).sum())
    assert stats.symmetric == (square and torch.equal(matrix, matrix.t()))
    assert stats.self_loops == (matrix.trace() if square else 0)
    assert stats.skew * stats.mean_degree == pytest.approx(degrees.std(correction=0).item(), abs=1e-4)
    assert all(
        sum(count for bin, count in stats.degree_histogram if bin <= top) == (degrees <= top).sum()
        for top, _ in stats.degree_histogram
    )


def test_a_batch_of_graphs_is_block_diagonal(device):
    stats = gcnrt.analyze(random_edges(4000, 4000, 40_000, "blocks").graph(device))
    assert (stats.kind, stats.blocks, stats.largest_block) == ("block-diagonal", 100, 40)
    assert stats.locality > 0.95


def test_random_edges_with_hubs_are_irregular(device):
    stats = gcnrt.analyze(random_edges(50_000, 50_000, 500_000, "hubs").graph(device))
    assert stats.kind == "irregular"
    assert stats.locality < 0.2


def test_planted_communities_are_found_behind_shuffled_ids(device):
    inside, between = random_edges(20_000, 20_000, 200_000, "blocks"), random_edges(20_000, 20_000, 20_000, seed=1)
    shuffled = Edges(torch.randperm(20_000)[torch.cat([inside.index, between.index], 1)], 20_000, 20_000)
    stats: C.GraphStats = shuffled.graph(device)._native().problem(64, torch.float32, True).graph
    assert stats.natural.share_beyond(200) > 0.85
    assert stats.by_community.share_beyond(200) < 0.2  # A tenth of the edges lie between communities.


def test_the_range_of_types_is_read_once(device):
    graph = gcnrt.Graph(torch.tensor([[0, 1], [1, 0]], device=device), edge_type=torch.tensor([5, 2], device=device))
    assert (range_of_types(graph, True), range_of_types(graph, False)) == ((2, 5), (0, -1))
    assert range_of_types(graph, True) is range_of_types(graph, True)
