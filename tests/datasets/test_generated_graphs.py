"""Stand-ins, and the graph called "generated"."""

import pytest
import torch

from gcnrt.datasets import NAMED_GRAPHS, PAPER_GRAPHS, generated, load, stand_ins


def keys(data):
    return (data.edge_index[0] * data.num_nodes + data.edge_index[1]).sort().values


def test_the_papers_graphs_are_4_6_and_5_of_the_three_types():
    assert [NAMED_GRAPHS[name].graph_type for name in PAPER_GRAPHS] == ["I"] * 4 + ["II"] * 6 + ["III"] * 5


@pytest.mark.parametrize("name", PAPER_GRAPHS)
def test_a_stand_in_has_exactly_the_published_size_and_says_what_it_is(device, name):
    data, published = load(name + "~", device=device), NAMED_GRAPHS[name]
    assert (data.num_nodes, data.num_edges) == (published.nodes, published.edges)
    assert 0 <= data.edge_index.min() and data.edge_index.max() < data.num_nodes
    assert data.stand_in and data.name == name + "~" and "stand-in" in repr(data) and "stand-in" in data.notes[0]
    assert (data.x, data.y, data.published_widths) == (None, None, (published.features, published.classes))


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "edges"), [("Reddit~", 114_615_892), ("ogbn-products~", 123_718_280)])
def test_the_largest_stand_ins_have_their_size(name, edges):
    assert load(name, device="cuda").edge_index.shape == (2, edges)


@pytest.mark.parametrize("name", ["Pubmed~", "PROTEINS_full~"])
def test_a_stand_in_is_symmetric_without_repeats(name):
    forward = keys(load(name))
    assert torch.equal(forward, keys(load(name, reverse=True))) and (forward.diff() > 0).all()


@pytest.mark.parametrize("name", ["Pubmed~", "PROTEINS_full~"])
def test_a_seed_gives_one_graph_on_any_device_in_any_batches(device, monkeypatch, name):
    expected = load(name, seed=1).edge_index
    monkeypatch.setitem(stand_ins.DRAWS_AT_ONCE, device, 5000)
    assert torch.equal(load(name, seed=1, device=device).edge_index.cpu(), expected)
    assert not torch.equal(load(name, seed=2).edge_index, expected)


def test_type_ii_is_many_connected_graphs():
    from scipy.sparse import coo_array, csgraph

    data = load("PROTEINS_full~")
    matrix = coo_array((torch.ones(data.num_edges).numpy(), data.edge_index.numpy()), shape=(data.num_nodes,) * 2)
    assert csgraph.connected_components(matrix)[1].tolist() == data.batch.tolist()


def test_type_iii_has_hubs():
    degree = load("artist~").edge_index[1].bincount().float()
    assert degree.max() > 20 * degree.mean()


def test_generated_depends_on_its_seed_alone():
    state = torch.get_rng_state()
    assert torch.equal(generated(1).x, load("generated", seed=1).x) and not torch.equal(generated(1).x, generated(2).x)
    assert torch.equal(state, torch.get_rng_state())


def test_generated_is_learnt_far_better_with_its_edges_than_without():
    data = generated()

    def accuracy(x):  # of the nearest class mean
        means = torch.stack([x[data.train_mask & (data.y == c)].mean(0) for c in range(data.num_classes)])
        return (torch.cdist(x, means).argmin(1) == data.y)[data.test_mask].float().mean()

    def smooth(x):
        sources, targets = data.edge_index
        return x.index_add(0, targets, x[sources]) / (1 + targets.bincount()[:, None])

    assert accuracy(data.x) < 0.5 and accuracy(smooth(smooth(data.x))) > 0.85
