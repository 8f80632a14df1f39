"""Writes the operators that a step calls into a graph, in place of running them."""

import operator
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, fx

from gcnrt import _dynamo
from gcnrt._compat import FakeTensor, no_torch_function, schema_of, tree_leaves, tree_map_only
from gcnrt.compiler.aten.effects import written_by
from gcnrt.compiler.aten.nodes import ORIGIN, expression_of, size_of, symbols_of, value_of
from gcnrt.compiler.aten.tracing import Origin
from gcnrt.compiler.calls import pure_form
from gcnrt.compiler.padding import has_rule
from gcnrt.compiler.steps.values import Memory, Unpaddable, Value
from gcnrt.ops.primitive import PLAIN_TENSORS
from gcnrt.state import users_line

aten = torch.ops.aten
FIXES_SIZE = "needs the number of nodes or edges as a Python int, as len(x) does. Use x.size(0) or batch.num_nodes"
WRITES_TO_BATCH = "writes to the batch, of which a replay has only a padded copy. Write to a clone"
_ASSIGNS_DATA = "assigns to `.data`, which a replay would not. Write in place, with .copy_(), or make a new tensor"
_NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool)
_VALUE = "_gcnrt_value"  # An attribute of the step's fake tensors. A table would keep autograd from reusing them.


