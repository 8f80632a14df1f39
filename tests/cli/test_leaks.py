"""The label is never among the features, and nothing else is left out."""

import numpy as np
import pytest
import torch

from gcnrt.cli.graphs.task import make_graph_task
from gcnrt.cli.inputs.leaks import repeats_label
from gcnrt.cli.recipes import ModelName
from gcnrt.cli.task import make_task
from gcnrt.datasets import Dataset

CPU, ROWS = torch.device("cpu"), 300

FORMS = {
    "a copy": lambda y: y,
    "other numbers": lambda y: torch.tensor([7.5, -2, 1e6, 0])[y],
    "one-hot": lambda y: torch.nn.functional.one_hot(y),
    "binary digits": lambda y: torch.stack([y % 2, y // 2], 1),
}
INFORMATIVE = {
    "right in 98% of rows": lambda y: torch.where(torch.arange(ROWS) % 50 == 0, (y + 1) % 4, y),
    "separable": lambda y: y + torch.rand(ROWS) / 2,
    "constant": torch.ones_like,
    "a word of one class": lambda y: (y == 0) & (torch.rand(ROWS) < 0.5),
}


@pytest.mark.parametrize("name", FORMS | INFORMATIVE)
def test_only_a_column_that_the_label_decides_is_found(name, device):
    y = torch.randint(4, (ROWS,))
    x = torch.column_stack([torch.randn(ROWS), (FORMS | INFORMATIVE)[name](y).float()])
    y[1::10] = -1  # What the column says of these nodes cannot be checked.
    assert repeats_label(x.to(device), y.to(device)).tolist() == [False] + [name in FORMS] * (x.shape[1] - 1)


def test_an_agreement_that_chance_explains_is_no_leak():
    assert not repeats_label(torch.tensor([[0.0], [0], [1]]), torch.tensor([0, 0, 1]))
    assert not repeats_label(torch.randn(ROWS, 5), torch.arange(ROWS)).any()
    assert not repeats_label(torch.eye(ROWS), torch.arange(ROWS).clamp(max=3)).any()  # Three classes have one node.


@pytest.mark.parametrize("options", [(), ("--fanout", 5, "--epochs", 40), ("--model", "rgcn")], ids=str)
def test_coin_flips_are_not_learned(cli, write_table, device, options):
    rng = np.random.default_rng(0)
    coin, (source, target, relation) = rng.integers(2, size=ROWS), rng.integers(ROWS, size=(3, 900))
    edges = write_table("edges.csv", source=source, target=target, relation=relation % 2)
    features = write_table("f.csv", id=range(ROWS), noise=rng.integers(9, size=ROWS), stayed=1 - coin)
    files = edges, "--features", features, "--labels", write_table("y.csv", id=range(ROWS), churned=coin)
    run = cli("train", *files, "--model", "sage", "--epochs", 60, *options, "--device", device, "--json").json
    assert run["test_accuracy"] < 0.7 and run["widths"][0] == 1
    assert "Left out of the features, as the label in another form: 'stayed'." in run["notes"]


def test_a_label_beside_a_bag_of_words_is_left_out_before_the_rows_are_scaled():
    y, words = torch.randint(3, (ROWS,)), (torch.rand(ROWS, 40) < 0.2).float()
    task = make_task(Dataset("toy", torch.tensor([[0], [1]]), ROWS, x=torch.column_stack([y, words]), y=y), 0, CPU)
    assert torch.equal(task.x, torch.nn.functional.normalize(words, p=1)) and "feature 0" in task.notes[0]


def test_node_types_that_are_the_label_are_left_out():
    y = torch.randint(3, (ROWS,))
    for node_type, is_kept in (2 - y, False), (torch.randint(3, (ROWS,)), True):
        data = Dataset("toy", torch.tensor([[0], [1]]), ROWS, y=y, node_type=node_type)
        assert (make_task(data, 0, CPU, ModelName.hgt).node_type is not None) == is_kept


@pytest.mark.parametrize("kind", ["classes", "quantities", "properties"])
def test_a_graphs_label_is_left_out_of_its_nodes_features(kind):
    drawn = torch.rand(60)
    y, column = {
        "classes": ((3 * drawn).long(), (3 * drawn).floor()),
        "quantities": (drawn, drawn.log()),
        "properties": (torch.stack([torch.rand(60), drawn], 1).round(), 1 - drawn.round()),
    }[kind]
    shared = torch.stack([column, drawn + torch.randn(60) / 10], 1).repeat_interleave(5, 0)
    x, graph_ptr = torch.column_stack([torch.randn(ROWS), shared]), torch.arange(0, ROWS + 1, 5)
    data = Dataset("toy", torch.tensor([[0], [1]]), ROWS, x=x, y=y, graph_ptr=graph_ptr)
    task = make_graph_task(data, 0, CPU, ModelName.gcn)
    assert task.schema.input_width == 2 and any("another form: feature 1 " in note for note in task.notes)
