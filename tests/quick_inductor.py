"""Inductor up to its code generation, which takes it a minute. Its decompositions, passes and partition all run."""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from functorch.compile import make_boxed_func
from torch._inductor import compile_fx
from torch._inductor.fx_passes.post_grad import view_to_reshape


def _as_it_is(module, inputs, **options):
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
