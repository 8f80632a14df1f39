"""Builds are incremental, and survive errors, rivals and being killed."""

import os
import re
import signal
import time

import pytest


def steps(stderr):
    return sorted(re.findall(r"^\[\d+/\d+\] (.*)$", stderr, re.MULTILINE))


def test_first_use_compiles_and_keeps_standard_output_clean(project):
    result = project.use()
    assert result.stdout == "42\n"
    assert steps(result.stderr) == ["archiving the kernels", "linking", "torch/module.cpp", "toy/answer.cpp"]


def test_second_use_is_silent_and_needs_no_compiler(project):
    project.use()
    result = project.use(CXX="absent-compiler")
    assert (result.stdout, result.stderr) == ("42\n", "")


def test_editing_a_header_recompiles_only_the_files_that_include_it(project):
    project.use()
    project.write("toy/answer.h", "constexpr int kAnswer = 7;")
    result = project.use()
    assert result.stdout == "7\n"
    assert steps(result.stderr) == ["archiving the kernels", "linking", "toy/answer.cpp"]


def test_a_torch_upgrade_in_place_recompiles_the_bindings(project):
    project.build()
    project.install_torch("2.12.0")
    result = project.run("setup.py", "--quiet", "build_native", "--build-dir", "out")
    assert steps(result.stderr) == ["linking", "torch/module.cpp"]


def test_a_compile_error_names_the_file_and_the_next_build_works(project):
    project.write("toy/answer.cpp", "int answer() { return undeclared; }")
    assert re.search(r"BuildError: Compiling gcnrt failed at toy/answer.cpp.*undeclared", project.use().stderr, re.S)
    project.write("toy/answer.cpp", "int answer() { return 1; }")
    assert project.use().stdout == "1\n"


def test_the_developers_command_shows_every_files_errors(project):
    project.write("toy/one.cpp", "int one = first_mistake;")
    project.write("toy/two.cpp", "int two = second_mistake;")
    result = project.run("setup.py", "--quiet", "build_native", MAX_JOBS=1)
    assert result.returncode == 1
    assert "first_mistake" in result.stderr and "second_mistake" in result.stderr
    assert "Traceback" not in result.stderr


def test_werror_refuses_a_warning_that_an_earlier_build_let_through(project):
    project.write("toy/warns.cpp", "int warns(int unused) { return 0; }")
    assert project.use().stdout == "42\n"
    assert "-Werror=unused-parameter" in project.use(GCNRT_WERROR=1).stderr


def test_two_processes_compile_once_between_them(project):
    first, second = project.start_use(), project.start_use()
    (out1, err1), (out2, err2) = first.communicate(), second.communicate()
    assert out1 == out2 == "42\n"
    assert steps(err1 + err2) == ["archiving the kernels", "linking", "torch/module.cpp", "toy/answer.cpp"]


@pytest.mark.parametrize("kill", [os.kill, os.killpg], ids=["python alone", "ninja too"])
@pytest.mark.parametrize("output", ["answer.cpp.o", "_C.so.partial"])
def test_a_build_killed_with_a_file_half_written_is_finished_by_the_next(project, tmp_path, kill, output):
    reached = tmp_path / "reached"
    compiler = tmp_path / "stalling-g++"
    compiler.write_text(f"""#!/bin/sh
        for last; do :; done
        case $last in *{output}) [ -e {reached} ] || {{ echo half > $last; touch {reached}; sleep 0.3; exit 1; }} esac
        exec g++ "$@"
    """)
    compiler.chmod(0o755)
    with project.start_use(CXX=compiler) as victim:
        while not reached.exists():
            assert victim.poll() is None, victim.stderr.read()
            time.sleep(0.01)
        kill(victim.pid, signal.SIGKILL)
    assert project.use(CXX=compiler).stdout == "42\n"


def test_a_missing_compiler_is_named_with_the_remedy(project):
    assert re.search(r"BuildError: .*absent-g\+\+ was not found.*Install g\+\+", project.use(CXX="absent-g++").stderr)
