"""Samples and checksums of a table's rows, which are the same however the rows are divided among ranks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

CELLS = 1 << 22  # In a sample, and hashed at once.
SAMPLE_ROWS = range(1 << 10, 1 << 16)


@dataclass(frozen=True)
class Rows:
    """The rows that this process has of a table of nodes, edges or graphs. All ranks call the same methods."""

    ids: Tensor | None = None  # In the whole table, if this is only a part of it.
    gather: Callable[[Any], list[Any]] = lambda value: [value]  # Every rank's value.

    def numbers(self, count: int) -> Tensor:
        return torch.arange(count) if self.ids is None else self.ids

    def sample(self, x: Tensor, *others: Tensor, among: Tensor | None = None) -> list[Tensor]:
        """The same rows of each tensor, on the CPU. They are all rows, or all of the mask, unless those are many."""
        count = min(max(CELLS // max(x.shape[1], 1), SAMPLE_ROWS.start), SAMPLE_ROWS.stop)
        keys = torch.from_numpy(_mixed(_bits(self.numbers(len(x)))).view(np.int64))
        rows = torch.arange(len(x)) if among is None else among.cpu().nonzero().flatten()
        rows = rows[_least(keys[rows], count)]
        shares = self.gather([each[rows].cpu() for each in (keys, x, *others)])
        keys, *tensors = (torch.cat(each) for each in zip(*shares, strict=True))
        chosen = _least(keys, count)
        return [each[chosen] for each in tensors]

    def checksum(self, *tables: Tensor) -> int:
        """Of the set of rows that the tables have side by side."""
        total, step = 0, max(CELLS // max(tables[-1].shape[1:].numel(), 1), 1)
        for pieces in zip(*(table.split(step) for table in tables), strict=True):
            keys = np.zeros(len(pieces[0]), np.uint64)
            for piece in pieces:
                cells = _bits(piece if piece.dim() == 2 else piece.unsqueeze(1))
                columns = _mixed(np.arange(cells.shape[1], dtype=np.uint64))
                keys = _mixed(keys * np.uint64(3) + _mixed(cells + columns).sum(1, np.uint64))
            total += int(keys.sum())
        return sum(self.gather(total)) % 2**64


WHOLE = Rows()


def _least(keys: Tensor, count: int) -> Tensor:
    return keys.topk(min(count, len(keys)), largest=False).indices


def _bits(values: Tensor) -> np.ndarray:
    whole = values.float().view(torch.int32) if values.is_floating_point() else values
    return whole.cpu().numpy().astype(np.uint64)


def _mixed(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's output function, by Steele, Lea and Flood: one to one, and each bit moves all the others."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))
