"""Running out of GPU memory, at one allocation after another, spoils nothing."""

import contextlib
import gc

import pytest
import torch
from every_op import OPS, WIDTH, run, typed_graph
from reference import assert_near, random_edges

import gcnrt

pytestmark = pytest.mark.gpu
MIB = 2**20


@contextlib.contextmanager
def room_for(size):
    """Lets torch's allocator reserve only this many more bytes."""
    torch.cuda.empty_cache()
    total, reserved, plugs = torch.cuda.mem_get_info()[1], torch.cuda.memory_reserved(), []
    try:
        torch.cuda.set_per_process_memory_fraction(reserved / total)
        with contextlib.suppress(torch.OutOfMemoryError):
            while True:  # Fills the gaps in what is reserved already.
                plugs.append(torch.empty(4 * MIB, dtype=torch.uint8, device="cuda"))
        torch.cuda.set_per_process_memory_fraction((reserved + size) / total)
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize("name", OPS)
def test_a_graph_that_ran_out_of_memory_serves_once_there_is_enough(name):
    edges, x = random_edges(20_000, 20_000, 3_000_000, "blocks").index.cuda(), torch.randn(20_000, WIDTH, device="cuda")
    expected, graph = run(name, typed_graph(edges, len(x)), x), typed_graph(edges, len(x))
    gc.collect()
    failures, results = 0, None
    while results is None:
        with room_for(failures * 10 * MIB), contextlib.suppress(torch.OutOfMemoryError):
            results = run(name, graph, x)
        failures += results is None
        assert failures < 400
    assert failures > 0
    assert_near(results, expected, 1e-4)


def test_preparation_that_does_not_fit_is_skipped():
    edges, x = random_edges(20_000, 20_000, 30_000_000, "blocks").index.cuda(), torch.randn(20_000, 64, device="cuda")
    graph = gcnrt.Graph(edges, len(x))
    expected = run("sag", graph, x)
    del edges
    gc.collect()
    with room_for(44 * MIB):  # A third of any array with an entry for each edge.
        graph.optimize(64)
        for _ in range(50):
            assert_near(run("auto", graph, x), expected, 1e-4)
