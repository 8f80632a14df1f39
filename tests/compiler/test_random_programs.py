"""Random programs give the interpreter's outputs and gradients. GCNRT_TEST_PROFILE=long runs many more."""

import os
import warnings

import pytest
import torch
from compiler.programs import SHAPES, load, program, random_call

import gcnrt

SEEDS = range(1000 if os.environ.get("GCNRT_TEST_PROFILE") == "long" else 20)


def results(layer, call, weights):
    """The outputs, and the gradients of a random mixture of them. Random operations draw the same numbers each time."""
    torch.manual_seed(1)
    outputs = layer(*call)
    torch.manual_seed(2)
    loss = sum((outputs[key] * torch.randn(outputs[key].shape).to(weights[0])).sum() for key in sorted(outputs))
    inputs = [*weights, *call[1].values(), *call[2].values()]
    return outputs, torch.autograd.grad(loss + 0 * weights[0].sum(), inputs, materialize_grads=True)


def check(source, seed, device):
    """One layer serves two graphs, and the weights change between them."""
    functions, weights = load(source, device)
    fused, literal = gcnrt.fuse(*functions), gcnrt.interpret(*functions)
    for step in range(2):
        call = random_call(2 * seed + step, device)
        ours, theirs = results(fused, call, weights), results(literal, call, weights)
        torch.testing.assert_close(ours, theirs, msg=lambda text: f"{text}\n\n{source}")
        with torch.no_grad():
            for weight in weights:
                weight.neg_()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_program_of_supported_operations_is_compiled_and_right(device, seed):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*interpret")
        check(program(seed, traps=False), seed, device)


@pytest.mark.parametrize("seed", SEEDS[::4])
def test_a_program_is_right_as_edge_programs(seed, generating):
    """As all of these run on a GPU."""
    check(program(seed + 1000, traps=False), seed, "cpu")


@pytest.mark.parametrize("seed", SEEDS)
def test_nan_at_unused_nodes_and_in_the_gradients_of_empty_targets_stays_there(device, seed):
    functions, weights = load(source := program(seed, traps=False), device)
    graph, ndata, edata = random_call(seed, device, isolated=2)
    with torch.no_grad():
        for kind in SHAPES:
            ndata[kind][-2], ndata[kind][-1] = torch.nan, torch.inf
    is_empty = graph.edges()[0][1].bincount(minlength=graph.num_nodes) == 0

    def outcome(build):
        outputs = list(build(*functions[:2])(graph, ndata, edata).values())
        given = [torch.ones_like(y).movedim(0, -1).masked_fill(is_empty, torch.nan).movedim(-1, 0) for y in outputs]
        inputs = [*weights, *ndata.values(), *edata.values()]
        return outputs, torch.autograd.grad(outputs, inputs, given, materialize_grads=True)

    torch.testing.assert_close(outcome(gcnrt.fuse), outcome(gcnrt.interpret), msg=lambda text: f"{text}\n\n{source}")


@pytest.mark.filterwarnings("ignore:.*interpret")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_program_with_a_trap_is_right(device, seed):
    check(program(seed, traps=True), seed, device)
