"""The graph of the forward and the backward pass together, and the symbols in its sizes."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import sympy
import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._sympy.printers import PythonPrinter
from torch.utils.checkpoint import CheckpointPolicy

# Without them, some operators on fake tensors fix the sizes that they meet.
symbolic_kernels = enable_python_dispatcher
PASS_OF_NODE, BACKWARD = "partitioner_tag", "is_backward"  # A key of a node's `meta`, and one of its values.


@contextmanager
def joint_pass(rewrite: Callable[[fx.Graph], None], identity: str) -> Iterator[None]:
    """Has Inductor rewrite that graph last of all before it splits it. `identity` goes into the keys of its caches."""
    from torch._inductor import config
    from torch._inductor.custom_graph_pass import CustomGraphPass

    class Pass(CustomGraphPass):
        def __call__(self, graph: fx.Graph) -> None:
            rewrite(graph)

        def uuid(self) -> str:
            return identity

    with config.patch(joint_custom_post_pass=Pass()):
        yield


def recompute(node: fx.Node) -> None:
    """The backward pass makes its value again, and so saves its operands instead."""
    node.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE


def forget_strides(node: fx.Node) -> None:
    """For a call that is given other operands. Inductor would lay them out as it found the old ones."""
    node.meta.pop("eager_input_vals", None)


def has_other_joint_pass() -> bool:
    """Or CUDA graphs of Inductor's own."""
    from torch._inductor import config

    return config.joint_custom_post_pass is not None or config.triton.cudagraphs


def is_cut_by_ddp() -> bool:
    """DDP splits a graph at its buckets, and calls what a backend makes of each part once on fake tensors."""
    return torch._guards.TracingContext.get().fakify_first_call


def primals_of(graph: fx.Graph) -> list[fx.Node]:
    """The inputs of the forward pass."""
    return [node for node in graph.find_nodes(op="placeholder") if not str(node.target).startswith("tangents")]


def decomposed(function: Callable[..., Any], inputs: Sequence[Any], mode: Any) -> fx.GraphModule:
    """In the operators that Inductor would be left with. Real tensors that it holds become constants."""
    from torch._inductor.decomposition import select_decomp_table

    with enable_python_dispatcher(), patch.object(mode, "allow_non_fake_inputs", True):
        return make_fx(function, select_decomp_table())(*inputs)


def is_sharded(node: fx.Node) -> bool:
    """Whether FSDP takes this input's memory away between the passes."""
    source = getattr(node, "_dynamo_source", None)
    return source is not None and source.guard_source.is_fsdp_module()


def guards_on(mode: Any, symbols: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """(what has been assumed of these symbols alone, what each has come to equal)"""
    if (sizes := mode.shape_env) is None:
        return [], []
    guards = [sizes.replace(each.expr) for each in sizes.guards]
    for symbol, bounds in ((each, sizes.var_to_range[each]) for each in symbols):
        guards += [sympy.Ge(symbol, bounds.lower, evaluate=False)] if bounds.lower.is_Integer else []
        guards += [sympy.Le(symbol, bounds.upper, evaluate=False)] if bounds.upper.is_Integer else []
    own = [each for each in dict.fromkeys(guards) if each.free_symbols and each.free_symbols <= {*symbols}]
    return own, [*map(sizes.replace, symbols)]


def name_of_symbol(mode: Any, symbol: Any) -> str:
    """Such as `x.size(0)`, for `L['args'][0]._store._mapping['x'].size()[0]`."""
    sources = mode.shape_env.var_to_sources.get(symbol)
    path = sources[0].name if sources else str(symbol)
    return re.sub(r"\(\)\[(\d+)\]$", r"(\1)", re.sub(r"^.*\['(\w+)'\]", r"\1", path)).replace("._gcnrt_", "'s ")


def formula(symbols: Sequence[Any], expressions: Any) -> Callable[..., Any]:
    """A function from the symbols' values to those of the expressions, which may be in lists and tuples."""

    def source(each: Any) -> str:
        if isinstance(each, (list, tuple)):
            return f"({''.join(f'{source(part)}, ' for part in each)})"
        return PythonPrinter().doprint(each) if isinstance(each, sympy.Basic) else repr(each)

    names = {"math": math, "torch": torch, "inf": math.inf, "nan": math.nan}
    return eval(f"lambda {', '.join(map(str, symbols))}: {source(expressions)}", names)
