"""Constant boolean masks are recorded as indices."""

import pytest
import torch
import torch.nn.functional as F
from recording.twins import Twins, assert_close

import gcnrt
from gcnrt.recording import CaptureWarning


def masked(script):
    def step(mask=script.mask):
        return script.descend(F.cross_entropy(script.model(script.x, script.edge_index)[mask], script.y[mask]))

    return step


def test_a_training_mask_is_recorded_on_the_third_call(device):
    twins = Twins(device, masked)
    twins.run(6)
    assert twins.captured.replays == 4


def test_a_mask_may_be_an_argument(device):
    twins = Twins(device, masked)
    twins.run(6, ~twins.ours.mask)
    assert twins.captured.replays == 4


def test_a_mask_changed_in_place_records_again(device):
    twins = Twins(device, masked)
    twins.run(4)
    for script in twins.both:
        script.mask[:5] = True
    twins.run(4)
    assert twins.captured.recordings == 2


def assigned(x, masks):
    result = x.clone()
    result[masks[:, 0]] = x[masks[:, 0]] * 2
    result[masks[:, 1]] = 0
    return result


@pytest.mark.parametrize(
    "index",
    [lambda x, m: x[m], lambda x, m: x[m[:, 1]], lambda x, m: x[..., m[0]], lambda x, m: x[m[:, 0], 1:], assigned],
    ids=["two dimensions", "one split of several", "columns", "with a slice", "assignment"],
)
def test_every_form_of_index_gives_torch_values_and_gradients(device, index):
    x, masks = torch.randn(9, 4, device=device, requires_grad=True), torch.rand(9, 4, device=device) < 0.5

    def run():
        result = index(x, masks)
        return result, torch.autograd.grad(result.square().sum(), x)

    step = gcnrt.capture(run)
    for _ in range(5):
        x.detach().normal_()
        assert_close(step(), run())
    assert step.replays == 3


def test_a_mask_of_the_wrong_length_raises_as_in_torch(device):
    x, mask = torch.ones(5, device=device), torch.ones(4, dtype=torch.bool, device=device)
    step = gcnrt.capture(lambda: x[mask])
    for _ in range(3):
        with pytest.raises(IndexError, match="shape of the mask"):
            step()


def test_a_mask_that_changes_on_each_call_runs_plainly(device):
    twins = Twins(device, masked)
    with pytest.warns(CaptureWarning, match=r"\[mask\].*torch.where"):
        for mask in [twins.ours.mask, ~twins.ours.mask] * 3:
            twins(mask)
    assert twins.captured.recordings == 0
