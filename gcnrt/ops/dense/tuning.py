"""Where a GPU's profile comes from: the package's default, under whatever has been measured into the user's cache."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from gcnrt._native import C
from gcnrt.devices import lacks_tensor_core_kernels
from gcnrt.ops.dense import measuring, profile
from gcnrt.ops.dense.profile import Gpu, Profile, UnusableProfile


def gpu_of(device: torch.device) -> Gpu:
    properties = torch.cuda.get_device_properties(device)
    return Gpu(properties.name, 10 * properties.major + properties.minor, properties.multi_processor_count)


def tune(device: torch.device | str = "cuda") -> Path:
    """Profiles GEMMs on a GPU, for this process and later ones, and returns the profile's file.

    It takes a second or two and about 400 MB. The GPU should be idle, and no other thread may multiply meanwhile,
    because torch's TF32 flag is switched on and off.

    Example:
        >>> gcnrt.ops.dense.tune("cuda:0")
        PosixPath('.../gcnrt/profiles/dense-1-nvidia-h200-132.json')
    """
    device = torch.device(device)
    if device.type != "cuda":
        raise ValueError(f"device is {device}, but only a GPU has dense kernels to tune")
    if lacks_tensor_core_kernels(device):
        raise ValueError(f"{device} has nothing to tune: our GEMM needs compute capability 8.0")
    measured = Profile()
    for form in measuring.DTYPES:
        with tf32_allowed(form == "tf32"):
            measured = measured.over(_measure(device, [form]))
    path = profile.cache_path(gpu_of(device))
    profile.write(path, gpu_of(device), measured)
    forget_profiles()
    return path


@contextmanager
def tf32_allowed(allowed: bool) -> Iterator[None]:
    flags = torch.backends.cuda.matmul
    before = flags.fp32_precision
    flags.fp32_precision = "tf32" if allowed else "ieee"
    try:
        yield
    finally:
        flags.fp32_precision = before


def _measure(device: torch.device, forms: Iterable[str]) -> Profile:
    measured = Profile()
    for form in forms:
        measured = measured.over(measuring.measure(device, gpu_of(device), form))
    return measured


def cached(device: torch.device, may_measure: bool) -> Profile:
    """The user's profile, which is empty if they never tuned. One that cannot be used is measured again."""
    gpu = gpu_of(device)
    path = profile.cache_path(gpu)
    try:
        return profile.read(path, gpu) if path.is_file() else Profile()
    except OSError:  # A cache that is closed to this user is not theirs.
        return Profile()
    except UnusableProfile as error:
        complaint = f"gcnrt is ignoring {path}, because {error}."
    measured, outcome = Profile(), "`gcnrt tune` rebuilds it."
    if may_measure:
        # In the middle of a program, the TF32 flag is not ours to switch.
        float32 = "tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "float32"
        try:
            measured = _measure(device, [float32, "bfloat16", "float16"])
            profile.write(path, gpu, measured)
            outcome = "It has been rebuilt."
        except (OSError, torch.OutOfMemoryError) as error:
            outcome = f"It could not be rebuilt ({type(error).__name__}); {outcome}"
    warnings.warn(f"{complaint} {outcome}", stacklevel=1)
    return measured


def _native_profiles(index: int, may_measure: bool) -> tuple["C.dense.Profile", "C.dense.Profile"]:
    device = torch.device("cuda", index)
    default = profile.shipped(gpu_of(device))
    return default.native(), cached(device, may_measure).over(default).native()


def forget_profiles() -> None:
    """The extension will ask for each GPU's profile at its next GEMM there."""
    C.dense.set_profile_source(_native_profiles)


forget_profiles()
