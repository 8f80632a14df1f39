"""Where gcnrt keeps files, and how it writes them.

A file appears whole or not at all, even if the process is killed, the power fails or others write it too.
"""

import glob
import os
import secrets
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

with suppress(ImportError):  # Windows has none, and must get as far as being told that it is not supported.
    import fcntl

_NAME_CHARACTERS = 50  # Of the file's name in its draft's, which must fit in 255 bytes.


def user_cache() -> Path:
    """gcnrt's folder among the user's caches. For a user who has no home, it is not absolute."""
    return Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache"), "gcnrt")


def chosen_cache() -> Path | None:
    """The folder that the user has named for all that gcnrt compiles or measures."""
    chosen = os.environ.get("GCNRT_CACHE_DIR")
    return resolved(chosen) if chosen else None


def code_caches(*preferred: Path) -> list[Path]:
    """The folders that may hold compiled code, the best first."""
    if chosen := chosen_cache():
        return [chosen]
    folders = [folder for folder in (*preferred, user_cache()) if folder.is_absolute()]
    if not any(map(can_write, folders)) and (private := _private_temporary_folder()):
        folders.append(private)
    return folders


def resolved(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def can_write(folder: Path) -> bool:
    """Whether a folder is writable or could be created."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    return os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    """`replacing`, for a path that may begin with ~, be a link, or lie in folders that are yet to be made."""
    target = resolved(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as file:
        file.write(content)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Each writer has a draft of its own, and the last to finish wins."""
    stem = f".{path.name[:_NAME_CHARACTERS]}"
    for other in path.parent.glob(f"{glob.escape(stem)}.*partial"):
        _remove_if_abandoned(other)
    draft = path.with_name(f"{stem}.{secrets.token_hex(8)}.partial")
    try:
        with draft.open("xb") as file:
            with suppress(OSError):  # Where the file system has no locks, abandoned drafts stay.
                fcntl.flock(file, fcntl.LOCK_EX)
            yield file
            file.flush()
            os.fsync(file.fileno())
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    with opened_folder(path.parent) as folder:
        os.fsync(folder)


@contextmanager
def creating_folder(path: Path, proof: str) -> Iterator[Path]:
    """Gives a draft to fill. The first writer to finish wins, and is known by its file named `proof`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as scratch:
        (draft := Path(scratch, path.name)).mkdir()
        yield draft
        try:
            draft.rename(path)
        except OSError:
            if not (path / proof).exists():
                raise


@contextmanager
def opened_folder(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _remove_if_abandoned(draft: Path) -> None:
    """A writer locks its draft before the first byte, and the kernel frees the lock if the writer is killed."""
    with suppress(OSError), draft.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        if file.read(1):
            draft.unlink()


def _private_temporary_folder() -> Path | None:
    """A folder for users whose home is read-only. Code is loaded from it, so nobody else may write to it."""
    try:
        folder = Path(tempfile.gettempdir()) / f"gcnrt-{os.getuid()}"
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
    except OSError:
        return None
    is_private = stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o022
    return folder if is_private else None
