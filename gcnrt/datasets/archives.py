"""Unpacking zip and tar archives. Only plain files come out, and only inside the target folder."""

import shutil
import tarfile
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from .errors import DatasetError, blaming, show

Member = tuple[str, int, Callable[[], IO[bytes] | None]]  # name, size, how to open it


def is_tar(path: Path) -> bool:
    try:
        with tarfile.open(path) as archive:
            return archive.next() is not None
    except Exception:  # whatever is wrong with a compressed file, its real reader will say
        return False


def unpack(path: Path, folder: Path) -> None:
    with blaming(path, "an archive"):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as zipped:
                files = [info for info in zipped.infolist() if not info.is_dir()]
                _copy([(info.filename, info.file_size, partial(zipped.open, info)) for info in files], path, folder)
        else:
            with tarfile.open(path) as tar:
                plain = [info for info in tar if info.isfile()]
                _copy([(info.name, info.size, partial(tar.extractfile, info)) for info in plain], path, folder)


def _copy(members: list[Member], path: Path, folder: Path) -> None:
    if (size := sum(size for _, size, _ in members)) > (free := shutil.disk_usage(folder).free):
        raise DatasetError(f"{path} unpacks to {size / 2**30:,.1f} GiB, but {folder} has {free / 2**30:,.1f} GiB free.")
    for name, _, opened in members:
        relative = PurePosixPath(name.replace("\\", "/"))
        if relative.is_absolute() or ".." in relative.parts:
            raise DatasetError(f"{path} holds {show(name)}, which would land outside its folder. It was not unpacked.")
        (folder / relative).parent.mkdir(parents=True, exist_ok=True)
        if source := opened():
            with source, (folder / relative).open("wb") as target:
                shutil.copyfileobj(source, target, 1 << 20)
