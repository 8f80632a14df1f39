"""For a function that must be compiled whole: why it was not, and when to try again."""

from gcnrt import _dynamo
from gcnrt.compiler.errors import KEEPS_CHANGING, Untraceable, innermost

CALLS_BEFORE_RETRY = 200  # A trace takes as long as hundreds of plain calls. It doubles with each refusal.
FAILURES = (*_dynamo.FAILURES, Untraceable)  # What the call then raises.


def refusal_for(error: Exception) -> Untraceable:
    """From one of `FAILURES`."""
    cause = _dynamo.cause_of(error)
    if isinstance(cause, Untraceable):
        return cause
    reason, stack = _dynamo.explanation_of(cause)
    is_limit = isinstance(cause, _dynamo.TooManyCompilations)
    return Untraceable(KEEPS_CHANGING if is_limit else reason, innermost(stack))


class Retries:
    """What could not be traced may come to be, as when a flag is switched off or a hook removed."""

    def __init__(self) -> None:
        self.refusals, self._calls_to_skip, self._reason = 0, 0, ""

    def note(self, reason: str) -> None:
        self._calls_to_skip, self._reason = CALLS_BEFORE_RETRY << self.refusals, reason
        self.refusals += 1

    def waiting(self) -> str | None:
        """The last reason, for each call until it is time to try again."""
        self._calls_to_skip -= 1
        return self._reason if self._calls_to_skip >= 0 else None