class Tracer(_dynamo.DispatchMode):
    """Real tensors that the step reads, such as parameters, become inputs. Those of a fixed size are written in place.

    Attributes:
        sizes: a symbolic size for each of the hints.
        inputs: the real tensor of each input but the slack and the sizes.
        constants: the real tensors that the step has made of Python's numbers.
    """

    def __init__(self, hints: Mapping[str, int], device: torch.device) -> None:
        super().__init__()
        self.graph, self.inputs, self._device = fx.Graph(), dict[fx.Node, Tensor](), device
        self.mode, self.sizes = _dynamo.new_fake_mode(hints)
        self.constants: list[Tensor] = []
        self._fakes: dict[int, Tensor] = {}
        self._error: Exception | None = None
        self._origin = Origin(None, (), False)
        with self.mode:
            self.slack = self._input(torch.empty(len(hints), dtype=torch.int64, device=device))
        self.symbols = {size_of(each): self._input(each) for each in self.sizes}
        self._numbers = dict(self.symbols)

    def given(self, buffer: Tensor, shape: Sequence[Any]) -> Tensor:
        """What the step gets for a contiguous buffer, with the shape of its real part."""
        with self.mode:
            fake = torch.empty(shape, dtype=buffer.dtype, device=buffer.device)
        return self._as_input(buffer, fake, Memory(_is_symbolic(fake), is_given=True))

    @contextmanager
    def tracing(self) -> Iterator[None]:
        """An error that the step has caught is raised all the same, since a real call would not have met it."""
        with _dynamo.tracing_autograd(), self:
            yield
        self._check_sizes()
        if self._error is not None:
            raise self._error

    def node_of(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return self._value(value).current()
        if not isinstance(value, _NUMBERS):
            return value
        if not symbols_of(expression := expression_of(value)):
            return value.node.pytype(expression)
        if expression not in self._numbers:
            self._numbers[expression] = self._append(
                _dynamo.formula([*self.symbols], expression), (*self.symbols.values(),), {}, value
            )
        return self._numbers[expression]

    def assign(self, tensor: Tensor, data: Tensor) -> None:
        """`tensor.data = data`, which calls no operator."""
        if {type(tensor), type(data)} != {FakeTensor} or self._value(tensor).memory.is_given:
            self._error = self._error or Unpaddable(_ASSIGNS_DATA, users_line())
            raise self._error
        tensor.data = data
        setattr(tensor, _VALUE, self._value(data))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(each not in (FakeTensor, *PLAIN_TENSORS) for each in types):
            return NotImplemented
        if func is aten.lift_fresh.default:
            self.constants.append(args[0])
            return args[0]
        if func.namespace in ("prim", "profiler") or (func is _dynamo.READ_NUMBER and self._is_host_number(args[0])):
            return func(*args, **(kwargs or {}))
        observer = sys.gettrace()
        sys.settrace(None)  # `capture` follows the step's Python, of which this is no part.
        try:
            self._origin = Origin(users_line(), (), False)
            self._check_sizes()
            with no_torch_function():
                return self._trace(func, args, kwargs or {})
        except Exception as error:
            self._error = self._error or error
            raise
        finally:
            sys.settrace(observer)

    def _is_host_number(self, tensor: Tensor) -> bool:
        return type(tensor) is not FakeTensor and tensor.device != self._device and not tensor.dim()

    def _on_device(self, tensor: Tensor) -> Tensor:
        """A decomposition might copy a number from the host, as that of `x[:, 0] = 1` does."""
        if not self._is_host_number(tensor):
            return tensor
        return self._call(aten.scalar_tensor.default, (tensor.item(),), {"dtype": tensor.dtype, "device": self._device})

    def _check_sizes(self) -> None:
        if [*map(size_of, self.sizes)] != [*self.symbols]:
            raise Unpaddable(FIXES_SIZE, self._origin.line)

    def _trace(self, func: Any, args: Any, kwargs: Any) -> Any:
        operands = tree_leaves((args, kwargs))
        is_symbolic = any(map(_is_symbolic, operands))
        is_padded = is_symbolic or any(self._value(x).memory.is_padded for x in operands if isinstance(x, Tensor))
        if is_padded:
            args, kwargs = tree_map_only(Tensor, self._on_device, (args, kwargs))
        if is_padded and schema_of(func).is_mutable and (form := pure_form(func)) is not None:
            # The pure form of this one has no default.
            return self._in_place(func, form, (*args, 0.5)[:2] if func is aten.bernoulli_.float else args, kwargs)
        is_known = has_rule(func, args)
        with self:
            result = NotImplemented if is_known else func.decompose(*args, **kwargs)
            if result is NotImplemented and is_symbolic and not is_known:
                if (decomposition := _dynamo.SYNONYMS.get(func) or _dynamo.decompositions().get(func)) is not None:
                    result = decomposition(*args, **kwargs)
        return self._call(func, args, kwargs) if result is NotImplemented else result

    def _call(self, func: Any, args: Any, kwargs: Any) -> Any:
        schema, result = schema_of(func), None
        if schema.returns:
            fake_args, fake_kwargs = tree_map_only(Tensor, self._fake, (args, kwargs))
            with self.mode:
                result = func(*fake_args, **fake_kwargs)
            if not any(isinstance(each, Tensor) for each in tree_leaves(result)):
                return result  # A question about a tensor's shape.
        node = self._append(func, args, kwargs, result)
        if written := [*written_by(node)]:
            for tensor in (each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)):
                if (value := self._value(tensor)).node in written:
                    self._note_write(value, func)
        if schema.is_mutable and isinstance(result, Tensor):
            return kwargs.get("out", args[0])
        parent = self._value(args[0]) if func.is_view else None
        for at, each in enumerate(result if isinstance(result, (list, tuple)) else [result]):
            if isinstance(each, Tensor) and not hasattr(each, _VALUE):
                own = node if each is result else self._append(operator.getitem, (node, at), {}, each)
                memory = Memory(_is_symbolic(each)) if parent is None else parent.memory
                setattr(each, _VALUE, Value(own, memory, parent, memory.writes))
        return result

    def _note_write(self, value: Value, func: Any) -> None:
        if value.memory.is_given:
            raise Unpaddable(WRITES_TO_BATCH, self._origin.line)
        if value.memory.is_padded or _is_symbolic(value_of(value.node)) or torch.Tag.inplace_view in func.tags:
            raise Unpaddable(f"writes with `{func}` where a replay has padding. Make a new tensor", self._origin.line)
        value.memory.writes += 1

    def _in_place(self, func: Any, form: Any, args: Any, kwargs: Any) -> Tensor:
        target, value = args[0], self._value(args[0])
        if torch.Tag.inplace_view in func.tags:
            view = self._value(self._trace(form, args, kwargs))
            with self.mode:
                func(*args, **kwargs)
            setattr(target, _VALUE, view)
            return target
        result = self._trace(form, args, kwargs)
        if not value.memory.is_padded or value.memory.is_given:
            return self._call(aten.copy_.default, (target, result), {})
        if result.dtype != target.dtype:
            result = self._trace(aten.copy.default, (target, result), {})
        try:
            value.overwrite(self.node_of(result), self._emit)
        except Unpaddable as error:
            raise Unpaddable(error.problem, self._origin.line) from None
        return target

    def _emit(self, func: Any, *args: Any) -> fx.Node:
        with self.mode:
            return self._append(func, args, {}, func(*fx.node.map_arg(args, value_of)))

    def _append(self, func: Any, args: Any, kwargs: Any, result: Any) -> fx.Node:
        args, kwargs = fx.node.map_aggregate((args, kwargs), self.node_of)  # type: ignore[misc]
        node = self.graph.call_function(func, tuple(args), kwargs)
        node.meta |= {"val": tree_map_only(Tensor, _dynamo.snapshot_of, result), ORIGIN: self._origin}
        return node

    def _fake(self, tensor: Tensor) -> Tensor:
        if type(tensor) is FakeTensor:
            return tensor
        if id(tensor) not in self._fakes:
            self._fakes[id(tensor)] = self._as_input(tensor, self.mode.from_tensor(tensor), Memory(False))
        return self._fakes[id(tensor)]

    def _value(self, tensor: Tensor) -> Value:
        return getattr(self._fake(tensor), _VALUE)

    def _as_input(self, real: Tensor, fake: Tensor, memory: Memory) -> Tensor:
        node = self._input(_dynamo.snapshot_of(fake))
        self.inputs[node] = real
        setattr(fake, _VALUE, Value(node, memory))
        return fake

    def _input(self, value: Any) -> fx.Node:
        with self.graph.inserting_before():
            node = self.graph.placeholder("given")
        node.meta["val"] = value
        return node


def _is_symbolic(value: Any) -> bool:
    return bool(symbols_of(*value.shape) if isinstance(value, Tensor) else symbols_of(value))
