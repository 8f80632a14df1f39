"""Networks on edges. A GPU runs their kernels. The CPU runs the decomposition, and pretends to run the kernels."""

import ctypes
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from edge_networks import Builder, Network, Value, continuous_filter, node_update, random_network
from edge_programs import TYPES, assert_matches_float64, derivatives, programs_of
from reference import assert_as_accurate_over_draws, random_edges

import gcnrt
from gcnrt._native.store import Store
from gcnrt._native.toolchain import find_cxx
from gcnrt.mx import nvrtc
from gcnrt.ops.edge_primitives import Edges
from gcnrt.ops.programs import edge_program, kernels, parse, primitive
from gcnrt.ops.programs.decomposition import count_of, decomposed
from gcnrt.ops.programs.edits import with_mask
from gcnrt.ops.programs.networks.blocking import Blocking, blocking_of, stash_of
from gcnrt.ops.programs.networks.gemm_order import order_of
from gcnrt.ops.programs.networks.source import NetworkSource
from gcnrt.ops.programs.networks.splitting import parts_of
from gcnrt.ops.programs.networks.steps import Stepping, padded
from gcnrt.ops.programs.terms import where

pytestmark = pytest.mark.filterwarnings("error:gcnrt runs an edge program as primitives")
GEMM = "load edge float32 1 8, load shared float32 5 8, linear 0 1"
BLOCKS = 2


def assert_as_accurate(network, device, order=1):
    dtype = network.program.operands[0].dtype

    def draw():
        operands = network.operands()
        theirs = (derivatives(network.reference, operands, "cpu", each, order) for each in (dtype, torch.float64))
        return zip(derivatives(network.ours, operands, device, dtype, order), *theirs, strict=True)

    assert_as_accurate_over_draws(draw)


def one_gemm(inputs, outputs, rows=40):
    net = Builder(torch.float32)
    y = net.linear(net.load("edge", inputs), outputs)
    return Network.of("edge", [("edge", y)], random_edges(1, 1, rows), torch.float32)


def assert_infinities_stay(device):
    network = one_gemm(8, 5)
    x, weight, bias = network.operands()
    x[1, 2], x[3, 0], x[4, 7], x[5, 1] = torch.inf, -torch.inf, torch.nan, 3.4e38
    weight[2], weight[0, 2], weight[1, 0], weight[:, 1] = 1, 0, torch.inf, 0.5
    (y,) = network.ours(x.to(device), weight.to(device), bias.to(device))
    torch.testing.assert_close(y.cpu(), (x[:, None] * weight).sum(2) + bias, equal_nan=True)


class Heads(ctypes.Structure):
    _fields_ = [("data", ctypes.c_void_p), ("row_stride", ctypes.c_int), ("head_stride", ctypes.c_int)]


class SortedEdges(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_int * 2), ("pointers", ctypes.c_void_p * 5), ("type_count", ctypes.c_int)]


def small_blocking(program):
    """So that the weights go round the ring, values wait in the stash, and a block takes several tiles."""
    stepping = Stepping(32, 32, 16)
    return Blocking(2, 50, stepping, min(stepping.stream_of(program.gemms)[0], 4), order_of(program, 50, stepping))


