"""However a value keeps changing, the functions are compiled a bounded number of times."""

import pytest
import torch
from functions import arguments, layer_of

from gcnrt.compiler import InterpretedWarning, cache


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    for name, value in {"PROMPT_COMPILATIONS": 2, "MOST_COMPILATIONS": 4, "CALLS_BEFORE_RETRY": 2}.items():
        monkeypatch.setattr(cache, name, value)


def follow(schedule):
    """A layer that has been right at each temperature."""
    temperature, call = 1, arguments()
    layer = layer_of(lambda edges: edges.src["h"] / temperature)
    at_one = layer(*call)["y"]
    with pytest.warns(InterpretedWarning, match="keeps changing"):
        for temperature in schedule:
            torch.testing.assert_close(layer(*call)["y"], at_one / temperature)
    return layer


@pytest.mark.parametrize("calls_an_epoch", [1, 2, 15])
def test_a_schedule_stops_the_compiling(calls_an_epoch):
    assert follow(1 + call // calls_an_epoch for call in range(90)).compilations == cache.MOST_COMPILATIONS


def test_a_value_that_settles_is_compiled():
    assert follow([2, 3, 4, 5, 5]).describe().interpreted is None


def test_an_earlier_compilation_still_serves():
    assert follow([*range(2, 30), 1]).describe().interpreted is None


def test_functions_with_effects_are_not_traced_for_ever():
    log, call = [], arguments()
    layer = layer_of(lambda edges: log.append(1) or edges.src["h"])
    with pytest.warns(InterpretedWarning):
        for _ in range(60):
            layer(*call)
    assert len(log) == 60 and layer.compilations <= cache.MOST_COMPILATIONS
