"""From a data set to something to train on."""

import pytest
import torch

from gcnrt.cli.output import Mistake
from gcnrt.cli.task import make_task
from gcnrt.datasets import Dataset

NODES = 12
LABELS = torch.tensor([0, 1, 2, 0, 1, 2, 0, 1, 2, 0, -1, -1])


def task_for(seed=0, **fields):
    fields = {"num_nodes": NODES, "x": torch.randn(NODES, 3), "y": LABELS, **fields}
    return make_task(Dataset("toy", torch.tensor([[0], [1]]), **fields), seed, torch.device("cpu"))


def test_a_missing_split_is_seeded_and_shares_out_the_labelled_nodes():
    task = task_for()
    parts = (task.train, task.val, task.test)
    assert [len(part) for part in parts] == [6, 2, 2]
    assert sorted(torch.cat(parts).tolist()) == list(range(10))
    assert "no split" in task.notes[0]
    assert task_for().train.tolist() == task.train.tolist() != task_for(seed=1).train.tolist()


def test_test_nodes_are_never_trained_on_when_only_they_are_named():
    task = task_for(test_mask=torch.arange(NODES) >= 7)
    assert (task.train.tolist(), task.test.tolist()) == (list(range(7)), [7, 8, 9])


def test_splits_that_overlap_are_made_disjoint():
    ids = torch.arange(NODES)
    task = task_for(train_mask=ids < 5, val_mask=(ids > 2) & (ids < 8), test_mask=(ids == 0) | (ids > 6))
    parts = [part.tolist() for part in (task.train, task.val, task.test)]
    assert parts == [[0, 1, 2, 3, 4], [5, 6], [7, 8, 9]]
    assert task.notes[0].startswith("3 of its validation or test") and task.notes[1].startswith("1 of its validation")


def test_a_bag_of_words_is_row_normalised_and_an_empty_row_stays_zero():
    words = torch.zeros(NODES, 4)
    words[0] = torch.tensor([1.0, 0, 3, 0])
    assert task_for(x=words).x[:2].tolist() == [[0.25, 0, 0.75, 0], [0, 0, 0, 0]]


def test_dense_features_are_left_alone():
    x = torch.rand(NODES, 4)
    assert torch.equal(task_for(x=x).x, x)


def test_generated_features_have_the_published_widths():
    task = task_for(x=None, y=None, published_widths=(5, 4))
    assert (task.x.shape, task.objective.width, task.is_scored) == ((NODES, 5), 4, False)


def test_labels_of_graphs_give_no_score_on_nodes():
    assert not task_for(y=torch.tensor([0, 1]), graph_ptr=torch.tensor([0, 6, NODES])).is_scored


@pytest.mark.parametrize(
    "fields, message",
    [
        ({"num_nodes": 0}, "no nodes"),
        ({"train_mask": LABELS < 0}, "no labelled node"),
        ({"x": torch.ones(NODES, 3).index_fill(0, torch.tensor(4), torch.nan)}, "Feature 0 of node 4 in toy is nan"),
    ],
)
def test_data_that_cannot_be_trained_on_is_refused(fields, message):
    with pytest.raises(Mistake, match=message):
        task_for(**fields)
