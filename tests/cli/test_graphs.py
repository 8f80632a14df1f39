"""gcnrt train on collections with a label for each graph."""

from dataclasses import replace

import pytest
import torch
from small_graphs import small_graphs
from torch_geometric.data import Batch

from gcnrt import datasets
from gcnrt.cli.objectives import roc_auc

pytestmark = pytest.mark.filterwarnings("error::gcnrt.recording.CaptureWarning")

WHOLE = Batch.from_data_list(small_graphs(120))
SIZES = WHOLE.ptr.diff()
IS_LARGE = (SIZES > 7).long()


@pytest.fixture
def train_on(cli, monkeypatch):
    """Trains on graphs labelled by their size, with some fields replaced."""

    def run(*arguments, **fields):
        data = datasets.Dataset("small", WHOLE.edge_index, WHOLE.num_nodes, y=IS_LARGE, graph_ptr=WHOLE.ptr)
        monkeypatch.setattr(datasets, "load", lambda path, **options: replace(data, **fields))
        return cli("train", "small", "--hidden", 16, "--lr", 0.02, "--epochs", 12, *arguments)

    return run


def test_a_tudataset_folder_is_classified(cli, device, test_data):
    run = cli(
        "train", test_data / "files/tu/MUTAG", "--model", "gin", "--epochs", 30, "--device", device, "--json"
    ).json
    assert (run["task"], run["graphs"]) == ("graph classification", 188)
    assert run["test_accuracy"] > 0.72 and run["test_roc_auc"] > 0.85  # Two thirds of the graphs have one class.


def test_an_ogb_folder_is_regressed(cli, device, test_data):
    run = cli("train", test_data / "files/ogb/ogbg_molesol", "--epochs", 6, "--device", device, "--json").json
    assert (run["task"], run["test_accuracy"]) == ("graph regression", None)
    assert run["test_rmse"] < 1.4  # Predicting the mean gives 2.3.


@pytest.mark.parametrize("model", ["gcn", "sage", "gin", "graphconv", "gat", "gatv2", "transformer", "gine", "rgcn"])
def test_every_model_learns(train_on, device, model):
    edges = {"edge_attr": WHOLE.edge_attr, "edge_type": (WHOLE.edge_attr[:, 0] > 0).long()}
    run = train_on("--model", model, "--device", device, "--json", x=torch.ones(WHOLE.num_nodes, 1), **edges).json
    assert run["test_roc_auc"] > 0.9 and all(layer["kernel"] for layer in run["kernels"])


def test_several_properties_with_unknown_labels(train_on, device):
    y = torch.stack([IS_LARGE, SIZES < 5], 1).float().where(torch.rand(120, 2) < 0.8, torch.nan)
    run = train_on("--device", device, "--batch-size", 16, "--json", y=y, x=WHOLE.x * 100).json
    assert run["test_roc_auc"] > 0.9 and (run["widths"][-1], run["batch_size"]) == (2, 16)


def test_the_report_names_the_score_and_a_given_split_is_kept(train_on):
    masks = {f"{part}_mask": torch.arange(120) % 3 == at for at, part in enumerate(("train", "val", "test"))}
    shown = train_on(y=1000.0 + SIZES, **masks).stdout
    assert "120 graphs" in shown and "Test RMSE" in shown and "accuracy" not in shown and "no split" not in shown


def test_mistakes(cli, train_on):
    assert "--batch-size" in cli("train", "--batch-size", 4).mistake
    assert "--maxk is for training on one graph" in train_on("--maxk", 4).mistake
    assert "no labelled graph" in train_on(y=torch.full((120,), torch.nan)).mistake
    assert "infinite label" in train_on(y=torch.full((120,), torch.inf)).mistake
    assert "--lr" in train_on("--lr", 1e30).mistake


def test_roc_auc_counts_a_tie_as_half():
    assert roc_auc(torch.tensor([0.1, 0.5, 0.5, 0.9]), torch.tensor([0, 0, 1, 1])) == 3.5 / 4
    assert roc_auc(torch.ones(2), torch.ones(2)) is None
