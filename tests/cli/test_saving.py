"""The files that train --save and predict write."""

import json
import os
import zipfile
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from csv_rows import read_rows, write_rows
from pyarrow import parquet

from gcnrt.cli.saved import plain

pytestmark = pytest.mark.usefixtures("in_empty_folder")

NODES = 150
FILES = "edges.csv", "--features", "nodes.csv"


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
        "Encoding": "name kind categories fill node_type is_optional empty_nodes form",
        "Scaling": "standard ranked",
        "Edges": "reads width relations has_inverses is_mirrored scaling",
        "Nodes": "types has_two_kinds rows ids sources",
        "Graphs": "mean_nodes codes",
        "Classes": "width names",
        "Properties": "width names",
        "Quantities": "width names centre scale",
        "Links": "width relations ends source_type",
    }
