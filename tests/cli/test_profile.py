"""`gcnrt profile` and `gcnrt report`."""

import json

import pytest

pytestmark = pytest.mark.usefixtures("in_empty_folder")

QUICK = ("--steps", 2, "--warmup", 1)


def test_it_prints_the_parts_and_writes_a_report(cli, tmp_path, device):
    outcome = cli("profile", *QUICK, "--device", device)
    assert outcome.status == 0, outcome.stderr
    assert all(words in outcome.stdout for words in ("Graph kernels", "Remainder", "overhead", "convs.1"))
    assert "Kernels compared" in (tmp_path / "gcnrt-profile.html").read_text()


def test_a_report_can_be_made_again_from_the_numbers_or_the_trace(cli, tmp_path):
    found = cli(
        "profile", *QUICK, "--kernel", "sag", "-o", "a.html", "-o", "b.json", "-o", "c.trace.json", "--json"
    ).json
    assert found == json.loads((tmp_path / "b.json").read_text())
    assert {row["kernel"] for row in found["profile"]["aggregations"]} == {"sag"}
    assert cli("report", "b.json").status == cli("report", "c.trace.json", "-o", "c.json").status == 0
    assert (tmp_path / "b.html").read_text() == (tmp_path / "a.html").read_text()
    assert json.loads((tmp_path / "c.json").read_text())["profile"] == found["profile"]


def test_without_a_warm_up_the_graph_is_built_in_the_profile(cli):
    found = cli("profile", "--steps", 1, "--warmup", 0, "--json").json["profile"]
    assert found["cache"]["graphs_built"] == 1 and not found["overhead"]["measured"]


def test_narrow_rows_can_be_profiled(cli, device):
    document = cli("profile", "--precision", "int8", "--steps", 1, "--warmup", 1, "--device", device, "--json").json
    assert "int8 rows" in document["model"] and document["profile"]["aggregations"]


def test_pygs_layers_can_be_profiled_instead(cli):
    pytest.importorskip("torch_geometric")
    found = cli("profile", *QUICK, "--pyg", "--json").json["profile"]
    assert [layer["falls_back"] for layer in found["layers"]] == [True, True]


@pytest.mark.parametrize(
    "line, named",
    [
        ("profile -o report.pdf", "report.pdf"),
        ("profile -o file/report.html", "file/report.html"),
        ("profile --capture --device cpu", "--capture"),
        ("profile graph.json -o graph.json", "also the input"),
        ("profile --pyg --kernel sag", "--pyg"),
        ("profile --pyg --precision int8", "--precision"),
        ("bench -o b.trace.json", "trace"),
        ("report missing.json", "missing.json"),
    ],
)
def test_a_mistake_is_refused_before_any_work(cli, tmp_path, line, named):
    (tmp_path / "file").touch()
    assert named in cli(*line.split()).mistake
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


@pytest.mark.parametrize(
    "content, named",
    [
        ("1,2", "not JSON"),
        ("[]", "not a profile"),
        ('{"traceEvents": []}', "not a profile"),
        ('{"format": 2, "kind": "profile"}', "format 2"),
        ('{"format": 1, "kind": "profile"}', "damaged"),
    ],
)
def test_report_refuses_a_file_that_it_cannot_use(cli, tmp_path, content, named):
    (tmp_path / "saved.json").write_text(content)
    assert named in cli("report", "saved.json").mistake
