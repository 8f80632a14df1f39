"""What programs may rely on, read from the code. Run this file to rewrite docs/reference.md and the pinned commands.

A line that the rewrite removes or changes, other than by a new optional argument, breaks someone's program.
"""

import ast
import contextlib
import dataclasses
import enum
import importlib
import inspect
import io
import json
import re
import tempfile
import typing
from pathlib import Path

import numpy as np
import torch_geometric
import typer

from gcnrt import cli
from gcnrt.profiling.parts import Part

REFERENCE = Path(__file__).parents[1] / "docs" / "reference.md"
COMMANDS = Path(__file__).parent / "manual" / "commands.txt"

MODULES = "gcnrt gcnrt.nn gcnrt.utils gcnrt.loader gcnrt.sampler gcnrt.mx gcnrt.datasets gcnrt.distributed".split()
MODULES += "gcnrt.compiler gcnrt.recording gcnrt.profiling".split()
PASSED_THROUGH = {f"gcnrt.{name}": getattr(torch_geometric, name) for name in ("nn", "utils", "loader", "sampler")}
# What `accelerate` reads from a layer's class, and what PyG adds to it when the first layer is made.
INTERNAL = {"replacements", "collect", "edge_collect"}
# What a loader asks of its sampler, and what PyG's private methods hand on to.
INTERNAL |= set("around around_links around_nodes check_times negatives source parts_of permuted draw_nodes".split())
INTRODUCTION = """\
# Reference

Every public name. `help(name)` describes its arguments and their shapes. What gcnrt takes unchanged from torch or PyG
is not repeated. `tests/interface.py` writes this page.
"""
# Between them, these print every kind of result that the CPU has.
RUNS = (
    "train --epochs 1 --device cpu",
    "train --epochs 1 --device cpu --maxk 4",
    "train --epochs 1 --device cpu --fanout 2",
    "train classes.npz --epochs 1 --device cpu",
    "train targets.npz --epochs 1 --device cpu",
    "train --epochs 1 --device cpu --task link --save links",
    "predict links -o links.csv --device cpu",
    "partition --parts 1 --out parts",
    "train parts --epochs 1 --device cpu",
    "analyze --device cpu",
    "profile --steps 1 --device cpu",
    "profile --steps 1 --device cpu --maxk 4 --hidden 8",
    "bench generated --steps 1 --device cpu",
    "doctor",
)
# Keys that only a GPU's runs print. No program writes this list, and a test on a GPU checks it.
GPU_KEYS = {
    "doctor": {".gpus[]": "index name arch memory_bytes"},
    "profile --steps 1": {
        ".profile.gpu": "parts rows",
        ".profile.gpu.rows[]": "layer direction parts",
        ".kernels.times.cusparse": "us obstacle",
        ".kernels.times.spmm_tc": "us obstacle",
    },
    "profile --steps 1 --nvtx": {"": "format steps step_ms"},
    "tune": {
        "": "format device path kernels library",
        ".kernels[]": "form layout rows columns launch_us tile_us step_us",
        ".library[]": "form layout alignment launch_us products_per_us bytes_per_us",
    },
}


def is_ours(value):
    return getattr(value, "__module__", "").startswith("gcnrt")


def public_names():
    """(the module, the name, its value, whether the value came before)"""
    seen = set()
    for module in map(importlib.import_module, MODULES):
        theirs = vars(PASSED_THROUGH[module.__name__]) if module.__name__ in PASSED_THROUGH else {}
        for name in sorted(module.__all__, key=str.lower):
            value = getattr(module, name)
            if not inspect.ismodule(value) and getattr(value, "_plain_class", value) is not theirs.get(name):
                yield module.__name__, name, value, id(value) in seen
                seen.add(id(value))


def signature(function):
    """Without annotations, whose text differs between versions of Python."""
    parameters = [each for name, each in inspect.signature(function).parameters.items() if name != "self"]
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def attributes(cls):
    """Those that it declares, or that its own methods set on an instance."""
    nodes = ast.walk(ast.parse(inspect.getsource(cls)))
    stores = (node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
    return {node.attr for node in stores if getattr(node.value, "id", None) == "self"} | set(
        inspect.get_annotations(cls)
    )


def members(cls):
    fields = {field.name for field in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    inherited = {name for base in cls.__mro__ if not is_ours(base) for name in vars(base)} - {"forward"}
    own = {name for base in cls.__mro__ if is_ours(base) for name in (*vars(base), *attributes(base))}
    for name in sorted(own - inherited - fields - INTERNAL - set(getattr(cls, "_fields", ()))):
        if not name.startswith("_"):
            value = getattr(cls, name, None)
            yield f".{name}{signature(value) if callable(value) else ''}"


def entry(name, value):
    if not callable(value):
        return f"- `{name}`\n"
    has_signature = not inspect.isclass(value) or inspect.isfunction(value.__init__) or hasattr(value, "_fields")
    summary = " ".join(inspect.getdoc(value).partition("\n\n")[0].split())
    lines = [f"- `{name}{signature(value) if has_signature else ''}`", f"  {summary}"]
    return (
        "\n".join(lines + [f"  - `{member}`" for member in (members(value) if inspect.isclass(value) else ())]) + "\n"
    )


def reference():
    sections = {module: f"\n## {module}\n\n" for module in MODULES}
    for module, name, value, is_repeated in public_names():
        sections[module] += f"- `{name}`, as above\n" if is_repeated else entry(name, value)
    return INTRODUCTION + "".join(sections.values())


def choices(hint):
    if inspect.isclass(hint) and issubclass(hint, enum.Enum):
        return [member.value for member in hint]
    return [choice for inner in typing.get_args(hint) for choice in choices(inner)]


def flags():
    root = typer.main.get_command(cli.app)
    yield from (f"gcnrt {flag}" for parameter in root.params for flag in parameter.opts)
    for command in cli.COMMANDS:
        hints = typing.get_type_hints(command)
        for parameter in root.commands[command.__name__].params:
            for flag in *parameter.opts, *parameter.secondary_opts:
                yield f"gcnrt {command.__name__} {flag}"
                yield from (f"gcnrt {command.__name__} {flag} {each}" for each in choices(hints[parameter.name]))


def keys(value, path=""):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from keys(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from keys(inner, f"{path}[]")


def printed_keys(run):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert cli.main([*run.split(), "--json"]) == 0, run
    return set(keys(json.loads(output.getvalue())))


def gpu_keys(run):
    return {f"{path}.{name}" for path, names in GPU_KEYS[run].items() for name in names.split()}


def json_keys():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        pairs = {"edge_index": np.arange(80).reshape(-1, 2), "graph_ptr": np.arange(0, 81, 2)}
        np.savez("classes.npz", **pairs, y=np.arange(40) % 2)
        np.savez("targets.npz", **pairs, y=np.linspace(0, 1, 40))
        found = [(run, printed_keys(run)) for run in RUNS] + [(run, gpu_keys(run)) for run in GPU_KEYS]
    for run, paths in found:  # Which parts a profile has depends on the run, so all are listed once, as PART.
        yield from (re.sub(r"(\.parts)\.\w+$", r"\1.PART", f"gcnrt {run.split()[0]} --json: {path}") for path in paths)
    yield from (f"PART {part}" for part in Part)


def commands():
    return sorted({*flags(), *json_keys()})


if __name__ == "__main__":
    REFERENCE.write_text(reference())
    COMMANDS.write_text("".join(f"{line}\n" for line in commands()))
