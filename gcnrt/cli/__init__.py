"""The `gcnrt` command. Each subcommand is one module and one entry in COMMANDS."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import gcnrt
from gcnrt._native import BuildError
from gcnrt.cli.analyze import analyze
from gcnrt.cli.bench import bench
from gcnrt.cli.doctor import doctor
from gcnrt.cli.output import Failure, Mistake, print_error
from gcnrt.cli.partition import partition
from gcnrt.cli.predict import predict
from gcnrt.cli.profile import profile
from gcnrt.cli.report import report
from gcnrt.cli.run import run
from gcnrt.cli.train import train
from gcnrt.cli.tune import tune
from gcnrt.datasets import DatasetError

COMMANDS = (run, train, predict, partition, analyze, profile, bench, report, tune, doctor)

app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})
for command in COMMANDS:
    app.command(context_settings={"allow_interspersed_args": command is not run})(command)  # A script has options too.


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"gcnrt {gcnrt.__version__}")
        raise typer.Exit


@app.callback()
def _before_a_command(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Fast graph neural network layers for PyTorch."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line. The exit status is 0, or 2 for a user's mistake, or 1 for another failure."""
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        return typer.main.get_command(app).main(arguments, prog_name="gcnrt", standalone_mode=False) or 0
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        command_path = context.command_path if context else "gcnrt"
        print_error(f"{error.format_message()} (See: {command_path} --help)")
        return 2
    except (Mistake, DatasetError) as error:
        print_error(str(error))
        return 2
    except Failure as error:
        print_error(str(error))
        return 1
    except BuildError as error:
        print(f"gcnrt: {error}", file=sys.stderr)
        return 1
