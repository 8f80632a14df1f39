import pytest
import torch
from functorch.compile import min_cut_rematerialization_partition
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.backends.debugging import boxed_nop

from gcnrt import _dynamo


def first_stage(module, inputs, rewrite):
    def compile_pass(graph_module, _):
        _dynamo.pass_on_marks(_dynamo.changing(module.graph), graph_module.graph)
        rewrite(graph_module.graph)
        graph_module.recompile()
        return boxed_nop(graph_module, _)

    return aot_autograd(
        fw_compiler=compile_pass, partition_fn=min_cut_rematerialization_partition, keep_inference_input_mutations=True
    )(module, inputs)


@pytest.fixture(autouse=True)
def quick_inductor(request, monkeypatch):
    """Inductor takes a minute for what AOTAutograd, its first stage, takes seconds. All of our passes still run."""
    if "real_inductor" not in request.fixturenames:
        monkeypatch.setattr(_dynamo, "inductor", first_stage)
    yield
    torch.compiler.reset()


@pytest.fixture
def real_inductor():
    pass
