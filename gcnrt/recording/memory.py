"""Which bytes tensors occupy. Aliases, such as those from `.data` or DLPack, have nothing else in common."""

import bisect
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from gcnrt._compat import coo_indices, coo_values, has_storage
from gcnrt.ops.primitive import PLAIN_TENSORS

Extent = tuple[int, int]  # The first address, and one past the last.


def extents_of(tensor: Tensor) -> Iterator[Extent]:
    if tensor.layout == torch.sparse_coo:
        yield from (*extents_of(coo_indices(tensor)), *extents_of(coo_values(tensor)))
    elif tensor.layout in (torch.sparse_csr, torch.sparse_csc):
        yield from extents_of(tensor.detach().values())
    elif type(tensor) not in PLAIN_TENSORS and hasattr(tensor, "__tensor_flatten__"):
        for name in tensor.__tensor_flatten__()[0]:
            yield from extents_of(getattr(tensor, name))
    elif tensor.layout == torch.strided and not tensor.is_nested and has_storage(tensor) and tensor.numel():
        last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
        yield tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.element_size()


class Memory:
    """The bytes of some tensors."""

    def __init__(self, tensors: Iterable[Tensor] = ()) -> None:
        self._bounds: list[int] = []  # Ascending. Each pair is an extent.
        for tensor in tensors:
            self.add(tensor)

    def add(self, tensor: Tensor) -> None:
        for begin, end in extents_of(tensor):
            first, last = bisect.bisect_left(self._bounds, begin), bisect.bisect_right(self._bounds, end)
            self._bounds[first:last] = [begin][first % 2 :] + [end][last % 2 :]

    def overlaps(self, tensor: Tensor) -> bool:
        return any(self.overlaps_extent(*extent) for extent in extents_of(tensor))

    def overlaps_extent(self, begin: int, end: int) -> bool:
        first = bisect.bisect_right(self._bounds, begin)
        return first % 2 == 1 or (first < len(self._bounds) and self._bounds[first] < end)
