"""Fast graph neural network layers for PyTorch: change one import, and keep PyG's numbers."""

import importlib
from typing import TYPE_CHECKING, Any

from gcnrt._native import BuildError

__version__ = "0.1.0"

# These import PyG or the tools' dependencies, so they load when first used.
_MODULES = ("datasets", "distributed", "loader", "nn", "sampler", "utils")
_NAMES = {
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

# A build that fails is raised at first use, so that `gcnrt doctor` and the data set readers still work.
_build_error: BuildError | None = None
try:
    from gcnrt import mx
    from gcnrt.choice import options
    from gcnrt.graph import Candidate, Decision, Graph, Statistics, analyze, explain_kernel
    from gcnrt.ops import aggregate, attention, edge_dot, edge_op, edge_softmax
    from gcnrt.ops.dense import explain_linear, linear
    from gcnrt.ops.sparse_features import CBSR, explain_maxk, maxk
    from gcnrt.ops.typed import aggregate_typed, explain_typed, typed_linear
except BuildError as error:
    _build_error = error

if TYPE_CHECKING:
    from gcnrt import datasets, distributed, loader, nn, sampler, utils
    from gcnrt.compiler import fuse
    from gcnrt.compiler.interpreter import interpret
    from gcnrt.dropin import install, uninstall
    from gcnrt.nn import GCNConv, accelerate, report
    from gcnrt.nn.compiling import compile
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
    if name in __all__ and _build_error is not None:
        raise _build_error
    if name not in _NAMES:
        raise AttributeError(f"module 'gcnrt' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(_NAMES[name]), name)
    return globals()[name]
