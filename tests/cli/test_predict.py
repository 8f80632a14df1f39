"""From files to a saved model, and from that to predictions."""

import json
import os
import re
import shlex
import zipfile
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from csv_rows import read_rows, write_rows
from pyarrow import parquet

from gcnrt import datasets
from gcnrt.cli.saved import plain

pytestmark = pytest.mark.usefixtures("in_empty_folder")

ROOT, NODES = Path(__file__).parents[2], 150
FILES = "edges.csv", "--features", "nodes.csv"
QUICK = "--epochs", 12, "--lr", 0.05


@pytest.fixture
def people(in_empty_folder):
    """The rows of nodes.csv, by id. Friends mostly share a plan, which shows in the town and the income."""
    rng = np.random.default_rng(0)
    plan, ids = rng.integers(3, size=NODES), [f"p{number}" for number in range(NODES)]
    pairs = [(a, b) for a, b in rng.integers(NODES, size=(1500, 2)) if plan[a] == plan[b] or rng.random() < 0.1]
    write_rows("edges.csv", [{"from": ids[a], "to": ids[b], "kind": "abc"[a % 3]} for a, b in pairs])
    rows = {
        name: {
            "id": name,
            "town": ["Rome", "Oslo", "Bern"][own if rng.random() < 0.6 else rng.integers(3)],
            "income": "" if rng.random() < 0.1 else round(np.exp(rng.normal(9 + own, 2))),
            "joined": 10**12 + own + int(rng.integers(4)),
            "plan": ["free", "pro", "team"][own],
        }
        for name, own in zip(ids, plan.tolist(), strict=True)
    }
    write_rows("nodes.csv", rows.values())
    return rows


@pytest.fixture
def train(cli, people):
    return lambda *options: cli("train", *FILES, "--label", "plan", *QUICK, "--save", "m", "--json", *options).json


@pytest.fixture
def predict(cli):
    def run(*options):
        assert cli("predict", "m", *(options or FILES), "-o", "out.csv", "--json").json["output"] == "out.csv"
        return read_rows("out.csv")

    return run


def accuracy(rows, people, part="test"):
    return np.mean([row["class"] == people[row["id"]]["plan"] for row in rows if row["split"] == part])


def test_the_readme_goes_from_two_files_to_predictions(cli):
    lines = re.findall(r"^    gcnrt ((?:train .*--save|predict) .*)", (ROOT / "README.md").read_text(), re.MULTILINE)
    Path("datasets").symlink_to(ROOT / "datasets")
    assert [cli(*shlex.split(line)).status for line in lines] == [0, 0]
    truth = {row["id"]: row["label"] for row in read_rows("datasets/sample/nodes.csv")}
    assert {row["id"]: row["class"] for row in read_rows("predictions.csv")} == truth


@pytest.mark.parametrize(
    "options",
    [
        "--undirected",
        "--model gat --precision int8",
        "--model gine --relation kind",
        "--model rgcn --relation kind",
        "--model hgt --relation kind",
        "--model sage --fanout 2 --batch-size 16 --epochs 3",
    ],
)
def test_predictions_have_the_accuracy_of_the_training_run(train, predict, people, device, options):
    run = train(*options.split(), "--device", device)
    rows = predict(*FILES, "--device", device)
    assert [row["id"] for row in rows] == sorted(people) and all(1 / 3 <= float(r["probability"]) <= 1 for r in rows)
    assert [accuracy(rows, people, part) for part in ("val", "test")] == [run["val_accuracy"], run["test_accuracy"]]


def test_so_do_coras(cli, predict, test_data):
    run = cli("train", cora := test_data / "files/cora", "--epochs", 60, "--save", "m", "--json").json
    data, classes = datasets.load(cora), np.array([int(row["class"]) for row in predict(cora)])
    assert (classes == data.y.numpy())[data.test_mask.numpy()].mean() == run["test_accuracy"] > 0.7


def test_a_resumed_run_saves_the_best_epoch_from_before_its_checkpoint(train, predict, people):
    options = "--lr", 1, "--checkpoint", "run.pt", "--resume"
    first, run = train(*options, "--epochs", 30), train(*options, "--epochs", 31)
    assert run["best_epoch"] == first["best_epoch"] < 30
    assert accuracy(predict(), people) == run["test_accuracy"]


