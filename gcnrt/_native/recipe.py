"""Writes the ninja file: a source's folder and name decide how it is compiled.

torch/*.cpp   the only files that see torch, pybind11 and Python
*.cu          nvcc; left out when there is none
*_sm80.cu     the same, but not for Turing: tensor cores and asynchronous copies
*_sm90a.cu    the same, for Hopper alone and with its own instructions (wgmma), whatever architectures are asked for
*_hd.cpp      host and device: nvcc when there is one, else the C++ compiler
*_simd.cpp    once for each instruction set, named by GCNRT_ISA
other *.cpp   the C++ compiler

The first and the fifth kind spend most of their time on the same headers, so they are compiled several to an object.
Two files of such a kind must therefore not define the same name, even in an unnamed namespace.
"""

import math
import platform
import shlex
from dataclasses import dataclass
from pathlib import Path

from .cuda import Toolkit
from .settings import AMPERE, Settings
from .toolchain import Torch

LIBRARY_NAME, KERNELS_NAME, RUNTIME_NAME = "_C.so", "libkernels.a", "libcudart_static.a"

_SOURCES_PER_OBJECT = 9  # More would make a compiler need over 2 GB, and an edit slow to rebuild.
_HOST_FLAGS = ["-fPIC", "-fopenmp", "-fvisibility=hidden", "-fvisibility-inlines-hidden"]
_WARNINGS = ["-Wall", "-Wextra", "-Werror"]
_AVX2 = ["-mavx2", "-mfma", "-mf16c", "-ffp-contract=fast"]
_X86_ISAS = {"avx2": _AVX2, "avx512": [*_AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]}

# The library appears by a rename, so a process that has the old one loaded, or is about to load it, is safe.
_RULES = """\
rule compile
  command = $compiler -MMD -MF $out.d -c $in -o $out
  depfile = $out.d
  deps = gcc
  description = $label

rule archive
  command = rm -f $out.partial && ar qcsD $out.partial $in && mv -f $out.partial $out
  description = archiving the kernels

rule copy
  command = cp -f $in $out
  description = copying $in

rule link
  command = $linker $objects $libraries -o $out.partial && mv -f $out.partial $out
  description = linking
"""


@dataclass(frozen=True)
class Kernels:
    """All but the bindings, as an earlier build left it. It knows nothing of torch or Python, and so serves any."""

    folder: Path
    cuda: str | None  # nvcc's version.
    archs: tuple[str, ...]

    @property
    def files(self) -> list[Path]:
        return [self.folder / KERNELS_NAME, *([self.folder / RUNTIME_NAME] if self.cuda else [])]


