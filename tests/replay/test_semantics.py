"""A script cannot tell a replayed model from one that is not. The tests share one, to compile it once."""

import copy
import functools
import threading

import pytest
import torch
import torch.nn.functional as F
from replay.pairs import WIDTH, Pair, batch, descend
from torch import nn
from torch_geometric.nn import global_mean_pool
from torch_geometric.utils import scatter

import gcnrt
from gcnrt.replay import cuda, pools, replayer


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(5, WIDTH) for _ in range(2))
        self.norm, self.head = nn.BatchNorm1d(WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, data):
        x = data.x + (self.tables[0](data.kinds[:, 0]) + self.tables[1](data.kinds[:, 1]))
        source, target = data.edge_index
        x = self.norm(scatter(x[source], target, dim_size=x.size(0)))
        return x, F.mse_loss(self.head(global_mean_pool(x, data.batch)), data.y), x.size(0) + 1


@functools.cache
def shared_pair(device):
    return Pair(Net(), device)


@pytest.fixture
def pair(device, monkeypatch):
    """It has a recording. The test must end with a replay."""
    monkeypatch.setattr(replayer, "MOST_MADE", 1000)
    pair = shared_pair(device)
    pair.ours.load_state_dict(pair.theirs.state_dict())
    pair.train(pair.batches(4, 60) + pair.batches(2, 40))
    return pair


def replays(pair, script):
    before = pair.replayer.replays
    pair.agree(script)
    return pair.replayer.replays - before


def test_batches_of_many_sizes_share_a_recording(pair):
    before = pair.replayer.recordings, pair.replayer.replays
    pair.train([*pair.batches(8), batch(pair.device, 50, graphs=4)])
    assert (pair.replayer.recordings, pair.replayer.replays) == (before[0], before[1] + 9)
    assert "Replayed" in pair.details() and "Not padded" not in pair.details()


def test_results_and_gradients_that_are_kept_are_not_overwritten(pair):
    batches = pair.batches(3)

    def script(model):
        kept = []
        for data in batches:
            model.zero_grad()
            kept.append((descend(model(data)), [each.grad for each in model.parameters()]))
        return kept

    assert replays(pair, script) == 3


def test_gradients_accumulate_and_hooks_on_them_fire(pair):
    batches = pair.batches(3)

    def script(model):
        with model.head.weight.register_hook(lambda gradient: 2 * gradient):
            return [descend(model(data)) for data in batches]

    assert replays(pair, script) == 3


def test_several_forward_passes_may_wait_for_one_backward_pass(pair):
    for _ in range(4):
        batches = pair.batches(2, 55)
        count = replays(pair, lambda model: descend(tuple(model(data)[1] for data in batches)))  # noqa: B023
    assert count == 2


def test_more_forward_passes_than_pools_run_plainly(pair, monkeypatch):
    monkeypatch.setattr(pools, "MOST_POOLS", 2)
    batches = pair.batches(7, 55)
    assert 1 <= replays(pair, lambda model: descend(tuple(model(data)[1] for data in batches))) <= 2


def test_a_result_that_is_dropped_frees_its_pool(pair):
    batches = pair.batches(pools.MOST_POOLS + 2)
    assert replays(pair, lambda model: [model(data)[1].item() for data in batches]) == len(batches)


def test_a_retained_graph_is_differentiated_twice_around_another_step(pair):
    first, second = pair.batches(2)

    def script(model):
        x, loss, _ = model(first)
        loss.backward(retain_graph=True)
        descend(model(second))
        x.square().mean().backward()

    assert replays(pair, script) >= 1
    with pytest.raises(RuntimeError, match="second time"):
        descend(descend(pair.ours(first)))


def test_a_parameter_that_the_loss_does_not_reach_keeps_no_gradient(pair):
    data = batch(pair.device)
    assert replays(pair, lambda model: descend(model(data)[0])) == 1
    assert pair.ours.head.weight.grad is None


def test_a_write_between_the_passes_is_refused_as_by_torch(pair):
    loss = pair.ours(batch(pair.device))[1]
    with torch.no_grad():
        pair.ours.head.weight.mul_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_second_derivative_is_refused_and_not_taken_for_zero(pair):
    (gradient,) = torch.autograd.grad(pair.ours(batch(pair.device))[1], pair.ours.head.weight, create_graph=True)
    with pytest.raises(RuntimeError, match="double backward"):
        gradient.square().sum().backward()


def test_parameters_that_are_given_other_memory_are_followed(pair):
    for model in (pair.ours, pair.theirs):
        model.head.weight.data = model.head.weight.data * 1.5
        model.norm.running_mean = model.norm.running_mean + 1
    before = pair.replayer.replays
    assert pair.train(pair.batches(8)).replayer.replays > before


def test_an_outsize_batch_runs_plainly_until_its_like_recur(pair):
    before = pair.replayer.replays
    assert pair.train(pair.batches(2, 300)).replayer.replays == before
    assert pair.train(pair.batches(2, 300)).replayer.replays == before + 2


def test_recordings_are_bounded(pair, monkeypatch):
    monkeypatch.setattr(replayer, "MOST_MADE", made := pair.replayer.recordings)
    assert pair.train(pair.batches(4, 1000)).replayer.recordings == made