def pretend(function, program, edges, types, operands):
    count, nodes, arrays = count_of(edges), 0, []
    if program.rows != "edge":
        ends, nodes = edges.edge_index.int(), getattr(edges, f"{program.rows}s")
        own = ends[int(program.rows == "target")]
        indptr = torch.tensor([0, *own.bincount(minlength=nodes).cumsum(0)]).int()
        arrays = [own.argsort(stable=True).int(), *ends.contiguous(), indptr, types]
    results = [each.fill_(torch.nan) for each in primitive._fake(program, edges, types, operands)]
    sums = [torch.full((nodes + count, padded(s.width)), torch.nan) for s in program.slots if s.place != "edge"]
    tensors = [*(each.detach().contiguous() for each in operands), *results, *sums]
    views = (Heads * len(tensors))(*(Heads(x.data_ptr(), x.shape[-1], x.shape[-1]) for x in tensors))
    given = SortedEdges((count, nodes), tuple(each.data_ptr() for each in arrays), TYPES)
    function(views, ctypes.byref(given), min(BLOCKS, -(-count // 128)), len(sums))
    return results


def use_pretended_gpu(programs, folder, monkeypatch):
    for header in "common/ptx.cuh", "kernels/edge_network/instructions.cuh":
        (folder / header).parent.mkdir(parents=True), (folder / header).touch()
    entry = (
        'extern "C" void run{}(const Generated::Tensors& tensors, const SortedEdges& edges, int blocks, int sums) '
        "{{ run<Generated>(tensors, edges, blocks, sums); }}"
    )
    structs = (NetworkSource(each, small_blocking(each)).struct() for each in programs)
    networks = (f"namespace n{at} {{\n{each}{entry.format(at)} }}" for at, each in enumerate(structs))
    (folder / "all.cpp").write_text("\n".join([Path(__file__).with_name("pretend_gpu.cpp").read_text(), *networks]))
    flags = ["-std=c++20", "-shared", "-fPIC", "-DGCNRT_WITH_CUDA=0", f"-I{folder}", f"-I{Store().sources}"]
    subprocess.run([*find_cxx(), *flags, folder / "all.cpp", "-o", folder / "all.so"], check=True)
    library, run = ctypes.CDLL(folder / "all.so"), primitive._run
    functions = {each: getattr(library, f"run{at}") for at, each in enumerate(programs)}
    monkeypatch.setattr(
        primitive, "_run", lambda p, *args: pretend(functions[p], p, *args) if p in functions else run(p, *args)
    )


@pytest.mark.parametrize("seed", range(8))
def test_the_decomposition_and_two_derivatives_match_float64(device, seed):
    assert_matches_float64(random_network(seed, torch.float64), device)


def test_the_kernels_are_as_accurate_as_torch_on_a_pretended_gpu(tmp_path, monkeypatch):
    networks = [random_network(0), random_network(1, torch.bfloat16), random_network(6, torch.float16)]
    programs = [each for each in programs_of(networks, monkeypatch, order=1) if each.is_network]
    use_pretended_gpu([*programs, one_gemm(8, 5).program], tmp_path, monkeypatch)
    for network in networks:
        assert_as_accurate(network, "cpu")
    assert_infinities_stay("cpu")


def test_a_gradients_gemms_are_ordered_so_that_nothing_is_stashed(monkeypatch):
    assert stash_of(programs_of([continuous_filter()], monkeypatch, order=1)[1]) == 0


def decomposed_kernel(key):
    def run(edge_index, sources, targets, types, operands):
        edges = sources if edge_index is None else Edges(edge_index, sources, targets, ("auto", 0, 0))
        return decomposed(key[0], edges, types, operands)

    return SimpleNamespace(run=run) if key[0].is_network else None


@pytest.mark.parametrize(("make", "order"), [(continuous_filter, 2), (node_update, 1)])
def test_a_network_in_parts_is_as_accurate_as_torch(device, monkeypatch, make, order):
    largest = max(programs_of([make()], monkeypatch, order), key=lambda each: len(each.gemms))
    for program in largest, with_mask(largest)[0]:
        first, second = (len(each.program.gemms) for each in parts_of(program))
        assert first + second == len(program.gemms)
    if device == "cpu":
        monkeypatch.setattr(primitive, "can_generate", lambda device: True)
        monkeypatch.setattr(kernels, "_load", decomposed_kernel)
    assert_as_accurate(make(), device, order)


@pytest.mark.parametrize("mask_width", [1, 128])
def test_a_later_part_loads_a_masked_value_only_if_whole_rows_are_masked(device, monkeypatch, mask_width):
    net = Builder(torch.float32)
    mask, layers = net.load("edge", mask_width), [net.load("edge", 128)]
    for _ in range(7):
        layers.append(net.linear(layers[-1], 128))

    def masked(x):
        return Value(where(mask.term > 0, x.term, 0), lambda rows: torch.where(mask.plain(rows) > 0, x.plain(rows), 0))

    results = [("edge", masked(each)) for each in (layers[3], layers[7])]
    network = Network.of("edge", results, random_edges(1, 1, 40), torch.float32)
    assert len(parts_of(network.program)) == (2 if mask_width == 1 else 1)
    if device == "cpu":
        monkeypatch.setattr(kernels, "_load", decomposed_kernel)
    operands = network.operands()
    found = kernels.launch(network.program, 40, None, [each.to(device) for each in operands])
    torch.testing.assert_close([each.cpu() for each in found], network.reference(*operands), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("shared_bytes", [99 << 10, 163 << 10, 227 << 10])
def test_two_steps_fit_any_gpu_with_tensor_cores(shared_bytes):
    program = continuous_filter().program
    blocking = blocking_of(program, shared_bytes)
    assert blocking.stages >= 2 and NetworkSource(program, blocking).sizes[3] <= shared_bytes


@pytest.mark.skipif(not torch.version.cuda, reason="NVRTC comes with torch's CUDA builds")
@pytest.mark.parametrize(("seed", "dtype", "capability"), [(0, "float32", 90), (1, "bfloat16", 80), (6, "float32", 80)])
def test_a_networks_gradient_compiles(monkeypatch, seed, dtype, capability):
    program = programs_of([random_network(seed, getattr(torch, dtype))], monkeypatch, order=1)[1]
    source = NetworkSource(program, blocking_of(program, shared_bytes=30_000 if capability == 90 else 99_000))
    cubin = nvrtc.compile_code(source.cuda(with_wgmma=capability == 90), capability)
    assert cubin.startswith(b"\x7fELF") and b"gcnrt_network_join" in cubin


@pytest.mark.gpu
@pytest.mark.sanitized
@pytest.mark.parametrize("is_portable", [False, True])
@pytest.mark.parametrize(("seed", "dtype"), [(0, torch.float32), (1, torch.bfloat16), (6, torch.float16)], ids=str)
def test_a_random_network_is_as_accurate_as_torch(seed, dtype, is_portable):
    with gcnrt.options(portable=is_portable):
        assert_as_accurate(random_network(seed, dtype, edges=700), "cuda")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("seed", "dtype", "widths"),
    [(3, torch.float32, (75, 128)), (2, torch.float32, (256,)), (7, torch.bfloat16, (200, 256))],
    ids=str,
)
def test_a_wide_network_is_as_accurate_as_torch(seed, dtype, widths):
    assert_as_accurate(random_network(seed, dtype, widths, edges=300), "cuda")


@pytest.mark.gpu
def test_a_second_derivative_is_as_accurate_as_torch():
    assert_as_accurate(random_network(5), "cuda", order=2)


@pytest.mark.gpu
@pytest.mark.parametrize("is_portable", [False, True])
def test_many_tiles_far_from_the_origin_keep_float32s_accuracy_and_repeat(is_portable):
    net = Builder(torch.float32)
    y = net.linear(net.linear(net.linear(net.load("edge", 128), 128) + net.load("source", 128), 128), 128)
    network = Network.of("target", [("sum", y), ("edge", y)], random_edges(900, 9000, 40_000, "hubs"), torch.float32)
    operands = [each.abs() + 3 for each in network.operands()]
    with gcnrt.options(portable=is_portable):
        ours, again = (derivatives(network.ours, operands, "cuda", torch.float32, 1) for _ in range(2))
    theirs = [derivatives(network.reference, operands, "cuda", each, 1) for each in (torch.float32, torch.float64)]
    assert_as_accurate_over_draws(lambda: zip(ours, *theirs, strict=True))
    assert torch.equal(ours[0], again[0]) and torch.equal(ours[1], again[1])


@pytest.mark.gpu
def test_infinities_stay_what_they_are():
    assert_infinities_stay("cuda")


def test_masked_rows_store_zeros_and_reach_no_sum(device):
    program, keys = with_mask(parse(f"edge: {GEMM} -> edge float32 2, overall float32 2"))
    x, weight, mask = torch.randn(9, 8), torch.randn(5, 8), (torch.arange(9) < 6).float()[:, None]
    exact, x[6:] = x @ weight.t() * mask, torch.nan
    y, total = edge_program(program, 9, None, *((x, weight, mask)[key].to(device) for key in keys))
    torch.testing.assert_close((y.cpu(), total.cpu()), (exact, exact.sum(0)))


def test_no_rows_give_gradients_of_zero(device):
    network = one_gemm(8, 5, rows=0)
    y, grad_x, *grads = derivatives(network.ours, network.operands(), device, torch.float32, 1)
    assert y.shape == (0, 5) and grad_x.shape == (0, 8) and not any(each.any() for each in grads)


def test_the_operator_without_a_graph_keeps_torchs_rules(device):
    operands = [torch.randn(shape, device=device, requires_grad=True) for shape in ((9, 8), (5, 8))]
    checks = torch.library.opcheck(torch.ops.gcnrt.row_program, (9, operands, f"edge: {GEMM} -> edge float32 2"))
    assert set(checks.values()) == {"SUCCESS"}
    with pytest.raises(ValueError, match="the program"):
        torch.ops.gcnrt.row_program(10, operands, f"edge: {GEMM} -> edge float32 2")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"target: {GEMM}, add 0 2 -> sum float32 3", "do not broadcast"),
        (f"target: {GEMM}, linear 2 1 -> sum float32 3", "do not broadcast"),
        (f"target: {GEMM}, linear 0 2 -> sum float32 3", "needs a shared matrix"),
        (f"target: {GEMM} -> peak float32 2", "only stores and sums"),
        (f"edge: {GEMM} -> sum float32 2", "has no graph"),
        (f"edge: {GEMM.replace('edge', 'source')} -> edge float32 2", "has no graph"),
        (f"edge: {GEMM.replace('5', '600')} -> edge float32 2", "the limit is 512"),
    ],
)
def test_a_bad_network_is_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse(text)
