"""Each example learns, and is a PyG script but for its marked lines. They use the GPU if there is one."""

import random
import re
import sys
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.py"))
SWAPPED = [path for path in EXAMPLES if "# Was: from torch_geometric.nn" in path.read_text()]


@pytest.fixture
def run(monkeypatch, capsys):
    def printed_figures(source, *arguments):
        """The last number of each line: the losses, then the test score."""
        monkeypatch.setattr(sys, "argv", ["example", *arguments])
        random.seed(0)  # PyG samples with it, as well as with torch's generator.
        exec(compile(source, "example", "exec"), {"__name__": "__main__"})
        return [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]

    return printed_figures


def as_it_was(source):
    """Each marked line as its comment gives it."""
    source = re.sub(r"(?m)^(import gcnrt|.*# Was: nothing)\n", "", source)
    return re.sub(r"(?m)^( *).*  # Was: ", r"\1", source)


def test_there_is_an_example_for_each_task():
    assert {"node_classification", "molecules", "link_prediction"} <= {path.stem for path in SWAPPED}


@pytest.mark.parametrize("path", SWAPPED, ids=lambda path: path.stem)
def test_it_learns_as_it_does_in_pyg(run, path):
    source = path.read_text()
    assert "gcnrt" not in as_it_was(source)
    ours, theirs = run(source), run(as_it_was(source))
    assert ours[0] == pytest.approx(theirs[0], rel=0.02)  # Training amplifies rounding, so later losses drift apart.
    assert ours[-1] > 0.9 and ours[-1] == pytest.approx(theirs[-1], abs=0.05)


@pytest.mark.parametrize("name", ["neighbor_sampling", "temporal_recommender"])
def test_training_on_samples_learns(run, name):
    (path,) = (path for path in EXAMPLES if path.stem == name)
    assert run(path.read_text())[-1] > 0.9
