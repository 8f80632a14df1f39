"""Finding a named graph on disk, and fetching it on request."""

import hashlib
import http.client
import json
import os
import urllib.request
from pathlib import Path

from gcnrt._native.files import creating_folder, user_cache

from . import archives
from .catalog import NamedGraph, spelling
from .checksums import SHA256
from .errors import DatasetError
from .folders import stem
from .options import PathLike
from .progress import progress_bar

RECORD, RECORD_VERSION = ".source.json", 1
TIMEOUT_S = 30


def data_folder(chosen: PathLike | None) -> Path:
    return Path(chosen or os.environ.get("GCNRT_DATA_DIR") or user_cache() / "datasets").expanduser()


def find_local(graph: NamedGraph, folder: Path) -> Path | None:
    """A download of `graph` in `folder`, or a file or folder of its name that someone put there."""
    names = {spelling(name) for name in (graph.name, *graph.aliases, stem(Path(graph.member or graph.urls[0])))}
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if spelling(stem(path)) in names and (path.is_file() or any(path.glob("*"))):
            _check_record(path)
            return path / graph.member if (path / graph.member).exists() else path
    return None


def download(graph: NamedGraph, folder: Path, progress: bool | None) -> Path:
    """Fetch and unpack `graph`. Its folder appears whole or not at all, even if two processes do this at once."""
    with creating_folder(folder / graph.name, proof=RECORD) as staged:
        fetched = []
        for url in map(_mirrored, graph.urls):
            file = staged / url.rpartition("/")[2]
            fetched.append({"url": url, "sha256": _fetch(url, file, graph, progress)})
            if file.name.endswith((".zip", ".tar.gz")):
                archives.unpack(file, staged)
                file.unlink()
        if not (staged / graph.member).exists():
            raise DatasetError(f"{graph.urls[0]} no longer holds {graph.member}. '{graph.name}~' gives a stand-in.")
        (staged / RECORD).write_text(json.dumps({"version": RECORD_VERSION, "files": fetched}, indent=1))
    return folder / graph.name / graph.member


def _mirrored(url: str) -> str:
    mirror = os.environ.get("GCNRT_DATA_MIRROR")
    return f"{mirror.rstrip('/')}/{url.rpartition('/')[2]}" if mirror else url


def _fetch(url: str, file: Path, graph: NamedGraph, progress: bool | None) -> str:
    """Save `url` as `file`, and return its SHA-256."""

    def failure(cause: object) -> DatasetError:
        return DatasetError(
            f"{graph.name} could not be downloaded from {url}: {cause}. Nothing was kept. Check the connection, "
            f"or fetch it elsewhere and give its path, or use the stand-in '{graph.name}~'."
        )

    digest, size = hashlib.sha256(), 0
    try:
        request = urllib.request.Request(url, headers={"User-Agent": "gcnrt"})
        with urllib.request.urlopen(request, timeout=TIMEOUT_S) as response, file.open("wb") as saved:
            stated = int(response.headers.get("Content-Length") or 0) or None
            is_page = response.headers.get_content_type() == "text/html"
            with progress_bar(f"Downloading {file.name}", stated, progress) as done:
                while not is_page and (chunk := response.read(1 << 20)):
                    digest.update(chunk)
                    size += saved.write(chunk)
                    done(size)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise failure(str(error).removeprefix("<urlopen error ").removesuffix(">")) from error
    if is_page:
        raise failure("the answer is a web page, such as a network's sign-in page")
    if size == 0 or stated not in (None, size):
        raise failure(f"the transfer stopped after {size:,} bytes")
    if (known := SHA256.get(file.name)) not in (None, digest.hexdigest()):
        raise failure(f"its SHA-256 is {digest.hexdigest()}, but must be {known}")
    return digest.hexdigest()


def _check_record(path: Path) -> None:
    if (path / RECORD).is_file():
        try:
            version = json.loads((path / RECORD).read_bytes())["version"]
        except (ValueError, KeyError, TypeError):
            version = None
        if version != RECORD_VERSION:
            raise DatasetError(f"{path} is in cache format {version}, not {RECORD_VERSION}. Upgrade, or delete it.")
