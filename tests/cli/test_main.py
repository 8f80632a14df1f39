"""What every command shares: entry points, help and mistakes."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import gcnrt


def test_python_dash_m_prints_one_json_object():
    command = [sys.executable, "-m", "gcnrt", "doctor", "--json"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["format"] == 1


def test_no_arguments_lists_the_commands(cli):
    outcome = cli()
    assert outcome.status == 0
    assert "train" in outcome.stdout and "doctor" in outcome.stdout


def test_the_usual_flags_give_the_version_and_help(cli):
    assert cli("--version").stdout == f"gcnrt {gcnrt.__version__}\n"
    assert "--epochs" in cli("train", "-h").stdout


@pytest.mark.parametrize("path", ["split=train/edges.txt", "data/split=train/edges.txt", "data/split=train.txt"])
def test_a_path_is_not_taken_for_advice_about_an_option(cli, in_empty_folder, path):
    Path(path).parent.mkdir(parents=True)
    Path(path).write_text("0 1\n2 x\n2 3\n3 4\n")
    assert cli("analyze", path).mistake.startswith(f"gcnrt: {path}, line 2")


@pytest.mark.parametrize(
    "line, named",
    [
        ("trian", "trian"),
        ("train --colour", "--colour"),
        ("train --epochs", "--epochs"),
        ("train --epochs many", "--epochs"),
        ("train --epochs 0 --json", "--epochs"),
        ("train --model mlp", "mlp"),
        ("train --lr nan", "nan"),
        ("train --dropout 1", "--dropout is 1.0"),
        ("train --device tpu", "tpu"),
        ("train --device cuda:99", "cuda:99"),
        ("train --kernel fastest", "fastest"),
        ("train --kernel sag --threads-per-block 33", "33"),
        ("train no/such/folder --json", "no/such/folder"),
    ],
)
def test_a_mistake_is_one_line_that_names_it(cli, line, named):
    assert named in cli(*line.split()).mistake


def test_control_characters_in_a_mistake_are_spelt_out(cli):
    assert "\x1b" not in cli("train", "two\nlines\x1b[2J").mistake
