"""One process under `gcnrt run`, from its import of PyG to its exit."""

import atexit
import os
import sys
from contextlib import ExitStack
from typing import Any

import torch
from torch.nn import Module

from gcnrt._compat import COMPILED_CALL
from gcnrt.dropin import first_calls
from gcnrt.dropin.installing import install
from gcnrt.dropin.run.derivatives import derivatives
from gcnrt.dropin.run.summary import summary
from gcnrt.dropin.run.watching import Record, Watch
from gcnrt.nn.reporting import is_message_passing


class Session:
    """Watches the models that are first called from now on.

    Args:
        compiles: True for at once, False for never, and None for when it pays.
        profile: the file for a report.
    """

    def __init__(self, compiles: bool | None, profile: str | None) -> None:
        self._compiles, self._path, self._process = compiles, profile, os.getpid()
        self._records: list[Record] = []
        self._is_first_rank = True
        self._profiler: Any = None
        if profile is not None:
            from gcnrt.dropin.run.profiler import Profiler

            self._profiler = Profiler()
        self._changes = ExitStack()
        self._changes.enter_context(derivatives.watched())
        first_calls.observers.append(self._watch)
        self._changes.callback(first_calls.observers.remove, self._watch)

    def end(self) -> list[str]:
        """Writes the profile, and returns the summary. Of several ranks, and of a process's forks, one speaks."""
        if os.getpid() != self._process:
            return []
        recording = self._profiler and self._profiler.finish()
        self._changes.close()
        if not self._is_first_rank:
            return []
        for record in self._records:
            record.refresh()
        is_left_to_workers = self._path is not None and not self._records and os.path.exists(self._path)
        saved = [] if self._path is None or is_left_to_workers else [self._save(recording)]
        return [*summary(self._records, self._compiles), *saved]

    def _watch(self, model: Module) -> None:
        is_network = any(True for _ in model.children()) and any(True for _ in model.parameters())
        if is_network or any(map(is_message_passing, model.modules())):
            self._is_first_rank = not torch.distributed.is_available() or not torch.distributed.is_initialized()
            self._is_first_rank = self._is_first_rank or torch.distributed.get_rank() == 0
            self._records.append(record := Record.of(model))
            vars(model)[COMPILED_CALL] = Watch(record, self._compiles, self._note_call)

    def _note_call(self, record: Record, is_compiled: bool) -> None:
        if self._profiler is not None and self._is_first_rank and os.getpid() == self._process:
            self._profiler.note_call(record, is_compiled)

    def _save(self, recording: Any) -> str:
        if recording is None:
            return f"did not write {self._path}, as no step could be recorded"
        try:
            recording.save(self._path)
        except OSError as error:
            return f"{self._path} could not be written: {error.strerror or error}"
        return f"wrote {self._path}"

    def print_at_exit(self, is_script: bool) -> None:
        """A worker that has called no model says nothing."""
        if is_script or self._records:
            print("".join(f"gcnrt: {line}\n" for line in self.end()), end="", file=sys.stderr)


def start(compiles: bool | None, profile: str | None, script: int) -> None:
    """`script` is the id of the process that the command became."""
    install()
    atexit.register(Session(compiles, profile).print_at_exit, os.getpid() == script)
