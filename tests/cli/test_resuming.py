import sys

import numpy as np
import pytest
import torch


def test_a_resumed_run_is_the_unbroken_one(cli, tmp_path, device):
    options = "--device", device, "--json", "--checkpoint", tmp_path / "run.pt", "--resume"
    assert "the run began at epoch 1" in cli("train", *options, "--epochs", 3).json["notes"][-1]
    resumed, unbroken = cli("train", *options, "--epochs", 7).json, cli("train", *options[:3], "--epochs", 7).json
    assert "after epoch 3" in resumed["notes"][-1]
    assert abs(resumed["loss"] - unbroken["loss"]) < 1e-6
    assert cli("train", *options, "--epochs", 7).json["loss"] == resumed["loss"]  # Nothing is left to do.


def test_another_runs_file_is_neither_resumed_nor_overwritten(cli, tmp_path):
    path = tmp_path / "run.pt"
    cli("train", "--epochs", 1, "--checkpoint", path)
    before = path.read_bytes()
    assert "Add --resume" in cli("train", "--checkpoint", path).mistake
    narrower = cli("train", "--checkpoint", path, "--resume", "--hidden", 8)
    assert "--hidden 16, but this one has --hidden 8" in narrower.mistake
    assert "with data of" in cli("train", "cora~", "--checkpoint", path, "--resume").mistake
    assert path.read_bytes() == before


def test_a_file_that_is_no_whole_checkpoint_is_refused(cli, tmp_path):
    path = tmp_path / "run.pt"
    cli("train", "--epochs", 1, "--checkpoint", path)
    whole = path.read_bytes()
    middle = len(whole) // 2
    for content in (whole[:middle], whole[:middle] + bytes(200) + whole[middle + 200 :], b"notes"):
        path.write_bytes(content)
        assert "cannot be read as a checkpoint" in cli("train", "--checkpoint", path, "--resume").mistake
    torch.save({"weight": torch.ones(1)}, path)
    assert "not a gcnrt checkpoint" in cli("train", "--checkpoint", path).mistake
    assert "could not be written" in cli("train", "--checkpoint", path / "inside").mistake
    assert "Add --checkpoint FILE" in cli("train", "--resume").mistake


@pytest.fixture
def arrays():
    rng = np.random.default_rng(0)
    y, part = rng.integers(2, size=200), np.arange(200) % 3
    of_nodes = {"x": rng.normal([40, 600], [8, 200], (200, 2)) + 30 * y[:, None], "y": y, "node_type": part}
    of_edges = {"edge_weight": rng.random(500), "edge_attr": rng.random((500, 2)), "edge_type": np.arange(500) % 2}
    masks = {"train_mask": part == 0, "val_mask": part == 1, "test_mask": part == 2}
    return {"edge_index": rng.integers(200, size=(2, 500)), **of_nodes, **of_edges, **masks}


@pytest.fixture
def train_on(cli, tmp_path):
    def train(arrays, *options):
        np.savez(path := tmp_path / "graph.npz", **arrays)
        return cli("train", path, "--checkpoint", tmp_path / "run.pt", "--resume", "--json", *options)

    return train


@pytest.mark.parametrize(
    ("changed", "model", "named"),
    [
        ("edge_index", "sage", "edges"),
        ("x", "gcn", "features"),
        ("y", "gcn", "labels"),
        ("test_mask", "gcn", "split"),
        ("edge_weight", "gcn", "edge weights"),
        ("edge_attr", "gat", "edge features"),
        ("edge_type", "rgcn", "edge types"),
        ("node_type", "hgt", "node types"),
    ],
)
def test_other_data_of_the_same_size_is_refused_by_name(train_on, arrays, device, changed, model, named):
    options = "--model", model, "--device", device, "--epochs"
    train_on(arrays, *options, 1)
    other = arrays | {changed: np.roll(arrays[changed], 1)}
    assert f"it differs in the {named}. " in train_on(other, *options, 2).mistake
    assert "after epoch 1" in train_on(arrays, *options, 2).json["notes"][-1]


def test_the_order_of_the_edges_is_no_difference(train_on, arrays):
    train_on(arrays, "--epochs", 1)
    turned = {"edge_index": arrays["edge_index"][:, ::-1], "edge_weight": arrays["edge_weight"][::-1]}
    assert "after epoch 1" in train_on(arrays | turned, "--epochs", 2).json["notes"][-1]


def test_a_run_in_format_1_goes_on_unscaled_and_only_on_its_data(train_on, arrays, tmp_path, monkeypatch):
    path = tmp_path / "run.pt"
    with monkeypatch.context() as patch:
        patch.setattr(sys.modules["gcnrt.cli.trainers"], "with_scaled_columns", lambda task, notes: task)
        unbroken = train_on(arrays, "--epochs", 9, "--device", "cpu").json
        path.unlink()
        train_on(arrays, "--epochs", 4, "--device", "cpu")
    saved = torch.load(path)
    del saved["state"]["fingerprints"], saved["state"]["unscaled"], saved["state"]["best"]
    torch.save(saved | {"version": 1, "generators": [{"cpu": saved["generators"][0]["cpu"], "cuda": None}]}, path)

    assert "on other data" in train_on(arrays | {"y": 1 - arrays["y"]}, "--epochs", 9).mistake
    for epochs in 6, 9:  # The second time from format 2.
        resumed = train_on(arrays, "--epochs", epochs, "--device", "cpu").json
    assert resumed["loss"] == pytest.approx(unbroken["loss"], rel=1e-5) and "not scaled" in resumed["notes"][-2]


def test_a_checkpoint_is_read_once(cli, tmp_path, monkeypatch):
    options, reads, load = ("--checkpoint", tmp_path / "run.pt", "--resume", "--json"), [], torch.load
    cli("train", "--epochs", 1, *options)
    monkeypatch.setattr(torch, "load", lambda *given, **named: reads.append(given) or load(*given, **named))
    assert cli("train", "--epochs", 2, *options).json["epochs"] == 2 and len(reads) == 1
