"""What Dynamo raises, and where in the user's code."""

import re
from typing import Any

from torch import fx
from torch._dynamo import exc

Stack = list[tuple[str, int]]  # Files and lines, from the outside in.
Unsupported = exc.Unsupported  # What breaks a trace.
TooManyCompilations = exc.FailOnRecompileLimitHit
FAILURES = (exc.TorchDynamoException, TooManyCompilations)  # What a call raises if it must be one graph, and is not.
RESTARTS = (exc.RestartAnalysis, exc.SkipFrame)  # With these, a backend asks for another trace or for none.


def cause_of(error: Exception) -> Exception:
    """What a backend raised, or else the error itself."""
    return getattr(error, "inner_exception", error)


def explanation_of(error: Exception) -> tuple[str, Stack]:
    """The reason, and where."""
    return explained(getattr(error, "msg", None) or str(error), getattr(error, "real_stack", None) or ())


def explained(reason: str, stack: Any) -> tuple[str, Stack]:
    reason = reason.strip().partition("\n")[0].rstrip(".")
    if "data-dependent" in reason.lower() or reason.startswith("generic_jump"):  # A branch is reported in both ways.
        reason = "Python needs a tensor's values, or a count that differs from call to call"
    elif "torch.compiler.disable" in reason:
        reason = "it calls what is not traced, such as a recurrent network or an excluded module"
    elif reason.startswith("__class__ assignment"):  # As when a parameter is materialised.
        reason = "it calls a lazy module"
    return reason, places(stack)


def stack_of(node: fx.Node) -> Stack:
    return [
        (file, int(number))
        for file, number in re.findall(r'File "(.+)", line (\d+)', node.meta.get("stack_trace") or "")
    ]


def places(frames: Any) -> Stack:
    return [(frame.filename, frame.lineno) for frame in frames]
