"""Lets a script past `if not WITH_PYG_LIB: quit(...)`, where gcnrt may well have what it wants of that library.

PyG's flags stay false, since PyG's code and the script's branches would go on to use the library. Only a file that does
nothing else with a flag imports it as true: plain PyG would have stopped there, and whatever does need the library
still raises PyG's ImportError.
"""

import ast
import dis
import linecache
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType, ModuleType
from typing import Any

import torch_geometric.typing

_EXITS = ("quit", "exit", "sys.exit")


def is_only_demanded(flag: str, source: str) -> bool:
    """Whether the source reads the flag only in statements at its top level that stop it if the flag is false."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # A notebook's cell with a magic in it.
        return False
    uses = sum(isinstance(node, ast.Name) and node.id == flag for node in ast.walk(tree))
    return 0 < uses == sum(_stops_without(flag, statement) for statement in tree.body)


def _stops_without(flag: str, statement: ast.stmt) -> bool:
    match statement:
        case ast.Assert(test=test):
            return flag in _terms(test, ast.And)
        case ast.If(test=test, body=[*_, last], orelse=[]):
            is_call = isinstance(last, ast.Expr) and ast.unparse(last).partition("(")[0] in _EXITS
            return f"not {flag}" in _terms(test, ast.Or) and (is_call or isinstance(last, ast.Raise))
    return False


def _terms(test: ast.expr, joined_by: type) -> list[str]:
    terms = test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, joined_by) else [test]
    return list(map(ast.unparse, terms))


def _is_waived(flag: str, reader: FrameType) -> bool:
    code = reader.f_code
    if dis.opname[code.co_code[reader.f_lasti]] != "IMPORT_FROM":
        return False
    return is_only_demanded(flag, "".join(linecache.getlines(code.co_filename, reader.f_globals)))


def _flag(name: str) -> property:
    def get(module: ModuleType) -> Any:
        return vars(module)[name] or _is_waived(name, sys._getframe(1))

    return property(get, lambda module, value: vars(module).update({name: value}))


class _Typing(ModuleType):
    WITH_PYG_LIB, WITH_TORCH_SPARSE = _flag("WITH_PYG_LIB"), _flag("WITH_TORCH_SPARSE")


@contextmanager
def waived() -> Iterator[None]:
    module: Any = torch_geometric.typing
    module.__class__ = _Typing
    try:
        yield
    finally:
        module.__class__ = ModuleType
