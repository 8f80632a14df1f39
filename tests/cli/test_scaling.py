"""Columns of any scale are learned from, and those that need no scaling get none."""

import numpy as np
import pytest
import torch

from gcnrt.cli.inputs.scaling import is_bag_of_words, scaling_for

NODES = 600

# From a standard normal signal, and uniform numbers that are independent of it.
SIGNALS = {
    "an age": lambda z, u: 40 + 8 * z,
    "tiny": lambda z, u: 1e-9 * z,
    "beyond float32's digits": lambda z, u: 1e12 + z,
    "heavy tails": lambda z, u: np.exp(6 * z),
    "an outlier": lambda z, u: np.where(u == u.max(), 1e30, z),
    "a code for unknown": lambda z, u: np.where(u < 0.3, -99999, z),
}


@pytest.fixture
def accuracy_on(cli, write_table, device):
    def train(signal, *options, **others):
        rng = np.random.default_rng(0)
        group, (source, target) = rng.integers(2, size=NODES), rng.integers(NODES, size=(2, 7000))
        kept = (group[source] == group[target]) | (rng.random(7000) < 0.15)
        edges = write_table("edges.csv", source=source[kept], target=target[kept])
        columns = {"signal": SIGNALS[signal](rng.normal(1.5 * group - 0.75), rng.random(NODES))}
        columns |= {"income": rng.normal(6e4, 2e4, NODES), "year": np.full(NODES, 2020), **others}
        files = "--features", write_table("f.csv", id=range(NODES), **columns)
        files += "--labels", write_table("y.csv", id=range(NODES), segment=group)
        options = "--undirected", "--epochs", 60, *options, "--device", device, "--json"
        return cli("train", edges, *files, *options).json["test_accuracy"]

    return train


@pytest.mark.parametrize("signal", SIGNALS)
def test_a_signal_is_learned_beside_larger_columns(accuracy_on, signal):
    assert accuracy_on(signal) > 0.9


def test_it_is_learned_from_samples_too(accuracy_on):
    assert accuracy_on("an age", "--fanout", 10, "--model", "sage") > 0.9


def test_one_hot_columns_do_not_make_a_table_a_bag_of_words(accuracy_on):
    assert accuracy_on("an age", **{f"town_{town}": np.arange(NODES) % 20 == town for town in range(20)}) > 0.9


def test_flags_and_zeros_stay_and_a_constant_vanishes(device):
    flags, debts = (torch.rand(NODES) < 0.3).float(), 1e5 * torch.rand(NODES) * (torch.rand(NODES) < 0.1)
    x, notes = torch.stack([flags, debts, torch.full((NODES,), 7.0), 50 + 9 * torch.randn(NODES)], 1), []
    scaled = scaling_for(x.to(device), "features", notes)(x.to(device)).cpu()
    assert torch.equal(scaled[:, 0], flags) and torch.equal(scaled[:, 1] > 0, debts > 0) and not scaled[:, 2].any()
    torch.testing.assert_close(scaled[:, 3], (x[:, 3] - x[:, 3].mean()) / x[:, 3].std(correction=0))
    assert scaled.abs().max() < 5 and len(notes) == 1


def test_features_near_unit_scale_are_left_alone():
    one_hot = torch.eye(NODES, 30)
    for x in torch.randn(NODES, 9), torch.rand(NODES, 9), one_hot, torch.cat([one_hot, torch.randn(NODES, 2)], 1):
        assert scaling_for(x, "features", []) is None


def test_word_counts_and_weights_are_a_bag_of_words():
    counts = torch.poisson(10 / torch.arange(1.0, 501).expand(NODES, -1))
    assert is_bag_of_words(counts) and is_bag_of_words(counts * (NODES / (1 + counts.count_nonzero(0))).log().abs())
    assert not is_bag_of_words(torch.column_stack([counts, 1e4 * (torch.rand(NODES) < 0.1)]))
