"""The training recipe's parts."""

import pytest
import torch

from gcnrt.cli.training import Epoch, History, feature_dropout


def test_sparse_features_get_a_fresh_and_fair_dropout_each_time():
    x = (torch.rand(500, 200) < 0.1).float()
    draw = feature_dropout(x, 0.75)
    first, second = draw().clone(), draw().clone()
    assert not torch.equal(first, second)
    assert not second[x == 0].any()
    assert second[x == 1].unique().tolist() == [0, 4]
    assert (second[x == 1] == 0).float().mean() == pytest.approx(0.75, abs=0.02)


def test_accuracy_is_taken_at_the_best_validation_epoch_whatever_the_test_says():
    history = History([Epoch(1, 1.0, 0.5, 0.9, 1.0), Epoch(2, 1.0, 0.7, 0.6, 1.0), Epoch(3, 1.0, 0.6, 0.8, 1.0)])
    assert history.best.test_accuracy == 0.6


def test_without_validation_nodes_the_last_epoch_counts():
    assert History([Epoch(1, 1.0, None, 0.9, 1.0), Epoch(2, 1.0, None, 0.6, 1.0)]).best.number == 2


def test_the_time_per_epoch_leaves_out_the_first():
    assert History([Epoch(1, 1.0, None, None, 900.0), Epoch(2, 1.0, None, None, 3.0)]).epoch_ms == 3.0