def test_a_node_is_judged_alike_beside_new_nodes_in_a_table_of_another_shape(train, predict, people):
    train("--undirected")
    before = {row["id"]: row for row in predict()}
    new = [{"id": f"n{at}", "town": "Nice", "income": 10**9, "joined": 10**12 + 900} for at in range(2 * NODES)]
    twin = people["p1"] | {"id": "twin"}
    columns = "joined", "income", "id", "town"
    write_rows("nodes.csv", [{name: row[name] for name in columns} for row in [*new, twin, *people.values()]])
    after = {row["id"]: row for row in predict()}
    assert after.keys() == {*people, "twin", *(row["id"] for row in new)}
    assert all(after[name]["class"] == row["class"] for name, row in before.items())
    found, wanted = ([float(each[name]["probability"]) for name in people] for each in (after, before))
    np.testing.assert_allclose(found, wanted, rtol=1e-5)


def test_another_graph_has_no_column_for_the_split(train, predict):
    train()
    write_rows("edges.csv", read_rows("edges.csv")[1:])
    assert list(predict()[0]) == ["id", "class", "probability"]


@pytest.mark.parametrize("options", ["", "--model sage --fanout 4", "--model rgcn --relation kind"])
def test_without_features_it_learns_embeddings_and_knows_nodes_by_id(cli, predict, people, device, options):
    labels = "--labels", "nodes.csv", "--label", "plan", "--undirected", "--epochs", 40, "--device", device
    run = cli("train", "edges.csv", *labels, *options.split(), "--save", "m", "--json").json
    assert accuracy(before := predict("edges.csv"), people) == run["test_accuracy"] > 0.6

    edges = read_rows("edges.csv")
    write_rows("edges.csv", [edge for edge in edges if "p0" not in edge.values()])  # All others get a new number.
    assert np.mean([a["class"] == b["class"] for a, b in zip(before[1:], predict("edges.csv"), strict=True)]) > 0.85
    write_rows("edges.csv", [*edges, edges[0] | {"to": "zoe"}])
    assert "not trained on: 'zoe'" in cli("predict", "m", "edges.csv", "-o", "out.csv").mistake


@pytest.mark.parametrize("options", [(), ("--fanout", 3, "--epochs", 60)], ids=str)
def test_amounts_are_regressed_in_their_own_units(cli, predict, people, device, options):
    areas, noise = np.random.default_rng(1).integers(30, 200, (2, NODES)).tolist()
    rows = [
        {"id": id, "area": area, "rent": 40 * area + rest} for id, area, rest in zip(people, areas, noise, strict=True)
    ]
    write_rows("nodes.csv", rows)
    run = cli("train", *FILES, "--label", "rent", *options, "--device", device, "--save", "m", "--json").json
    assert (run["task"], run["test_accuracy"]) == ("node regression", None) and run["test_r2"] > 0.9
    rents = {row["id"]: row["rent"] for row in rows}
    errors = [float(row["value"]) - rents[row["id"]] for row in predict() if row["split"] == "test"]
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(run["test_rmse"], rel=1e-4)


def test_several_labels_get_a_column_each(cli, predict, people):
    write_rows("y.csv", [{"id": id, "=a": int(row["plan"] == "pro"), "b": 1} for id, row in people.items()])
    cli("train", "edges.csv", "--labels", "y.csv", *QUICK, "--save", "m")
    assert list(predict("edges.csv")[0]) == ["id", "probability_=a", "probability_b", "split"]


@pytest.mark.parametrize("features", ["none", "codes", "numbers"])
def test_graphs_are_predicted_as_they_were_scored(cli, predict, device, features):
    rng = np.random.default_rng(0)
    y, x = rng.integers(2, size=60), {"codes": rng.integers(5, size=(180, 2)), "numbers": rng.normal(90, 9, (180, 2))}
    edges = [(3 * graph, 3 * graph + leaf) for graph in range(60) for leaf in (1, 1 + y[graph])]
    arrays = {"edge_index": np.transpose(edges), "graph_ptr": np.arange(0, 181, 3), "num_nodes": 180}
    arrays |= {"x": x[features]} if features in x else {}
    np.savez("all.npz", **arrays, y=y), np.savez("new.npz", **arrays)
    run = cli("train", "all.npz", "--epochs", 3, "--device", device, "--save", "m", "--json").json
    rows = predict("new.npz", "--embeddings", "e.npy", "--device", device)
    right = [int(row["class"]) == y[int(row["graph"])] for row in rows if row["split"] == "test"]
    assert np.mean(right) == run["test_accuracy"] and np.load("e.npy").shape == (60, 128)
    if features == "codes":
        np.savez("new.npz", **arrays | {"x": x["codes"] * [1, 2]})
        assert "Feature 1 of node" in cli("predict", "m", "new.npz", "-o", "out.csv").mistake


