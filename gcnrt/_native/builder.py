"""Runs a build: incremental, one process at a time, and safe to kill at any moment."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from .cuda import CudaChoice
from .errors import BuildError
from .progress import Progress
from .recipe import LIBRARY_NAME, Kernels, Recipe, source_files
from .settings import Settings
from .stamp import Stamp, digest, python_abi, stamp_path
from .toolchain import Torch, find_cxx, find_ninja, find_python_headers

_STATUS_FORMAT = "[%f/%t] "
_STATUS_LINE = re.compile(r"\[(\d+)/(\d+)\] (.*)")
_LINES_IN_AN_ERROR = 30


def build(
    sources: Path, folder: Path, torch: Torch, cuda: CudaChoice | Kernels, settings: Settings, *, verbose: bool = False
) -> Path:
    """Bring the library in `folder` up to date with `sources`, and return its path.

    Given Kernels, it compiles only the bindings. With `verbose`, the compilers' messages are shown as they come, and
    one file's errors do not stop the others.
    """
    if not source_files(sources):
        raise BuildError(f"There are no C++ sources in {sources}. Reinstall gcnrt.")
    kernels, choice = (cuda, CudaChoice(None)) if isinstance(cuda, Kernels) else (None, cuda)
    recipe = Recipe(sources.resolve(), settings, torch, find_python_headers(), find_cxx(), choice.toolkit, kernels)
    command = [find_ninja(), "-j", str(settings.jobs), "-k", "0" if verbose else "1"]
    library = folder / LIBRARY_NAME
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with closing(Progress()) as progress, _locked(folder, progress) as lock:
            stamp = _stamp_for(recipe)
            if Stamp.read(library) == stamp and library.is_file():
                return library
            effort = "Only the bindings are left to build." if kernels else "A first build takes minutes."
            progress.say(f"gcnrt: compiling for torch {torch.version} in {folder}. {effort}")
            if choice.note:
                progress.say(f"gcnrt: {choice.note}")
            # A stamp vouches for a finished build, so there is none while one is under way.
            stamp_path(library).unlink(missing_ok=True)
            (folder / "build.ninja").write_text(recipe.ninja_file())
            _run_ninja(command, folder, lock, progress, verbose)
            stamp.write(library)
    except OSError as error:
        raise BuildError(
            f"gcnrt cannot build in {folder}: {error}. Set GCNRT_CACHE_DIR to a writable folder with free space."
        ) from error
    return library


def _stamp_for(recipe: Recipe) -> Stamp:
    cuda, archs = recipe.own_kernels.cuda, recipe.own_kernels.archs
    return Stamp(recipe.torch.version, python_abi(), digest(recipe.sources), cuda, archs, recipe.settings.werror)


@contextmanager
def _locked(folder: Path, progress: Progress) -> Iterator[int]:
    """Hold the folder's lock and give its descriptor. The kernel frees it when its holders die, so none goes stale."""
    import fcntl  # Absent on Windows, which must get as far as being told that it is not supported.

    with open(folder / "lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            progress.say(f"gcnrt: waiting for another process that is compiling in {folder}.")
            fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            yield lock.fileno()
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)


def _run_ninja(command: list[str], folder: Path, lock: int, progress: Progress, verbose: bool) -> None:
    messages = []
    # The compilers inherit the lock: if this process is killed, the next build waits until they have gone.
    with subprocess.Popen(
        command,
        cwd=folder,
        env={**os.environ, "NINJA_STATUS": _STATUS_FORMAT},
        pass_fds=[lock],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as ninja:
        try:
            for line in ninja.stdout or ():
                if status := _STATUS_LINE.match(line):
                    progress.step(int(status[1]), int(status[2]), status[3])
                    continue
                messages.append(line)
                if verbose and " -MMD -MF " not in line:  # A failed command, which build.log keeps.
                    progress.say(line.rstrip())
        except BaseException:
            ninja.terminate()
            ninja.wait()
            raise
    log = folder / "build.log"
    log.write_text("".join(messages))
    if ninja.returncode != 0:
        raise _failure(messages, log, verbose)


def _failure(messages: list[str], log: Path, already_shown: bool) -> BuildError:
    failed = [line.split()[-1].removeprefix("objects/") for line in messages if line.startswith("FAILED:")]
    step = failed[0].removesuffix(".o") if failed else "the start"
    if any("Killed" in line for line in messages):
        remedy = "A compiler was killed, most likely for lack of memory: set MAX_JOBS=1."
    elif any("nvcc" in line for line in messages):
        remedy = "Set CUDA_HOME to another toolkit, CXX to a g++ that it supports, or GCNRT_CUDA=0 for the CPU alone."
    else:
        remedy = "Mend the first error there, or set CXX to another g++."
    excerpt = "" if already_shown else "".join(messages[:_LINES_IN_AN_ERROR])
    return BuildError(f"Compiling gcnrt failed at {step}; the messages are in {log}. {remedy}\n{excerpt}".strip())
