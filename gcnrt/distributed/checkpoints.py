"""One file that holds a run's state, for any number of ranks or for a single process."""

import io
import os
import zipfile
from collections.abc import Mapping
from typing import Any

import torch

from gcnrt._native.files import write_whole
from gcnrt.distributed import generators
from gcnrt.distributed.errors import CheckpointError
from gcnrt.distributed.group import Group, failing_together, from_first, gather, rank_and_size

FORMAT, VERSION = "gcnrt checkpoint", 2


def save_checkpoint(path: str | os.PathLike[str], state: Mapping[str, Any], group: Group = None) -> None:
    """Rank 0 writes its `state` and all ranks' random generators. Killed meanwhile, it leaves the old file whole.

    All ranks call it. The generators are torch's, `random`'s and `numpy.random`'s. Of several jobs or threads that
    write one file at once, the last wins.

    Args:
        state: tensors, numbers and strings in dicts and lists, as in a `state_dict`.

    Example:
        >>> save_checkpoint("run.pt", {"model": model.state_dict(), "adam": adam.state_dict(), "epoch": epoch})
    """
    states = gather(generators.states(), group)
    with failing_together(CheckpointError, group=group):
        if rank_and_size(group)[0] == 0:
            _write(path, {"format": FORMAT, "version": VERSION, "state": dict(state), "generators": states})


def load_checkpoint(path: str | os.PathLike[str], group: Group = None) -> dict[str, Any] | None:
    """The saved state on every rank, with its tensors on the CPU, or None if rank 0 finds no such file.

    All ranks call it. Each gets its random generators back, if a rank of its number was saved. No code in the file is
    run.

    Raises:
        CheckpointError: on all ranks, if the file is damaged or not a checkpoint.
    """
    saved = read_checkpoint(path, group)
    return None if saved is None else resume_from(saved, group)


def read_checkpoint(path: str | os.PathLike[str], group: Group = None) -> dict[str, Any] | None:
    """The first half of `load_checkpoint`, which changes nothing. The state is under "state"."""
    saved = None
    with failing_together(CheckpointError, group=group):
        if rank_and_size(group)[0] == 0 and os.path.exists(os.path.expanduser(path)):
            saved = _read(path)
    return from_first(saved, group)


def resume_from(saved: dict[str, Any], group: Group = None) -> dict[str, Any]:
    """The second half, which gives this rank its generators back."""
    rank = rank_and_size(group)[0]
    for own in saved["generators"][rank : rank + 1]:
        generators.restore(own)
    return saved["state"]


def _write(path: str | os.PathLike[str], saved: dict[str, Any]) -> None:
    torch.save(saved, content := io.BytesIO())
    content.seek(0)
    if unsafe := torch.serialization.get_unsafe_globals_in_checkpoint(content):
        raise CheckpointError(f"The state holds a {unsafe[0]}, which could not be loaded safely. Save its state_dict.")
    try:
        write_whole(path, content.getvalue())  # Python 3.12.1 crashes if it collects a `getbuffer` view in a traceback.
    except OSError as error:
        raise CheckpointError(f"{path} could not be written: {error.strerror or error}.") from error


def _read(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        with open(os.path.expanduser(path), "rb") as file:  # Once, since a writer may replace it meanwhile.
            if zipfile.ZipFile(file).testzip() is not None:  # torch writes checksums, but does not check them.
                raise ValueError("a checksum does not match")
            file.seek(0)
            saved = torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # Decoders raise all kinds of types.
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0][:100]
        raise CheckpointError(f"{path} cannot be read as a checkpoint ({cause}). Is it damaged?") from error
    if not isinstance(saved, dict) or saved.get("format") != FORMAT:
        raise CheckpointError(f"{path} was saved by torch, but is not a gcnrt checkpoint. Name another file.")
    if saved["version"] > VERSION:
        raise CheckpointError(f"{path} is in format {saved['version']}, but this gcnrt reads up to {VERSION}. Upgrade.")
    if saved["version"] == 1:
        saved["generators"] = [each | {"gpus": [], "python": None, "numpy": None} for each in saved["generators"]]
    return saved
