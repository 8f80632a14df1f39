"""Writes out SymPy's expressions of sizes as nodes. They are told apart by the names of their classes."""

import functools
import operator
from typing import Any

import torch
from torch import fx

from gcnrt.compiler.aten.nodes import Size, value_of

aten = torch.ops.aten
_ON_HOST: dict[str, Any] = {"Add": operator.add, "Mul": operator.mul, "Max": torch.sym_max, "Min": torch.sym_min}
_ON_HOST |= {"FloorDiv": operator.floordiv, "CleanDiv": operator.floordiv, "Pow": operator.pow}
_ON_HOST |= {"Mod": operator.mod, "PythonMod": operator.mod}
_EXACT = {"Add": aten.add.Tensor, "Mul": aten.mul.Tensor, "Max": aten.maximum.default, "Min": aten.minimum.default}
_EXACT |= {"Mod": aten.remainder.Tensor, "PythonMod": aten.remainder.Tensor}
_IN_FLOAT64 = {"IntTrueDiv": aten.div.Tensor, "FloatTrueDiv": aten.div.Tensor, "FloatPow": aten.pow.Tensor_Tensor}
_OF_A_FLOAT = {"TruncToInt": aten.trunc.default, "FloorToInt": aten.floor.default, "CeilToInt": aten.ceil.default}
_OF_A_FLOAT |= {f"OpaqueUnaryFn_{name}": getattr(aten, name).default for name in ("sqrt", "log", "log2", "exp")}


def on_host(editor: Any, size: Size) -> Any:
    """A node for a size. An expression that is not known raises KeyError."""
    if size.is_Integer:
        return int(size)
    function = _ON_HOST[type(size).__name__]
    return functools.reduce(functools.partial(editor.emit, function), map(editor.size, size.args))


def on_device(editor: Any, number: Size) -> fx.Node:
    """A node for a tensor that holds its real value. An expression that is not known raises KeyError."""
    if number.is_number:
        return editor.count(int(number) if number.is_Integer else float(number))
    name, parts = type(number).__name__, [editor.count(each) for each in number.args]
    if name in ("FloorDiv", "CleanDiv"):
        return editor.emit(aten.div.Tensor_mode, *parts, rounding_mode="floor")
    if name in ("Pow", "PowByNatural") and number.args[1].is_Integer and number.args[1] > 0:
        name, parts = "Mul", parts[:1] * int(number.args[1])
    if name not in _EXACT or any(value_of(each).is_floating_point() for each in parts):
        parts = [editor.cast(each, torch.float64) for each in parts]
    if name == "ToFloat":
        return parts[0]
    if name in _OF_A_FLOAT:
        return editor.cast(editor.emit(_OF_A_FLOAT[name], *parts), torch.int64 if number.is_integer else torch.float64)
    function = aten.pow.Tensor_Tensor if name == "Pow" else (_EXACT | _IN_FLOAT64)[name]
    return functools.reduce(functools.partial(editor.emit, function), parts)


def falling_symbols(size: Size) -> set[Size]:
    """Those whose padding might make it smaller."""
    if isinstance(size, int) or size.is_Symbol or size.is_number:
        return set()
    name, factors = type(size).__name__, [each for each in size.args if each.is_number]
    if name in ("Add", "Max", "Min") or (name == "Mul" and all(each > 0 for each in factors)):
        return set().union(*map(falling_symbols, size.args))
    if name in ("FloorDiv", "CleanDiv") or (name == "Pow" and factors and factors[-1] > 0):
        return falling_symbols(size.args[0]) | size.args[1].free_symbols
    return set(size.free_symbols)
