"""Files that appear whole or not at all, even if the process is killed, the power fails or others write them too."""

import fcntl
import glob
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_NAME_CHARACTERS = 50  # Of the file's name in its draft's, which must fit in 255 bytes.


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


def _remove_if_abandoned(draft: Path) -> None:
    """A writer locks its draft before the first byte, and the kernel frees the lock if the writer is killed."""
    with suppress(OSError), draft.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        if file.read(1):
            draft.unlink()


@contextmanager
def opened_folder(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
