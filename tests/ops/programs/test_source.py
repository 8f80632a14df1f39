"""The generated C++. The CPU runs the very pass that a GPU would, and NVRTC needs no GPU to compile it."""

import ctypes
import subprocess
from pathlib import Path

import pytest
import torch
from edge_programs import TYPES, assert_matches_float64, programs_of, random_case

from gcnrt._native import C
from gcnrt._native.store import Store
from gcnrt._native.toolchain import find_cxx
from gcnrt.mx import nvrtc
from gcnrt.ops.programs import parse, primitive
from gcnrt.ops.programs.source import Source

GROUP_SIZE = 7
SUM_OF_HEADS = "source: load target float32 3 8, load type float32 1 8, mul 0 1 -> edge_of_heads float32 2"


class Heads(ctypes.Structure):
    _fields_ = [("data", ctypes.c_void_p), ("row_stride", ctypes.c_int), ("head_stride", ctypes.c_int)]


class Call(ctypes.Structure):
    _fields_ = [("pointers", ctypes.c_void_p * 7), ("counts", ctypes.c_int * 5)]


def grouped(rows, count):
    """A CSR's offsets, at each first slot its row and their count, and the groups."""
    indptr, split_rows, groups = [0, *rows.bincount(minlength=count).cumsum(0).tolist()], [], []
    for row, (begin, end) in enumerate(zip(indptr, indptr[1:], strict=False)):
        parts = max(-((begin - end) // GROUP_SIZE), 1)
        cuts = [begin + (end - begin) * part // parts for part in range(parts + 1)]
        groups += [[row, *cuts[part : part + 2], len(split_rows) + part if parts > 1 else -1] for part in range(parts)]
        split_rows += [[row, parts], *[[0, 0]] * (parts - 1)] * (parts > 1)
    return indptr, split_rows, groups


def run_on_host(function, program, edges, types, operands):
    others, rows = edges.edge_index.long() if program.rows == "target" else edges.edge_index.long().flip(0)
    order, (indptr, split_rows, groups) = rows.argsort(stable=True), grouped(rows, getattr(edges, f"{program.rows}s"))
    arrays = [torch.as_tensor(each).int() for each in (indptr, others[order], order, split_rows, groups)]
    results = [each.fill_(torch.nan) for each in primitive._fake(program, edges, types, operands)]
    tensors, slots = [*(each.detach().contiguous() for each in operands), *results], program.operands + program.slots
    views = [
        Heads(x.data_ptr(), s.heads * s.width, s.width * (s.heads > 1)) for x, s in zip(tensors, slots, strict=True)
    ]
    views = (Heads * len(views))(*views)
    counts = len(groups), len(split_rows), TYPES, Source(program).row_heads, program.width
    function(ctypes.byref(Call((ctypes.addressof(views), types.data_ptr(), *(x.data_ptr() for x in arrays)), counts)))
    return results


def use_host(programs, folder, monkeypatch):
    entry = 'extern "C" void run{}(const Call& call) {{ run<GeneratedPass>(call); }}'
    passes = (f"namespace p{at} {{\n{Source(each).functor()}{entry.format(at)} }}" for at, each in enumerate(programs))
    (folder / "passes.cpp").write_text("\n".join([Path(__file__).with_name("on_host.cpp").read_text(), *passes]))
    flags = ["-std=c++20", "-shared", "-fPIC", "-DGCNRT_WITH_CUDA=0", f"-I{Store().sources}"]
    subprocess.run([*find_cxx(), *flags, folder / "passes.cpp", "-o", folder / "passes.so"], check=True)
    library = ctypes.CDLL(folder / "passes.so")
    functions = {each: getattr(library, f"run{at}") for at, each in enumerate(programs)}
    monkeypatch.setattr(primitive, "_run", lambda program, *args: run_on_host(functions[program], program, *args))


def test_generated_passes_and_their_gradients_match_float64(tmp_path, monkeypatch):
    cases = [random_case(seed) for seed in range(11)]
    programs = programs_of(cases, monkeypatch, order=1)
    assert any(each.sums_heads for each in programs)
    use_host(programs, tmp_path, monkeypatch)
    for case in cases:
        assert_matches_float64(case, "cpu", order=1)


@pytest.mark.skipif(not torch.version.cuda, reason="NVRTC comes with torch's CUDA builds")
@pytest.mark.parametrize(
    ("seed", "dtype", "capability"), [(5, "float32", 90), (8, "bfloat16", 80), (8, "bfloat16", 75), (9, "float64", 90)]
)
def test_programs_and_their_gradients_compile(monkeypatch, seed, dtype, capability):
    programs = programs_of([random_case(seed, getattr(torch, dtype))], monkeypatch, order=1)
    for program in programs[:2] + [parse(SUM_OF_HEADS)] * (dtype == "float32"):
        cubin = nvrtc.compile_code(Source(program).cuda(), capability)
        assert cubin.startswith(b"\x7fELF") and b"gcnrt_edge_program_join" in cubin


@pytest.mark.skipif(not torch.version.cuda, reason="NVRTC comes with torch's CUDA builds")
@pytest.mark.parametrize(("capability", "mark"), [((7, 5), b"\x7fELF"), ((9, 0), b".target sm_75")])
def test_a_later_gpu_that_runs_turings_kernels_gets_its_ptx(monkeypatch, tmp_path, capability, mark):
    monkeypatch.setenv("GCNRT_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    monkeypatch.setattr(C, "running_capability", lambda own: 75)
    code = nvrtc.code_for(Source(parse(SUM_OF_HEADS)).cuda(), torch.device("cuda", 0))
    assert mark in code[:1000] and b"gcnrt_edge_program" in code
