"""`gcnrt.profile`: records a block of code with torch.profiler."""

import json
import os
import re
import tempfile
import warnings
import weakref
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from torch.profiler import ProfilerActivity

from gcnrt._compat import ProfilerRange, is_profiling
from gcnrt.graph import Graph
from gcnrt.graph.identity import tally
from gcnrt.profiling import documents, hardware, parts, study, tables, text
from gcnrt.profiling.calibration import Calibration
from gcnrt.profiling.findings import findings
from gcnrt.profiling.ranges import Marker
from gcnrt.profiling.summary import gpu_in_use, summarize
from gcnrt.profiling.trace import Json

_CPU = torch.device("cpu")
_NOT_A_NUMBER = re.compile(r'(?<=": )-?(inf|nan)\b')  # As C++ prints a kernel's occupancy that it cannot work out.
DEFAULT_WIDTH = 64  # At which kernels are compared if none of them ran.

_finished: "weakref.WeakSet[Profile]" = weakref.WeakSet()


class Profile:
    """A recording of a block of code. Make one with `profile`, and read it once the block has ended."""

    def __init__(self, device: torch.device | None, python: bool, unprofiled_ms: float | None) -> None:
        self._device, self._python = device, python
        self._setting: Json = {
            "format": documents.FORMAT,
            "steps": 0,
            "unprofiled_us": None if unprofiled_ms is None else unprofiled_ms * 1e3,
        }
        self._recorder: torch.profiler.profile | None = None
        self._trace: Json | None = None
        self._summary: Json | None = None
        self._study: Json | None = None

    def __enter__(self) -> Self:
        if self._recorder is not None:
            raise RuntimeError("this profile has been used; call gcnrt.profile() again for another block")
        if is_profiling():
            raise RuntimeError("a profiler is running already, and torch allows one at a time; end that one first")
        may_use_gpu = torch.cuda.is_available() and self._device != _CPU
        activities = [ProfilerActivity.CPU, *([ProfilerActivity.CUDA] if may_use_gpu else [])]
        calibrations = [Calibration(device) for device in {_CPU, self._gpu() or _CPU}]
        self._recorder = torch.profiler.profile(activities=activities, profile_memory=True, with_stack=self._python)
        self._marker = Marker()
        with ExitStack() as stack:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*Profiler clears events")
                stack.enter_context(self._recorder)
            # This also takes the profiler's own start-up, which on a GPU is milliseconds, out of the window.
            self._setting["calibration_us"] = {each.device.type: each.slowing_us() for each in calibrations}
            gpu = self._gpu()
            self._setting["allocated_bytes"] = torch.cuda.memory_allocated(gpu) if gpu else 0
            self._lookups = tally.hits, tally.misses
            stack.enter_context(self._marker.installed())
            self._cleanup, self._window = stack.pop_all(), ProfilerRange(parts.WINDOW)
        # `as p` may drop an earlier profile, and freeing its trace would count as part of this one.
        self._earlier = list(_finished)
        self._window.__enter__()
        return self

    def __exit__(self, *exception: Any) -> None:
        with self._cleanup:
            try:
                torch.get_device_module(gpu := self._gpu() or _CPU).synchronize(gpu)
            finally:
                self._window.__exit__(None, None, None)
        self._setting.update(
            cache={"hits": tally.hits - self._lookups[0], "misses": tally.misses - self._lookups[1]},
            reserved_bytes=torch.cuda.memory_reserved(gpu) if gpu != _CPU else None,
            modules=self._marker.modules(),
        )
        self._graphs = self._marker.graph_references()
        del self._marker, self._earlier  # The marker holds the modules.
        self._exported = self._export()
        _finished.add(self)

    def _export(self) -> str:
        """This cannot wait until the trace is read: once another recording has begun, torch exports no GPU events."""
        assert self._recorder is not None
        with tempfile.TemporaryDirectory() as folder:
            self._recorder.export_chrome_trace(str(path := Path(folder, "trace.json")))
            return path.read_text(errors="replace")

    def _gpu(self) -> torch.device | None:
        if self._device is not None:
            return None if self._device == _CPU else self._device
        return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_initialized() else None

    def step(self) -> None:
        """Mark the end of a step. Times are then given for one step, as the mean of all."""
        self._setting["steps"] += 1

    def trace(self) -> Json:
        """The Chrome trace. Its "gcnrt" entry holds all else that `summary` needs."""
        if self not in _finished:
            raise RuntimeError("the profile is not complete; read it after the `with` block has ended")
        if self._trace is None:
            recorded = json.loads(_NOT_A_NUMBER.sub("null", self._exported), strict=False)
            del self._exported
            used = gpu_in_use(recorded | {"gcnrt": self._setting})
            device = self._device or (_CPU if used is None else torch.device("cuda", used))
            recorded.pop("traceName", None)
            self._trace = recorded | {"gcnrt": self._setting | {"device": hardware.describe(device)}}
        return self._trace

    def summary(self) -> Json:
        """The numbers, as ``docs/profiling.md`` lists them."""
        if self._summary is None:
            self._summary = summarize(self.trace())
        return self._summary

    def document(self) -> Json:
        """The summary with the device and the versions, as `save` writes it but for the graph."""
        return documents.of_profile(self.trace()["gcnrt"]["device"], self.summary())

    def table(self) -> str:
        """The findings and the numbers, as text."""
        return text.profile_table(self.document())

    def save(self, path: str | os.PathLike[str], graph: Graph | Tensor | bool = True) -> None:
        """Write the report (``.html``), its numbers (``.json``) or the Chrome trace (``.trace.json``).

        Args:
            path: The file, whose ending says what to write.
            graph: The Graph or ``[2, E]`` edge list to draw and to time each kernel on. True takes the largest that
                a module was called with and that still exists. False leaves this out.
        """
        if documents.kind_of(path) == "trace":
            return documents.write(path, json.dumps(self.trace()))
        document = self.document()
        if graph is True and self._study is None:
            alive = [found for reference in self._graphs if (found := reference()) is not None]
            self._study = self._studied(max(alive, key=_edge_count)) if alive else {}
        sections = self._study if graph is True else {} if graph is False else self._studied(graph)
        document |= sections or {}
        documents.save(path, document | {"findings": findings(document)})

    def _studied(self, graph: Graph | Tensor) -> Json:
        """A copy is studied, so that the caller's graph gains no plans."""
        copy = Graph(graph.edges()[0], graph.num_nodes) if isinstance(graph, Graph) else Graph(graph)
        costliest = tables.costliest([row for row in tables.calls_of(self.summary()) if row["edges"] is not None])
        return study.study(copy, costliest["width"] if costliest else DEFAULT_WIDTH)


