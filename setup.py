"""Packages gcnrt. The compiling itself is in gcnrt/_native, which also does it on first use.

A wheel always holds the C++ sources. It holds a compiled library too when the user's torch can be seen from here,
which under build isolation it cannot, and that library's kernels for linking under any other torch.
"""

import importlib
import importlib.util
import shutil
import sys
from pathlib import Path

from setuptools import Command, Extension, find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py
from setuptools.errors import CompileError

ROOT = Path(__file__).resolve().parent
NATIVE = Path("gcnrt", "_native")


def import_native(*names: str) -> list:
    """Import modules of gcnrt/_native without gcnrt itself, which needs torch."""
    spec = importlib.util.spec_from_file_location("gcnrt_native", ROOT / NATIVE / "__init__.py")
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
    return [importlib.import_module(f"{spec.name}.{name}") for name in names]


builder, cuda, errors, recipe, settings, stamp, store, toolchain = import_native(
    "builder", "cuda", "errors", "recipe", "settings", "stamp", "store", "toolchain"
)


def has_usable_torch() -> bool:
    try:
        toolchain.find_torch()
    except errors.BuildError:
        return False
    return True


def compile_library(folder: str | None = None, is_portable: bool = False) -> Path:
    """Build in `folder`, or else where importing this checkout looks, and return the library's path."""
    try:
        torch, asked = toolchain.find_torch(), settings.Settings.from_environment()
        asked = asked.portable() if is_portable else asked
        if folder is None:
            return store.Store().library(torch, asked, verbose=True)
        choice = cuda.choose_cuda(torch, asked)
        return builder.build(ROOT / "csrc", Path(folder).resolve(), torch, choice, asked, verbose=True)
    except errors.BuildError as error:
        raise CompileError(str(error)) from None


class BuildNative(Command):
    description = "compile the extension incrementally, and print the library's path"
    user_options = [("build-dir=", None, "folder for the objects and _C.so [default: where `import gcnrt` looks]")]

    def initialize_options(self) -> None:
        self.build_dir = None

    def finalize_options(self) -> None:
        pass

    def run(self) -> None:
        print(compile_library(self.build_dir))


class ShipSources(build_py):
    """Puts csrc/ in the package, so that a first use or a torch upgrade can compile it."""

    def run(self) -> None:
        if self.editable_mode:
            return super().run()
        # setuptools would ship what an earlier build left there, such as a module that has since been removed.
        shutil.rmtree(Path(self.build_lib, "gcnrt"), ignore_errors=True)
        super().run()
        shutil.copytree(ROOT / "csrc", Path(self.build_lib, NATIVE, store.SHIPPED_SOURCES))


class ShipLibrary(build_ext):
    """Compiles now. The library goes where only the loader, which checks its stamp, will find it."""

    def run(self) -> None:
        is_in_place = self.inplace or self.editable_mode
        library = compile_library(is_portable=not is_in_place)
        if is_in_place:
            return
        prebuilt = Path(self.build_lib, NATIVE, store.PREBUILT)
        shutil.rmtree(prebuilt, ignore_errors=True)
        prebuilt.mkdir(parents=True)
        built = stamp.Stamp.read(library)
        for file in (
            library,
            stamp.stamp_path(library),
            *recipe.Kernels(library.parent, built.cuda, built.archs).files,
        ):
            shutil.copy(file, prebuilt)

    def get_outputs(self) -> list[str]:
        return []

    def get_output_mapping(self) -> dict[str, str]:
        return {}


setup(
    packages=find_packages(include=["gcnrt", "gcnrt.*"]),
    package_data={"": ["py.typed", "*.pyi", "*.css", "*.json"]},
    include_package_data=False,
    ext_modules=[Extension("gcnrt._native._C", sources=[])] if has_usable_torch() else [],
    cmdclass={"build_native": BuildNative, "build_py": ShipSources, "build_ext": ShipLibrary},
)
