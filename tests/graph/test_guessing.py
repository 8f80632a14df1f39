"""A layer runs on a cached graph before it is checked, and nobody can tell."""

import pytest
import torch
import torch_geometric.nn as pyg
from torch.utils.checkpoint import checkpoint
from torch_geometric.data import Data

import gcnrt
from gcnrt._native import C
from gcnrt.graph import graph_of
from gcnrt.loader import NeighborLoader

NODES = 10
CALLS_BEFORE_GUESSING = 9  # At most: it is that many after something was found stale.


class Settled:
    """A layer whose edges and weights have been found unchanged often enough to be guessed."""

    def __init__(self, device):
        self.ours, self.theirs = gcnrt.nn.GCNConv(4, 3).to(device), pyg.GCNConv(4, 3).to(device)
        self.ours.load_state_dict(self.theirs.state_dict())
        self.x, self.weight = torch.randn(NODES, 4, device=device), torch.rand(30, device=device)
        self.edges = torch.stack([torch.arange(30) % 5, torch.randint(5, NODES, (30,))]).to(device)
        for _ in range(CALLS_BEFORE_GUESSING):
            self.run(self.ours)

    def run(self, layer):
        return layer(self.x, self.edges, self.weight)

    def assert_as_pyg(self, y):
        results = (y, self.ours), (self.run(self.theirs), self.theirs)
        torch.testing.assert_close(*((y, torch.autograd.grad(y.square().sum(), f.lin.weight)) for y, f in results))


def test_a_call_is_repeated_only_after_a_wrong_guess(device):
    edges, seen = Settled(device).edges, []

    def look_up():
        seen.append(graph_of(edges, (NODES, NODES)))
        return seen[-1]

    first = C.ahead_of_checks(look_up)
    edges.data[0, 0] += 1
    second = C.ahead_of_checks(look_up)
    edges.data[0, 0] += 1
    third = C.ahead_of_checks(look_up)
    assert seen == [first, first, second, third] and len({first, second, third}) == 3


def test_a_new_tensor_is_guessed_from_its_second_use(device):
    edges, seen = Settled(device).edges.clone(), []
    first = graph_of(edges, (NODES, NODES))
    edges.data[0, 0] += 1
    C.ahead_of_checks(lambda: seen.append(graph_of(edges, (NODES, NODES))))
    assert [graph is first for graph in seen] == [True, False]


def test_a_slice_of_a_sample_is_guessed_from_its_first_use(device):
    data = Data(edge_index=Settled(device).edges, num_nodes=NODES)
    batch, seen = next(iter(NeighborLoader(data, [2, 2], torch.tensor([5])))), []
    first_hop, counts = batch.num_sampled_edges[0], (batch.num_nodes, 1)
    sampled = batch.edge_index[:, :first_hop].clone()
    batch.edge_index.data[0, 0] = 0
    C.ahead_of_checks(lambda: seen.append(graph_of(batch.edge_index[:, :first_hop], counts).edges()[0].tolist()))
    assert seen == [sampled.tolist(), batch.edge_index[:, :first_hop].tolist()] and seen[0] != seen[1]


def test_of_calls_whose_edges_keep_changing_only_the_first_is_repeated(device):
    settled, runs = Settled(device).edges, []
    for _ in range(27):
        edges = settled.clone()
        graph_of(edges, (NODES, NODES))
        edges.data[0, 0] += 1
        C.ahead_of_checks(lambda edges: runs.append(graph_of(edges, (NODES, NODES))), edges)
    assert len(runs) == 27 + 1


def test_an_interrupt_is_not_taken_for_a_wrong_guess(device):
    edges, runs = Settled(device).edges, []
    edges.data[0, 0] += 1

    def interrupted():
        runs.append(graph_of(edges, (NODES, NODES)))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        C.ahead_of_checks(interrupted)
    assert len(runs) == 1 and torch.equal(graph_of(edges, (NODES, NODES)).edges()[0], edges)


@pytest.mark.parametrize("changed", ["edges", "weight", "length"])
def test_results_and_gradients_follow_a_write(device, changed):
    s = Settled(device)
    if changed == "length":  # The stale graph then refuses the weights.
        s.edges.data, s.weight = s.edges[:, :20].clone(), s.weight[:20]
    else:
        getattr(s, changed).data.copy_(getattr(s, changed).flip(0))
    s.assert_as_pyg(s.run(s.ours))


@pytest.mark.parametrize("options", [{}, {"residual": True}, {"dropout": 0.5}], ids=str)
def test_attention_follows_a_write_and_draws_once(device, options):
    s, layer = Settled(device), gcnrt.nn.GATConv(4, 3, heads=2, **options).to(device)
    layer(s.x, s.edges)
    s.edges.data[0] = s.edges[0].flip(0)
    found = []
    for edges in s.edges, gcnrt.Graph(s.edges, NODES):
        torch.manual_seed(1)
        found.append([y := layer(s.x, edges), *torch.autograd.grad(y.square().sum(), layer.lin.weight)])
    torch.testing.assert_close(*found)


def test_bad_input_still_raises(device):
    s = Settled(device)
    with pytest.raises(ValueError, match="one value for each"):
        s.ours(s.x, s.edges, s.weight[:7])
    s.edges.data[0, 3] = NODES
    with pytest.raises(IndexError, match=r"edge_index\[0, 3\]"):
        s.run(s.ours)


def test_a_hook_fires_once(device):
    s, calls = Settled(device), []
    s.ours.lin.register_forward_hook(lambda *_: calls.append(1))
    s.weight.data.mul_(2)
    s.assert_as_pyg(s.run(s.ours))
    assert calls == [1]


def test_a_checkpoint_saves_the_same_tensors_both_times(device):
    s = Settled(device)
    s.weight.data.mul_(2)
    s.assert_as_pyg(checkpoint(s.run, s.ours, use_reentrant=False))


def test_a_new_matrix_is_not_cached_with_a_stale_pattern(device):
    s, rows = Settled(device), torch.arange(NODES + 1, device=device)
    columns = rows[:-1].roll(1)

    def matrix():
        return torch.sparse_csr_tensor(rows, columns, s.weight[:NODES], (NODES, NODES), check_invariants=True)

    for _ in range(CALLS_BEFORE_GUESSING):
        s.ours(s.x, matrix())
    columns.copy_(columns.roll(3))
    torch.testing.assert_close(s.ours(s.x, matrix()), s.theirs(s.x, matrix()))
