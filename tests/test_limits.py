"""Sizes past 32 bits work, and sizes past the stated limits are refused."""

import gc

import pytest
import torch
from every_op import OPS, WIDTH, run, typed_graph
from reference import assert_near, random_edges

import gcnrt
from gcnrt import mx


def require_gpu_memory(gibibytes):
    gc.collect()
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < gibibytes * 2**30:
        pytest.skip(f"needs {gibibytes} GiB of free GPU memory")


@pytest.mark.parametrize("name", OPS)
@pytest.mark.parametrize(
    ("device", "nodes"), [("cpu", 1000), pytest.param("cuda", 2**31 // WIDTH + 1000, marks=pytest.mark.gpu)]
)
def test_a_small_graph_gives_the_same_numbers_at_both_ends_of_a_huge_one(name, device, nodes):
    if device == "cuda":
        require_gpu_memory(64)
    edges, x = random_edges(200, 200, 3000, "hubs").index, torch.randn(200, WIDTH).bfloat16()
    places = torch.cat([torch.arange(100), torch.arange(nodes - 100, nodes)]).to(device)
    spread = torch.zeros(nodes, WIDTH, dtype=x.dtype, device=device).index_put_((places,), x.to(device))
    results = run(name, typed_graph(places[edges.to(device)], nodes), spread)
    assert not any(each[100:-100].any() for each in results)
    assert_near([each[places] for each in results], run(name, typed_graph(edges, 200), x), 2**-5)


@pytest.mark.parametrize(
    ("device", "count"), [("cpu", 2**15), pytest.param("cuda", 2**30 + 2**27, marks=pytest.mark.gpu)]
)
def test_over_a_billion_edges(device, count):
    """Each node has an edge from each of the `degree` nodes that follow it on a ring."""
    if device == "cuda":
        require_gpu_memory(72)
    degree, nodes = 512, count // 512
    edges = torch.arange(nodes, dtype=torch.int32, device=device).repeat(2, degree)
    edges[0].view(degree, nodes).add_(torch.arange(1, degree + 1, device=device).view(-1, 1)).remainder_(nodes)
    graph, x = gcnrt.Graph(edges, nodes), torch.randint(8, (nodes, 4), device=device).float()
    del edges
    sums = sum(x.roll(-step, 0) for step in range(1, degree + 1))
    gradient = sum(x.roll(step, 0) for step in range(1, degree + 1))

    def with_gradient(function):
        leaf = x.clone().requires_grad_()
        y = function(leaf)
        return y, torch.autograd.grad(y, leaf, x)[0]

    for kernel in "auto", "sag", "spmm", "sag_push":
        ours = with_gradient(lambda x, kernel=kernel: gcnrt.aggregate(graph, x, kernel=kernel))
        torch.testing.assert_close(ours, (sums, gradient), rtol=0, atol=0)
    even = torch.zeros(nodes, 1, 4, device=device)
    attended = with_gradient(lambda x: gcnrt.attention(graph, even, even, x.unsqueeze(1)).squeeze(1))
    torch.testing.assert_close(attended, (sums / degree, gradient / degree))
    assert (gcnrt.aggregate(graph, x, reduce="max") == 7).all()
    assert gcnrt.edge_op(graph, "dot", x, x).flatten()[-nodes:].equal((x.roll(-degree, 0) * x).sum(1))
    torch.testing.assert_close(gcnrt.aggregate(graph.gcn_norm(False).optimize(4), x), sums / degree, rtol=1e-4, atol=0)


def repeated(*shape, dtype=torch.float32):
    """Of any size, in the memory of one element."""
    return torch.zeros((), dtype=dtype).expand(shape)


ONE_EDGE = torch.tensor([[0], [1]])
TOO_MANY, TOO_WIDE = 2_000_000_001, 2**20 + 1
REFUSED = {
    "nodes": lambda: gcnrt.Graph(ONE_EDGE, TOO_MANY),
    "edges": lambda: gcnrt.Graph(repeated(2, TOO_MANY, dtype=torch.long), 2),
    "width": lambda: gcnrt.aggregate(gcnrt.Graph(ONE_EDGE), repeated(2, TOO_WIDE)),
    "width of edge_op": lambda: gcnrt.edge_op(gcnrt.Graph(ONE_EDGE), "add", *[repeated(2, TOO_WIDE)] * 2),
    "width of attention": lambda: gcnrt.attention(gcnrt.Graph(ONE_EDGE), *[repeated(2, 1, TOO_WIDE)] * 3),
    "width of maxk": lambda: gcnrt.maxk(repeated(2, TOO_WIDE), 4),
    "pairs": lambda: gcnrt.edge_dot(repeated(2, 4), repeated(2, 4), repeated(2, TOO_MANY, dtype=torch.long)),
    "pooled nodes": lambda: gcnrt.nn.global_add_pool(repeated(TOO_MANY, 4), repeated(TOO_MANY, dtype=torch.long), 1),
    "typed rows": lambda: gcnrt.typed_linear(
        repeated(TOO_MANY, 4), repeated(2, 4, 4), repeated(TOO_MANY, dtype=torch.long)
    ),
    "quantised rows": lambda: mx.quantize(repeated(TOO_MANY, 4)),
}


@pytest.mark.parametrize("what", REFUSED)
def test_a_size_past_the_limit_is_named(what):
    with pytest.raises(ValueError, match=r"2,?000,?000,?001|1,?048,?577"):
        REFUSED[what]()
