"""Documents, which hold all that a report shows, and the files they are kept in."""

import json
import os
from pathlib import Path

import torch

import gcnrt
from gcnrt._native.files import write_whole
from gcnrt.profiling.report import render
from gcnrt.profiling.summary import summarize
from gcnrt.profiling.trace import Json

FORMAT = 1
PathLike = str | os.PathLike[str]

_ENDINGS = {".trace.json": "trace", ".json": "json", ".html": "html", ".htm": "html"}


def new(kind: str, device: Json) -> Json:
    versions = {"gcnrt": gcnrt.__version__, "torch": str(torch.__version__)}
    return {"format": FORMAT, "kind": kind, "device": device, "versions": versions}


def of_profile(device: Json, summary: Json) -> Json:
    return new("profile", device) | {"profile": summary}


def kind_of(path: PathLike) -> str:
    """What a file of this name gets: "trace", "json" or "html"."""
    name = Path(path).name.lower()
    for ending, kind in _ENDINGS.items():
        if name.endswith(ending):
            return kind
    raise ValueError(f"{os.fspath(path)!r} must end in .html (the report), .json (its numbers) or .trace.json")


def save(path: PathLike, document: Json) -> None:
    write(path, render(document) if kind_of(path) == "html" else json.dumps(document, allow_nan=False))


def write(path: PathLike, content: str) -> None:
    write_whole(path, content.encode("utf-8", errors="backslashreplace"))


def load(path: PathLike) -> Json:
    """A saved document, or the document of a saved trace. Raises ValueError for anything else."""
    try:
        saved = json.loads(Path(path).expanduser().read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not JSON: {error}") from None
    is_trace = isinstance(saved, dict) and "traceEvents" in saved
    head = saved.get("gcnrt") if is_trace else saved
    if not isinstance(head, dict) or not (is_trace or head.get("kind") in ("profile", "bench")):
        raise ValueError(f"{path} is not a profile, a trace or a benchmark that gcnrt saved")
    if head.get("format") != FORMAT:
        raise ValueError(f"{path} is in format {head.get('format')!r}, but this gcnrt reads {FORMAT}; upgrade gcnrt")
    return of_profile(head["device"], summarize(saved)) if is_trace else saved
