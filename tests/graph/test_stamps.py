"""A stamp changes exactly when a tensor does."""

import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import gcnrt
from gcnrt.graph import graph_of
from gcnrt.graph.cache import attach
from gcnrt.graph.identity import queue_stamps, stamp_of, stamps_of, witnessing
from gcnrt.ops.pooling import _sorted_counts, vouch_sorted

TYPES = [torch.bool, torch.uint8, torch.int16, torch.int32, torch.int64, torch.bfloat16, torch.float32, torch.float64]
VIEWS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.t(),
    "first columns": lambda x: x[:, :3],
    "one column": lambda x: x[:, 1],
    "unaligned": lambda x: x.flatten()[1:],
    "expanded": lambda x: x[1].expand(2, -1),
}


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_it_covers_every_value_of_a_view_and_no_other(device, dtype, view):
    base = torch.zeros(3, 7, dtype=dtype, device=device)
    before = stamp_of(view(base))
    for place in itertools.product(range(3), range(7)):
        base[place] = 1
        assert (stamp_of(view(base)) != before) == bool(view(base).any())
        base[place] = 0


def test_it_covers_every_part_of_a_large_tensor(device):
    x = torch.zeros(2_500_001 if device == "cpu" else 25_000_001, dtype=torch.int32, device=device)
    stamps = [stamp_of(x)]
    for place in [0, len(x) - 2, len(x) - 1, *torch.randint(len(x), (20,)).tolist()]:
        x[place] += 1
        stamps.append(stamp_of(x))
    assert len(set(stamps)) == len(stamps) and stamp_of(x.clone()) == stamps[-1]


def test_order_signs_shape_and_type_count(device):
    orders = torch.tensor([*itertools.permutations(range(6))], device=device)
    signs = torch.tensor([*itertools.product([1.0, -1.0], repeat=9)], dtype=torch.float64, device=device)
    square, zeros = torch.arange(4, device=device).view(2, 2), torch.zeros(4, device=device)
    others = [square, square.t(), square.flatten(), zeros, zeros.int(), zeros[:3], zeros[:0], zeros[0]]
    tensors = [*orders, *signs, *others]
    assert len(set(stamps_of(tensors))) == len(tensors)


def test_several_at_once_are_the_same_as_one_by_one(device):
    tensors = [torch.rand(size * 1500, device="cpu" if size == 40 else device) for size in range(50)]
    expected = [stamp_of(each) for each in tensors]
    assert stamps_of(tensors) == expected == [each.read() for each in queue_stamps(*tensors)]


def test_a_queued_stamp_is_of_the_contents_at_that_time(device):
    x, queued = torch.zeros(9, device=device), []
    for _ in range(1200):
        queued += queue_stamps(x.add_(1), x)[:1]
    assert [each.read() for each in queued] == [stamp_of(torch.full_like(x, step + 1)) for step in range(1200)]


def test_a_sparse_matrix_is_refused():
    with pytest.raises(ValueError, match="only a dense tensor"):
        stamp_of(torch.eye(2).to_sparse())


@pytest.mark.gpu
def test_threads_and_streams_get_their_own_stamps():
    tensors = [torch.rand(300_000, device="cuda") for _ in range(6)]
    expected, streams = stamps_of(tensors), [torch.cuda.Stream() for _ in range(3)]

    def stamps(number):
        with torch.cuda.stream(streams[number % 3]):
            return {stamp_of(tensors[number]) for _ in range(300)}

    with ThreadPoolExecutor(6) as pool:
        assert [*pool.map(stamps, range(6))] == [{each} for each in expected]


@pytest.mark.gpu
def test_a_stamp_follows_the_work_before_it_and_not_the_work_after():
    x = torch.zeros(100_000, device="cuda")
    expected = stamp_of(x.clone().add_(1))
    torch.cuda._sleep(10**8)
    (queued,) = queue_stamps(x.add_(1))
    torch.cuda._sleep(2 * 10**9)
    assert queued.read() == expected and not torch.cuda.current_stream().query()


FAILING_STREAM = """
import torch
from gcnrt.graph.identity import stamp_of

x, index = torch.zeros(4, device="cuda"), torch.tensor([9], device="cuda")
stamp_of(x)
x.index_select(0, index - 9)  # Loading a kernel would wait.
torch.cuda._sleep(10**9)
x.index_select(0, index)
stamp_of(x)
"""


@pytest.mark.gpu
def test_a_failed_stream_ends_the_wait_with_its_error():
    result = subprocess.run([sys.executable, "-c", FAILING_STREAM], capture_output=True, text=True, timeout=120)
    assert "CUDA error in gcnrt" in result.stderr


def test_a_recording_is_told_all_that_it_relies_on(device):
    edges, attached = torch.randint(4, (2, 2, 6), device=device).unbind()
    weight, batch = torch.rand(6, device=device), torch.arange(4, device=device)
    attach(attached, gcnrt.Graph(attached, 4))
    vouch_sorted(batch, 4)

    def look_up():
        graphs = graph_of(edges, (4, 4), weight), graph_of(attached, (4, 4))
        return *graphs, _sorted_counts.peek(batch, queue_stamps(batch), None)

    cached, tensors = look_up(), [edges, weight, attached, batch]
    with witnessing(lambda: True, lambda tensor: True, lambda tensor: 0) as witness:
        assert look_up() == look_up() == cached
    listed = [(id(tensor), stamp) for tensor, stamp in witness.tensors]
    assert listed == [*zip(map(id, tensors), stamps_of(tensors), strict=True)]


def test_a_recording_builds_afresh_from_what_is_not_constant(device):
    edges, weight = torch.randint(4, (2, 6), device=device), torch.ones(6, device=device)
    cached, graphs = graph_of(edges, (4, 4), weight), []
    with witnessing(lambda: True, lambda tensor: tensor is edges, lambda tensor: len(graphs)) as witness:
        for _ in range(2):
            weight.data.mul_(2)
            graph = graph_of(edges, (4, 4), weight)
            assert graph_of(edges, (4, 4), weight) is graph
            graphs.append(graph)
    assert [graph.edges()[1][0].item() for graph in graphs] == [2, 4]
    assert [tensor is edges for tensor, _ in witness.tensors] == [True]
    assert graphs[0]._structure is cached._structure
