"""Profiles of dense products, and their files."""

import json

import pytest
import torch

from gcnrt._native import C
from gcnrt.ops.dense import explain_linear, measuring, profile, tuning
from gcnrt.ops.dense.profile import Gpu, LibraryRates, MicroKernel, Profile

GPU = Gpu("Some GPU", 90, 100)
DEVICE = torch.device("cuda", 0)


def profile_of(form, step_us=0.5, tile=(128, 128)):
    return Profile(
        (MicroKernel(form, "tall", *tile, 4.0, 1.0, step_us),), (LibraryRates(form, "tall", 16, 3.0, 2e7, 3e6),)
    )


@pytest.fixture
def path(tmp_path, monkeypatch):
    """The cache's file for a GPU that is only described."""
    monkeypatch.setenv("GCNRT_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(tuning, "gpu_of", lambda device: GPU)
    monkeypatch.setattr(tuning, "lacks_tensor_core_kernels", lambda device: False)
    monkeypatch.setattr(measuring, "measure", lambda device, gpu, form: profile_of(form, 0.25))
    profile.write(profile.cache_path(GPU), GPU, profile_of("float32"))
    return profile.cache_path(GPU)


def rewrite(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


SPOILERS = {
    "cut short": (lambda path: path.write_text(path.read_text()[:-30]), "damaged"),
    "empty": (lambda path: path.write_text(""), "damaged"),
    "binary": (lambda path: path.write_bytes(bytes(range(256))), "damaged"),
    "other json": (lambda path: path.write_text("[1, 2]"), "damaged"),
    "a digit changed": (lambda path: path.write_text(path.read_text().replace("0.5", "0.7")), "damaged"),
    "a later format": (lambda path: rewrite(path, format=profile.FORMAT + 1), "another format"),
    "another gpu": (lambda path: profile.write(path, GPU._replace(name="Other"), profile_of("tf32")), "another GPU"),
    "an unknown form": (lambda path: profile.write(path, GPU, profile_of("fp4")), "damaged"),
    "no such tile": (lambda path: profile.write(path, GPU, profile_of("tf32", tile=(7, 0))), "cannot be"),
    "no time at all": (lambda path: profile.write(path, GPU, profile_of("tf32", 0.0)), "cannot be"),
}


def test_a_profile_is_read_as_it_was_written(path):
    assert tuning.cached(DEVICE, True) == profile_of("float32")


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_an_unusable_file_is_ignored_and_rebuilt(path, spoiler):
    spoil, reason = SPOILERS[spoiler]
    spoil(path)
    with pytest.warns(UserWarning, match=f"{reason}.* It has been rebuilt"):
        found = tuning.cached(DEVICE, True)
    assert {row.step_us for row in found.kernels} == {0.25}
    assert profile.read(path, GPU) == found


def test_nothing_is_measured_while_a_cuda_graph_is_recorded(path):
    path.write_text("")
    with pytest.warns(UserWarning, match="`gcnrt tune` rebuilds it"):
        assert tuning.cached(DEVICE, False) == Profile()


def test_nothing_is_measured_or_written_for_a_user_who_never_tuned(path):
    path.unlink()
    assert tuning.cached(DEVICE, True) == Profile()
    assert not path.exists()


def test_tuning_saves_every_form_and_restores_the_tf32_flag(path):
    before = torch.backends.cuda.matmul.fp32_precision
    assert tuning.tune(DEVICE) == path
    assert {row.form for row in profile.read(path, GPU).kernels} == set(measuring.DTYPES)
    assert torch.backends.cuda.matmul.fp32_precision == before
    assert list(path.parent.iterdir()) == [path]


def test_measured_forms_replace_the_defaults_and_the_others_remain():
    merged = profile_of("tf32", 0.25).over(profile_of("tf32").over(profile_of("float16")))
    assert [(row.form, row.step_us) for row in merged.kernels] == [("tf32", 0.25), ("float16", 0.5)]


def test_the_shipped_default_covers_every_micro_kernel():
    found = {row[:4] for row in profile.shipped(Gpu("Any H100", 90, 132)).kernels}
    assert found == {
        (form.name, layout.name, *shape)
        for form in C.dense.Form.__members__.values()
        for layout in C.dense.Layout.__members__.values()
        for shape in C.dense.tile_shapes(form, layout, 90, False)
    }


def test_no_default_is_assumed_for_a_gpu_unlike_the_measured_ones():
    assert profile.shipped(GPU) == Profile()


@pytest.mark.gpu
def test_a_product_rebuilds_a_damaged_profile_and_uses_it(tmp_path, monkeypatch):
    monkeypatch.setenv("GCNRT_CACHE_DIR", str(tmp_path))
    path = tuning.tune(DEVICE)
    path.write_text("{")
    try:
        with pytest.warns(UserWarning, match="It has been rebuilt"):
            decision = explain_linear(torch.ones(100_000, 256, device=DEVICE), torch.ones(256, 256, device=DEVICE))
        assert decision.estimated_us > 0
        assert profile.read(path, tuning.gpu_of(DEVICE)).kernels
    finally:
        tuning.forget_profiles()
