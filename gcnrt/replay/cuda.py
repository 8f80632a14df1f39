"""Every CUDA call that `capture` and a replay make. The tests put a stand-in for the CPU in its place."""

import functools
import gc
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import torch
from torch import Tensor

from gcnrt._compat import WORKER_MODULES, abandon_graph_pool, free_cublas_workspaces, raw_stream, unowned
from gcnrt._native import C

T = TypeVar("T")

_SYNCHRONISED = "called a synchronizing CUDA operation"
# Warnings that watching causes, and that say nothing of the user's step.
_NOISE = "Synchronization debug mode is a prototype|The AccumulateGrad node's stream"
_POOL_SHARE = 1 / 6  # Of a GPU's memory that a model may keep between calls without having been asked to.

# torch's pinned memory allocator still points to a graph whose capture CUDA broke off, so it must never be freed.
_broken_graphs: list[torch.cuda.CUDAGraph] = []


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


class Cuda:
    def is_ready(self) -> bool:
        """Whether a GPU is in use, and its stream is not part of someone else's recording."""
        return torch.cuda.is_initialized() and not self.is_recording()

    def is_recording(self) -> bool:
        return torch.cuda.is_current_stream_capturing()

    def holds(self, tensor: Tensor) -> bool:
        return tensor.is_cuda

    def current_device(self) -> torch.device:
        return torch.device("cuda", torch.cuda.current_device())

    def current_stream(self, device: torch.device) -> Any:
        return device, raw_stream(device)

    def is_alone(self) -> bool:
        """Whether no other thread is in code that uses torch. A draw on the GPU fails while a recording is made."""
        frames = sys._current_frames()
        del frames[threading.get_ident()]  # It would be a cycle.
        scopes = (frame.f_globals for top in frames.values() for frame, _ in traceback.walk_stack(top))
        return not any("torch" in each and not each.get("__name__", "").startswith(WORKER_MODULES) for each in scopes)

    def can_spare(self, device: torch.device, size: int) -> bool:
        """For a pool of at least so many bytes, which are allocated now."""
        free, total = torch.cuda.mem_get_info(device)
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return size <= total * _POOL_SHARE and 2 * size <= free + cached

    def new_pool(self) -> Any:
        return torch.cuda.graph_pool_handle()

    def unowned(self, tensor: Tensor) -> Tensor:
        """For one in a pool, which keeps its memory for as long as a CUDA graph uses the pool."""
        return unowned(tensor)

    def mark(self) -> Any:
        """Of the work that the current stream has been given so far."""
        (event := torch.cuda.Event()).record()
        return event

    def check_indices(self, mark: Any) -> None:
        """Waits for the mark, and raises IndexError if a replayed kernel has met a bad index."""
        mark.synchronize()
        try:
            C.raise_if_recording_met_bad_index()
        except IndexError:
            torch.cuda.current_stream().synchronize()  # Later kernels meet it again, which must not fail the next call.
            with suppress(IndexError):
                C.raise_if_recording_met_bad_index()
            raise

    def generator(self, device: torch.device) -> torch.Generator:
        return torch.cuda.default_generators[device.index]

    @contextmanager
    def same_draws(self, device: torch.device) -> Iterator[None]:
        """What the block draws is drawn again after it."""
        state = self.generator(device).get_state()
        try:
            yield
        finally:
            self.generator(device).set_state(state)

    @contextmanager
    def side_stream(self, device: torch.device) -> Iterator[None]:
        """Runs the block on the stream that records, in order with the caller's."""
        caller, side = torch.cuda.current_stream(device), _side_stream(device)
        side.wait_stream(caller)
        free_cublas_workspaces()  # Each stream and thread takes 32 MiB, which is more than a small step needs.
        try:
            with torch.cuda.stream(side):
                yield
        finally:
            caller.wait_stream(side)

    @contextmanager
    def reporting_waits(self, report: Callable[[], None]) -> Iterator[None]:
        """Calls `report` from wherever torch makes this thread wait for the GPU."""
        thread, level = threading.get_ident(), torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings():
            show_others = warnings.showwarning

            def show(message: Warning | str, *details: Any, **named: Any) -> None:
                if _SYNCHRONISED not in str(message):
                    show_others(message, *details, **named)
                elif threading.get_ident() == thread:
                    report()

            warnings.showwarning = show
            warnings.filterwarnings("always", f".*{_SYNCHRONISED}")
            warnings.filterwarnings("ignore", _NOISE)
            torch.cuda.set_sync_debug_mode("warn")
            try:
                yield
            finally:
                torch.cuda.set_sync_debug_mode(level)

    def record(self, device: torch.device, run: Callable[[], T], pool: Any = None) -> tuple[Callable[[], None], T]:
        """(a function that replays the GPU work of `run`, its result). None of that work has been done yet."""
        torch.cuda.synchronize(device)
        with self.side_stream(device), _nothing_borrowed():
            graph, pool = _begin(pool)
            try:
                result = run()
            except BaseException:
                with suppress(RuntimeError):
                    _end(graph, pool, device)
                raise
            _end(graph, pool, device)
        return graph.replay, result


backend = Cuda()


@contextmanager
def _nothing_borrowed() -> Iterator[None]:
    """A graph must hold no address of memory that one of torch's caches may free, so it makes its own copies."""

    def clear_caches() -> None:
        free_cublas_workspaces()
        torch.clear_autocast_cache()

    collecting = gc.isenabled()
    gc.disable()  # Destroying another CUDA graph would break the capture.
    clear_caches()
    torch.cuda.empty_cache()  # A graph's pool cannot use what the warm-up left cached.
    try:
        yield
    finally:
        clear_caches()
        if collecting:
            gc.enable()


def _begin(pool: Any = None) -> tuple[torch.cuda.CUDAGraph, Any]:
    graph, pool = torch.cuda.CUDAGraph(), torch.cuda.graph_pool_handle() if pool is None else pool
    with torch.inference_mode(False):  # The generator makes tensors here that every later graph writes to.
        graph.capture_begin(pool, capture_error_mode="thread_local")  # A data loader's threads may carry on.
    return graph, pool


def _end(graph: torch.cuda.CUDAGraph, pool: Any, device: torch.device) -> None:
    try:
        _end_quietly(graph)
    except RuntimeError:
        # torch gives up before telling the allocator and the random number generator that the capture is over.
        _broken_graphs.append(graph)
        with suppress(RuntimeError):
            abandon_graph_pool(device, pool)
        _end_quietly(_begin()[0])  # Only a capture that ends well resets the generator.
        raise


def _end_quietly(graph: torch.cuda.CUDAGraph) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The CUDA Graph is empty")
        graph.capture_end()