def test_a_graph_that_stays_keeps_its_plans_and_a_write_to_it_is_noticed(pair):
    data = batch(pair.device)
    pair.train([data] * 5)
    assert pair.replayer._kept[0].lists is not None
    data.edge_index.data[0, :5] = 0
    data.x.data.mul_(2)
    pair.train([data])


@pytest.mark.parametrize(("field", "place"), [("edge_index", (1, 3)), ("kinds", (3, 0))])
def test_a_bad_index_raises_before_anything_has_changed(pair, field, place):
    data, state = batch(pair.device, 45), copy.deepcopy(pair.ours.state_dict())
    data[field][place] = 45  # A padding node has this id.
    with pytest.raises(IndexError):
        pair.ours(data)
    torch.testing.assert_close(pair.ours.state_dict(), state)
    good = batch(pair.device)
    assert replays(pair, lambda model: descend(model(good))) == 1


def test_negative_ids_count_from_the_last_real_node(pair):
    data = batch(pair.device, 45)
    data.edge_index[0, :9] -= 45
    assert replays(pair, lambda model: descend(model(data))) == 1


def test_repeatable_runs_and_hooks_on_saved_tensors_are_not_replayed(pair):
    data = batch(pair.device)

    def script(model):
        with torch.autograd.graph.saved_tensors_hooks(torch.clone, torch.clone):
            return descend(model(data))

    assert replays(pair, script) == 0


def test_evaluation_between_the_passes_of_a_step(pair):
    data, others = batch(pair.device), pair.batches(5, 50)

    def script(model):
        results = model(data)
        with torch.inference_mode():
            scores = [model.eval()(each) for each in others]
        model.train()
        return descend(results), scores

    pair.agree(script)
    assert pair.replayer.replays == 3


@pytest.mark.parametrize("kind", [torch.optim.Adam, functools.partial(torch.optim.SGD, momentum=0.5)])
def test_capture_replays_the_optimiser_while_its_settings_stay(pair, monkeypatch, kind):
    monkeypatch.setattr(gcnrt.recording.step, "backend", cuda.backend)
    monkeypatch.setattr(gcnrt.recording.step, "MOST_UNCOMPILED_BYTES", 0)
    monkeypatch.setattr(gcnrt.recording.optimizers, "_may_fuse", lambda _, group: group["fused"] is None)
    batches, steps = pair.batches(10), []

    def script(model):
        optimizer = kind(model.parameters(), 0.01)
        schedule, seen = torch.optim.lr_scheduler.StepLR(optimizer, 6), []
        optimizer.register_step_post_hook(lambda *_: seen.append(optimizer.param_groups[0]["lr"]))

        def step(data):
            optimizer.zero_grad()
            loss = model(data)[1]
            loss.backward()
            optimizer.step()
            schedule.step()
            seen.append([optimizer.state_dict()["param_groups"][0].get(name) for name in ("capturable", "fused")])
            return loss.detach()

        steps.append((gcnrt.capture(step) if model is pair.ours else step, optimizer))
        losses = [*map(steps[-1][0], batches)]
        return losses, seen, [*model.parameters()], optimizer.param_groups[0]["fused"]

    pair.agree(lambda model: None)
    before = pair.replayer.replays
    pair.agree(script, rtol=1e-5, atol=1e-6)
    captured, optimizer = steps[0]
    assert pair.replayer.replays >= before + 7 and captured._in_parts.optimizers[optimizer].replays == 3 + 2


def test_nothing_is_recorded_while_another_thread_uses_torch():
    """A draw of its on the GPU would fail."""
    release = threading.Event()
    (thread := threading.Thread(target=lambda: release.wait())).start()
    try:
        assert not cuda.Cuda().is_alone()
    finally:
        release.set()
        thread.join()
    assert cuda.Cuda().is_alone()


class Negatives(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(WIDTH, WIDTH)

    def forward(self, data):
        z, pairs = self.linear(data.x), gcnrt.utils.negative_sampling(data.edge_index, len(data.x), 30)
        return (z[pairs[0]] * z[pairs[1]]).sum(1), pairs


def test_negative_pairs_are_drawn_afresh_inside_the_replay(device):
    pair, data, drawn = Pair(Negatives(), device), batch(device), set()
    for _ in range(8):
        pair.ours.zero_grad(), pair.theirs.zero_grad()
        (scores, pairs), z = descend(pair.ours(data)), pair.theirs.linear(data.x)
        torch.testing.assert_close(scores, descend((z[pairs[0]] * z[pairs[1]]).sum(1))[0])
        torch.testing.assert_close(pair.ours.linear.weight.grad, pair.theirs.linear.weight.grad)
        found = {*map(tuple, pairs.t().tolist())}
        assert len(found) == 30 and found.isdisjoint(map(tuple, data.edge_index.t().tolist()))
        drawn.add(frozenset(found))
    assert len(drawn) == 8 and pair.replayer.replays >= 5
    data.edge_index[1, 3] = len(data.x)
    with pytest.raises(IndexError):
        descend(pair.ours(data))
