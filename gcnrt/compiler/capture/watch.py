"""Stands between the user's code and the tracer, for all that `make_fx` would record wrongly or not at all."""

import math
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.overrides import TorchFunctionMode

from gcnrt._compat import FakeTensor, has_hooks, is_autocast, is_forward_grad_enabled
from gcnrt.compiler.capture import effects
from gcnrt.compiler.capture.lengths import IN_PYTHON, Length, plain
from gcnrt.compiler.capture.markers import ENTER, Entry
from gcnrt.compiler.capture.sizes import SMALL, TINY, Sizes
from gcnrt.compiler.errors import Line, Untraceable, current_line

MAX_OPERATIONS = 1000  # Under `SMALL`, so that a loop over the mailbox or the edges is cut short.
IS_LAZY = "it calls a lazy module, which its first call initialises"
_ARITHMETIC = frozenset(
    "add add_ sub sub_ mul mul_ div div_ true_divide divide multiply subtract __rsub__ __rdiv__".split()
)
# Those that may return a tensor for every few rows, and the position of their `dim`.
_SPLITS = {"unbind": 1, **dict.fromkeys("split chunk tensor_split unsafe_split unsafe_chunk".split(), 2)}


class Context(NamedTuple):
    """Of one traced operation."""

    function: str  # "message", "reduce" or "update".
    line: Line | None
    has_gradient: bool
    has_autocast: bool


