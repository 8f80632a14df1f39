"""The nodes or graphs to train on, to validate and to test."""

from collections.abc import Callable

import torch
from torch import Tensor

from gcnrt.datasets import Dataset

HELD_OUT_SHARE = 0.2  # Of the labelled nodes, for validation and again for testing, when there is no split.


def _nodes(mask: Tensor) -> Tensor:
    return mask.nonzero().flatten()


def disjoint(
    masks: list[Tensor], notes: list[str], items: str = "nodes", total: Callable[[int], int] = int
) -> tuple[Tensor, Tensor, Tensor]:
    """The ids in the training, validation and test masks. What is scored has served neither to train nor to choose.

    Args:
        total: adds up a count over all ranks.
    """
    train, val, test = masks
    if count := total(int((train & (val | test)).sum())):
        notes.append(f"{count:,} of its validation or test {items} are also trained on, so they are not scored.")
    if count := total(int((val & test & ~train).sum())):
        notes.append(f"{count:,} of its validation {items} are also test {items}, so they serve only to test.")
    return _nodes(train), _nodes(val & ~train & ~test), _nodes(test & ~train)


def split(
    data: Dataset, labelled: Tensor, generator: torch.Generator, notes: list[str], items: str = "nodes"
) -> tuple[Tensor, Tensor, Tensor]:
    """The data set's own training, validation and test nodes (or graphs), or else a seeded choice."""
    masks = (data.train_mask, data.val_mask, data.test_mask)
    if all(mask is None for mask in masks):
        nodes = _nodes(labelled)
        held_out = int(HELD_OUT_SHARE * len(nodes))
        shuffled = nodes[torch.randperm(len(nodes), generator=generator)]
        val, test, train = shuffled.split([held_out, held_out, len(nodes) - 2 * held_out])
        notes.append(
            f"It has no split, so --seed chose one: {len(train):,} {items} to train, "
            f"{len(val):,} to validate and {len(test):,} to test."
        )
    else:
        given = [torch.zeros_like(labelled) if mask is None else mask.cpu() & labelled for mask in masks]
        if data.train_mask is None:
            given[0] = labelled & ~given[1] & ~given[2]
            notes.append(f"It names no training {items}, so all labelled ones that it does not hold out are used.")
        train, val, test = disjoint(given, notes, items)
    if not len(test):
        notes.append(f"It has no test {items}, so there is no test score.")
    elif not len(val):
        notes.append(f"It has no validation {items}, so the score is that of the last epoch.")
    return train, val, test
