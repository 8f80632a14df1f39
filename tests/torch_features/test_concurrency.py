"""Threads, side streams and CUDA graphs that the user records."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch_features.cases import FEW_CASES, assert_close, batch, models, outcome

import gcnrt

THREADS = 4
SLOW_CYCLES = 50_000_000  # Tens of milliseconds: long enough for the host to run ahead.


@pytest.mark.parametrize("prebuilt", [False, True])
@pytest.mark.parametrize("case", FEW_CASES)
def test_threads_share_a_new_graph(device, case, prebuilt):
    ours, theirs = models(case, device)
    x, edges, weight = batch(device, 300, 3000)
    given, start = gcnrt.Graph(edges, len(x)) if prebuilt else edges, threading.Barrier(THREADS)

    def work(scale):
        start.wait()
        with torch.cuda.stream(torch.cuda.Stream() if device == "cuda" else None):
            results = [outcome(ours, x * scale, given, weight) for _ in range(10)]
            x[0, 0].item()  # Waits for this thread's stream.
        return results

    expected = [[outcome(theirs, x * scale, edges, weight)] * 10 for scale in (1, -1, 0.5, -0.5)]
    x[0, 0].item()
    with ThreadPoolExecutor(THREADS) as pool:
        assert_close(list(pool.map(work, (1, -1, 0.5, -0.5))), expected)


def test_threads_may_replace_and_drop_edges_at_will(device):
    ours, theirs = models("GCNConv weighted", device)
    batches = [batch(device) for _ in range(40)]
    with ThreadPoolExecutor(THREADS) as pool:
        results = list(pool.map(lambda inputs: ours(*(each.clone() for each in inputs)), batches))
    assert_close(results, [theirs(*inputs) for inputs in batches])


@pytest.mark.gpu
@pytest.mark.parametrize("case", FEW_CASES)
def test_a_side_stream_sees_its_own_earlier_work(case):
    (ours, theirs), inputs = models(case, "cuda"), batch("cuda")
    expected, buffers, side = outcome(theirs, *inputs), [torch.zeros_like(each) for each in inputs], torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        for tensors in (slice(None), slice(1)):  # The second round builds no graph, so nothing in it synchronises.
            buffers[0].zero_()
            torch.cuda._sleep(SLOW_CYCLES)
            torch._foreach_copy_(buffers[tensors], inputs[tensors])
            assert_close(outcome(ours, *buffers), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("kernel", ["sag", "spmm"])
def test_a_plan_made_on_a_busy_stream_is_awaited_by_another(kernel):
    x, edges, _ = batch("cuda", 300, 3000)
    graph, expected = gcnrt.Graph(edges, len(x)), models("sum", "cuda")[1](x, edges)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(SLOW_CYCLES)
        gcnrt.aggregate(graph, x, kernel=kernel)
    with torch.cuda.stream(torch.cuda.Stream()):
        assert_close(gcnrt.aggregate(graph, x, kernel=kernel), expected)


def recorded(run):
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        run()
    with torch.cuda.graph(graph):
        result = run()
    return graph, result


@pytest.mark.gpu
@pytest.mark.parametrize("case", FEW_CASES)
def test_a_users_cuda_graph_follows_new_edges(case):
    (ours, theirs), buffers = models(case, "cuda"), batch("cuda")
    graph, result = recorded(lambda: outcome(ours, *buffers))
    assert_close(outcome(ours, *buffers), outcome(theirs, *buffers))  # Nothing that is not yet computed was cached.
    for _ in range(3):
        torch._foreach_copy_(buffers, batch("cuda"))
        graph.replay()
        assert_close(result, outcome(theirs, *buffers))


@pytest.mark.gpu
@pytest.mark.parametrize("case", FEW_CASES)
def test_a_users_cuda_graph_skips_a_bad_index_and_the_next_call_raises(case):
    (ours, theirs), (x, edges, weight) = models(case, "cuda"), batch("cuda")
    graph, _ = recorded(lambda: outcome(ours, x, edges, weight, learn_weight=True))
    good = edges.clone()
    edges[0, 3], edges[1, 7] = 1 << 30, -1
    graph.replay()
    torch.cuda.synchronize()
    with pytest.raises(IndexError, match="replayed CUDA graph"):
        ours(x, good, weight)
    assert_close(ours(x, good, weight), theirs(x, good, weight))
