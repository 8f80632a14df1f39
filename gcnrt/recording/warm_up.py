"""A warm-up call: a real step, which prepares every plan and shows whether the step can be recorded."""

from collections.abc import Callable
from typing import Any

from gcnrt._native import C
from gcnrt.recording import fallback, verdict
from gcnrt.recording.arguments import Call
from gcnrt.recording.fallback import FallbackReason
from gcnrt.recording.guards import Cast, modes
from gcnrt.recording.watch import Watch
from gcnrt.replay.cuda import Cuda


def warm_up(step: Callable[..., Any], call: Call, cast: Cast, watch: Watch, backend: Cuda) -> Any:
    """Returns the step's result. What stands in the way of a recording is left in `watch.fallback_reason`."""
    before = modes()
    for tensor in call.tensors:
        watch.tracking.note_found(tensor)
    C.set_warming_up(True)
    try:
        with backend.side_stream(cast.device):
            result = watch.run(step, call.args, call.kwargs)
    finally:
        C.set_warming_up(False)
    verdict.judge(watch, result)
    if modes() != before:
        watch.note(FallbackReason(fallback.SWITCHES_MODE))
    if call.has_changed():
        watch.note(FallbackReason(fallback.CHANGES_ARGUMENT))
    return result
