"""Graph work is found however it is written, and what only looks like it is left alone."""

import pytest
import torch
import torch.nn.functional as F
from compiler.models.comparing import EDGES, NODES, WIDTH, Function, assert_agree, details, graph, pair_of
from torch import nn
from torch_geometric.nn import aggr, global_max_pool, norm
from torch_geometric.utils import scatter, softmax


def spread(index, rows):
    return index.unsqueeze(1).expand(-1, rows.shape[1])


def in_place(rows, target, count):
    total = torch.zeros(count, WIDTH, dtype=rows.dtype, device=rows.device)
    total.index_add_(0, target, rows)
    return total


GATHERS = {
    "index": lambda x, ids: x[ids],
    "index with a slice": lambda x, ids: x[ids, :],
    "torch.index_select": lambda x, ids: torch.index_select(x, 0, ids),
    "gather": lambda x, ids: x.gather(0, spread(ids, x)),
    "embedding": lambda x, ids: F.embedding(ids, x),
    "columns": lambda x, ids: x.t()[:, ids].t(),
}
REDUCTIONS = {
    "scatter": lambda m, ids, x: scatter(m, ids, dim_size=len(x)),
    "mean": lambda m, ids, x: scatter(m, ids, dim_size=len(x), reduce="mean"),
    "max with ties at zero": lambda m, ids, x: scatter(m.relu(), ids, dim_size=len(x), reduce="max"),
    "min": lambda m, ids, x: scatter(m, ids, dim_size=len(x), reduce="min"),
    "index_add_": lambda m, ids, x: in_place(m, ids, len(x)),
    "index_add onto features": lambda m, ids, x: x.index_add(0, ids, m),
    "scatter_add with a repeated index": lambda m, ids, x: x.scatter_add(0, ids[:, None].repeat(1, WIDTH), m),
    "index_put": lambda m, ids, x: torch.zeros_like(x).index_put((ids,), m, accumulate=True),
    "scatter_reduce": lambda m, ids, x: torch.zeros_like(x).scatter_reduce(
        0, spread(ids, m), m, "mean", include_self=False
    ),
    "softmax": lambda m, ids, x: scatter(
        m * softmax(m.sum(1, keepdim=True), ids, num_nodes=len(x)), ids, dim_size=len(x)
    ),
}
# Each is close to one of those, and means something else.
OTHERS = {
    "a maximum that starts from features": lambda m, ids, x: x.scatter_reduce(0, spread(ids, m), m, "amax"),
    "a mean that counts its start": lambda m, ids, x: torch.zeros_like(x).scatter_reduce(0, spread(ids, m), m, "mean"),
    "a product": lambda m, ids, x: scatter(m, ids, dim_size=len(x), reduce="mul"),
    "a scaled sum": lambda m, ids, x: x.index_add(0, ids, m, alpha=2),
    "fewer columns": lambda m, ids, x: x.scatter_add(0, ids[:, None].expand(-1, 2), m[:, :2]),
    "another id for each column": lambda m, ids, x: x.scatter_add(0, (spread(ids, m) + (m > 0)) % len(x), m),
    "over 2": lambda m, ids, x: in_place(m, ids, len(x)) / scatter(torch.ones_like(m), ids, 0, len(x)).clamp(min=2),
    "a write through a view": lambda m, ids, x: (y := x * 1, y[:, :3].index_add_(0, ids, m[:, :3]))[0],
    "a later write": lambda m, ids, x: (y := x * 1, g := y[ids], y[0].zero_(), y.index_add(0, ids, g * m))[-1],
}


@pytest.mark.parametrize("name", GATHERS)
def test_a_gather(device, name):
    def body(self, x, edge_index):
        return in_place(self.linear(GATHERS[name](self.linear(x), edge_index[0])), edge_index[1], len(x))

    ours, theirs = pair_of(Function(body), device)
    assert_agree(ours, theirs, *graph(device)[:2])
    assert "Found messages" in details(ours) and "For each edge" not in details(ours)


@pytest.mark.parametrize("name", REDUCTIONS | OTHERS)
def test_a_reduction(device, name):
    def body(self, x, edge_index):
        source, target = edge_index
        return (REDUCTIONS | OTHERS)[name](self.linear(x[source]), target, self.linear(x))

    ours, theirs = pair_of(Function(body), device)
    assert_agree(ours, theirs, *graph(device)[:2])
    assert name in OTHERS or ("Found messages" in details(ours) and f"{8 * WIDTH} bytes" not in details(ours))


def mesh(self, x, edge_index, e):
    source, target = edge_index
    for _ in range(2):
        e = e + self.wide(torch.cat([e, x[source], x[target]], 1)).relu()
        x = x + scatter(e, target, dim_size=len(x))
    return x


