"""`gcnrt doctor`: versions, the build and the devices, with a remedy for whatever is wrong."""

import importlib.metadata
import platform
import warnings
from pathlib import Path
from typing import Any

import torch
import typer

import gcnrt
from gcnrt import _native
from gcnrt._native.cuda import choose_cuda
from gcnrt._native.gpus import driver_version
from gcnrt._native.settings import Settings
from gcnrt._native.stamp import Stamp
from gcnrt._native.toolchain import find_torch
from gcnrt.cli import options
from gcnrt.cli.devices import refuses_kernels, why_no_gpu
from gcnrt.cli.output import print_facts, print_json, print_notes

_PACKAGES = ("torch_geometric", "numpy", "scipy")


def doctor(as_json: options.Json = False) -> None:
    """Show versions, the build and the devices. The exit status is 1 if the extension does not load, also on a GPU."""
    build, notes = _examine_build()
    gpus = [_describe_gpu(index) for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)]
    versions = _versions()
    if build["error"] is None:
        notes += _gpu_notes(gpus, build, versions) + _pyg_notes()
    findings = {
        "ok": build["error"] is None and not any(refuses_kernels(gpu["index"]) for gpu in gpus),
        "versions": versions,
        "build": build,
        "cpu_threads": torch.get_num_threads(),
        "gpus": gpus,
        "notes": notes,
    }
    if as_json:
        print_json(findings)
    else:
        _show(findings)
    if not findings["ok"]:
        raise typer.Exit(1)


def _installed(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def _versions() -> dict[str, str | None]:
    return {
        "gcnrt": gcnrt.__version__,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        **{package: _installed(package) for package in _PACKAGES},
        "torch_cuda": torch.version.cuda,
        "driver_cuda": driver_version(),
    }


def _examine_build() -> tuple[dict[str, Any], list[str]]:
    build: dict[str, Any] = dict.fromkeys(("error", "library", "with_cuda", "cuda", "archs", "cpu_isa", "nvcc"))
    try:
        extension = _native.C
        build.update(library=extension.__file__, with_cuda=extension.with_cuda, cpu_isa=extension.cpu_isa())
        if stamp := Stamp.read(Path(build["library"])):
            build.update(cuda=stamp.cuda, archs=list(stamp.archs))
        choice = choose_cuda(find_torch(), Settings())
    except _native.BuildError as error:
        return {**build, "error": str(error)}, []
    if choice.toolkit is None:
        return build, [] if build["with_cuda"] or choice.note is None else [choice.note]
    build["nvcc"] = str(choice.toolkit.nvcc)
    if not build["with_cuda"]:
        return build, ["This build has no GPU kernels, though there is an nvcc. Set GCNRT_CUDA=1 to compile them."]
    return build, [choice.note] if choice.note else []


def _describe_gpu(index: int) -> dict[str, Any]:
    gpu = torch.cuda.get_device_properties(index)
    return {"index": index, "name": gpu.name, "arch": 10 * gpu.major + gpu.minor, "memory_bytes": gpu.total_memory}


def _gpu_notes(gpus: list[dict[str, Any]], build: dict[str, Any], versions: dict[str, str | None]) -> list[str]:
    if not gpus and versions["driver_cuda"]:
        return [
            f"The driver runs CUDA {versions['driver_cuda']}, but torch (CUDA: {versions['torch_cuda'] or 'none'}) "
            "sees no GPU. Check CUDA_VISIBLE_DEVICES, or install a torch built for this driver."
        ]
    notes = []
    for gpu in gpus:
        if reason := why_no_gpu(gpu["index"]):
            notes.append(f"cuda:{gpu['index']} cannot be used, because {reason}.")
            continue
        from gcnrt.devices import lacks_tensor_core_kernels  # Importing it may compile.

        if lacks_tensor_core_kernels(torch.device("cuda", gpu["index"])):
            notes.append(
                f"cuda:{gpu['index']} runs the kernels for CUDA cores, and cuBLAS for GEMMs. Those for tensor cores "
                "(spmm_tc, hytis, mx.matmul's and generated networks) need a GPU and a build for sm_80 or later."
            )
        if build["archs"] and not any(_runs_natively(int(arch), gpu["arch"]) for arch in build["archs"]):
            notes.append(f"This build has no machine code for cuda:{gpu['index']}. Set GCNRT_CUDA_ARCHS={gpu['arch']}.")
    return notes


def _pyg_notes() -> list[str]:
    """An installed PyG may still fail to import."""
    try:
        with warnings.catch_warnings(action="ignore"):  # The note says the same.
            gcnrt.nn.pyg.require_pyg("Most of gcnrt.nn")
    except ImportError as error:
        return [str(error)]
    return []


def _runs_natively(built_for: int, arch: int) -> bool:
    """Machine code runs on later GPUs of the same major version."""
    return built_for // 10 == arch // 10 and built_for <= arch


def _show(findings: dict[str, Any]) -> None:
    build = findings["build"]
    facts = {name: version or "none" for name, version in findings["versions"].items()}
    if build["error"] is None:
        targets = ", ".join(f"sm_{arch}" for arch in build["archs"] or ())
        built = f"built by nvcc {build['cuda']} for {targets}" if build["cuda"] else "built"
        facts["extension"] = build["library"]
        facts["CPU kernels"] = f"{build['cpu_isa']}, threads: {findings['cpu_threads']}"
        facts["GPU kernels"] = built if build["with_cuda"] else "not built"
    else:
        facts["extension"] = f"does not load. {build['error'].splitlines()[0]}"
    for gpu in findings["gpus"]:
        facts[f"cuda:{gpu['index']}"] = f"{gpu['name']}, sm_{gpu['arch']}, {gpu['memory_bytes'] / 2**30:.0f} GiB"
    if not findings["gpus"]:
        facts["GPUs"] = "none"
    print_facts(facts)
    print_notes(findings["notes"])
