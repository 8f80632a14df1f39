"""A layer's compilations, and the search for the one that serves a call."""

from typing import Any

from torch import Tensor

from gcnrt._compat import has_global_hooks
from gcnrt.compiler import arguments
from gcnrt.compiler.capture.trace import Functions, Inputs
from gcnrt.compiler.errors import Line
from gcnrt.compiler.guards import Guard
from gcnrt.compiler.pipeline import Program, Refusal, compile_call

# Compiling takes as long as hundreds of plain calls, so functions whose values keep changing must not do it for ever.
PROMPT_COMPILATIONS = 8  # Training and evaluation, in a few types and widths.
MOST_COMPILATIONS = 16  # In a layer's life.
CALLS_BEFORE_RETRY = 200  # As the functions may have settled down. It doubles for each compilation that is not prompt.
KEEPS_CHANGING = "a Python value or a shape that it reads keeps changing; keep changing numbers in tensors"


class Compilations:
    """A copy or a pickle starts empty."""

    _gcnrt_opaque = True  # Not part of the state that functions read.

    def __init__(self, as_pyg: bool = False) -> None:
        self.latest: Program | Refusal | None = None
        self.count = 0
        self._as_pyg = as_pyg
        self._variants: list[tuple[Guard, Program | Refusal]] = []
        self._calls_to_skip = 0
        self._why_skipped = Refusal("", None)

    def __reduce__(self) -> tuple[Any, ...]:
        return Compilations, (self._as_pyg,)

    def find(self, *call: Any) -> tuple[Program | Refusal, tuple[Tensor, ...]]:
        """The program and its weights. `call` is the members of Functions and then those of Inputs."""
        if has_global_hooks():  # Not even a trace, which would show them fake tensors.
            self.latest = Refusal("there is a hook on every module", None)
            return self.latest, ()
        for guard, outcome in self._variants:
            weights = guard(*call)
            if weights is not None:
                self.latest = outcome
                return outcome, weights
        self.latest, weights = self._compile(call)
        return self.latest, weights

    def _compile(self, call: tuple[Any, ...]) -> tuple[Program | Refusal, tuple[Tensor, ...]]:
        functions, inputs = Functions(*call[:3]), Inputs(*call[3:])
        arguments.read_call(inputs.graph, (inputs.sources, inputs.targets), inputs.edges)
        if self._calls_to_skip > 0 or self.count >= MOST_COMPILATIONS:
            self._calls_to_skip -= 1
            return self._why_skipped, ()
        guard, outcome = compile_call(functions, inputs, self._as_pyg)
        weights = None if guard is None else guard(*call)
        self.count, self._why_skipped = self.count + 1, Refusal(KEEPS_CHANGING, _line_of(outcome))
        if weights is None or self.count >= PROMPT_COMPILATIONS:
            self._calls_to_skip = CALLS_BEFORE_RETRY * 2 ** max(self.count - PROMPT_COMPILATIONS, 0)
        if guard is not None and weights is not None:
            self._variants = [(guard, outcome), *self._variants]
            return outcome, weights
        if isinstance(outcome, Refusal):
            self._why_skipped = outcome
        return self._why_skipped, ()


def _line_of(outcome: Program | Refusal) -> Line | None:
    if isinstance(outcome, Refusal):
        return outcome.line
    return next((row.line for row in outcome.before.rows if row.line), None)
