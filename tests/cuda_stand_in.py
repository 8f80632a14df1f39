"""A stand-in for CUDA graphs, so that the tests of `capture` run on the CPU too."""

import contextlib
import importlib

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import gcnrt.graph.cache
import gcnrt.recording.step
from gcnrt.recording.backend import Cuda
from gcnrt.state import libraries

aten = torch.ops.aten
libraries.TRUSTED.add(__name__)  # It stands for CUDA, so what it does is not the step's Python.


def tensors(nest):
    return [leaf for leaf in tree_leaves(nest) if isinstance(leaf, torch.Tensor)]


def raw(tensor):
    """The same memory, as a CUDA graph knows it: without the tensor's identity or version counter."""
    if not isinstance(tensor, torch.Tensor):
        return tensor
    if tensor.layout != torch.strided or tensor.is_meta or (storage := tensor.untyped_storage()).resizable():
        return tensor.data
    unowned = torch._C._construct_storage_from_data_pointer(storage.data_ptr(), storage.device, storage.nbytes())
    return tensor.new_empty(0).set_(unowned, tensor.storage_offset(), tensor.shape, tensor.stride())  # A lent gradient.


class Tape(TorchDispatchMode):
    """Notes each operator with its memory. Replaying runs none of the step's Python."""

    def __init__(self):
        super().__init__()
        self.operations, self.overwritten = [], []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func in (aten._local_scalar_dense.default, aten.nonzero.default):
            raise RuntimeError("operation not permitted when stream is capturing")
        for position, formal in enumerate(func._schema.arguments):
            # Batch normalisation does not declare that it writes its running statistics.
            if (formal.alias_info is not None and formal.alias_info.is_write) or formal.name.startswith("running_"):
                given = args[position] if position < len(args) else kwargs.get(formal.name)
                self.overwritten += [(raw(tensor), tensor.clone()) for tensor in tensors(given)]
        result = func(*args, **kwargs)
        if func.namespace != "profiler" and not func.is_view:
            self.operations.append((func, *torch.utils._pytree.tree_map(raw, (args, kwargs, tensors(result)))))
        return result

    def undo(self):
        for tensor, values in reversed(self.overwritten):
            tensor.copy_(values)

    def replay(self):
        with torch.inference_mode(), torch.autocast("cpu", enabled=False):
            for func, args, kwargs, results in self.operations:
                for recorded, fresh in zip(results, tensors(func(*args, **kwargs)), strict=True):
                    recorded.copy_(fresh)


class Pretend(Cuda):
    """Treats the CPU as the GPU."""

    _gcnrt_opaque = True
    recording = False

    def is_ready(self):
        return True

    def is_recording(self):
        return self.recording

    def holds(self, tensor):
        return True

    def current_device(self):
        return torch.device("cpu")

    def side_stream(self, device):
        return contextlib.nullcontext()

    def reporting_waits(self, report):
        return contextlib.nullcontext()

    def record(self, device, run):
        tape, generator, self.recording = Tape(), torch.default_generator.get_state(), True
        try:
            with tape:
                result = run()
        finally:
            self.recording = False
            tape.undo()
            torch.default_generator.set_state(generator)
        return tape.replay, result


def install(monkeypatch):
    monkeypatch.setattr(gcnrt.recording.step, "backend", Pretend())
    monkeypatch.setattr(gcnrt.graph.cache, "is_eager", lambda: True)  # The tape alone would turn the cache off.
    monkeypatch.setattr(torch, "get_rng_state", lambda: torch.zeros(1))  # This generator stands for the GPU's.
    for name in ("adam", "rmsprop", "nadam"):
        module = importlib.import_module(f"torch.optim.{name}")
        monkeypatch.setattr(module, "_get_capturable_supported_devices", lambda **_: ["cpu"])
