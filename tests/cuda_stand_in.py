"""A stand-in for CUDA graphs, so that the tests of `capture` and of replays run on the CPU too."""

import contextlib
import importlib

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes, _get_current_dispatch_mode
from torch.utils._pytree import tree_leaves

import gcnrt.graph.cache
import gcnrt.recording.step
import gcnrt.replay.cuda
from gcnrt.recording.batches.buffers import PaddedBuffers
from gcnrt.replay.cuda import Cuda
from gcnrt.replay.passes import Buffers
from gcnrt.replay.recording import Recording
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

    def current_stream(self, device):
        return 0

    def is_alone(self):
        return True

    def can_spare(self, device, size):
        return True

    def new_pool(self):
        return []  # Of its tapes, which keep its memory.

    def unowned(self, tensor):
        return raw(tensor)

    def mark(self):
        return 0

    def check_indices(self, mark):
        pass

    def generator(self, device):
        return torch.default_generator

    def record(self, device, run, pool=None):
        tape, generator, self.recording = Tape(), torch.default_generator.get_state(), True
        try:
            with tape:
                result = run()
        finally:
            self.recording = False
            tape.undo()
            torch.default_generator.set_state(generator)
        if pool is not None:
            pool.append(tape)
        return tape.replay, result


def poison(tensor):
    """With what would spoil a sum, or be out of range as an index."""
    memory = torch.empty(0, dtype=tensor.dtype, device=tensor.device).set_(tensor.untyped_storage())
    memory.fill_(torch.nan if tensor.is_floating_point() else 1 << 30 if tensor.element_size() >= 4 else 1)


def install_for_replays(monkeypatch, device="cpu"):
    """Each call that is replayed finds its padding poisoned, and on the CPU its whole pool."""

    def load(self, args, sizes):
        for tape in self.pool.handle if device == "cpu" else ():
            for func, _, _, results in tape.operations:
                for each in results if not func._schema.is_mutable and func is not aten._unsafe_view.default else ():
                    poison(each)
        for each in (*self._buffers.inputs.values(), *self._tangents):
            poison(each)
        return plain_load(self, args, sizes)

    def allocate(plan, capacity, args, copied):
        """A tape runs what it records, so it needs values."""
        buffers = plain_allocate(plan, capacity, args, copied)
        with _disable_current_modes():
            buffers.load(plan, capacity, args, plan.sizes_of(args))
        return buffers

    plain_load, plain_allocate = Recording.load, Buffers.allocate
    monkeypatch.setattr(Recording, "load", load)
    if device == "cpu":
        monkeypatch.setattr(gcnrt.replay.cuda, "backend", Pretend())
        monkeypatch.setattr(Buffers, "allocate", allocate)


def poison_batches(monkeypatch):
    """Each replay of a captured step finds its padding poisoned."""

    def load(self, offer):
        for each in self.tensors:
            poison(each)
        plain_load(self, offer)

    plain_load = PaddedBuffers.load
    monkeypatch.setattr(PaddedBuffers, "load", load)


def install(monkeypatch):
    monkeypatch.setattr(gcnrt.recording.step, "backend", Pretend())
    # The tape alone would turn the cache off.
    monkeypatch.setattr(gcnrt.graph.cache, "is_eager", lambda: type(_get_current_dispatch_mode()).__name__ != "Tracer")
    monkeypatch.setattr(torch, "get_rng_state", lambda: torch.zeros(1))  # This generator stands for the GPU's.
    for name in ("adam", "rmsprop", "nadam"):
        module = importlib.import_module(f"torch.optim.{name}")
        monkeypatch.setattr(module, "_get_capturable_supported_devices", lambda **_: ["cpu"])