def profile(
    *, device: torch.device | str | None = None, python: bool = False, unprofiled_ms: float | None = None
) -> Profile:
    """Profile a block of code: where the host's and the GPU's time goes, for each layer and direction.

    Args:
        device: Where the code runs. By default, the GPU if the block uses one.
        python: Also record every Python call. This names what is otherwise the remainder, at a higher overhead.
        unprofiled_ms: The time of a step without the profiler, which makes its overhead measured, not estimated.

    Example:
        >>> with gcnrt.profile() as p:
        ...     for _ in range(10):
        ...         train_step()
        ...         p.step()
        >>> print(p.table())
        >>> p.save("report.html")
    """
    chosen = None if device is None else torch.device(device)
    if chosen is not None and chosen.type == "cpu":
        chosen = _CPU
    elif chosen is not None and (chosen.type != "cuda" or not torch.cuda.is_available()):
        raise ValueError(f"device is {chosen}, but must be the CPU or a CUDA GPU that torch can see")
    if unprofiled_ms is not None and not 0 < unprofiled_ms < float("inf"):
        raise ValueError(f"unprofiled_ms is {unprofiled_ms}, but must be a time above 0")
    return Profile(chosen, python, unprofiled_ms)


def _edge_count(graph: Graph | Tensor) -> int:
    return graph.num_edges if isinstance(graph, Graph) else graph.shape[1]
