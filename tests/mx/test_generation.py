"""The search space, NVRTC and the cache, none of which needs a GPU."""

import itertools
import re

import mx_reference as reference
import pytest
import torch

from gcnrt import mx
from gcnrt._native import C
from gcnrt.mx import cache, nvrtc, tuning

E4M3, E5M2, INT8, E8M0 = torch.float8_e4m3fn, torch.float8_e5m2, torch.int8, torch.float8_e8m0fnu
SHARED_KIB = {80: 163, 86: 99, 89: 99, 90: 227}
LAYER = 300_000, 256, 256  # Rows, columns and depth.

needs_nvrtc = pytest.mark.skipif(not torch.version.cuda, reason="NVRTC comes with torch's CUDA builds")


def form(element=INT8, scaling="row", scale_type=torch.float32):
    return C.MxFormat(element, scaling, scale_type)


def variants(a=(), b=(), out=(), sizes=LAYER, capability=90):
    return C.mx_variants(form(*a), form(*b), form(*out), sizes, capability, 132)


def setting(name, found):
    return {re.search(rf"{name}=(\S+)", variant.description)[1] for variant in found}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GCNRT_CACHE_DIR", str(tmp_path))
    return tmp_path / "mx"


@pytest.mark.parametrize("capability", SHARED_KIB)
def test_every_product_has_a_few_variants_that_fit_its_gpu(capability):
    sizes = itertools.product((1, 10**6), (1, 100, 256, 5000), (1, 602, 10**5))
    for size, *scalings in itertools.product(sizes, *[reference.ALONG_ROWS] * 3):
        found = variants(*[(INT8, scaling) for scaling in scalings], size, capability)
        assert 1 <= len(found) <= 6
        assert max(variant.shared_bytes(size[2]) for variant in found) <= SHARED_KIB[capability] * 1024


@pytest.mark.parametrize(
    ("a", "b", "depth", "promotion"),
    [
        ((INT8, "row"), (INT8, "tensor"), 4096, "0"),
        ((INT8, "row"), (INT8, "block128"), 256, "128"),
        ((INT8, "group32"), (INT8, "group128"), 256, "32"),
        ((E4M3, "row"), (E4M3, "row"), 256, "0"),
        ((E4M3, "row"), (E4M3, "row"), 4096, "128"),
    ],
)
def test_the_main_loop_promotes_only_where_scales_or_depth_need_it(a, b, depth, promotion):
    assert setting("promotion", variants(a, b, sizes=(10**5, 256, depth))) == {promotion}


def test_wgmma_serves_only_on_hopper_and_only_like_elements():
    assert setting("kernel", variants((E4M3,), (E5M2,))) == {"wgmma"}
    assert setting("kernel", variants((E4M3,), (INT8,)) + variants(capability=80)) == {"mma"}


def test_a_tile_spans_the_row_whose_scale_it_finds():
    assert {tile.split("x")[1] for tile in setting("tile", variants(sizes=(10**5, 200, 64)))} == {"256"}


def test_a_small_product_is_not_tuned():
    assert len(variants(sizes=(2708, 16, 1433))) == 1 < len(variants())


@needs_nvrtc
@pytest.mark.parametrize(
    ("a", "b", "out", "columns", "capability"),
    [
        ((), (), (), 256, 90),
        ((E4M3, "group32", E8M0), (E5M2, "group32"), (E5M2, "group32", E8M0), 64, 90),
        ((E4M3, "group128"), (E4M3, "block128"), (torch.bfloat16,), 37, 90),
        ((E4M3, "tensor"), (INT8,), (E4M3, "block128"), 64, 80),
        ((), (), (torch.float32,), 64, 80),
    ],
)
def test_variants_compile(a, b, out, columns, capability):
    source = variants(a, b, out, (10**5, columns, 256), capability)[0].source
    cubin = nvrtc.compile_code(source, capability)
    assert cubin.startswith(b"\x7fELF") and b"gcnrt_mx_gemm" in cubin


@needs_nvrtc
def test_a_failure_to_compile_shows_the_compilers_words():
    with pytest.raises(RuntimeError, match="no_such_name"):
        nvrtc.compile_code("__global__ void f() { no_such_name(); }", 90)


@needs_nvrtc
@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: b"",
        lambda whole: whole[:-1],
        lambda whole: whole[:-1] + bytes([whole[-1] ^ 1]),
        lambda whole: whole.replace(b"gcnrt-mx 1 ", b"gcnrt-mx 2 "),
        lambda whole: b"\xff\xfe someone else's\nfile",
    ],
)
def test_a_damaged_or_foreign_file_is_rebuilt(folder, damage):
    source = 'extern "C" __global__ void f() {}'
    cubin = nvrtc.cached_code(source, 90)
    (file,) = folder.iterdir()
    whole = file.read_bytes()
    file.write_bytes(damage(whole))
    assert nvrtc.cached_code(source, 90) == cubin and file.read_bytes() == whole


def test_a_file_serves_only_its_own_key(folder):
    cache.write("choice", "one", b"first\nline")
    cache._path("choice", "two").write_bytes(cache._path("choice", "one").read_bytes())
    assert (cache.read("choice", "one"), cache.read("choice", "two")) == (b"first\nline", None)


def test_a_cache_that_cannot_be_written_is_done_without(folder):
    folder.write_text("a file where the folder should be")
    cache.write("choice", "key", b"content")
    assert cache.read("choice", "key") is None


@pytest.mark.gpu
def test_a_later_process_neither_compiles_nor_times(folder, monkeypatch):
    a = mx.quantize(torch.randn(2100, 2100, device="cuda"), "int8")
    b = mx.quantize(torch.randn(64, 2100, device="cuda"), "int8").t()
    results = []
    for _ in range(2):
        monkeypatch.setattr(tuning, "_chosen", {})
        monkeypatch.setattr(tuning, "_loaded", {})
        results.append(mx.matmul(a, b))
        monkeypatch.setattr(nvrtc, "compile_code", None)
    assert torch.equal(*results) and len(tuning._loaded) == 1
