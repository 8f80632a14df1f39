"""Parts on disk: partition.json, and for each part a file that holds its tensors' bytes one after the other.

The manifest is written last, and part files are named by the partition's fingerprint, so replacing the manifest swaps
one whole partition for another.
"""

import fcntl
import hashlib
import json
import math
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gcnrt._native.files import can_write, opened_folder, replacing
from gcnrt.distributed.errors import PartitionError
from gcnrt.distributed.part import Part
from gcnrt.distributed.wire import flat

FORMAT, VERSION = "gcnrt partition", 1
MANIFEST = "partition.json"
_PART_FILE = re.compile(r"part-\d+\.[0-9a-f]{12}\.bin|\.part-\d+\.[0-9a-f]{12}\.bin\..*partial")
_STRUCTURE = ("nodes", "halo", "halo_counts", "sent", "sent_counts", "edge_index", "edge_ids", "edge_weight")
_DATA = ("node_data", "edge_data")
_AGAIN = "Copy the folder again, or partition the graph again."

Folder = str | os.PathLike[str]


def as_bytes(tensor: Tensor) -> np.ndarray:
    """Sharing the memory of a contiguous tensor."""
    return flat(tensor).view(torch.uint8).numpy()


def is_partition(folder: Folder) -> bool:
    """Whether the folder is meant to be one, even if it is unfinished."""
    path = os.path.expanduser(folder)
    names = os.listdir(path) if os.path.isdir(path) and os.access(path, os.R_OK) else []
    return any(name == MANIFEST or _PART_FILE.fullmatch(name) for name in names)


def check_writable(folder: Folder, overwrite: bool) -> None:
    path = Path(folder).expanduser().absolute()
    if not can_write(path):
        raise PartitionError(f"{folder} is not a folder that can be written. Name another.")
    if (path / MANIFEST).exists() and not overwrite:
        raise PartitionError(f"{folder} holds a partition. Name another folder, or pass overwrite=True (--overwrite).")


def write_parts(folder: Folder, parts: Iterable[Part], overwrite: bool) -> None:
    path = Path(folder).expanduser()
    check_writable(folder, overwrite)
    try:
        path.mkdir(parents=True, exist_ok=True)
        with opened_folder(path) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            check_writable(folder, overwrite)  # Another writer may have just finished.
            manifest: dict[str, Any] = {"format": FORMAT, "version": VERSION, "parts": []}
            for part in parts:
                manifest["parts"].append(_write_part(path, part))
                manifest.update(fingerprint=part.fingerprint, about=part.about)
            with replacing(path / MANIFEST) as file:
                file.write(json.dumps({**manifest, "sha256": _checksum(manifest)}, indent=1).encode() + b"\n")
            for name in set(filter(_PART_FILE.fullmatch, os.listdir(path))) - {p["file"] for p in manifest["parts"]}:
                (path / name).unlink()
    except OSError as error:
        raise PartitionError(f"{folder} could not be written: {error.strerror or error}.") from error


def _write_part(folder: Path, part: Part) -> dict[str, Any]:
    named = [(name, None, getattr(part, name)) for name in _STRUCTURE if getattr(part, name) is not None]
    named += [(field, key, tensor) for field in _DATA for key, tensor in getattr(part, field).items()]
    name, digest, tensors = f"part-{part.index}.{part.fingerprint[:12]}.bin", hashlib.sha256(), []
    with replacing(folder / name) as file:
        for field, key, tensor in sorted(named, key=lambda each: (each[0], each[1] or "")):
            digest.update(content := as_bytes(tensor).data)
            file.write(content)
            dtype = str(tensor.dtype).removeprefix("torch.")
            tensors.append({"field": field, "key": key, "dtype": dtype, "shape": list(tensor.shape)})
    return {"file": name, "sha256": digest.hexdigest(), **part.sizes._asdict(), "tensors": tensors}


def _checksum(manifest: dict[str, Any]) -> str:
    """Of the content, so that line ends and indentation do not matter."""
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()


def read_manifest(folder: Folder) -> dict[str, Any]:
    path = Path(folder).expanduser() / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
    except OSError as error:
        raise PartitionError(f"{path}: {error.strerror}. Did gcnrt partition write {folder}, and finish?") from error
    except (ValueError, RecursionError) as error:
        raise PartitionError(f"{path} is not JSON ({error}). {_AGAIN}") from error
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise PartitionError(f"{path} does not describe a gcnrt partition. Make one with gcnrt partition.")
    if isinstance(version := manifest.get("version"), int) and version > VERSION:
        raise PartitionError(f"{path} is in format {version}, but this gcnrt reads up to {VERSION}. Upgrade gcnrt.")
    if manifest.pop("sha256", None) != _checksum(manifest):
        raise PartitionError(f"{path} does not match its checksum, so it was edited or damaged. {_AGAIN}")
    return manifest


def read_part(folder: Folder, index: int) -> Part:
    """One part of a saved partition, on the CPU. Only its own file and partition.json need be in the folder.

    Raises:
        PartitionError: if either is missing, damaged or of a later format.
    """
    manifest = read_manifest(folder)
    if not 0 <= index < len(manifest["parts"]):
        raise PartitionError(f"{folder} has parts 0 to {len(manifest['parts']) - 1}, and no part {index}.")
    entry = manifest["parts"][index]
    path = Path(folder).expanduser() / Path(entry["file"]).name
    types = [getattr(torch, each["dtype"]) for each in entry["tensors"]]
    size = sum(math.prod(each["shape"]) * dtype.itemsize for each, dtype in zip(entry["tensors"], types, strict=True))
    fields: dict[str, Any] = {"edge_weight": None, **{field: {} for field in _DATA}}
    digest = hashlib.sha256()
    try:
        if (found := path.stat().st_size) != size:
            raise PartitionError(f"{path} has {found:,} bytes, but part {index} has {size:,}. {_AGAIN}")
        with path.open("rb") as file:
            for each, dtype in zip(entry["tensors"], types, strict=True):
                tensor = torch.empty(each["shape"], dtype=dtype, device="cpu")
                file.readinto(content := as_bytes(tensor).data)
                digest.update(content)
                holder, key = (fields, each["field"]) if each["key"] is None else (fields[each["field"]], each["key"])
                holder[key] = tensor
    except OSError as error:
        raise PartitionError(f"{path}, which holds part {index}: {error.strerror}. {_AGAIN}") from error
    if digest.hexdigest() != entry["sha256"]:
        raise PartitionError(
            f"{path} does not match the checksum of part {index}: it is damaged or another's. {_AGAIN}"
        )
    return Part(index=index, fingerprint=manifest["fingerprint"], about=manifest["about"], **fields)
