"""`gcnrt run`: becomes `python script.py`, in an environment where importing PyG installs gcnrt."""

import importlib.util
import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

import gcnrt
from gcnrt.cli.output import Mistake
from gcnrt.cli.saving import check_target

_PACKAGE = Path(gcnrt.__file__).parent
_VARIABLE = "GCNRT_RUN"  # gcnrt/dropin/startup/sitecustomize.py reads it.
_FLAGS = {"optimize": "O", "dont_write_bytecode": "B", "no_user_site": "s", "safe_path": "P", "bytes_warning": "b"}


def run(
    program: Annotated[list[str], typer.Argument(metavar="SCRIPT ARGS", help="As python would be given them.")],
    module: Annotated[bool, typer.Option("-m", help="SCRIPT is a module's name.")] = False,
    compile: Annotated[
        bool | None,
        typer.Option("--compile/--no-compile", help="Compile models at once, or never. Else when it pays."),
    ] = None,
    profile: Annotated[
        Path | None, typer.Option(help="Write a report on a few steps: .html, .json or .trace.json.")
    ] = None,
) -> None:
    """Run a PyG script unchanged, on gcnrt's layers, loaders and utilities."""
    if importlib.util.find_spec("torch_geometric") is None:
        raise Mistake("gcnrt run needs PyG, which is not installed. Install it with: pip install torch_geometric")
    gcnrt.Graph  # noqa: B018 (a build that has failed is raised here, and not in the midst of the script)
    report = None if profile is None else str(_checked(profile, program[0]))
    session = {"compiles": compile, "profile": report, "script": os.getpid()}
    settings = {"prefix": sys.prefix, "root": str(_PACKAGE.parent), "session": session}
    folders = str(_PACKAGE / "dropin" / "startup"), os.environ.get("PYTHONPATH")
    environment = os.environ | {_VARIABLE: json.dumps(settings), "PYTHONPATH": os.pathsep.join(filter(None, folders))}
    sys.stdout.flush()
    os.execve(sys.executable, [sys.executable, *_python_options(), "-m" if module else "--", *program], environment)


def _checked(path: Path, script: str) -> Path:
    from gcnrt.profiling import documents

    try:
        documents.kind_of(path)
    except ValueError as error:
        raise Mistake(f"--profile {error}.") from error
    return check_target(path, "--profile", [script])


def _python_options() -> list[str]:
    """Those that this Python was given, such as torchrun's -u."""
    options = [f"-{letter}" for name, letter in _FLAGS.items() for _ in range(getattr(sys.flags, name))]
    options += [f"-W{each}" for each in sys.warnoptions]
    return options + ["-u"] * getattr(sys.stdout, "write_through", False)
