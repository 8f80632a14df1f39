"""A source's folder and name decide how it is compiled."""

import ctypes
import platform
import shutil

import pytest
import torch

EXPORT = 'extern "C" __attribute__((visibility("default")))'

needs_nvcc = pytest.mark.skipif(shutil.which("nvcc") is None, reason="needs nvcc on PATH")
needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine")

SIMD = """
#if defined(__AVX512VL__) && defined(__AVX512BW__) && defined(__AVX512DQ__)
#define BITS 512
#elif defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#define BITS 256
#else
#define BITS 128
#endif
namespace GCNRT_ISA { extern const int bits; const int bits = BITS; }
__attribute__((weak)) int shared_bits() { return BITS; }
"""

HOST_AND_DEVICE = f"""
#ifdef __CUDACC__
{EXPORT} int compiler() {{ return 10 + GCNRT_WITH_CUDA; }}
#else
{EXPORT} int compiler() {{ return 20 + GCNRT_WITH_CUDA; }}
#endif
"""


@needs_x86
def test_a_simd_file_is_compiled_for_each_instruction_set_and_the_baseline_wins_shared_symbols(project):
    project.write("toy/sum_simd.cpp", SIMD)
    project.write(
        "toy/widths.cpp",
        "int shared_bits();"
        + "".join(f"namespace {isa} {{ extern const int bits; }}" for isa in ("baseline", "avx2", "avx512"))
        + "".join(f"{EXPORT} int {isa}_bits() {{ return {isa}::bits; }}" for isa in ("baseline", "avx2", "avx512"))
        + f"{EXPORT} int chosen_bits() {{ return shared_bits(); }}",
    )
    library = ctypes.CDLL(project.build())
    assert (library.baseline_bits(), library.avx2_bits(), library.avx512_bits()) == (128, 256, 512)
    assert library.chosen_bits() == 128


def test_without_cuda_cu_files_are_left_out_and_hd_files_are_plain_cpp(project):
    project.write("toy/kernel.cu", "#error not for the CPU")
    project.write("toy/both_hd.cpp", HOST_AND_DEVICE)
    assert project.call("compiler") == 20


@needs_nvcc
def test_with_cuda_hd_files_go_to_nvcc_and_the_runtime_is_linked_in(project):
    project.write(
        "toy/both_hd.cpp",
        HOST_AND_DEVICE
        + "#include <cusparse.h>\ntemplate <class F> __global__ void apply(F f) { f(); }\n"
        + "void launch() { apply<<<1, 1>>>([] __device__() {}); }",
    )
    project.write("toy/other_hd.cpp", "__global__ void idle() {}")
    library = project.build(GCNRT_CUDA=1, GCNRT_CUDA_ARCHS=90, GCNRT_WERROR=1)
    assert ctypes.CDLL(library).compiler() == 11
    assert b"libcudart.so" not in library.read_bytes()


@needs_nvcc
@pytest.mark.parametrize(("archs", "general", "later"), [("75", 750, 800), ("75,86", 750, 860)])
def test_an_sm80_file_is_not_compiled_for_turing_but_is_always_linked(project, archs, general, later):
    oldest = "{ const int archs[] = {__CUDA_ARCH_LIST__}; return archs[0]; }"
    project.write("toy/general.cu", f"{EXPORT} int general() {oldest}")
    project.write("toy/later_sm80.cu", f"{EXPORT} int later() {oldest}")
    library = ctypes.CDLL(project.build(GCNRT_CUDA=1, GCNRT_CUDA_ARCHS=archs))
    assert (library.general(), library.later()) == (general, later)


@pytest.mark.parametrize("name", ["torch/part{}.cpp", "toy/part{}_hd.cpp"])
def test_files_that_share_an_object_are_each_compiled_once_and_again_when_edited(project, name):
    for index in range(11):
        project.write(name.format(index), f"{EXPORT} int part{index}() {{ return {index}; }}")
    objects = project.build().parent / "objects"
    assert len(list(objects.rglob("*+*.o"))) == 2
    project.write(name.format(0), f"{EXPORT} int part0() {{ return 100; }}")
    library = ctypes.CDLL(project.build())
    assert [getattr(library, f"part{index}")() for index in range(11)] == [100, *range(1, 11)]


def test_only_the_bindings_see_pythons_headers(project):
    project.write("toy/leak.cpp", "#include <Python.h>")
    assert "Python.h: No such file" in project.use().stderr


def test_kernels_obey_torchs_thread_count(project):
    project.write("toy/threads.cpp", f"#include <omp.h>\n{EXPORT} int threads() {{ return omp_get_max_threads(); }}")
    before = torch.get_num_threads()
    torch.set_num_threads(before + 3)
    try:
        assert project.call("threads") == before + 3
    finally:
        torch.set_num_threads(before)