def test_parquet_and_embeddings_hold_the_same(cli, train, predict):
    train()
    rows = predict(*FILES, "--embeddings", "e.tsv")
    assert cli("predict", "m", *FILES, "-o", "out.parquet", "--embeddings", "e.parquet").status == 0
    assert parquet.read_table("out.parquet")["class"].to_pylist() == [row["class"] for row in rows]
    vectors, text = parquet.read_table("e.parquet"), read_rows("e.tsv", delimiter="\t")
    assert vectors.shape == (NODES, 17) and vectors["id"].to_pylist() == [row["id"] for row in text]
    assert np.array_equal(vectors["embedding_3"], [np.float32(row["embedding_3"]) for row in text])


def test_text_that_looks_like_a_formula_stays_text(cli, predict):
    ids = ["=1+1", "+49", "-2", "@a", "'=b", 'c,"d"', "007"]
    write_rows("edges.csv", [{"source": a, "target": b} for a in ids for b in ids])
    write_rows("y.csv", [{"id": name, "label": "=HYPERLINK(1)"} for name in ids])
    cli("train", "edges.csv", "--labels", "y.csv", "--epochs", 1, "--save", "m")
    rows = predict("edges.csv", "--embeddings", "e.csv")
    wanted = {"'=1+1", "'+49", "'-2", "'@a", "''=b", 'c,"d"', "007"}
    assert {row["id"] for row in rows} == {row["id"] for row in read_rows("e.csv")} == wanted
    assert {row["class"] for row in rows} == {"'=HYPERLINK(1)"}
    cli("predict", "m", "edges.csv", "-o", "out.parquet")
    assert set(parquet.read_table("out.parquet")["id"].to_pylist()) == set(ids)


@pytest.mark.parametrize(("ids", "guard"), [(["007", "010", "123"], ""), (["+4911", "+4912", "+4913"], "'")])
def test_numeric_ids_keep_their_spelling(cli, predict, ids, guard):
    write_rows("edges.csv", [{"source": ids[0], "target": other} for other in ids[1:]])
    cli("train", "edges.csv", "--task", "link", "--epochs", 1, "--save", "m")
    assert [row["target"] for row in predict("edges.csv")] == [guard + ids[2], guard + ids[1]]


def test_new_molecules_may_lack_some_elements(cli, predict):
    def write(name, atoms):
        Path(name).mkdir()
        parts = {"node_labels": np.ravel(atoms), "graph_indicator": np.repeat(1 + np.arange(len(atoms)), 2)}
        parts |= {"A": 1 + np.arange(2 * len(atoms)).reshape(-1, 2), "graph_labels": np.arange(len(atoms)) % 2}
        for part, values in parts.items():
            np.savetxt(f"{name}/{name}_{part}.txt", values, "%d", ", ")

    write("all", atoms := [[2, 3], [3, 3], [1, 4], [2, 2], [4, 1]]), write("some", atoms[:2]), write("odd", [[2, 9]])
    cli("train", "all", "--epochs", 2, "--save", "m")
    whole, some = (
        [(row["graph"], round(float(row["probability"]), 5)) for row in predict(each)] for each in ("all", "some")
    )
    assert some == whole[:2] and whole[0][0] == "1"
    assert "row 2: the label is 9" in cli("predict", "m", "odd", "-o", "out.csv").mistake


