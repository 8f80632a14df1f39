"""`gcnrt train` on several ranks. Most tests set torchrun's variables in forked processes, which start at once."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from csv_rows import read_rows, write_rows
from ranks import LOOPBACK, free_port, launch

from gcnrt.cli import main
from gcnrt.distributed import Partition, load_checkpoint

EXACT = ("--epochs", 20, "--dropout", 0, "--device", "cpu", "--json")  # Ranks draw other masks than one process.


def be_rank(arguments, mishap):
    if mishap is not None and mishap[0] == int(os.environ["RANK"]):
        globals()[mishap[1]]()
    return main(["train", *map(str, arguments)])


def train(size, *arguments, mishap=None):
    """`mishap` is a rank and what befalls it."""
    awaited = mishap and set(range(size)) - {mishap[0]}
    return launch(size, be_rank, arguments, mishap and (mishap[0], mishap[1].__name__), awaited=awaited)


def on_call(owner, name, number, action):
    function, calls = getattr(owner, name), iter(range(1, 10**6))

    def counted(*arguments):
        if next(calls) == number:
            action(*arguments)
        return function(*arguments)

    setattr(owner, name, counted)


def die_in_the_third_step():
    on_call(torch.optim.Adam, "zero_grad", 3, lambda _: os.kill(os.getpid(), signal.SIGKILL))


def hang_in_the_third_step():
    on_call(torch.optim.Adam, "zero_grad", 3, lambda _: os.kill(os.getpid(), signal.SIGSTOP))


def die_halfway_through_the_fourth_checkpoint():
    def die(descriptor):
        os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
        os.kill(os.getpid(), signal.SIGKILL)

    on_call(os, "fsync", 7, die)  # A checkpoint syncs its file, then its folder.


def result_of(outcomes):
    assert [(status, err) for status, _, err in outcomes] == [(0, "")] * len(outcomes)
    return json.loads("".join(out for _, out, _ in outcomes))


def assert_same_run(ours, alone):
    assert ours["loss"] == pytest.approx(alone["loss"], rel=1e-5)
    for name in ("dataset", "nodes", "edges", "widths", "test_accuracy", "val_accuracy", "best_epoch"):
        assert ours[name] == alone[name]


@pytest.mark.parametrize(
    ("size", "device", "backend"),
    [
        (2, "cpu", "gloo"),
        *[pytest.param(*each, marks=pytest.mark.gpu) for each in [(1, "auto", "nccl"), (2, "auto", "gloo")]],
    ],
)
def test_torchrun_trains_as_one_process_does(cli, tmp_path, size, device, backend):
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node", size, "--master-addr", "127.0.0.1"]
    options = *EXACT, "--device", device
    command = [sys.executable, *torchrun, "--master-port", free_port(), "-m", "gcnrt", "train", *options]
    command += ["--checkpoint", tmp_path / "run.pt", "--resume"]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=os.environ | LOOPBACK)
    assert done.returncode == 0, done.stderr
    ours = json.loads(done.stdout)
    assert_same_run(ours, cli("train", *options).json)
    ranks = ours["distributed"]
    assert (len(ranks["parts"]), ranks["backend"]) == (size, backend)
    assert ranks["halo_bytes_per_step"] == 2 * 4 * ranks["halo_rows"] * sum(ours["widths"][1:])


@pytest.mark.parametrize("model", [("gat", "--heads", 2), ("gin", "--maxk", 4, "--hidden", 16)], ids=str)
def test_saved_parts_train_as_the_whole_graph_does(cli, tmp_path, model):
    cli("partition", "--parts", 3, "--out", tmp_path / "parts", "--method", "ranges")
    options = *EXACT, "--epochs", 4, "--model", *model
    assert_same_run(result_of(train(3, tmp_path / "parts", *options)), cli("train", *options).json)


def test_killed_during_a_checkpoint_it_resumes_from_the_last_whole_one(cli, tmp_path):
    options = "--epochs", 8, "--device", "cpu", "--json", "--checkpoint-every", 2, "--checkpoint"
    unbroken = result_of(train(2, *options, tmp_path / "unbroken.pt"))
    path = tmp_path / "broken" / "run.pt"
    killed = train(2, *options, path, mishap=(0, die_halfway_through_the_fourth_checkpoint))
    assert [status for status, *_ in killed] == [-signal.SIGKILL, 1]
    assert sorted(file.suffix for file in path.parent.iterdir()) == [".partial", ".pt"]

    resumed = result_of(train(2, *options, path, "--resume"))
    assert f"It resumed from {path}, after epoch 4." in resumed["notes"]
    assert (resumed["loss"], resumed["test_accuracy"]) == (unbroken["loss"], unbroken["test_accuracy"])
    weights = [load_checkpoint(each)["model"] for each in (path, tmp_path / "unbroken.pt")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)  # Dropout too went on where it was.
    assert os.listdir(path.parent) == ["run.pt"]
    assert "after epoch 8" in cli("train", *options, path, "--resume", "--epochs", 9).json["notes"][-1]  # On one rank.


@pytest.mark.parametrize("mishap", [die_in_the_third_step, hang_in_the_third_step])
def test_a_lost_rank_ends_the_job_with_one_line(mishap):
    status, out, err = train(2, "--device", "cpu", "--timeout", 3, mishap=(1, mishap))[0]
    assert (status, out) == (1, "")
    (line,) = err.splitlines()
    assert "Rank 0 lost contact with another rank" in line and "--timeout" in line


def test_a_mistake_that_only_rank_0_meets_ends_all_ranks():
    for status, _, err in train(2, "no-such-graph", "--device", "cpu"):
        assert status == 2 and "'no-such-graph' is not a file" in err


def test_parts_need_as_many_ranks_and_a_model_that_takes_them(cli, tmp_path):
    cli("partition", "--parts", 2, "--out", tmp_path, "--method", "ranges")
    assert f"{tmp_path} has 2 parts, but the world size is 1" in cli("train", tmp_path).mistake
    assert "takes gcn, sage" in cli("train", tmp_path, "--model", "gatv2").mistake
    assert "give --undirected to gcnrt partition" in cli("train", tmp_path, "--undirected").mistake


def test_one_part_needs_no_launcher(cli, tmp_path):
    cli("partition", "--parts", 1, "--out", tmp_path)
    outcome = cli("train", tmp_path, "--epochs", 2)
    assert outcome.status == 0 and "0 bytes a step" in outcome.stdout


def test_ranks_leave_out_the_label_scale_columns_and_know_their_data_as_one_process_does(cli, tmp_path):
    y, edge_index, weight = torch.randint(2, (300,)), torch.randint(300, (2, 900)), torch.rand(900)
    x = torch.stack([40 + 9 * torch.randn(300) + 9 * y, (5 * torch.randn(300)).exp(), 3.0 * y], 1)
    masks = {f"{name}_mask": torch.arange(300) % 3 == at for at, name in enumerate(("train", "val", "test"))}
    for folder, labels in ("parts", y), ("others", 1 - y):
        data, owner = {"x": x, "y": labels, **masks}, torch.arange(300) // 200
        parts = Partition(edge_index, 300, 2, owner=owner, edge_weight=weight, node_data=data, about={"dataset": "g"})
        parts.save(tmp_path / folder)
    np.savez(whole := tmp_path / "g.npz", edge_index=edge_index, edge_weight=weight, x=x, y=y, **masks)

    options = *EXACT, "--checkpoint", tmp_path / "run.pt", "--resume"
    ours = result_of(train(2, tmp_path / "parts", *options))
    assert_same_run(ours, cli("train", whole, *EXACT).json)
    assert ours["widths"][0] == 2 and "after epoch 20" in cli("train", whole, *options).json["notes"][-1]
    for status, _, err in train(2, tmp_path / "others", *options):
        assert status == 2 and "it differs in the labels." in err


@pytest.mark.parametrize("is_stored", [True, False], ids=["parts, amounts, features", "files, classes, no features"])
def test_ranks_save_a_model_that_predicts_what_they_scored(cli, in_empty_folder, is_stored):
    rng = np.random.default_rng(0)
    rows = [{"id": f"n{n}", "age": int(rng.integers(90)), "town": "ab"[n % 2], "pay": rng.random()} for n in range(90)]
    write_rows("nodes.csv", rows)
    write_rows("edges.csv", [{"from": f"n{a}", "to": f"n{b}"} for a, b in rng.integers(90, size=(400, 2))])
    files = "edges.csv", "--features" if is_stored else "--labels", "nodes.csv"
    data = *files, "--undirected", "--label", (label := "pay" if is_stored else "town")
    if is_stored:
        cli("partition", *data, "--parts", 2, "--out", "parts", "--method", "ranges")
    here = [Path(word).resolve() if Path(word).exists() else word for word in (["parts"] if is_stored else data)]
    ours = result_of(train(2, *here, *EXACT, "--save", Path("m").resolve()))
    assert_same_run(ours, cli("train", *data, *EXACT).json)

    cli("predict", "m", *files, "-o", "out.csv")
    found = [(row, rows[int(row["id"][1:])][label]) for row in read_rows("out.csv") if row["split"] == "test"]
    if is_stored:
        errors = [(float(row["value"]) - pay) ** 2 for row, pay in found]
        assert np.sqrt(np.mean(errors)) == pytest.approx(ours["test_rmse"], rel=1e-4)
    else:
        assert np.mean([row["class"] == town for row, town in found]) == ours["test_accuracy"]
