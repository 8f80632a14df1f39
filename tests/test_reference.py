"""The judge of accuracy tells luck from error."""

import math

import pytest
import torch
from reference import DRAWS, assert_as_accurate_over_draws, assert_within_over_draws


def judge(*first, then):
    """Each draw is one error and its bounds, beside a result that is always right."""
    draws = iter(first)
    assert_within_over_draws(lambda: [(0, 1), next(draws, then)])


def test_a_bound_that_is_nil_by_luck_is_forgiven():
    judge((0.5, 0), then=(0.5, 1))


@pytest.mark.parametrize("error", [1.1, 7])
@pytest.mark.parametrize("place", [0, 1, DRAWS - 1])
def test_one_draw_over_every_bound_fails(error, place):
    with pytest.raises(AssertionError, match="largest"):
        judge(*[(0.1, 0)] * min(place, 1), *[(0.1, 1)] * (place - 1), (error, 1), then=(0.1, 1))


def test_one_large_bound_does_not_excuse_a_steady_excess():
    with pytest.raises(AssertionError, match="pooled"):
        judge((1.2, 1), (1.2, 2), then=(1.2, 1))


@pytest.mark.parametrize("draw", [(math.nan, 1), (math.inf, 1), (0, math.nan), (0, math.inf)])
def test_a_draw_that_is_not_finite_fails(draw):
    with pytest.raises(AssertionError, match="not finite"):
        judge((2, 1), draw, then=(0.1, 1))


def test_an_error_planted_in_one_product_fails():
    planted = [1e-6]

    def draw():
        x, y = torch.randn(2, 32, 32)
        return [((x @ y) * (1 + (planted.pop() if planted else 0)), x @ y, x.double() @ y.double())]

    with pytest.raises(AssertionError, match="largest"):
        assert_as_accurate_over_draws(draw)
    assert_as_accurate_over_draws(draw)
