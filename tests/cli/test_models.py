"""The models of `gcnrt train` that need more than an edge list, or that take options of their own."""

import numpy as np
import pytest
import torch

from gcnrt.cli.models import make_network
from gcnrt.cli.recipes import ModelName, recipe_for
from gcnrt.cli.task import make_task
from gcnrt.datasets import Dataset

pytest.importorskip("torch_geometric")

NODES, EDGES, CLASSES = 90, 500, 3
NEW_MODELS = ["gat", "gatv2", "transformer", "gine", "rgcn", "hgt"]


def arrays():
    """A directed graph whose edges join nodes of one class. The types have gaps."""
    y, sources = torch.arange(NODES) % CLASSES, torch.randint(NODES, (EDGES,))
    return {
        "edge_index": torch.stack([sources, CLASSES * torch.randint(NODES // CLASSES, (EDGES,)) + y[sources]]),
        "x": torch.randn(NODES, 6) + 1.5 * torch.eye(CLASSES, 6)[y],
        "y": y,
        "edge_type": 5 * torch.randint(2, (EDGES,)),
        "node_type": 7 * torch.randint(2, (NODES,)),
        "edge_attr": torch.rand(EDGES, 2),
    }


@pytest.fixture
def saved(tmp_path):
    """Writes the graph without some of its arrays, or with others."""

    def save(*left_out, **added):
        kept = {name: each.numpy() for name, each in (arrays() | added).items() if name not in left_out}
        np.savez(tmp_path / "toy.npz", num_nodes=NODES, **kept)
        return tmp_path / "toy.npz"

    return save


def task_for(model, device="cpu", **fields):
    return make_task(Dataset("toy", num_nodes=NODES, **arrays() | fields), 0, torch.device(device), ModelName(model))


@pytest.mark.parametrize("model", NEW_MODELS)
def test_each_model_learns_on_gcnrts_kernels(cli, device, saved, model):
    options = "--epochs 30 --hidden 16 --lr 0.03 --dropout 0.1 --json"
    summary = cli("train", saved(), "--model", model, "--device", device, *options.split()).json
    assert summary["test_accuracy"] > 0.7  # Chance is 1 in 3.
    assert [bool(row["kernel"] and row["reason"]) for row in summary["kernels"]] == [True, True]


@pytest.mark.parametrize("model", NEW_MODELS)
def test_each_model_is_the_same_with_pygs_layers(device, model):
    task, recipe = task_for(model, device), recipe_for(ModelName(model))
    ours, theirs = (make_network(recipe, task, pyg=pyg).eval() for pyg in (False, True))
    theirs.load_state_dict(ours.state_dict())
    inputs = task.x, task.edge_index, task.edge_values
    torch.testing.assert_close(ours(*inputs), theirs(*inputs), rtol=1e-4, atol=1e-4)


def test_hgt_gives_each_node_its_own_row_whatever_the_order_of_the_types():
    edge_index, node_type = torch.tensor([[3, 8], [8, 3]]), torch.arange(NODES) % 4
    task = task_for("hgt", edge_index=edge_index, edge_type=None, node_type=node_type)
    network, x = make_network(recipe_for(ModelName.hgt), task).eval(), task.x.clone()
    x[3] += 1
    changed = (network(x, *task.arguments[1:]) != network(*task.arguments)).any(1)
    assert changed.nonzero().flatten().tolist() == [3, 8]


def test_relations_get_inverses_unless_every_edge_has_a_reverse():
    edge_index = torch.tensor([[0, 1], [1, 0]])
    symmetric = task_for("rgcn", edge_index=edge_index, edge_type=torch.tensor([4, 9]))
    directed = task_for("rgcn", edge_index=edge_index[:, :1], edge_type=torch.tensor([4]))
    for task in (symmetric, directed):
        assert (task.edge_index.tolist(), task.edge_values.tolist()) == ([[0, 1], [1, 0]], [0, 1])
    assert "inverse" in directed.notes[0] and "inverse" not in symmetric.notes[0]


@pytest.mark.parametrize("model", ["rgcn", "hgt"])
def test_a_typed_model_is_scored_without_features(cli, saved, model):
    summary = cli("train", saved("x"), "--model", model, "--epochs", 2, "--json").json
    assert summary["test_accuracy"] is not None and summary["widths"][0] == NODES


def test_gine_reads_features_or_else_weights_or_else_types():
    weight = torch.rand(EDGES)
    assert task_for("gine", edge_weight=weight).edge_values.shape == (EDGES, 2)
    assert torch.equal(task_for("gine", edge_attr=None, edge_weight=weight).edge_values, weight[:, None])
    types = torch.arange(EDGES) % 3
    assert torch.equal(task_for("gine", edge_attr=None, edge_type=4 * types).edge_values, torch.eye(3)[types])


@pytest.mark.parametrize("model, need", [("rgcn", "edge types"), ("hgt", "node types"), ("gine", "edge features")])
def test_data_that_lacks_what_a_model_needs_is_refused(cli, saved, model, need):
    assert need in cli("train", saved("edge_type", "node_type", "edge_attr"), "--model", model).mistake


def test_without_data_a_typed_graph_is_generated(cli):
    assert cli("train", "--model", "rgcn", "--bases", 2, "--epochs", 1, "--json").json["bases"] == 2


def test_heads_share_the_hidden_width_and_the_last_layer_has_one():
    network = make_network(recipe_for(ModelName.gat, hidden=12, heads=3), task_for("gat"))
    assert [(conv.heads, conv.out_channels) for conv in network.convs] == [(3, 4), (1, CLASSES)]


@pytest.mark.usefixtures("in_empty_folder")
@pytest.mark.parametrize(
    "model, primitive", [("gat", "attention"), ("gine", "edge_reduction"), ("hgt", "typed_linear")]
)
def test_the_report_names_the_models_primitives(cli, saved, tmp_path, model, primitive):
    outcome = cli("profile", saved(), "--model", model, "--steps", 1, "--warmup", 1)
    assert f"  {primitive}  " in outcome.stdout
    assert f"<td>{primitive}</td>" in (tmp_path / "gcnrt-profile.html").read_text()


@pytest.mark.parametrize(
    "line, named",
    [
        ("train --heads 2", "--heads is for gat"),
        ("train --model gat --hidden 20", "such as 24"),
        ("train --model gat --bases 2", "--bases is for rgcn"),
        ("train --model gat --maxk 2", "--maxk is for gcn, sage, gin"),
        ("train --maxk 17 --hidden 16", "at most the 16"),
        ("train --maxk 8 --layers 1", "--layers is 1"),
        ("profile --maxk 8 --pyg", "PyG has none"),
    ],
)
def test_options_that_do_not_go_together_are_refused(cli, line, named):
    assert named in cli(*line.split()).mistake
