"""Normalisations inside a layer, such as in GIN's network, whose statistics must be those of the whole graph."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.nn.functional import all_reduce
from torch.overrides import TorchFunctionMode

from gcnrt._compat import BatchNorm
from gcnrt.distributed.group import Group, watching_ranks

_OVER_NODES = {"GraphNorm", "GraphSizeNorm", "InstanceNorm", "LayerNorm", "MeanSubtractionNorm", "PairNorm"}  # PyG's.


def over_all_ranks(layer: torch.nn.Module, group: Group) -> contextlib.AbstractContextManager[Any]:
    """In this block, the layer's batch normalisations see every rank's rows.

    Raises:
        ValueError: if it holds another normalisation that would see one rank's nodes alone.
    """
    modules = list(layer.modules())
    for module in modules:
        kind = type(module)
        is_pygs = kind.__module__.startswith("torch_geometric.") and kind.__name__ in _OVER_NODES
        if is_pygs and getattr(module, "mode", "graph") == "graph":
            raise ValueError(
                f"{type(layer).__name__} cannot run on a PartitionedGraph, because its {kind.__name__} would see one "
                "rank's nodes alone; use BatchNorm or torch.nn.LayerNorm"
            )
    return _Shared(group) if any(isinstance(each, BatchNorm) for each in modules) else contextlib.nullcontext()


class _Shared(TorchFunctionMode):
    """torch's SyncBatchNorm would need the user's modules replaced, and a GPU."""

    def __init__(self, group: Group) -> None:
        super().__init__()
        self._group = group or dist.group.WORLD

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_shared = func is torch.nn.functional.batch_norm and kwargs["training"]
        return (self._batch_norm if is_shared else func)(*args, **kwargs or {})

    def _batch_norm(self, x: Tensor, running_mean: Tensor | None, running_var: Tensor | None, **options: Any) -> Tensor:
        rows = x.movedim(1, -1).double()
        flat = rows.flatten(0, -2)
        with watching_ranks():
            totals = all_reduce(torch.cat([flat.sum(0), flat.new_full((1,), len(flat))]), group=self._group)
            mean, count = totals[:-1] / totals[-1], totals[-1].detach()
            variance = all_reduce((flat - mean).square().sum(0), group=self._group) / count
        for running, new in (running_mean, mean), (running_var, variance * count / (count - 1)):
            if running is not None:
                running.lerp_(new.detach().to(running.dtype), options["momentum"])
        y = (rows - mean) * (variance + options["eps"]).rsqrt()
        y = y if options["weight"] is None else y * options["weight"]
        y = y if options["bias"] is None else y + options["bias"]
        return y.to(x.dtype).movedim(-1, 1)
