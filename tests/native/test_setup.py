"""Wheels, and where an installed gcnrt keeps what it compiles."""

import os
import zipfile

import pytest

BUILD_WHEEL = "from setuptools import build_meta; build_meta.build_wheel('dist')"
# As under build isolation.
HIDE_TORCH = "import sys; sys.modules['torch'] = None; "


def install(project, tmp_path, prelude=""):
    """Build a wheel and unpack it. Returns its name and the folder."""
    result = project.run("-c", prelude + BUILD_WHEEL)
    assert result.returncode == 0, result.stderr
    (wheel,) = (project.root / "dist").iterdir()
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "installed")
    return wheel.name, tmp_path / "installed"


def compiled(tmp_path, torch):
    return sorted(file.name for file in (tmp_path / "cache" / "gcnrt").glob(f"torch{torch}*/**/*.o"))


def test_without_torch_the_wheel_holds_sources_that_first_use_compiles_into_the_cache(project, tmp_path):
    name, installed = install(project, tmp_path, HIDE_TORCH)
    assert name.endswith("py3-none-any.whl")
    assert project.use(cwd=installed).stdout == "42\n"
    assert len(list((tmp_path / "cache" / "gcnrt").rglob("_C.so"))) == 1
    assert not list(installed.rglob("*.so"))
    project.install_torch("2.12.0")
    assert project.use(cwd=installed).stdout == "42\n"
    assert (compiled(tmp_path, "2.11.0"), compiled(tmp_path, "2.12.0")) == (
        ["answer.cpp.o", "module.cpp.o"],
        ["module.cpp.o"],
    )


def test_with_torch_the_wheel_needs_no_compiler_until_torch_is_upgraded(project, tmp_path):
    name, installed = install(project, tmp_path)
    assert "-linux_" in name
    assert project.use(cwd=installed, CXX="absent").stdout == "42\n"
    project.install_torch("2.12.0")
    result = project.use(cwd=installed)
    assert result.stdout == "42\n"
    assert "compiling for torch 2.12.0" in result.stderr
    assert compiled(tmp_path, "2.12.0") == ["module.cpp.o"]


def test_a_second_wheel_leaves_out_a_module_that_has_been_removed(project, tmp_path):
    (project.root / "gcnrt" / "old.py").touch()
    assert (install(project, tmp_path / "first", HIDE_TORCH)[1] / "gcnrt" / "old.py").exists()
    (project.root / "gcnrt" / "old.py").unlink()
    assert not (install(project, tmp_path / "second", HIDE_TORCH)[1] / "gcnrt" / "old.py").exists()


def test_with_torch_and_no_compiler_installing_stops_and_says_so(project):
    result = project.run("-c", BUILD_WHEEL, CXX="absent")
    assert result.returncode != 0
    assert "There is no C++ compiler" in result.stderr.splitlines()[-1]


@pytest.fixture
def unwritable(tmp_path):
    """A folder that not even root can create, because its parent is a file."""
    (tmp_path / "file").touch()
    return tmp_path / "file" / "cache"


def test_with_a_read_only_home_the_build_goes_to_a_private_temporary_folder(project, tmp_path, unwritable):
    _, installed = install(project, tmp_path, HIDE_TORCH)
    assert project.use(cwd=installed, XDG_CACHE_HOME=unwritable, TMPDIR=tmp_path).stdout == "42\n"
    private = tmp_path / f"gcnrt-{os.getuid()}"
    assert list(private.rglob("_C.so"))

    private.chmod(0o777)
    refused = project.use(cwd=installed, XDG_CACHE_HOME=unwritable, TMPDIR=tmp_path)
    assert "Set GCNRT_CACHE_DIR to a writable folder" in refused.stderr


def test_a_chosen_cache_that_cannot_be_written_is_named(project, unwritable):
    assert f"cannot write to {unwritable}" in project.use(GCNRT_CACHE_DIR=unwritable).stderr
