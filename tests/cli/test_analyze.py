"""`gcnrt analyze`, and the reading options that the commands share."""

from dataclasses import fields

import pytest

from gcnrt.datasets import Options


@pytest.mark.parametrize(
    "pattern, nodes, edges",
    [
        ("snap_*/*iki-Vote*", 7115, 103689),
        ("snap_*/*Enron*", 36692, 367662),
        ("mtx/*karate*", 34, 156),
        ("mtx/ca-netscience*", 379, 1828),
        ("tu/MUTAG", 3371, 7442),
        ("cora", 2708, 10556),
    ],
)
def test_published_files_have_their_published_counts(cli, test_data, pattern, nodes, edges):
    found = cli("analyze", next((test_data / "files").glob(pattern)), "--json").json
    assert (found["nodes"], found["edges"]) == (nodes, edges)


@pytest.fixture
def star(tmp_path):
    (tmp_path / "star.csv").write_text("a,b,c\n" + "".join(f"{leaf},0,9\n" for leaf in range(1, 9)))
    return tmp_path / "star.csv"


def test_it_gives_statistics_a_kernel_and_a_reason(cli, star, device):
    found = cli("analyze", star, "--source", "a", "--target", "2", "--device", device, "--measure", "--json").json
    assert (found["nodes"], found["edges"], found["max_degree"], found["symmetric"]) == (9, 8, 8, False)
    assert found["kernel"] == found["candidates"][0]["kernel"] and found["kernel"] in found["reason"]
    assert found["candidates"][0]["measured_us"] > 0


def test_reading_options_change_the_graph(cli, star):
    assert cli("analyze", star, "--source", "a", "--target", "b", "--reverse", "--json").json["max_degree"] == 1
    assert cli("analyze", star, "--source", "1", "--target", "2", "--undirected", "--json").json["edges"] == 16


def test_a_stand_in_is_called_one(cli):
    assert "Cora~ (a generated stand-in)" in cli("analyze", "Cora~").stdout


def test_the_readers_advice_names_the_flag(cli, tmp_path):
    assert "Pass --download to fetch" in cli("analyze", "Cora", "--data-dir", tmp_path).mistake


@pytest.mark.parametrize("command", ["train", "analyze", "profile", "bench"])
def test_every_command_has_every_reading_option(cli, command):
    shown = cli(command, "--help").stdout
    hidden = [field.name for field in fields(Options) if f"--{field.name.replace('_', '-')}" not in shown]
    assert hidden == ["encodings", "columns", "recentre", "progress"]  # The commands set these themselves.
