"""What a message's Python reads or does, it does as in PyG."""

import functools
import os

import numpy as np
import pytest
import torch
from nn.compiled.comparing import Sending, assert_agree, inputs, pair_of, reason

import gcnrt


def test_a_helpers_cache_gets_no_fake_tensor(device):
    centres = functools.cache(lambda width: torch.linspace(0, 1, width, device=device))
    ours, theirs = pair_of(Sending(lambda layer, x_i, x_j: layer.linear(x_j) * centres(1)), device)
    assert_agree(ours, theirs, *inputs(device))
    assert type(centres(1)) is torch.Tensor


def test_a_setting_in_the_environment_is_read_afresh(device, monkeypatch):
    ours, theirs = pair_of(Sending(lambda layer, x_i, x_j: layer.linear(x_j) * float(os.environ["GAIN"])), device)
    for gain in "12":
        monkeypatch.setenv("GAIN", gain)
        assert_agree(ours, theirs, *inputs(device))
        assert gcnrt.report(ours)[0].kernel == "compiled", reason(ours)


def test_an_attribute_of_a_weight_is_read_afresh(device):
    ours, theirs = pair_of(Sending(lambda layer, x_i, x_j: layer.linear(x_j) * layer.linear.bias.gain), device)
    for gain in (1, 2):
        ours.linear.bias.gain = theirs.linear.bias.gain = gain
        assert_agree(ours, theirs, *inputs(device))


@pytest.mark.parametrize(
    "draw", [lambda: np.random.rand(), lambda: torch.manual_seed(np.random.randint(9)).initial_seed()]
)
def test_each_call_draws_what_pyg_draws(device, draw):
    results, arguments = [], inputs(device)
    for layer in pair_of(Sending(lambda layer, x_i, x_j: layer.linear(x_j) * draw()), device):
        np.random.seed(0)
        results.append([layer(*arguments) for _ in range(3)])
    torch.testing.assert_close(*results)


def test_each_call_prints_once(capsys):
    layer, _ = pair_of(Sending(lambda layer, x_i, x_j: print("sent") or layer.linear(x_j)))
    for _ in range(3):
        layer(*inputs("cpu"))
    assert capsys.readouterr().out == "sent\n" * 3
