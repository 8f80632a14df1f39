"""From files to a saved model, and from that to predictions."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from csv_rows import read_rows, write_rows

from gcnrt import datasets

pytestmark = pytest.mark.usefixtures("in_empty_folder")

ROOT, NODES = Path(__file__).parents[2], 150
FILES = "edges.csv", "--features", "nodes.csv"
QUICK = "--epochs", 12, "--lr", 0.05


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


@pytest.fixture
def write_calls(people):
    """Writes the edges with the columns of a header such as "b:callee,a:caller", or "b,a" to have no header."""
    edges = [(int(row["from"][1:]), int(row["to"][1:])) for row in read_rows("edges.csv")]
    rows = [{"a": a, "b": b, "w": 1 + a * b % 9, "r": "xyz"[b % 3], "day": 3} for a, b in edges]
    write_rows("nodes.csv", [row | {"id": at} for at, row in enumerate(people.values())])

    def write(header):
        keys, _, names = zip(*(column.partition(":") for column in header.split(",")), strict=True)
        lines = [names] * any(names) + [[str(row[key]) for key in keys] for row in rows]
        Path("edges.csv").write_text("".join(",".join(line) + "\n" for line in lines))

    return write


@pytest.mark.parametrize(
    ("first", "options", "others"),
    [
        ("a:caller,b:callee,w:mins", "", ["b:Callee,a:Caller,w:mins", "a:caller,b:callee,day:day,w:mins"]),
        ("a:alpha,b:beta,w:mins", "", ["w:minutes,b:beta,a:alpha", "a:beta,b:gamma,w:hours", "a,b,w"]),
        ("a:alpha,r:how,b:beta", "--model rgcn", ["b:beta,day:day,a:alpha,r:how", "b:beta,r:way,a:alpha"]),
        ("b:beta,a:alpha", "--source 2 --target 1", ["a:alpha,b:beta", "b,a"]),
    ],
)
def test_columns_of_edges_are_found_by_their_names_in_training(train, predict, write_calls, first, options, others):
    write_calls(first)
    train(*options.split(), "--no-bipartite")
    before = predict()
    for header in others:
        write_calls(header)
        assert predict() == before, header


def test_the_command_line_wins_over_the_names_in_training(train, predict, write_calls):
    write_calls("a:caller,b:callee")
    train()
    before = predict()
    write_calls("b:caller,a:callee")
    assert predict(*FILES, "--source", "callee", "--target", "caller") == before != predict()


def test_the_ids_of_nodes_are_found_by_their_name_in_training(train, predict, people):
    def write(*names):
        rows = [row | {"handle": id, "name": f"p{(at + 1) % NODES}"} for at, (id, row) in enumerate(people.items())]
        write_rows("nodes.csv", [{name: row[name] for name in names} for row in rows])

    write("handle", "town", "income", "plan")
    train()
    before = predict()
    for names in ("town", "income", "handle"), ("name", "handle", "town", "income"), ("id", "town", "income"):
        write(*names)
        assert predict() == before, names


def test_negative_weights_that_gcn_cannot_take_are_refused_by_their_column(cli, train):
    def write(amount):
        write_rows("edges.csv", [{"payer": row["from"], "payee": row["to"], "amount": 9} for row in edges])
        Path("edges.csv").write_text(f"{Path('edges.csv').read_text()}p0,{edges[0]['to']},{amount}\n")

    edges, line = read_rows("edges.csv"), ("train", *FILES, "--label", "plan", "--epochs", 2)
    write(-2)
    assert train("--header")["saved"] == "m"
    write(-999)
    for command in line, (*line, "--fanout", 3), ("predict", "m", *FILES, "-o", "out.csv"):
        assert re.search("column 'amount', go down to -999.*--weight none", cli(*command, "--header").mistake)
    assert [cli(*line, "--header", *way).status for way in [("--weight", "none"), ("--model", "graphconv")]] == [0, 0]
