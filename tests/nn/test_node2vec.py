"""Node2Vec's walks."""

import copy
from collections import Counter

import pytest
import torch
from scipy.stats import chisquare
from torch_geometric.utils import to_undirected

from gcnrt.nn import Node2Vec

# Having come from 0 to 1, a walk may go back, to 2, which is next to 0, or on to 3 or 4.
KITE = to_undirected(torch.tensor([[0, 0, 1, 1, 1], [1, 2, 2, 3, 4]]))


@pytest.mark.sanitized
@pytest.mark.parametrize(("p", "q"), [(1, 1), (0.25, 4), (4, 0.5), (2, 3)])
def test_steps_follow_p_and_q(device, p, q):
    walks = Node2Vec(KITE, 2, 3, 3, 12_000, p, q).pos_sample(torch.tensor([0], device=device))
    counts, chances = Counter(walks[walks[:, 1] == 1, 2].tolist()), torch.tensor([1 / p, 1, 1 / q, 1 / q]).double()
    assert chisquare([counts[each] for each in (0, 2, 3, 4)], chances / chances.sum() * counts.total()).pvalue > 1e-3
    assert chisquare([counts.total(), 12_000 - counts.total()]).pvalue > 1e-3


def test_a_step_is_exact_where_nearly_every_try_is_rejected(device):
    edge_index = torch.tensor([[0, 1, 1, 2], [1, 2, 3, 0]])  # No way back, which would have nearly all the weight.
    walks = Node2Vec(edge_index, 2, 3, 3, 4000, p=1e-6, q=3).pos_sample(torch.tensor([0], device=device))
    assert chisquare(walks[:, 2].bincount()[2:].tolist(), [3000, 1000]).pvalue > 1e-3


def test_windows_are_in_pygs_order_and_a_walk_stays_at_a_dead_end(device):
    model = Node2Vec(torch.tensor([[0, 1, 2], [1, 2, 3]]), 2, walk_length=4, context_size=3)
    assert model.pos_sample(torch.tensor([0, 2], device=device)).tolist() == [
        [0, 1, 2],
        [2, 3, 3],
        [1, 2, 3],
        [3, 3, 3],
    ]
    with pytest.raises(IndexError, match="starts at node 4"):
        model.pos_sample(torch.tensor([0, 4], device=device))


def test_the_loader_gives_the_same_real_walks_on_any_device(device):
    edge_index = to_undirected(torch.stack([torch.arange(50).repeat(3), torch.randint(50, (150,))]))
    model, epochs = Node2Vec(edge_index, 8, 6, 2, 2, p=0.5, q=2), []
    for each in (device, "cpu"):
        torch.manual_seed(0)
        epochs.append(list(model.to(each).loader(batch_size=20, shuffle=True, num_workers=4)))
        model = copy.deepcopy(model)
    torch.testing.assert_close(*epochs, check_device=False)
    assert {tuple(pair) for walks, _ in epochs[0] for pair in walks.tolist()} <= set(
        map(tuple, edge_index.t().tolist())
    )
    assert {each.device.type for batch in epochs[0] for each in batch} == {device}
    assert model.loss(*epochs[1][0]).isfinite()


@pytest.mark.parametrize(("arguments", "message"), [({"p": 0}, "p is 0"), ({"context_size": 9}, "walk_length is 3")])
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        Node2Vec(KITE, 2, 3, **{"context_size": 2} | arguments)
