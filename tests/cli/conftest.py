"""Runs the command in this process, which spares each test the import of torch."""

import json
from dataclasses import dataclass

import numpy as np
import pytest

from gcnrt import passthrough
from gcnrt.cli import main
from gcnrt.nn import pyg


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
