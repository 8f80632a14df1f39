"""What several operators of a pass need is made once."""

import re

import torch
from compiler.models.comparing import NODES, WIDTH, Function, assert_agree, graph, outcome, pair_of
from torch import nn
from torch._inductor.utils import run_and_get_code
from torch_geometric.utils import scatter


def matrices_written(body, device):
    """How many buffers of x's size the forward pass of `body(module, x, edge_index)` allocates."""
    (ours, theirs), (x, edge_index, _) = pair_of(Function(body), device), graph(device)
    with torch.no_grad(), torch.compiler.config.patch(force_disable_caches=True):
        found, (code,) = run_and_get_code(ours, x, edge_index)
        torch.testing.assert_close(found, theirs(x, edge_index))
    return len(re.findall(rf"= empty_strided_\w+\(\({NODES}, {WIDTH}\)", code))


def test_a_result_that_two_operators_read_is_written_once(device, real_inductor):
    def body(self, x, edge_index):
        h, (row, column) = x + 1, edge_index
        return scatter(h[row], column, dim_size=len(x)), scatter(h[column], row, dim_size=len(x))

    assert matrices_written(body, device) == 1


def test_a_result_of_one_matrix_and_many_vectors_is_not_written(device, real_inductor):
    def body(self, x, edge_index):
        a, b, c, d = self.linear.weight[:4]
        h = (x * a + b) * c + d
        return (h * h.sum(0)).sum(1)

    assert matrices_written(body, device) == 0


def test_a_backward_pass_groups_the_types_of_edges_once(device, generating):
    def body(self, x, edge_index, types):
        for table in self.tables:
            x = scatter((x[edge_index[0]] + table(types)).relu(), edge_index[1], dim_size=len(x))
        return x

    x, edge_index, _ = graph(device)
    tables = nn.ModuleList(nn.Embedding(4, WIDTH) for _ in range(3))
    (ours, theirs), args = pair_of(Function(body, tables=tables), device), (x, edge_index, edge_index.sum(0) % 4)
    assert_agree(ours, theirs, *args)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as trace:
        outcome(ours, *args)
    names = [event.name for event in trace.events()]
    assert [names.count(each) for each in ("gcnrt_compiler::group", "gcnrt_compiler::pool_groups")] == [1, 3]
