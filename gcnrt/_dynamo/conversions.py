"""Dynamo's conversion of one frame."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
import torch._dynamo
from torch._dynamo import convert_frame, eval_frame
from torch._dynamo.hooks import Hooks
from torch._dynamo.symbolic_convert import InstructionTranslatorBase
from torch._dynamo.types import ConvertFrameReturn
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode

LOCK = convert_frame.compile_lock  # Held by each conversion.


def uncompiled(for_ever: bool) -> Any:
    """The outcome of a conversion after which the frame runs as it is."""
    return ConvertFrameReturn(apply_to_code=for_ever)


_fullgraph = [False]


def is_fullgraph() -> bool:
    """Whether the user has asked that nothing run uncompiled in the frame that is being converted."""
    return _fullgraph[0]


def around_conversions(kind: type, hook: Callable[[Any, Any, bool, Callable[[], Any]], Any]) -> None:
    """Has `hook(backend, frame, whether it is new, convert)` compile each frame whose backend is of this kind."""
    convert = convert_frame.ConvertFrameAssert.__call__

    def call(self: Any, frame: Any, cache_entry: Any, *args: Any, **kwargs: Any) -> Any:
        backend = self
        while backend is not None and not isinstance(backend, kind):
            backend = getattr(backend, "__self__", backend)  # DDP's optimiser hands over a bound method.
            inner = (
                getattr(backend, name, None)
                for name in ("_torchdynamo_orig_backend", "compiler_fn", "backend_compile_fn")
            )
            backend = next(filter(None, inner), None)
        if backend is None:
            return convert(self, frame, cache_entry, *args, **kwargs)
        _fullgraph[0] = self._one_graph
        return hook(backend, frame, cache_entry is None, lambda: convert(self, frame, cache_entry, *args, **kwargs))

    convert_frame.ConvertFrameAssert.__call__ = call  # type: ignore[method-assign]


@contextmanager
def counting_work(count: Callable[[int], None]) -> Iterator[None]:
    """Tells of each instruction that Dynamo reads, and of each fake tensor, which takes it ten times as long."""
    step, make = InstructionTranslatorBase.step, FakeTensor.__new__

    def counted_step(self: Any) -> Any:
        count(1)
        return step(self)

    def counted_make(*args: Any, **kwargs: Any) -> Any:
        count(10)
        return make(*args, **kwargs)

    with patch.object(InstructionTranslatorBase, "step", counted_step):
        with patch.object(FakeTensor, "__new__", staticmethod(counted_make)):
            yield


def _outside_fx() -> Any:
    """The flag is a global in torch 2.11, and belongs to a thread in 2.15."""
    fx: Any = torch.fx._symbolic_trace
    if hasattr(fx, "_is_fx_tracing_context"):
        return fx._is_fx_tracing_context(False)
    return patch.object(fx, "_is_fx_tracing_flag", False)


@contextmanager
def apart() -> Iterator[None]:
    """Lets Dynamo run in the midst of an export or of `make_fx`, which would switch it off for the whole process."""
    with ExitStack() as stack:
        if torch.compiler.is_compiling() or get_proxy_mode() is not None:
            stack.enter_context(patch.multiple(torch.compiler, _is_exporting_flag=False, _is_compiling_flag=False))
            stack.enter_context(_outside_fx())
            stack.enter_context(torch._guards.tracing(None))
        yield


def compiled(function: Callable[..., Any], backend: Any, is_whole: bool) -> Callable[..., Any]:
    """`torch.compile`, for any number of threads. `is_whole` is its `fullgraph`.

    That option sets a switch of the whole process around each call, which two threads can leave on for good.
    """
    if is_whole:
        convert = convert_frame.convert_frame_assert(eval_frame.get_compiler_fn(backend))
        call = eval_frame._optimize_catch_errors(convert, Hooks(None, None, None))(function)
    else:
        call = torch.compile(function, backend=backend)

    def run(*args: Any, **kwargs: Any) -> Any:
        try:
            return call(*args, **kwargs)
        except RuntimeError as error:
            if not str(error).startswith("Detected that you are using FX") or error.__traceback__.tb_next.tb_next:  # type: ignore[union-attr]
                raise
        with LOCK:  # Nothing has run. It has taken another thread's compiling for a trace of this call.
            return call(*args, **kwargs)

    return run


def leave_out(module: torch.nn.Module) -> None:
    """Has traces break at its calls, and compile nothing inside them."""
    module._compiled_call_impl = torch.compiler.disable(module._call_impl, reason="it is excluded")
