"""Each instruction set that this processor has gives right answers.

The set is chosen once for a process, so each runs this file as a script in a process of its own.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from reference import with_gradients

import gcnrt

ISAS = ["baseline", "avx2", "avx512"]
DTYPES = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
# Below a vector, every count of 4, 8 and 16 lanes up to eight, and several panels; with and without a remainder.
WIDTHS = [1, 2, 3, 4, 7, 8, 11, 16, 19, 23, 27, 32, 37, 47, 53, 64, 71, 96, 100, 128, 259]
KERNELS = [{"kernel": "spmm"}, {"kernel": "sag", "group_size": 2}, {"kernel": "sag_push"}]


def run_with(isa, *arguments):
    search_path = os.pathsep.join([str(Path(gcnrt.__file__).parents[1]), *sys.path])
    environment = {**os.environ, "GCNRT_CPU_ISA": isa, "PYTHONPATH": search_path}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, check=False)


def isa_in_use():
    return sys.modules["gcnrt._native._C"].cpu_isa()


@pytest.mark.parametrize("isa", ISAS)
def test_an_instruction_set_matches_a_dense_product(isa):
    if ISAS.index(isa) > ISAS.index(isa_in_use()):
        pytest.skip(f"needs a processor with {isa}")
    result = run_with(isa, __file__)
    assert (result.returncode, result.stdout.strip()) == (0, isa), result.stderr


def test_an_unknown_instruction_set_is_named():
    call = "import gcnrt, torch; gcnrt.aggregate(gcnrt.Graph(torch.tensor([[0], [0]])), torch.ones(1, 1))"
    assert "ValueError: GCNRT_CPU_ISA is 'sse9', but must be" in run_with("sse9", "-c", call).stderr


def whole_numbers(*shape):
    """Their sums are exact in float32, in any order, so that results can be compared without a tolerance."""
    return torch.randint(-3, 4, shape).double()


def edges_with_a_hub(nodes, count):
    """A third of the edges lead to node 0, and none to the last node."""
    edges = torch.randint(nodes - 1, (2, count))
    edges[1, ::3] = 0
    return edges


def dense_product(edges, weight, x):
    return x.new_zeros(len(x), len(x)).index_put((edges[1], edges[0]), weight, accumulate=True) @ x


def extremes(edges, weight, x, reduce):
    targets = edges[1, :, None].expand(-1, x.shape[1])
    return torch.zeros_like(x).scatter_reduce(
        0, targets, weight[:, None] * x[edges[0]], f"a{reduce}", include_self=False
    )


def in_type(function, weight, x, upstream, dtype):
    wide = torch.promote_types(dtype, torch.float32)
    return with_gradients(function, weight.to(wide), x.to(dtype), upstream=lambda _: upstream)


def check_sums(edges, nodes, width, dtypes):
    graph = gcnrt.Graph(edges, nodes)
    inputs = whole_numbers(edges.shape[1]), whole_numbers(nodes, width), whole_numbers(nodes, width)
    expected = in_type(lambda weight, x: dense_product(edges, weight, x), *inputs, torch.float64)
    for dtype in dtypes:
        for choice in KERNELS:
            found = in_type(lambda w, x, choice=choice: gcnrt.aggregate(graph, x, w, **choice), *inputs, dtype)
            for actual, exact in zip(found, expected, strict=True):
                assert torch.equal(actual, exact.to(actual.dtype)), (width, dtype, choice)


def check_extremes(edges, nodes, width, reduce):
    graph = gcnrt.Graph(edges, nodes)
    inputs = whole_numbers(edges.shape[1]), whole_numbers(nodes, width), whole_numbers(nodes, width)
    expected = in_type(lambda weight, x: extremes(edges, weight, x, reduce), *inputs, torch.float64)
    for dtype in DTYPES:
        found = in_type(lambda weight, x: gcnrt.aggregate(graph, x, weight, reduce), *inputs, dtype)
        assert torch.equal(found[0], expected[0].to(dtype)), (width, dtype, reduce)
        for actual, exact in zip(found[1:], expected[1:], strict=True):  # Sharing among ties divides, and so rounds.
            limit = 8 * torch.finfo(dtype).eps * exact.abs().max()
            assert (actual - exact).abs().max() <= limit, (width, dtype, reduce)


if __name__ == "__main__":
    torch.manual_seed(0)
    for width in WIDTHS:
        check_sums(edges_with_a_hub(40, 450), 40, width, DTYPES)
        check_extremes(edges_with_a_hub(40, 450), 40, width, "max" if width % 2 else "min")
    check_sums(edges_with_a_hub(300, 9000), 300, 3601, [torch.float32])  # Wide and dense enough to go slab by slab.
    print(isa_in_use())
