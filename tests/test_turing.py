"""A T4 runs the kernels for CUDA cores, and cuBLAS. So does any GPU under a build with GCNRT_CUDA_ARCHS=75."""

import itertools

import pytest
import torch
from reference import assert_near, clustered_edges
from torch.testing import assert_close
from torch_geometric.nn import EdgeConv

import gcnrt
from gcnrt import devices, mx
from gcnrt.compiler import target
from gcnrt.ops.programs import kernels


@pytest.fixture
def turing(device, monkeypatch):
    """Such a GPU, or a CPU that is passed off as one."""
    if device == "cpu":
        for module in mx.operators, target:
            monkeypatch.setattr(module, "lacks_tensor_core_kernels", lambda device: True)
    elif not devices.lacks_tensor_core_kernels(torch.device(device)):
        pytest.skip("needs a T4, or a build with GCNRT_CUDA_ARCHS=75")
    return device


on_a_gpu = pytest.mark.parametrize("device", [pytest.param("cuda", marks=pytest.mark.gpu)])


@on_a_gpu
def test_a_forced_kernel_for_tensor_cores_raises(turing):
    x = torch.randn(150, 16, device=turing)
    with pytest.raises(ValueError, match="'spmm_tc' needs compute capability 8.0"):
        gcnrt.aggregate(clustered_edges().graph(turing), x, kernel="spmm_tc")
    with pytest.raises(ValueError, match="hytis kernel needs compute capability 8.0"):
        gcnrt.linear(x, x, kernel="hytis")
    with pytest.raises(ValueError, match="nothing to tune"):
        gcnrt.ops.dense.tune(turing)


@on_a_gpu
def test_a_large_gemm_is_cublass(turing):
    x, weight = torch.randn(50_000, 256, device=turing), torch.randn(256, 256, device=turing)
    assert all(torch.equal(gcnrt.linear(x, weight), x @ weight.t()) for _ in range(5))
    assert "compute capability 8.0" in gcnrt.explain_linear(x, weight).reason


def test_bfloat16_is_rounded_as_torch_rounds_it(turing):
    """Every sum of two neighbouring values is a tie, or overflows, or is not a number."""
    bits = torch.arange(-(2**15), 2**15, device=turing).short()
    x = torch.stack([bits, bits + 1]).view(torch.bfloat16)
    y = gcnrt.aggregate(gcnrt.Graph(torch.tensor([[0, 1], [0, 0]], device=turing), 2), x)
    assert_close(y[0], x.float().sum(0).bfloat16(), rtol=0, atol=0, equal_nan=True)


@on_a_gpu
def test_an_edge_program_is_generated_and_loads(turing, monkeypatch):
    monkeypatch.setattr(kernels, "_loaded", {})
    given, layer = clustered_edges(), gcnrt.nn.GINEConv(torch.nn.Identity()).to(turing)
    x, features = torch.randn(150, 16), torch.randn(given.count, 16)
    y = layer(x.to(turing), given.index.to(turing), features.to(turing))
    messages = (x.double()[given.index[0]] + features).relu()
    assert_near(y, x.double().index_add(0, given.index[1], messages))
    assert kernels._loaded and None not in kernels._loaded.values()


@pytest.mark.usefixtures("every_network")
def test_the_compiler_makes_no_network(turing, monkeypatch):
    monkeypatch.setattr("gcnrt.compiler.passes.generation.NetworkReader", lambda *_: pytest.fail("it made a network"))
    monkeypatch.setattr("gcnrt.nn.compiled.state.LEAST_BYTES_SAVED_ON_A_GPU", 0)
    network = torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.ReLU(), torch.nn.Linear(32, 16))
    layer, x = EdgeConv(network, aggr="sum").to(turing), torch.randn(150, 16, device=turing)
    edge_index = clustered_edges().index.to(turing)
    expected = layer(x, edge_index)
    assert_close(gcnrt.accelerate(layer)(x, edge_index), expected, rtol=1e-4, atol=1e-4)
    assert not gcnrt.report(layer)[0].falls_back


@pytest.mark.parametrize(("element", "scaling"), list(itertools.product(["int8", "e4m3"], ["row", "block128"])))
def test_a_low_precision_gemm_widens_its_operands_for_cublas(turing, element, scaling):
    a, b = (mx.quantize(torch.randn(rows, 200, device=turing), element, scaling) for rows in (70, 40))
    bias = torch.randn(40, device=turing)
    exact = a.dequantize(torch.float64) @ b.dequantize(torch.float64).t() + bias
    with torch.autocast(turing):
        y, rounded = mx.matmul(a, b.t(), bias), mx.matmul(a, b.t(), bias, out_element="int8")
    assert_close(y, exact.float(), rtol=1e-5, atol=1e-4)
    assert torch.equal(rounded.dequantize(), mx.quantize(y, "int8").dequantize())
    assert torch.equal(mx.matmul(a, b.t(), bias, out_dtype=torch.bfloat16), y.bfloat16())
