"""Tensor arguments reach a replay, however they are wrapped."""

from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F
from recording.twins import NODES, WIDTH, Twins, assert_close, random_edges

import gcnrt
from gcnrt.graph.identity import tally

Data, HeteroData = (getattr(pytest.importorskip("torch_geometric.data"), name) for name in ("Data", "HeteroData"))


def edges_without_loops(device):
    """Of two loops with different weights on one node, PyG on a GPU keeps either."""
    return random_edges(device, NODES // 2) * 2 + torch.arange(2, device=device).unsqueeze(1)


def on_batch(script):
    return lambda x, edges, weight=None: script.descend(script.model(x, edges, weight).square().mean())


class Dotted(dict):
    def __init__(self, **items):
        super().__init__(**items)
        self.__dict__ = self


def test_a_dict_that_serves_its_items_as_attributes_is_read_and_returned_afresh(device):
    batches = [Dotted(x=torch.full((3,), float(value), device=device)) for value in range(4)]
    step = gcnrt.capture(lambda batch: Dotted(doubled=2 * batch.x))
    results = [step(batch) for batch in batches * 2]
    assert_close([each.doubled for each in results], [2 * batch.x for batch in batches * 2])
    assert_close([each["doubled"] for each in results], [2 * batch.x for batch in batches * 2])
    assert step.replays > 3


def test_a_private_tensor_of_a_data_object_is_not_taken_for_anothers(device):
    x = torch.ones(3, device=device)
    first, second, step = Data(x=x), Data(x=x), gcnrt.capture(lambda data: data.x * data._gain)
    first._gain, second._gain = 2 * x, 3 * x
    for data in [first] * 4 + [second] * 4:
        assert_close(step(data), data._gain)
    assert step.replays == 4


def test_new_features_on_the_same_edges_keep_the_graph(device):
    twins, edges = Twins(device, on_batch), random_edges(device)
    twins(torch.randn(NODES, WIDTH, device=device), edges)
    misses = tally.misses
    for _ in range(5):
        twins(torch.randn(NODES, WIDTH, device=device), edges)
    assert (twins.captured.recordings, twins.captured.replays, tally.misses) == (1, 4, misses)


@pytest.mark.parametrize("weighted", [False, True])
def test_new_edges_on_each_call_share_one_recording(device, weighted):
    twins = Twins(device, on_batch)
    for _ in range(7):
        weight = torch.rand(160, device=device) if weighted else None
        twins(twins.ours.x, edges_without_loops(device), weight)
    assert (twins.captured.recordings, twins.captured.replays) == (1, 5)


def test_new_weights_on_the_same_edges_share_one_recording(device):
    twins, edges = Twins(device, on_batch), torch.stack([torch.arange(1, NODES), torch.arange(NODES - 1)]).to(device)
    for _ in range(6):
        twins(twins.ours.x, edges, torch.rand(NODES - 1, device=device))
    assert (twins.captured.recordings, twins.captured.replays) == (1, 4)


@pytest.mark.parametrize("in_place", [False, True])
def test_edges_that_begin_to_change_record_once_more(device, in_place):
    twins, edges = Twins(device, on_batch), random_edges(device)
    twins.run(4, twins.ours.x, edges)
    for _ in range(6):
        edges = edges.copy_(random_edges(device)) if in_place else random_edges(device)
        twins(twins.ours.x, edges)
    assert twins.captured.recordings == 2


def test_data_objects_are_copied_and_left_alone(device):
    twins = Twins(device, lambda s: lambda data: s.descend(F.cross_entropy(s.model(data.x, data.edge_index), data.y)))
    batches = [Data(torch.randn(NODES, WIDTH, device=device), random_edges(device), y=twins.ours.y) for _ in range(3)]
    originals = [batch.clone() for batch in batches]
    for batch in batches * 2:
        twins(batch)
    assert twins.captured.replays == 4
    assert_close([batch.to_dict() for batch in batches], [batch.to_dict() for batch in originals])


def test_nested_and_keyword_tensors_are_copied(device):
    step = gcnrt.capture(lambda parts, *, more: parts[0] + parts[1]["b"][0] * more)
    for _ in range(5):
        a, b, c = torch.randn(3, 4, device=device)
        assert_close(step([a, {"b": (b,)}], more=c), a + b * c)
    assert step.replays == 3


def test_each_shape_and_python_value_has_its_own_recording(device):
    step = gcnrt.capture(lambda x, factor: x * factor)
    for size, factor in [(3, 2), (4, 2), (3, 5)] * 4:
        x = torch.randn(size, device=device)
        assert_close(step(x, factor), x * factor)
    assert (step.recordings, step.replays) == (3, 6)


def test_a_write_to_an_argument_reaches_the_caller(device):
    step = gcnrt.capture(lambda x, alias: x.add_(1) + alias)
    tensors = [torch.zeros(2, device=device) for _ in range(6)]
    assert [step(x, x).tolist() for x in tensors] == [[2, 2]] * 6
    assert [x.tolist() for x in tensors] == [[1, 1]] * 6 and step.replays == 4


def test_a_graph_or_a_module_is_known_by_identity(device):
    x, edges = torch.randn(NODES, WIDTH, device=device), [random_edges(device) for _ in range(2)]
    graphs = [gcnrt.Graph(each, NODES) for each in edges]
    step = gcnrt.capture(lambda graph: gcnrt.aggregate(graph, x))
    for graph, (sources, targets) in list(zip(graphs, edges, strict=True)) * 4:
        assert_close(step(graph), torch.zeros_like(x).index_add(0, targets, x[sources]))
    assert step.recordings == 2


@pytest.mark.gpu
def test_a_bad_index_in_a_replay_is_raised_by_the_next_call():
    twins = Twins("cuda", on_batch)
    for _ in range(4):
        twins(twins.ours.x, random_edges("cuda"))
    twins.captured(twins.ours.x, random_edges("cuda") + NODES // 2)
    torch.cuda.synchronize()
    with pytest.raises(IndexError, match="out of range"):
        twins.captured(twins.ours.x, random_edges("cuda"))
    assert twins.captured(twins.ours.x, random_edges("cuda")).isfinite()


def test_heterogeneous_data_and_dataclasses_pass_through(device):
    @dataclass
    class Result:
        total: torch.Tensor

    step = gcnrt.capture(lambda data: Result(data["paper"].x - data["author"].x))
    for _ in range(5):
        papers, authors = torch.randn(2, 4, device=device)
        data = HeteroData(paper={"x": papers}, author={"x": authors})
        assert_close(step(data).total, papers - authors)
        assert data["paper"].x is papers
    assert step.replays == 3


def test_a_count_on_a_list_is_not_lost(device):
    class Log(list):
        calls = 0

    def step(log):
        log.calls += 1
        return 2 * x

    x, log, captured = torch.ones(3, device=device), Log(), gcnrt.capture(step)
    with pytest.warns(gcnrt.recording.CaptureWarning, match="calls"):
        for _ in range(6):
            captured(log)
    assert log.calls == 6