def test_data_that_does_not_fit_is_refused_by_name(cli, train, people):
    def refusal(*files):
        return cli("predict", "m", *(files or FILES), "-o", "out.csv").mistake

    train("--model", "rgcn", "--relation", "kind")
    assert "the columns 'town', 'income', 'joined'" in refusal("edges.csv")
    np.savez("whole.npz", edge_index=[[0], [1]], x=np.zeros((2, 5)))
    assert "has 5 without names" in refusal("whole.npz", "--relation", "none")
    assert "edge types" in refusal(*FILES, "--relation", "none")
    write_rows("other.csv", [edge | {"kind": "z"} for edge in read_rows("edges.csv")])
    assert "has the relations 'z'" in refusal("other.csv", *FILES[1:])
    write_rows("nodes.csv", [row | {"income": "high"} for row in people.values()])
    assert "line 2: column 'income' is 'high'" in refusal()
    write_rows("nodes.csv", [{"id": name, "town": "Rome"} for name in people])
    assert "no column 'income', 'joined'" in refusal() and not Path("out.csv").exists()


def test_a_column_that_gave_the_label_away_is_not_needed_later(train, predict, people):
    codes = {"free": 7, "pro": 3, "team": 5}
    rows = [row | {"code": codes[row["plan"]] if at % 9 else ""} for at, row in enumerate(people.values())]
    write_rows("nodes.csv", rows)
    assert "Left out of the features, as the label in another form: 'code'." in (run := train())["notes"]
    write_rows("nodes.csv", people.values())
    assert accuracy(predict(), people) == run["test_accuracy"]


def test_no_input_is_overwritten(cli, train):
    train()
    os.link("nodes.csv", "same.csv")
    Path("notes.txt").write_text("mine")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for name in "edges.csv", "same.csv", "notes.txt", "edges.csv/m", ".":
        assert f"--save is {name}" in cli("train", *FILES, "--save", name).mistake
    for name in "edges.csv", "same.csv", "m", "out.xlsx":
        assert f"--output is {name}" in cli("predict", "m", *FILES, "-o", name).mistake
    assert "another output" in cli("predict", "m", *FILES, "-o", "a.csv", "--embeddings", "./a.csv").mistake
    assert "another output" in cli("train", "--save", "a", "--checkpoint", "a").mistake
    assert "may be part of the data" in cli("predict", "m", ".", "-o", "nodes.csv").mistake
    assert "no labels" in cli("train", "edges.csv", "--save", "m").mistake
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    assert [cli("predict", "m", ".", "-o", "out.csv").status for _ in range(2)] == [0, 0]


def test_a_models_file_holds_only_json_and_arrays_and_is_checked(cli, train):
    def refusal(name, change):
        with zipfile.ZipFile("other", "w") as other:
            for member, content in members.items():
                other.writestr(member, change(content) if member == name else content)
        return cli("predict", "other", *FILES, "-o", "out.csv").mistake

    train()
    with zipfile.ZipFile("m") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert json.loads(members["model.json"])["version"] == 1
    assert all(np.load("m", allow_pickle=False)[name].dtype.kind in "if" for name in members if name != "model.json")
    assert "in format 2" in refusal("model.json", lambda text: text.replace(b'"version": 1', b'"version": 2'))
    assert "cannot be read" in refusal("model.json", lambda text: text.replace(b'"Schema"', b'"eval"'))
    np.save("objects.npy", np.array([{}]))
    assert "allow_pickle" in refusal("0.npy", lambda _: Path("objects.npy").read_bytes())
    whole = Path("m").read_bytes()
    for content in whole[:-50], whole[:200] + bytes([whole[200] ^ 1]) + whole[201:], b"id,class\n":
        Path("m").write_bytes(content)
        assert "cannot be read as a gcnrt model" in cli("predict", "m", *FILES, "-o", "out.csv").mistake


def test_the_records_of_a_models_file_keep_their_names():
    """Renaming one, or a field, needs a new VERSION and a way to read the old."""
    assert {name: " ".join(field.name for field in fields(record)) for name, record in plain.RECORDS.items()} == {
        "Recipe": "model hidden layers heads bases maxk fanout batch_size dropout lr weight_decay epochs seed "
        "kernel_options",
        "Schema": "features edges nodes objective ends graphs labelled_types",
        "Features": "width encodings centres left_out scales_rows scaling",
        "Encoding": "name kind categories fill node_type is_optional empty_nodes",
        "Scaling": "standard ranked",
        "Edges": "reads width relations has_inverses is_mirrored scaling",
        "Nodes": "types has_two_kinds rows ids sources",
        "Graphs": "mean_nodes codes",
        "Classes": "width names",
        "Properties": "width names",
        "Quantities": "width names centre scale",
        "Links": "width relations ends source_type",
    }