class Watch(TorchFunctionMode):
    """Swaps real tensors for fake ones, follows counts that are read, and notes each operation's line."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes, self.function = sizes, "message"
        self.entries: list[Entry] = []
        self.weights: list[Tensor] = []
        self.weight_lines: list[Line | None] = []
        self.reads: dict[Entry, None] = {}  # Of `ndata` and `edata`, in order.
        self.contexts: list[Context] = []  # One for each node of the trace.
        self.has_read_counts = self.has_lost_counts = False
        self.refusal: Untraceable | None = None  # Kept in case the user's code catches it.
        self._fakes: dict[int, Tensor] = {}
        self._thread = threading.get_ident()
        self._calls, self._most_calls = 0, math.inf

    def again(self, sizes: Sizes) -> "Watch":
        """For a trace of the same functions with other counts. It must repeat this one, so it stops if it runs on."""
        watch = Watch(sizes)
        watch._most_calls = 2 * self._calls
        return watch

    def start(self, anchor: FakeTensor) -> None:
        self._anchor, self._mode = anchor, anchor.fake_mode
        self._graph = get_proxy_mode().tracer.graph  # type: ignore[union-attr]

    def enter(self, entry: Entry, shape: Any, dtype: torch.dtype, device: Any, origin: Tensor | None = None) -> Tensor:
        self.entries.append(entry)
        origin = self._anchor if origin is None else origin
        return ENTER(origin, len(self.entries) - 1, list(map(plain, shape)), dtype, device)

    def length(self, size: int) -> int:
        is_hidden = self.sizes.edges == TINY and size != self.sizes.degree  # Among the sizes that are no counts.
        if is_hidden or not self.sizes.divide(size):
            return size
        self.has_read_counts = True
        return Length.of(size, (lambda degree: degree) if size == self.sizes.degree else None, True, self._note_loss)

    def _note_loss(self) -> None:
        self.has_lost_counts = True

    def refuse(self, reason: str) -> NoReturn:
        self.refusal = self.refusal or Untraceable(reason, current_line())
        raise Untraceable(reason)

    def note_call(self, module: torch.nn.Module, _: Any) -> None:
        if threading.get_ident() == self._thread:
            if any(map(torch.nn.parameter.is_lazy, module.parameters(recurse=False))):
                raise Untraceable(IS_LAZY)
            if isinstance(module, torch.jit.ScriptModule):
                raise Untraceable("it calls a TorchScript module")
            if isinstance(module, torch.nn.RNNBase) and self.function == "reduce":
                raise Untraceable(f"{type(module).__name__} reads the mailbox one message at a time")
            if has_hooks(module, counts_forward=False):
                raise Untraceable(f"it calls a {type(module).__name__} that has hooks")

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        if name == "__get__":
            name = getattr(function.__self__, "__name__", "")
        context = Context(self.function, current_line(), torch.is_grad_enabled(), is_autocast())
        try:
            return self._run(function, name, args, kwargs or {})
        except Exception as error:
            self.refusal = self.refusal or Untraceable(reason_for(error), context.line)
            raise
        finally:
            self.contexts += [context] * (len(self._graph.nodes) - len(self.contexts))

    def _run(self, function: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        if len(self.contexts) > MAX_OPERATIONS:
            raise Untraceable(f"it takes over {MAX_OPERATIONS} operations, as a loop over the mailbox does")
        if not is_forward_grad_enabled():
            raise Untraceable("it calls a torch.autograd.Function, whose backward pass a trace would lose")
        self._calls += 1
        if self._calls > self._most_calls:
            raise Untraceable(IN_PYTHON)
        effects.check_call(name)
        args, kwargs = _each(args, self._faked), _each(kwargs, self._faked)
        if name in _SPLITS:
            self._check_split(name, args, kwargs)
        if name in _ARITHMETIC and len(args) == 2:
            args = self._as_degrees(*args), self._as_degrees(*args[::-1])
        if name in ("__getitem__", "__setitem__"):
            _each(args[1], self._note_slice)
        args, kwargs = _each(args, plain), _each(kwargs, plain)
        result = args[0].detach() if name == "data" and len(args) == 1 else function(*args, **kwargs)
        effects.check_result(name, (args, kwargs), result)
        if name == "__len__":
            return int(self.length(result))
        if name in ("shape", "size", "numel", "nelement"):
            return torch.Size(map(self.length, result)) if isinstance(result, tuple) else self.length(result)
        return result

    def _faked(self, value: Any) -> Any:
        if not isinstance(value, Tensor) or getattr(value, "fake_mode", None) is self._mode:
            return value
        if id(value) not in self._fakes:
            self.weights.append(value)
            self.weight_lines.append(current_line())
            if not is_plain(value):
                raise Untraceable(f"it uses a {type(value).__name__} of layout {value.layout}")
            entry = Entry("weight", key=len(self.weights) - 1)
            self._fakes[id(value)] = self.enter(entry, value.shape, value.dtype, value.device)
        return self._fakes[id(value)]

    def _as_degrees(self, value: Any, other: Any) -> Any:
        """A number made from the mailbox's length, next to a tensor of nodes, becomes such a tensor."""
        is_per_node = isinstance(other, Tensor) and other.shape[:1] == (self.sizes.nodes,)
        if not (isinstance(value, Length) and value.of_degree and is_per_node and other.is_floating_point()):
            return value
        shape = self.sizes.nodes, *(1,) * (other.dim() - 1)
        wide = torch.promote_types(other.dtype, torch.float32)
        return value.of_degree(self.enter(Entry("degree"), shape, wide, other.device)).to(other.dtype)

    def _check_split(self, name: str, args: Any, kwargs: dict[str, Any]) -> None:
        x, at = args[0] if args else kwargs["input"], _SPLITS[name]
        dim = args[at] if at < len(args) else kwargs.get("dim", kwargs.get("axis", 0))
        if self.sizes.edges != TINY and self.sizes.divide(x.shape[dim]):
            raise Untraceable(f"it takes the edges, the nodes or the mailbox apart with {name}, or loops over them")

    def _note_slice(self, index: Any) -> None:
        """torch drops a slice that covers the made-up count, but it may not cover the real one."""
        if isinstance(index, slice) and any(isinstance(n, int) and abs(n) >= SMALL for n in (index.start, index.stop)):
            self.has_read_counts = True


def is_plain(tensor: Tensor) -> bool:
    return type(tensor) in (Tensor, torch.nn.Parameter, FakeTensor) and tensor.layout == torch.strided


def reason_for(error: Exception) -> str:
    if isinstance(error, Untraceable):
        return error.reason
    if type(error).__name__ in ("DataDependentOutputException", "DynamicOutputShapeException"):
        return "a shape or a branch depends on a tensor's values"
    return f"tracing it raised {type(error).__name__}: {str(error).partition(chr(10))[0]}"


def _each(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _each(item, change) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(_each(item, change) for item in value)
    return change(value)
