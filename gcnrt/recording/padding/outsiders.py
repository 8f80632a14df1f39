"""Keeps a padded batch from the code that the audit cannot follow: all but torch's, PyG's, gcnrt's and Python's own."""

import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from traceback import walk_stack
from types import FrameType
from typing import Any

import torch

from gcnrt._compat import is_in_backward
from gcnrt._pyg import GENERATED_MODULES
from gcnrt.recording.nests import fields_of
from gcnrt.recording.padding import reasons

WITHHELD = object()  # Stands for each of a batch's attributes that is no tensor.
_INSIDERS = {"torch", "torch_geometric", "gcnrt", *sys.stdlib_module_names}


def is_outsider(frame: FrameType) -> bool:
    module = frame.f_globals.get("__name__") or ""
    is_generated = module.endswith(GENERATED_MODULES) or module.startswith("namedtuple_")
    return module.partition(".")[0] not in _INSIDERS and not is_generated


def secret_in(value: Any, lengths: Collection[int], depth: int = 3) -> str | None:
    """The reason, if the value is or holds a padded length or a withheld attribute."""
    if value is WITHHELD:
        return reasons.READS_WITHHELD
    if type(value) is int:
        return reasons.COUNTS_PADDING if value in lengths else None
    items = value.values() if type(value) is dict else value if isinstance(value, (tuple, list)) else ()
    return next(filter(None, (secret_in(item, lengths, depth - 1) for item in items if depth)), None)


def secret_among(result: Any, lengths: Collection[int]) -> str | None:
    """The same for a step's result, which may hold the batch itself."""
    parts = (
        result
        if isinstance(result, (tuple, list))
        else [it for each in fields_of(result) or () for it in each.values()]
    )
    return secret_in(result, lengths, 0) or next(filter(None, (secret_among(each, lengths) for each in parts)), None)


@contextmanager
def kept_from_outsiders(lengths: Collection[int], refuse: Callable[[str], None]) -> Iterator[None]:
    """Calls `refuse` before an outsider is handed a secret, calls an extension, or runs in the backward pass."""
    earlier = sys.getprofile()

    def notice(frame: FrameType, event: Any, argument: Any) -> None:
        if callable(earlier):
            earlier(frame, event, argument)
        reason = _reason_against(frame, event, argument, lengths)
        # A dispatch mode lies below the step, where shapes are its business.
        if reason and all(each.f_code.co_name != "__torch_dispatch__" for each, _ in walk_stack(frame)):
            refuse(reason)

    # A profile function sees one thread.
    with torch.autograd.set_multithreading_enabled(False), _without_torchscript(refuse):
        sys.setprofile(notice)
        try:
            yield
        finally:
            sys.setprofile(earlier if callable(earlier) else None)


@contextmanager
def _without_torchscript(refuse: Callable[[str], None]) -> Iterator[None]:
    """Neither a function mode nor a profile function is told of its calls."""
    thread = threading.get_ident()
    originals: dict[Any, Any] = {kind: vars(kind)["__call__"] for kind in (torch.ScriptFunction, torch.ScriptMethod)}

    def call(script: Any, *args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() == thread:
            refuse(reasons.HIDES_PADDING)
        return originals[type(script)](script, *args, **kwargs)

    for kind in originals:
        kind.__call__ = call
    try:
        yield
    finally:
        for kind, original in originals.items():
            kind.__call__ = original


def _reason_against(frame: FrameType, event: str, argument: Any, lengths: Collection[int]) -> str | None:
    if event == "c_call":
        package = (getattr(argument, "__module__", None) or "builtins").partition(".")[0]
        return reasons.HIDES_PADDING if package not in _INSIDERS and package != "numpy" and is_outsider(frame) else None
    if event not in ("call", "return") or frame.f_back is None:
        return None
    if event == "return":
        return secret_in(argument, lengths) if is_outsider(frame.f_back) and not is_outsider(frame) else None
    if not is_outsider(frame):
        return None
    if is_in_backward():
        return reasons.HIDES_PADDING
    return None if is_outsider(frame.f_back) else secret_in([*frame.f_locals.values()], lengths)
