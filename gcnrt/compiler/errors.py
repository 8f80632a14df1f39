"""Why functions cannot be compiled, and where in the user's code."""

import functools
import os
import sys
import sysconfig
from types import FrameType

import numpy
import torch

from gcnrt.state import Line

_PACKAGES = tuple(
    os.path.dirname(path) + os.sep for path in (torch.__file__, numpy.__file__, os.path.dirname(__file__))
)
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


@functools.cache
def is_library(file: str) -> bool:
    """Whether the file is torch's, NumPy's, Python's or ours."""
    is_standard = file.startswith(_STANDARD) and "-packages" not in file[len(_STANDARD) :]
    return is_standard or file.startswith((*_PACKAGES, "<frozen"))


def current_line() -> Line | None:
    """The innermost line of the user's that is running."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and is_library(frame.f_code.co_filename):
        frame = frame.f_back
    return None if frame is None else Line(frame.f_code.co_filename, frame.f_lineno)


def line_of(error: BaseException) -> Line | None:
    """The innermost line of the user's that the error passed through."""
    line, step = None, error.__traceback__
    while step is not None:
        if not is_library(step.tb_frame.f_code.co_filename):
            line = Line(step.tb_frame.f_code.co_filename, step.tb_lineno)
        step = step.tb_next
    return line
