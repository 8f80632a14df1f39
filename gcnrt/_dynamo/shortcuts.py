"""Quicker ways to the same trace. torch spends nearly half its time on fake tensors and their symbolic sizes."""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import sympy
import torch
from torch import fx
from torch._dynamo.repro import after_aot
from torch._subclasses._fake_tensor_utils import _SymIntOutputStub
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, in_kernel_invocation_manager
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.fx.experimental.sym_node import SymNode

IS_KNOWN_TORCH = torch.__version__.startswith("2.11.")  # They stand in for code that a later version may change.
# Their results follow from their operands alone, and add no guard.
_ARITHMETIC = "add sub mul int_floordiv eq ne lt le gt ge and_ or_ sym_min sym_max".split()
_QUESTIONS = "guard_bool expect_true guard_or_false guard_or_true statically_known_true".split()
_DEBUGGING = "TORCH_LOGS", "TORCH_TRACE", "TORCH_COMPILE_DEBUG", "TORCHDYNAMO_REPRO_AFTER"  # In the environment.
_Method = Callable[..., Any]
_annotated: _Method = fx.GraphModule.print_readable


@contextmanager
def shortcuts() -> Iterator[None]:
    """While Dynamo converts a frame."""
    with ExitStack() as stack:
        for owner, name, wrap in _SHORTCUTS if IS_KNOWN_TORCH else ():
            stack.enter_context(patch.object(owner, name, wrap(vars(owner)[name])))
        if IS_KNOWN_TORCH and not any(map(os.environ.get, _DEBUGGING)):
            stack.enter_context(patch.object(fx.GraphModule, "print_readable", _unannotated))
            stack.enter_context(patch.object(after_aot, "save_graph_repro", lambda *_, **__: None))
        yield


def _unannotated(module: fx.GraphModule, print_output: bool = True, *args: Any, **kwargs: Any) -> str:
    """torch spells out each graph's sizes several times, for logs that nobody has asked for."""
    return _annotated(module, print_output, *args, **kwargs) if print_output else module.code


def _keeping_expression(plain: property) -> property:
    """Symbols are replaced as they turn out to be equal, and each time the version of their ShapeEnv grows."""

    def expr(node: Any) -> Any:
        sizes, kept = node.shape_env, node.__dict__.get("_gcnrt_expr")
        if kept is None or kept[0] != sizes._version_counter or kept[1] is not node._expr or kept[2] is not sizes:
            found = plain.__get__(node)
            kept = node._gcnrt_expr = sizes._version_counter, node._expr, sizes, found
        return kept[3]

    return property(expr)


def _remembering(plain: _Method) -> _Method:
    known: dict[Any, tuple[int, dict[str, Any]]] = {}

    def method(left: Any, right: Any) -> Any:
        is_exact = type(right) is SymNode and left.pytype is right.pytype is not float
        if not is_exact or left.fx_node or get_proxy_mode():  # Either records each operation.
            return plain(left, right)
        sizes = left.shape_env
        key = left._expr, right._expr, sizes, left._hint, right._hint
        if (found := known.get(key)) is None or found[0] != sizes._version_counter:
            result = plain(left, right)
            result.expr  # noqa: B018 (its copies then have it too)
            known[key] = sizes._version_counter, dict(vars(result))
            return result
        result = object.__new__(SymNode)  # A tracer tells sizes apart by their nodes.
        result.__dict__.update(found[1])
        return result

    return method


def _answering_constants(plain: _Method) -> _Method:
    def method(node: Any, *args: Any) -> Any:
        return node._expr is sympy.true or (node._expr is not sympy.false and plain(node, *args))

    return method


def _as_int(_: _Method) -> _Method:
    def method(node: Any) -> int | None:
        expr = node.expr
        return expr.p if expr.is_Integer else None if expr.is_Symbol or not _is_number(expr) else int(expr)

    return method


@functools.lru_cache(4096)
def _is_number(expr: Any) -> bool:
    return expr.is_number


def _viewing(plain: _Method) -> _Method:
    """torch makes a cached view as a new tensor that it then gives other memory, and works out the size of both."""

    def method(mode: Any, state: Any, entry: Any, key: Any, func: Any, args: Any) -> Any:
        if entry.view_idx is None or state.shape_env is None or (layout := entry.metadata) is None:
            return plain(mode, state, entry, key, func, args)
        base = args[entry.view_idx]
        is_alike = base.dtype == layout.dtype and not layout.requires_grad and layout.layout == torch.strided
        if not is_alike or layout.is_conj or layout.is_neg or base.is_conj() or base.is_neg():
            return plain(mode, state, entry, key, func, args)

        def size(each: Any) -> Any:
            return each.extract(key, state.shape_env) if isinstance(each, _SymIntOutputStub) else each

        geometry = [*map(size, layout.shape)], [*map(size, layout.stride)], size(layout.storage_offset)
        with in_kernel_invocation_manager(mode), state.shape_env.suppress_guards():
            with torch._C._AutoDispatchBelowADInplaceOrView():  # type: ignore[attr-defined]
                view = base.as_strided(*geometry)
        return FakeTensor(mode, view, layout.device)

    return method


_SHORTCUTS: list[tuple[type, str, Callable[[Any], Any]]] = [
    (SymNode, "expr", _keeping_expression),
    (SymNode, "maybe_as_int", _as_int),
    *((SymNode, f"_{name}", _remembering) for name in _ARITHMETIC),
    *((SymNode, name, _answering_constants) for name in _QUESTIONS),
    (FakeTensorMode, "_get_output_tensor_from_cache_entry", _viewing),
]
