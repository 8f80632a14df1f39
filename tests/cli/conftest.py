"""Runs the command in this process, which spares each test the import of torch."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from csv_rows import read_rows, write_rows

from gcnrt import passthrough
from gcnrt.cli import main
from gcnrt.nn import pyg

FILES = "edges.csv", "--features", "nodes.csv"


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.status == 0, self.stderr
        return json.loads(self.stdout)

    @property
    def mistake(self):
        """The one line that a user's mistake earns."""
        assert (self.status, self.stdout) == (2, "")
        (line,) = self.stderr.splitlines()
        return line


@pytest.fixture
def cli(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def broken_pyg(monkeypatch):
    """The words that say what is wrong with it."""
    for name, value in {"HAS_PYG": False, "_TROUBLE": "fails to import", "_REMEDY": "Mend it."}.items():
        monkeypatch.setattr(passthrough, name, value, raising=False)
    monkeypatch.setattr(pyg, "HAS_PYG", False)
    return "fails to import"


@pytest.fixture
def write_table(tmp_path):
    """Writes a CSV file of numbers from its columns, and returns its path."""

    def write(name, **columns):
        rows = np.column_stack(list(columns.values()))
        np.savetxt(tmp_path / name, rows, "%.17g", ",", header=",".join(columns), comments="")
        return tmp_path / name

    return write


@pytest.fixture
def people(in_empty_folder):
    """The rows of nodes.csv, by id. Friends mostly share a plan, which shows in the town and the income."""
    rng, count = np.random.default_rng(0), 150
    plan, ids = rng.integers(3, size=count), [f"p{number}" for number in range(count)]
    pairs = [(a, b) for a, b in rng.integers(count, size=(1500, 2)) if plan[a] == plan[b] or rng.random() < 0.1]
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
    """Saves a model of the people's plans as m."""
    line = "train", *FILES, *"--label plan --epochs 12 --lr 0.05 --save m --json".split()
    return lambda *options: cli(*line, *options).json


@pytest.fixture
def predict(cli):
    """The rows that the model m gives."""

    def run(*options):
        assert cli("predict", "m", *(options or FILES), "-o", "out.csv", "--json").json["output"] == "out.csv"
        return read_rows("out.csv")

    return run
