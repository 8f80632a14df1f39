"""`gcnrt run` is `python`, but for what PyG's names give."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TRAINING = """
import os, sys
assert "torch" not in sys.modules
if not (child := os.fork()):
    os.execv(sys.executable, [sys.executable, "-c", "import sys; print(type(sys.meta_path[0]).__name__, flush=True)"])
os.waitpid(child, 0)

from gcnrt.nn import MaxK  # It imports PyG while it is only half imported itself.
import torch
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GraphSAGE

def main():
    model = GraphSAGE(4, 4, 2)
    for batch in NeighborLoader(Data(torch.randn(9, 4), torch.randint(9, (2, 30))), [2], batch_size=3):
        model(batch.x, batch.edge_index).sum().backward()

main()
sys.exit(3)
"""


@pytest.fixture
def run(cli, in_empty_folder, monkeypatch):
    """The process that the command would become."""

    def run(*arguments):
        ended = []

        def execve(_, line, environment):
            ended.append(subprocess.run(line, env=environment, capture_output=True, text=True, timeout=300))

        monkeypatch.setattr(os, "execve", execve)
        assert cli("run", *arguments).status == 0
        return ended[0]

    return run


def test_a_script_gets_gcnrts_names_and_a_summary(run):
    Path("train.py").write_text(TRAINING)
    ended = run("--profile", "report.html", "train.py")
    assert (ended.returncode, ended.stdout) == (3, "AfterPyg\n"), ended.stderr
    lines = [line for line in ended.stderr.splitlines() if line.startswith("gcnrt: ")]
    assert lines[0] == "gcnrt: sped up SAGEConv (2 times), NeighborLoader"
    assert lines[1].startswith("gcnrt: did not compile GraphSAGE") and lines[2].endswith("report.html")
    assert "SAGEConv" in Path("report.html").read_text()


@pytest.mark.parametrize("start", [["folder/script.py"], ["-m", "folder.script"], ["folder/absent.py"]])
@pytest.mark.parametrize("ending", ["raise KeyError('lost')", "sys.exit('a message')", "pass"])
def test_arguments_status_and_tracebacks_are_pythons(run, start, ending):
    Path("folder").mkdir()
    Path("folder/script.py").write_text(f"import sys\nprint(__name__, __file__, sys.argv, sys.path)\n{ending}\n")
    line = [*start, "--help", "--compile", "-m", "--", "two words"]
    ours, theirs = run("--no-compile", *line), subprocess.run([sys.executable, *line], capture_output=True, text=True)
    assert (ours.returncode, ours.stdout, ours.stderr) == (theirs.returncode, theirs.stdout, theirs.stderr)


def test_the_environments_own_sitecustomize_still_runs(run, monkeypatch, tmp_path):
    Path("sitecustomize.py").write_text("WORD = 'theirs'")
    Path("script.py").write_text("import sitecustomize; print(sitecustomize.WORD)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert run("script.py").stdout == "theirs\n"


@pytest.mark.parametrize(
    ("line", "named"), [("", "SCRIPT"), ("--profile report.txt a.py", "report.txt"), ("--colour a.py", "--colour")]
)
def test_a_mistake_is_refused_before_the_script_starts(cli, line, named):
    assert named in cli("run", *line.split()).mistake
