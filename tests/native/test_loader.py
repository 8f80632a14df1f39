"""GCNRT_LIBRARY carries a build to another place, and never ends in a bare loader error."""

import os
import re
import shutil
import subprocess
import sys

from gcnrt._native import BuildError, C


def error_of(result):
    return result.stderr.splitlines()[-1]


def test_a_build_error_is_an_import_error():
    assert issubclass(BuildError, ImportError)


def test_importing_the_package_compiles_nothing(project):
    result = project.run("-c", "import gcnrt._native.loader")
    assert (result.returncode, result.stderr) == (0, "")
    assert not (project.root / "build").exists()


def test_a_named_library_is_loaded_without_its_stamp_the_sources_or_a_compiler(project, tmp_path):
    carried = shutil.copy(project.build(), tmp_path / "carried.so")
    shutil.rmtree(project.root / "csrc")
    result = project.use(GCNRT_LIBRARY=carried, CXX="absent")
    assert (result.stdout, result.stderr) == ("42\n", "")


def test_a_named_library_for_another_torch_is_refused_with_both_versions(project):
    library = project.build()
    project.install_torch("2.12.1")
    error = error_of(project.use(GCNRT_LIBRARY=library))
    assert re.search(r"BuildError: .*built for torch 2.11.0.*this is torch 2.12.1.*Unset GCNRT_LIBRARY", error)


def test_an_undefined_symbol_comes_with_a_remedy(project):
    project.write("toy/answer.cpp", "extern int from_another_torch; int answer() { return from_another_torch; }")
    error = error_of(project.use(GCNRT_LIBRARY=project.build()))
    assert re.search(r"BuildError: .*torch 2.11.0.*Unset GCNRT_LIBRARY.*from_another_torch", error)


def test_a_named_library_that_is_missing_is_named(project):
    assert "GCNRT_LIBRARY names /absent/_C.so, which is not a file" in project.use(GCNRT_LIBRARY="/absent/_C.so").stderr


def test_an_old_torch_is_refused_with_the_limit(project):
    project.install_torch("2.4.1")
    assert "torch is 2.4.1, but gcnrt needs 2.11 or later" in error_of(project.use())


UNBUILT = """
import os, sys, torch, torch_geometric, gcnrt.cli
assert gcnrt.cli.main(["--version"]) == gcnrt.cli.main(["train", "--help"]) == 0
assert gcnrt.datasets.load(sys.argv[1]).num_nodes == 3
assert "gcnrt._native._C" not in sys.modules and not os.path.exists(os.environ["GCNRT_CACHE_DIR"])
os.environ["GCNRT_LIBRARY"] = sys.argv[2]
for name in "Graph", "linear", "CBSR", "mx", "nn":
    if not os.fork():
        os._exit(getattr(gcnrt, name) is None)
    assert os.wait()[1] == 0, name
"""


def test_help_and_readers_need_no_build_and_any_name_may_be_the_first(tmp_path):
    (edges := tmp_path / "edges.txt").write_text("0 1\n1 2\n2 0\n")
    settings = {"GCNRT_LIBRARY": "", "GCNRT_CACHE_DIR": str(tmp_path / "cache"), "CXX": "absent"}
    command = [sys.executable, "-c", UNBUILT, edges, C.__file__]
    result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
