"""The operators whose results are ids, and so have no derivatives."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gcnrt.devices import has_kernels
from gcnrt.ops.primitive import without_derivatives


def _ids(like: Tensor, *shape: Any) -> Tensor:
    return like.new_empty(shape, dtype=torch.int64)


def _fake_neighbours(
    x: Tensor, y: Tensor | None, batch_x: Any, batch_y: Any, most: int, radius: Any, skips_own: bool, *_: Any
) -> Tensor:
    """Only the nearest points of a single cloud have a number that their shapes decide."""
    if radius is not None or batch_x is not None or batch_y is not None:
        return _ids(x, 2, torch.library.get_ctx().new_dynamic_size())
    each = torch.sym_max(torch.sym_min(most, x.shape[0] - int(skips_own)), 0)
    return _ids(x, 2, (x if y is None else y).shape[0] * each)


def _fake_for_each_point(x: Tensor, *_: Any) -> Tensor:
    return _ids(x, x.shape[0])


def _fake_list(x: Tensor, *_: Any) -> Tensor:
    return _ids(x, torch.library.get_ctx().new_dynamic_size())


def _on_any_device(operator: Any, fake: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """On a device without the kernels, the CPU does the work."""
    without_derivatives(operator, fake)

    def call(first: Tensor, *others: Any) -> Tensor:
        if has_kernels(first.device):
            return operator(first, *others)
        moved = [each.cpu() if isinstance(each, Tensor) else each for each in others]
        return operator(first.cpu(), *moved).to(first.device)

    return call


_ops = torch.ops.gcnrt
neighbours = _on_any_device(_ops.neighbours.default, _fake_neighbours)
nearest = _on_any_device(_ops.nearest.default, _fake_for_each_point)
farthest = _on_any_device(_ops.farthest.default, _fake_list)
cloud_offsets = _on_any_device(_ops.cloud_offsets.default, _fake_list)
voxels = _on_any_device(_ops.voxels.default, _fake_for_each_point)
match = _on_any_device(_ops.match.default, lambda edge_index, weight, order: _ids(order, order.shape[0]))
