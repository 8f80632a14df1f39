import io
import pickle
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
import torch

from gcnrt.datasets import DatasetError, load

ROOT = Path(__file__).parents[2]


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def test_the_projects_sample_loads_whole(device):
    data = load(ROOT / "datasets/sample", device=device)
    assert (data.num_nodes, data.num_edges, data.x.shape[1]) == (24, 102, 3)
    assert data.class_names == ["garden", "harbour", "kitchen"]
    assert {data.x.device.type, data.edge_index.device.type, data.test_mask.device.type} == {device}


def test_to_pyg_shares_the_tensors():
    pytest.importorskip("torch_geometric")
    data = load(ROOT / "datasets/sample")
    converted = data.to_pyg()
    assert converted.validate() and converted.x is data.x and converted.num_nodes == 24


def test_undirected_adds_only_the_missing_reverses(read, edges_of):
    found = edges_of(read("0 1 2\n1 0 3\n1 2 4\n2 2 5\n", undirected=True))
    assert found == [(0, 1, 2), (1, 0, 3), (1, 2, 4), (2, 2, 5), (2, 1, 4)]


def test_a_reverse_must_have_the_same_relation(read, edges_of):
    assert edges_of(read("a eats b\nb fears a\n", undirected=True))[2:] == [("b", "a", "eats"), ("a", "b", "fears")]


def test_reverse_swaps_the_ends(read, edges_of):
    assert edges_of(read("0 1\n", reverse=True)) == [(1, 0)]


def test_the_default_device_does_not_matter(read):
    with torch.device("meta"):
        assert read("0 1\n", undirected=True).edge_index.tolist() == [[0, 1], [1, 0]]


def test_a_zip_archive_is_read_like_its_folder(read, edges_of):
    assert edges_of(read(zipped({"g/links.txt": "1 2\n", "g/readme.html": "<html>", "__MACOSX/x": ""}))) == [(1, 2)]


def test_a_tar_archive_is_read_like_its_folder(write, tmp_path, edges_of):
    with tarfile.open(tmp_path / "g.tgz", "w:gz") as archive:
        archive.add(write("1 2\n"), "g/links.txt")
    assert edges_of(load(tmp_path / "g.tgz")) == [(1, 2)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps([1, 2]), "is a pickle, which is never run"),
        (zipped({"m/data.pkl": ""}), "torch.save"),
        (zipped({"[Content_Types].xml": ""}), "spreadsheet"),
        (zipped({"../out.txt": "1 2\n"}), "outside its folder"),
        (zipped({"a.txt": "1 2\n", "b.txt": "1 2\n"}), "graph.txt holds 'a.txt, b.txt'"),
        (zipped({"a.txt": "1 2\n"})[:-30], "damaged or cut short"),
        (b"<!DOCTYPE html><html>Not found</html>", "a web page"),
        (b'{"nodes": [1, 2]}', "JSON"),
        (b"p sp 3 2\na 1 2 5\n", "DIMACS"),
        (b"PAR1 and no more", "cannot be read as Parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused_by_what_they_are(read, content, message):
    with pytest.raises(DatasetError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("Pubmd", {}, "Did you mean 'Pubmed'"),
        ("no/such/file.csv", {}, "not a file, a folder or the name of a graph"),
        ("generated", {"features": "no/such.csv"}, "no/such.csv: No such file"),
        ("generated", {"decimal": ";"}, "decimal=';' is not known"),
        ("generated", {"encoding": "rot13"}, "encoding='rot13' is not known"),
    ],
)
def test_a_wrong_name_or_option_is_explained(name, options, message):
    with pytest.raises(DatasetError, match=message):
        load(name, **options)


def test_the_progress_bar_shows_a_files_name_as_text_on_standard_error(write, capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    load(write("1 2\n", "[red]e.txt"), progress=True)
    printed = capsys.readouterr()
    assert "Reading [red]e.txt" in printed.err and printed.out == ""


def test_importing_and_generating_load_none_of_the_tools_dependencies():
    script = "import sys, gcnrt.datasets; gcnrt.datasets.load('Cora~');"
    script += "print({'pyarrow', 'rich', 'torch_geometric'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).strip() == "set()"