@dataclass(frozen=True)
class Recipe:
    """Everything that decides the commands of a build. With `kernels`, it compiles only the bindings."""

    sources: Path
    settings: Settings
    torch: Torch
    python_headers: Path
    cxx: list[str]
    toolkit: Toolkit | None
    kernels: Kernels | None = None

    @property
    def own_kernels(self) -> Kernels:
        """Those that are linked in."""
        if self.kernels is None and self.toolkit is not None:
            return Kernels(Path(), self.toolkit.version, self.settings.archs_for(self.toolkit.archs))
        return self.kernels or Kernels(Path(), None, ())

    def ninja_file(self) -> str:
        lines = [_RULES]
        bindings: list[str] = []
        others: list[str] = []
        for sources, variant, command in self._compilations():
            *rest, name = (source.relative_to(self.sources).as_posix() for source in sources)
            included = [word for other in rest for word in ("-include", other)]
            objects = bindings if name.startswith("torch/") else others
            name += f"+{len(rest)}" if rest else ""
            objects.append(f"objects/{name}.{variant}.o" if variant else f"objects/{name}.o")
            lines += [
                f"build {_path(objects[-1])}: compile {_path(sources[-1])}",
                f"  compiler = {_words([*command, *included])}",
                f"  label = {_path(name)} {variant}".rstrip(),
            ]
        if self.kernels is None:
            lines.append(f"build {KERNELS_NAME}: archive {' '.join(map(_path, others))}")
            lines += [f"build {RUNTIME_NAME}: copy {_path(self.toolkit.cudart)}"] if self.toolkit else []
        archive, *runtime = map(str, self.own_kernels.files)
        lines += [
            f"build {LIBRARY_NAME}: link {' '.join(map(_path, [*bindings, archive, *runtime]))}",
            f"  linker = {_words([*self.cxx, '-shared', '-fopenmp'])}",
            f"  objects = {_words([*bindings, '-Wl,--whole-archive', archive, '-Wl,--no-whole-archive'])}",
            f"  libraries = {_words(self._libraries(runtime))}",
        ]
        return "\n".join(lines) + "\n"

    def _compilations(self) -> list[tuple[list[Path], str, list[str]]]:
        """(sources, variant, command) for each object, in link order.

        The linker keeps the first copy of an inline function, and that copy must run on every CPU: so the objects
        for wider instruction sets come last, the widest at the end. The slow bindings come first, to start early.
        """
        files = [file for file in source_files(self.sources) if file.suffix in (".cpp", ".cu")]
        bindings = [file for file in files if file.suffix == ".cpp" and file.is_relative_to(self.sources / "torch")]
        both = [file for file in files if file.name.endswith("_hd.cpp")]
        simd = [file for file in files if file.name.endswith("_simd.cpp")]
        compilations = [(batch, "", self._binding_command()) for batch in _batches(bindings)]
        if self.kernels is not None:
            return compilations
        for batch in _batches(both):
            command = self._cuda_command(self.toolkit, batch[-1]) if self.toolkit else self._host_command()
            compilations.append((batch, "", command))
        for file in files:
            if file.suffix == ".cu" and self.toolkit:
                compilations.append(([file], "", self._cuda_command(self.toolkit, file)))
            elif file.suffix == ".cpp" and file not in (*bindings, *both, *simd):
                compilations.append(([file], "", self._host_command()))
        isas = {"baseline": [], **(_X86_ISAS if platform.machine() == "x86_64" else {})}
        for isa, flags in isas.items():
            compilations += [([file], isa, [*self._host_command(), f"-DGCNRT_ISA={isa}", *flags]) for file in simd]
        return compilations

    def _common_flags(self) -> list[str]:
        return ["-std=c++20", f"-I{self.sources}", f"-DGCNRT_WITH_CUDA={int(self.own_kernels.cuda is not None)}"]

    def _host_flags(self) -> list[str]:
        return _HOST_FLAGS + (_WARNINGS if self.settings.werror else [])

    def _host_command(self) -> list[str]:
        cuda_headers = _system_includes(*self.toolkit.includes) if self.toolkit else []
        return [*self.cxx, "-O3", *self._common_flags(), *self._host_flags(), *cuda_headers]

    def _binding_command(self) -> list[str]:
        include = self.torch.root / "include"
        headers = _system_includes(include, include / "torch/csrc/api/include", self.python_headers)
        # System headers are not tracked. The version in the command is what recompiles after an upgrade in place.
        defines = ["-DNDEBUG", f'-DGCNRT_TORCH_VERSION="{self.torch.version}"']
        return [*self.cxx, "-O1", *self._common_flags(), *self._host_flags(), *headers, *defines]

    def _cuda_command(self, toolkit: Toolkit, file: Path) -> list[str]:
        return [
            *(*toolkit.command(self.cxx), *self._common_flags()),
            *("--extended-lambda", "--expt-relaxed-constexpr", "-Xfatbin=-compress-all"),
            *(f"-gencode={target}" for target in _targets(file, self.own_kernels.archs)),
            f"-Xcompiler={','.join(self._host_flags())}",
            *(["-Werror=all-warnings"] if self.settings.werror else []),
            *_system_includes(*toolkit.includes),
            f"-DGCNRT_NVCC_VERSION={toolkit.version}",
        ]

    def _libraries(self, runtime: list[str]) -> list[str]:
        """No run path: torch is imported first, so its libraries and its OpenMP runtime are already loaded."""
        torch = [f"-L{self.torch.root / 'lib'}", "-lc10", "-ltorch", "-ltorch_cpu", "-ltorch_python"]
        cudart = [*runtime, "-lrt"] if runtime else []
        return ["-Wl,--as-needed", f"-Wl,--exclude-libs,{RUNTIME_NAME}", *torch, *cudart, "-ldl"]


def source_files(sources: Path) -> list[Path]:
    """Every source and header under a folder, without editors' hidden files."""
    suffixes = (".cpp", ".cu", ".h", ".hpp", ".cuh", ".inc")
    return sorted(file for file in sources.rglob("[!.]*") if file.suffix in suffixes)


def _targets(file: Path, archs: tuple[str, ...]) -> list[str]:
    """A build for Turing alone never launches the later kinds of file. It links them, so they get the cheapest code."""
    later = tuple(arch for arch in archs if int(arch) >= AMPERE)
    if file.name.endswith("_sm90a.cu"):
        return [f"arch=compute_90a,code={'sm' if later else 'compute'}_90a"]
    if file.name.endswith("_sm80.cu") and not later:
        return ["arch=compute_80,code=compute_80"]
    *older, newest = later if file.name.endswith("_sm80.cu") else archs
    machine_code = [f"arch=compute_{arch},code=sm_{arch}" for arch in older]
    return [*machine_code, f"arch=compute_{newest},code=[sm_{newest},compute_{newest}]"]


def _batches(files: list[Path]) -> list[list[Path]]:
    """The fewest runs of files that fit an object each, as equal as can be."""
    count = math.ceil(len(files) / _SOURCES_PER_OBJECT)
    return [files[index * len(files) // count : (index + 1) * len(files) // count] for index in range(count)]


def _system_includes(*folders: Path) -> list[str]:
    return [word for folder in folders for word in ("-isystem", str(folder))]


def _path(path: str | Path) -> str:
    return str(path).replace("$", "$$").replace(" ", "$ ").replace(":", "$:")


def _words(words: list[str]) -> str:
    return shlex.join(words).replace("$", "$$")
