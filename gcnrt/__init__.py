"""Fast graph neural network layers for PyTorch: change one import, and keep PyG's numbers."""

import contextlib
import importlib
from typing import TYPE_CHECKING, Any

from gcnrt._native import BuildError
from gcnrt._native.loader import is_built

__version__ = "0.1.0"

# Names load when first used. Most need the extension, which may have to be compiled, and some need PyG.
_MODULES = ("datasets", "distributed", "loader", "mx", "nn", "sampler", "utils")
_OPERATORS = {
    "options": "gcnrt.choice",
    **dict.fromkeys(["Candidate", "Decision", "Graph", "Statistics", "analyze", "explain_kernel"], "gcnrt.graph"),
    **dict.fromkeys(["aggregate", "attention", "edge_dot", "edge_op", "edge_softmax"], "gcnrt.ops"),
    **dict.fromkeys(["explain_linear", "linear"], "gcnrt.ops.dense"),
    **dict.fromkeys(["CBSR", "explain_maxk", "maxk"], "gcnrt.ops.sparse_features"),
    **dict.fromkeys(["aggregate_typed", "explain_typed", "typed_linear"], "gcnrt.ops.typed"),
}
_NAMES = _OPERATORS | {
    "GCNConv": "gcnrt.nn",
    "accelerate": "gcnrt.nn",
    "compile": "gcnrt.nn.compiling",
    "report": "gcnrt.nn",
    "install": "gcnrt.dropin",
    "uninstall": "gcnrt.dropin",
    "capture": "gcnrt.recording",
    "profile": "gcnrt.profiling",
    "fuse": "gcnrt.compiler",
    "interpret": "gcnrt.compiler.interpreter",
}

if TYPE_CHECKING:
    from gcnrt import datasets, distributed, loader, mx, nn, sampler, utils
    from gcnrt.choice import options
    from gcnrt.compiler import fuse
    from gcnrt.compiler.interpreter import interpret
    from gcnrt.dropin import install, uninstall
    from gcnrt.graph import Candidate, Decision, Graph, Statistics, analyze, explain_kernel
    from gcnrt.nn import GCNConv, accelerate, report
    from gcnrt.nn.compiling import compile
    from gcnrt.ops import aggregate, edge_dot, edge_op, edge_softmax
    from gcnrt.ops.attention import attention
    from gcnrt.ops.dense import explain_linear, linear
    from gcnrt.ops.sparse_features import CBSR, explain_maxk, maxk
    from gcnrt.ops.typed import aggregate_typed, explain_typed, typed_linear
    from gcnrt.profiling import profile
    from gcnrt.recording import capture

__all__ = [
    "CBSR",
    "Candidate",
    "Decision",
    "GCNConv",
    "Graph",
    "Statistics",
    "accelerate",
    "aggregate",
    "aggregate_typed",
    "analyze",
    "attention",
    "capture",
    "compile",
    "datasets",
    "distributed",
    "edge_dot",
    "edge_op",
    "edge_softmax",
    "explain_kernel",
    "explain_linear",
    "explain_maxk",
    "explain_typed",
    "fuse",
    "install",
    "interpret",
    "linear",
    "loader",
    "maxk",
    "mx",
    "nn",
    "options",
    "profile",
    "report",
    "sampler",
    "typed_linear",
    "uninstall",
    "utils",
]


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext gcnrt`."""
    __getattr__("install")()


def unload_ipython_extension(shell: Any) -> None:
    """`%unload_ext gcnrt`."""
    __getattr__("uninstall")()


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"gcnrt.{name}")
    if name not in _NAMES:
        raise AttributeError(f"module 'gcnrt' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(_NAMES[name]), name)
    return globals()[name]


# Loading a stored Graph or an exported program needs these registered. A fault is raised again at first use, so that
# `gcnrt doctor` and the readers still work.
with contextlib.suppress(BuildError):
    for _name in ("mx", *_OPERATORS) if is_built() else ():
        __getattr__(_name)
