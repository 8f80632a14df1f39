"""Inductor up to its code generation, which takes it a minute. Its decompositions, passes and partition all run."""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from functorch.compile import make_boxed_func
from torch._inductor import compile_fx
from torch._inductor.fx_passes.post_grad import view_to_reshape
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves


def _ranks(args):
    return [each.dim() for each in tree_leaves(args) if torch.is_tensor(each)]


def _as_it_is(module, inputs, **options):
    for node in module.graph.nodes:  # Inductor pairs these off, to give each operand its strides.
        if node.op == "call_function" and "eager_input_vals" in node.meta:
            assert _ranks(node.meta["eager_input_vals"][0]) == _ranks(
                map_arg(node.args, lambda x: x.meta.get("val"))
            ), node.format_node()
    view_to_reshape(module)
    module.recompile()
    return make_boxed_func(module.forward)


@contextmanager
def installed():
    with (
        patch.object(compile_fx, "compile_fx_inner", _as_it_is),
        torch._functorch.config.patch(enable_autograd_cache=False),
    ):
        yield
