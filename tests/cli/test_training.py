"""The training recipe's parts."""

import pytest
import torch

from gcnrt.cli.fitting import Epoch, History
from gcnrt.cli.training import feature_dropout


def test_sparse_features_get_a_fresh_and_fair_dropout_each_time():
    x = (torch.rand(500, 200) < 0.1).float()
    draw = feature_dropout(x, 0.75)
    first, second = draw().clone(), draw().clone()
    assert not torch.equal(first, second)
    assert not second[x == 0].any()
    assert second[x == 1].unique().tolist() == [0, 4]
    assert (second[x == 1] == 0).float().mean() == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize(("merits", "best"), [([0.5, 0.7, 0.6], 2), ([-2, -1, -1, -3], 3), ([None, None], 2)])
def test_the_best_epoch_is_the_latest_with_most_merit_and_its_weights_are_kept(merits, best):
    history, network = History(), torch.nn.Linear(1, 1)
    for number, merit in enumerate(merits, 1):
        torch.nn.init.constant_(network.weight, number)
        history.add(Epoch(number, 1.0, merit, 1.0), network)
    assert history.best == (history.weights or network.state_dict())["weight"] == best


def test_the_time_per_epoch_leaves_out_the_first():
    assert History([Epoch(1, 1.0, None, 900.0), Epoch(2, 1.0, None, 3.0)]).epoch_ms == 3.0
