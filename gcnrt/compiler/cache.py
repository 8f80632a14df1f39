"""A layer's compilations, and how often it may have another."""

from collections.abc import Sequence
from typing import Any

from gcnrt._compat import has_global_hooks
from gcnrt.compiler import arguments
from gcnrt.compiler.errors import KEEPS_CHANGING, Untraceable
from gcnrt.compiler.programs import Program, Refusal

# Compiling takes as long as hundreds of plain calls, so functions whose values keep changing must not do it for ever.
PROMPT_COMPILATIONS = 8  # Training and evaluation, in a few types and widths.
MOST_COMPILATIONS = 16  # In a layer's life.
CALLS_BEFORE_RETRY = 200  # As the functions may have settled down. It doubles for each compilation that is not prompt.
TOO_SMALL = "the graph has fewer than two edges or targets, which no trace covers"
IS_LAZY = "it calls a lazy module"  # Its first call initialises it. Neither of these is worth a warning.


class Compilations:
    """A copy or a pickle starts empty. Pickles name this class, so it must stay where it is."""

    _gcnrt_opaque = True  # Not part of the state that a captured step reads.

    def __init__(self, as_pyg: bool = False) -> None:
        self.latest: Program | Refusal | None = None
        self._as_pyg = as_pyg
        self._traces: Any = None
        self._calls_to_skip = 0
        self._why_skipped = Refusal("", None)

    def __reduce__(self) -> tuple[Any, ...]:
        return Compilations, (self._as_pyg,)

    @property
    def count(self) -> int:
        return 0 if self._traces is None else self._traces.count

    def find(self, *call: Any) -> tuple[Program | Refusal, Sequence[Any]]:
        """The program and its weights. `call` is the members of Functions and then those of Inputs."""
        self.latest, weights = found = self._find(call)
        return found

    def _find(self, call: tuple[Any, ...]) -> tuple[Program | Refusal, Sequence[Any]]:
        arguments.read_call(call[3], call[4:6], call[6])
        if call[3].num_edges < 2 or call[3].num_targets < 2:
            return Refusal(TOO_SMALL, None), ()
        if has_global_hooks():
            return Refusal("there is a hook on every module", None), ()
        if self._traces is None:
            from gcnrt.compiler.functions.traces import Traces  # It imports Dynamo.

            self._traces = Traces(self._as_pyg)
        known, refusal = self.count, None
        try:
            found = self._traces.find(call[:3], call[3:], self._calls_to_skip <= 0 and known < MOST_COMPILATIONS)
        except Untraceable as error:
            refusal = Refusal(error.reason, error.line)
            if self.count == known and known:  # It was not traced.
                self._calls_to_skip -= 1
                return self._why_skipped, ()
        if self.count > known:
            self._why_skipped = refusal or Refusal(KEEPS_CHANGING, None)
            if (refusal and refusal.reason != IS_LAZY) or self.count >= PROMPT_COMPILATIONS:
                self._calls_to_skip = CALLS_BEFORE_RETRY * 2 ** max(self.count - PROMPT_COMPILATIONS, 0)
        return (refusal, ()) if refusal else found

    def forgive(self) -> None:
        """The last call was wrong, and not the functions."""
        self._calls_to_skip = 0
