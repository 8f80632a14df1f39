"""Why functions cannot be compiled, and where in the user's code."""

import functools
import os
import re
import sysconfig
from collections.abc import Sequence
from types import CodeType

import numpy
import torch

from gcnrt.state import Line

_PACKAGES = tuple(
    os.path.dirname(path) + os.sep for path in (torch.__file__, numpy.__file__, os.path.dirname(__file__))
)
# What acts for its caller. PyG writes each layer's `propagate` to a temporary file.
_HELPERS = re.compile(
    r"/torch_geometric/(utils/|nn/(aggr/(base|basic)|dense/linear|pool/glob|conv/message_passing)\.py|experimental\.py)"
    r"|_(propagate|edge_updater)_\w+\.py$|/gcnrt/(_dynamo/|graph/|nn/|ops/|utils/|\w+\.py$)"
)
KEEPS_CHANGING = "a Python value or a shape that it reads keeps changing; keep changing numbers in tensors"
_STANDARD = sysconfig.get_path("stdlib") + os.sep


class Untraceable(Exception):
    """The functions do something that a data flow graph cannot stand for."""

    def __init__(self, reason: str, line: Line | None = None) -> None:
        super().__init__(reason)
        self.reason, self.line = reason, line

    def __str__(self) -> str:
        return self.reason if self.line is None else f"{self.reason} ({self.line})"


class InterpretedWarning(UserWarning):
    """A layer from `gcnrt.fuse` runs on the interpreter. Its results are right, but slow to come."""


class CompileWarning(UserWarning):
    """Compiling failed, so part of a model runs as it was written. Its results are right."""


@functools.cache
def is_library(file: str) -> bool:
    """Whether the file is torch's, NumPy's, Python's or ours."""
    is_standard = file.startswith(_STANDARD) and "-packages" not in file[len(_STANDARD) :]
    return is_standard or file.startswith((*_PACKAGES, "<frozen"))


def is_users(code: CodeType) -> bool:
    """Not PyG's either, nor a method that `dataclasses` or `namedtuple` wrote."""
    file = code.co_filename
    is_generated = code.co_qualname.startswith("__create_fn__") or (file, code.co_names) == (
        "<string>",
        ("_tuple_new",),
    )
    return not (is_generated or is_library(file) or _HELPERS.search(file) or f"{os.sep}torch_geometric{os.sep}" in file)


def innermost(stack: Sequence[tuple[str, int]]) -> Line | None:
    """Of files and lines from the outside in, the last that is the user's or a PyG layer's."""
    return next(
        (Line(file, at) for file, at in stack[::-1] if not is_library(file) and not _HELPERS.search(file)), None
    )
