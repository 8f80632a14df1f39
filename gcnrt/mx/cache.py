"""Compiled kernels and autotuning's choices, on disk. A file that is damaged or not ours reads as absent."""

import contextlib
import hashlib
from pathlib import Path

from gcnrt._native import BuildError
from gcnrt._native.files import write_whole
from gcnrt._native.store import Store

VERSION = 1


def read(kind: str, key: str) -> bytes | None:
    try:
        header, _, content = _path(kind, key).read_bytes().partition(b"\n")
    except (OSError, BuildError):
        return None
    return content if header == _header(key, content) else None


def write(kind: str, key: str, content: bytes) -> None:
    """The file appears whole or not at all. Where none can be written, the next process does the work again."""
    with contextlib.suppress(OSError, BuildError):
        write_whole(_path(kind, key), _header(key, content) + b"\n" + content)


def _path(kind: str, key: str) -> Path:
    return Store().writable_root() / "mx" / f"{_digest(key.encode())[:32]}.{kind}"


def _header(key: str, content: bytes) -> bytes:
    return f"gcnrt-mx {VERSION} {_digest(key.encode())} {_digest(content)}".encode()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