@pytest.mark.parametrize("inductor", [False, True])
def test_a_concatenation_moves_to_the_nodes_on_graphs_of_any_size(device, inductor):
    ours, theirs = pair_of(Function(mesh), device, inductor=inductor)
    for sizes in [(NODES, EDGES), (9, 40), (30, 30), (WIDTH, 3 * WIDTH)]:
        assert_agree(ours, theirs, *graph(device, *sizes))
        assert "Found messages" in details(ours) and "bytes of cat" not in details(ours)


@pytest.mark.parametrize("inductor", [False, True])
def test_indexing_counts_negative_ids_from_the_end(device, inductor):
    body = lambda self, x, pairs: (self.linear(x)[pairs[0]] * x[pairs[1]]).sum(1)  # noqa: E731
    (ours, theirs), (x, pairs, _) = pair_of(Function(body), device, inductor=inductor), graph(device)
    assert_agree(ours, theirs, x, pairs - 5)
    assert "Found work on edges" in details(ours)
    with pytest.raises(IndexError):
        ours(x, pairs + 5)
    with pytest.raises(IndexError):
        ours(x, pairs - NODES - 1)


def edited_and_copied(ids):
    ids = ids.clone()
    ids[..., :9] = 0
    return ids.clone()


def copied_and_edited(ids):
    copy = (ids := ids + 0).clone()
    ids[..., :9] = 0
    return copy


@pytest.mark.parametrize("change", [edited_and_copied, copied_and_edited])
def test_a_copy_of_ids_is_not_taken_for_what_was_edited(device, change):
    def body(self, x, edge_index, ids):
        source, target = change(edge_index)
        x = self.linear(x)
        messages = self.wide(torch.cat([x[source], x[target], x[source]], 1))
        pools = [global_max_pool(x, each, 5) for each in (ids, change(ids))]
        return scatter(messages, target, dim_size=NODES), pools

    assert_agree(*pair_of(Function(body), device), *graph(device)[:2], torch.arange(NODES, device=device) // 5)


def test_a_few_pairs_do_not_move_work_to_many_nodes():
    body = lambda self, x, pairs: self.linear(x[pairs[0]]) * self.linear(x[pairs[1]])  # noqa: E731
    ours, theirs = pair_of(Function(body))
    assert_agree(ours, theirs, *graph(nodes=200, edges=10)[:2])
    assert "Found" not in details(ours)


def test_a_node_without_edges_spreads_no_nan(device):
    def body(self, x, edge_index):
        return in_place(self.linear(x[edge_index[0]]).tanh(), edge_index[1], len(x))

    (ours, theirs), (x, edge_index, _) = pair_of(Function(body), device), graph(device)
    x[3] = torch.nan
    assert_agree(ours, theirs, x, edge_index[:, edge_index[0] != 3])


def test_a_sum_of_embeddings_is_one_aggregation(device):
    tables = nn.ModuleList(nn.Embedding(rows, WIDTH) for rows in (3, 5, 4))
    model = Function(lambda self, ids: sum(table(ids[:, at]) for at, table in enumerate(self.tables)), tables=tables)
    (ours, theirs), ids = pair_of(model, device), torch.randint(3, (NODES, 3), device=device)
    assert_agree(ours, theirs, ids)
    assert "a sum of 3 embeddings" in details(ours)
    with pytest.raises(IndexError):  # It is a row of the joined tables, but not of its own.
        ours(ids.index_fill(1, ids.new_zeros(1), 3))


POOLS = {
    "pool": lambda: global_max_pool,
    "GraphNorm": lambda: norm.GraphNorm(WIDTH),
    "InstanceNorm": lambda: norm.InstanceNorm(WIDTH),
    "AttentionalAggregation": lambda: aggr.AttentionalAggregation(nn.Linear(WIDTH, 1)),
    "Set2Set": lambda: aggr.Set2Set(WIDTH, 2, num_layers=2),
}


@pytest.mark.parametrize("name", POOLS)
def test_work_on_each_graph_of_a_batch_needs_no_size(device, name):
    ours, theirs = pair_of(
        Function(lambda self, x, batch: self.pool(self.linear(x), batch), pool=POOLS[name]()), device
    )
    assert_agree(ours, theirs, graph(device)[0], torch.arange(NODES, device=device) // 5)
    assert "groups of rows" in details(ours)


def test_gemms_that_share_an_input_or_a_shape_are_joined(device):
    def body(self, x):
        towers = [net(part) for net, part in zip(self.towers, x.chunk(3, 1), strict=True)]
        unused = self.unused(x).argmax(1)  # Its weight must keep a gradient of None.
        return self.linear(x) * self.other(x).tanh() + torch.cat(towers, 1), unused

    parts = {"other": nn.Linear(WIDTH, WIDTH, bias=False), "unused": nn.Linear(WIDTH, 2)}
    ours, theirs = pair_of(Function(body, towers=nn.ModuleList(nn.Linear(2, 2) for _ in range(3)), **parts), device)
    assert_agree(ours, theirs, graph(device)[0])
    assert "Joined 2 GEMMs" in details(ours) and "Joined 3 GEMMs" in details(ours)
