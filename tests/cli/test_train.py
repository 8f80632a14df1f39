"""gcnrt train, from the command line to its report."""

import statistics
from dataclasses import replace

import pytest
import torch

from gcnrt import _native, datasets
from gcnrt.cli.devices import choose_device


@pytest.fixture
def train_on(cli, monkeypatch):
    """Trains on the generated graph with some of its fields replaced."""

    def run(*arguments, **fields):
        monkeypatch.setattr(datasets, "load", lambda path, **options: replace(datasets.generated(0), **fields))
        return cli("train", "altered", "--epochs", 3, *arguments)

    return run


def test_cora_reaches_the_published_accuracy(cli, device, test_data):
    runs = [cli("train", test_data / "files/cora", "--seed", s, "--device", device, "--json").json for s in range(5)]
    assert statistics.mean(run["test_accuracy"] for run in runs) >= 0.805


@pytest.mark.parametrize("model", ["gcn", "sage", "gin", "graphconv"])
def test_every_model_learns_the_generated_graph(cli, device, model):
    if model != "gcn":
        pytest.importorskip("torch_geometric")
    summary = cli("train", "--model", model, "--epochs", 60, "--device", device, "--json").json
    assert summary["test_accuracy"] > 0.6  # Chance is 1 in 6.
    assert summary["epoch_ms"] > 0 and summary["peak_memory_bytes"] > 0
    assert summary["device"].startswith(device)
    assert [bool(row["kernel"] and row["reason"]) for row in summary["kernels"]] == [True, True]


def test_gat_on_cora_comes_near_the_published_accuracy(cli, device, test_data):
    pytest.importorskip("torch_geometric")
    summary = cli("train", test_data / "files/cora", "--model", "gat", "--device", device, "--json").json
    assert summary["test_accuracy"] >= 0.81  # Published: 83.0%, with a deviation of 0.7.


def test_rgcn_on_aifb_learns_without_features(cli, device, test_data):
    pytest.importorskip("torch_geometric")
    summary = cli("train", test_data / "graphs/AIFB.npz", "--model", "rgcn", "--device", device, "--json").json
    assert summary["widths"] == [8285, 16, 4] and summary["test_accuracy"] >= 31 / 36


def test_a_forced_kernel_runs_in_every_layer(cli, device):
    options = "--layers 3 --hidden 8 --kernel sag --group-size 4 --threads-per-block 64 --epochs 1 --json"
    summary = cli("train", "--device", device, *options.split()).json
    assert summary["widths"][1:-1] == [8, 8]
    assert [row["kernel"] for row in summary["kernels"]] == ["sag"] * 3


@pytest.mark.parametrize("precision", ["bf16", "fp8", "int8"])
def test_a_narrow_precision_changes_the_loss_a_little(cli, device, precision):
    wide, narrow = (
        cli("train", "--precision", each, "--epochs", 10, "--device", device, "--json").json
        for each in ("float32", precision)
    )
    assert narrow["precision"] == precision and 1e-6 < abs(narrow["loss"] / wide["loss"] - 1) < 0.02


def test_an_unknown_precision_is_refused(cli):
    assert "int8" in cli("train", "--precision", "int4").mistake


def test_the_seed_decides_the_run(cli):
    first, again, other = (
        cli("train", "--seed", seed, "--epochs", 3, "--device", "cpu", "--json").json["loss"] for seed in (1, 1, 2)
    )
    assert first == pytest.approx(again, rel=1e-5)
    assert first != pytest.approx(other, rel=1e-5)


def test_the_text_ends_with_accuracy_time_memory_and_kernels(cli):
    text = cli("train", "--epochs", 2).stdout
    for heading in ("Test accuracy", "Time per epoch", "Peak memory", "convs.0", "convs.1"):
        assert heading in text


def test_a_name_from_a_file_is_shown_as_text(train_on):
    assert r"[/bold] :smile: \x1b[2J" in train_on(name="[/bold] :smile: \x1b[2J").stdout


@pytest.mark.parametrize("missing", ["xy", "y"])
def test_data_without_labels_is_timed_and_has_no_accuracy(train_on, missing):
    summary = train_on("--json", **dict.fromkeys(missing)).json
    assert summary["test_accuracy"] is None and summary["epoch_ms"] > 0
    assert any("timed with generated" in note for note in summary["notes"])


def test_a_loss_that_is_not_a_number_stops_the_run(train_on):
    weights = torch.full([datasets.generated(0).num_edges], 1e38)
    assert "The loss is nan at epoch 1" in train_on("--json", "--model", "graphconv", edge_weight=weights).mistake


def test_a_gpu_that_the_build_cannot_use_is_passed_over_with_a_note(cli, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: (9, 0))
    monkeypatch.setattr(_native.C, "with_cuda", False)
    chosen, (note,) = choose_device("auto")
    assert chosen.type == "cpu" and "built without its GPU kernels" in note
    assert "built without its GPU kernels" in cli("train", "--device", "cuda").mistake
