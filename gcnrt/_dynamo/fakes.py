"""Fake tensors with symbolic sizes, for a trace that Dynamo has no part in."""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.source import ConstantSource
from torch._logging._internal import trace_log
from torch._refs import linalg
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.fx.experimental.proxy_tensor import snapshot_fake
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils import _foreach_utils
from torch.utils._python_dispatch import TorchDispatchMode

snapshot_of: Callable[[Any], Any] = snapshot_fake  # Its shape and its memory, without its place in autograd's graph.
READ_NUMBER = torch.ops.aten._local_scalar_dense.default
# Operators that do what another does. Only autograd and C++ call them.
SYNONYMS = {torch.ops.aten._index_put_impl_.default: lambda *args, **_: torch.ops.aten.index_put_.default(*args[:4])}
_CHECK_OF_NORMS = "_check_vector_norm_args"


class DispatchMode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Nothing is compiled under it, and the wrapper is slow.


def new_fake_mode(hints: Mapping[str, int]) -> tuple[Any, list[Any]]:
    """(a mode in which no size depends on a tensor's values, a symbolic size for each hint)"""
    sizes = ShapeEnv(allow_scalar_outputs=False, allow_dynamic_output_shape_ops=False, duck_shape=False)
    symbols = [
        sizes.create_symintnode(sizes.create_symbol(hint, ConstantSource(name), DimDynamic.DYNAMIC), hint=hint)
        for name, hint in hints.items()
    ]
    return FakeTensorMode(shape_env=sizes, static_shapes=True, allow_fallback_kernels=False), symbols


@contextmanager
def norms_as_in_eager() -> Iterator[None]:
    """torch's decomposition of a norm over one element keeps a dimension that is counted from the end.

    Several tables hold it, so the dimensions are counted from the start by the check that it calls first.
    """

    def check(x: torch.Tensor, order: float = 2, dims: Any = None) -> None:
        if isinstance(dims, list):
            dims[:] = [dim + x.dim() if -x.dim() <= dim < 0 else dim for dim in dims]
        plain(x, order, dims)

    plain: Any = getattr(linalg, _CHECK_OF_NORMS, None)
    with patch.object(linalg, _CHECK_OF_NORMS, check, create=True):
        yield


@contextmanager
def tracing_autograd() -> Iterator[None]:
    """The backward pass repeats a view's own operator, and gradients are clipped in a few launches as real ones are."""
    kinds = [*_foreach_utils._foreach_supported_types, FakeTensor]
    with enable_python_dispatcher(), torch.autograd._force_original_view_tracking(True), norms_as_in_eager():
        with patch.object(_foreach_utils, "_foreach_supported_types", kinds):
            with patch.object(trace_log, "disabled", True):  # Its handlers would pass for the step's own Python.
                yield


@functools.cache
def decompositions() -> Mapping[Any, Callable[..., Any]]:
    """Inductor's. Each may return NotImplemented."""
    from torch._inductor.decomposition import select_decomp_table

    return select_decomp_table()
