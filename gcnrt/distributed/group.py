"""Joining the ranks, and what they do together beside exchanging rows."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from gcnrt._compat import default_store
from gcnrt.distributed.errors import LostRankError

Group = dist.ProcessGroup | None  # None is all ranks.

TIMEOUT_SECONDS = 600
_GLOO, _NCCL = "gloo", "cpu:gloo,cuda:nccl"
_FROM_GLOO = re.compile(r"\[[^\]]*gloo[^\]]*:\d+\] *")  # Its errors are plain RuntimeErrors that name a source line.


def is_launched() -> bool:
    """Whether torchrun, or a launcher that sets the same variables, started this process."""
    return all(name in os.environ for name in ("RANK", "WORLD_SIZE", "MASTER_ADDR"))


def init(device: torch.device | str | None = None, timeout: float = TIMEOUT_SECONDS) -> torch.device:
    """Joins the ranks that torchrun started, and returns this rank's device.

    Ranks that have a GPU each use NCCL. Those on the CPU, and those that share GPUs, use Gloo.

    Args:
        device: "cpu"; "cuda", to deal a machine's GPUs to its ranks; or "cuda:N". By default a GPU if there is one.
        timeout: the seconds after which a rank that does not answer counts as lost.

    Example:
        >>> device = gcnrt.distributed.init()
    """
    if not is_launched():
        raise RuntimeError("RANK, WORLD_SIZE or MASTER_ADDR is not set. Start this with torchrun --nproc-per-node P")
    device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    gpus = torch.cuda.device_count() if device.type == "cuda" else 0
    if device.type == "cuda":
        if device.index is None:
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % max(gpus, 1))
        torch.cuda.set_device(device)
    likely = _NCCL if int(os.environ.get("LOCAL_WORLD_SIZE", 1)) <= gpus else _GLOO
    with watching_ranks():
        dist.init_process_group(likely, timeout=timedelta(seconds=timeout))
        if rank_and_size()[1] > 1:
            _settle_backend(likely, device, timedelta(seconds=timeout))
    return device


def _settle_backend(current: str, device: torch.device, timeout: timedelta) -> None:
    """NCCL refuses two ranks on one GPU, and only together can they tell. It connects at first use, so has not yet."""
    own = str(torch.cuda.get_device_properties(device).uuid) if device.type == "cuda" else None
    gpus, backends = zip(*gather((own, current)), strict=True)
    backend = _NCCL if None not in gpus and len(set(gpus)) == len(gpus) else _GLOO
    if set(backends) != {backend}:
        rank, size = rank_and_size()
        store = dist.PrefixStore("settled", default_store())
        dist.destroy_process_group()
        dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=timeout)


def rank_and_size(group: Group = None) -> tuple[int, int]:
    """A process that is in no group is rank 0 of 1."""
    return (dist.get_rank(group), dist.get_world_size(group)) if dist.is_initialized() else (0, 1)


@contextmanager
def watching_ranks() -> Iterator[None]:
    """Turns a failure of the transport into a LostRankError."""
    try:
        yield
    except LostRankError:
        raise
    except RuntimeError as error:
        if not isinstance(error, dist.DistError) and not _FROM_GLOO.search(str(error)):
            raise
        cause = _FROM_GLOO.sub("", str(error)).partition("\n")[0].partition(". ")[0].rstrip(".")
        rank = dist.get_rank() if dist.is_initialized() else os.environ.get("RANK", "?")
        raise LostRankError(
            f"Rank {rank} lost contact with another rank, which has ended or did not answer in time ({cause})."
        ) from error


def gather(value: Any, group: Group = None) -> list[Any]:
    """Every rank's small value, by rank."""
    values = [value] * rank_and_size(group)[1]
    if len(values) > 1:
        with watching_ranks():
            dist.all_gather_object(values, value, group)
    return values


def from_first(value: Any, group: Group = None) -> Any:
    """Rank 0's value."""
    box = [value]
    if rank_and_size(group)[1] > 1:
        with watching_ranks():
            dist.broadcast_object_list(box, group=group, group_src=0)
    return box[0]


@contextmanager
def failing_together(*kinds: type[Exception], group: Group = None) -> Iterator[None]:
    """If any rank raises one of these in the block, all do, so that none is left waiting for it."""
    try:
        yield
    except kinds as error:
        gather((next(index for index, kind in enumerate(kinds) if isinstance(error, kind)), str(error)), group)
        raise
    for rank, failure in enumerate(gather(None, group)):
        if failure is not None:
            raise kinds[failure[0]](failure[1] if rank == 0 else f"On rank {rank}: {failure[1]}")


def global_mean(values: Tensor, group: Group = None) -> Tensor:
    """The mean of all ranks' values together, which weights each rank by how many it has. It may have none.

    The gradient is multiplied by the number of ranks, because DistributedDataParallel divides by it. The weights then
    get the gradient that they would in one process.

    Args:
        values: of any shape, such as a loss for each of this rank's labelled nodes.

    Returns:
        A scalar, the same on all ranks. It is NaN if none has a value.

    Example:
        >>> loss = global_mean(cross_entropy(out[mask], y[mask], reduction="none"))
    """
    own, size = values.sum(dtype=torch.float64), rank_and_size(group)[1]
    totals = torch.stack([own.detach(), own.new_full((), values.numel())])
    if dist.is_initialized():
        with watching_ranks():
            dist.all_reduce(totals, group=group)
    mean = (totals[0] + size * (own - own.detach())) / totals[1]
    return mean.to(values.dtype if values.is_floating_point() else torch.float64)
