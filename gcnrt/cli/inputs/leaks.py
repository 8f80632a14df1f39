"""Finds the features that repeat the label, from which a model would read its answers."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from gcnrt.cli.inputs.rows import WHOLE, Rows
from gcnrt.datasets import Dataset
from gcnrt.datasets.encodings import spans
from gcnrt.datasets.errors import show

MOST_CHANCE = 0.05  # That any column of unrelated values would look like the label.


def repeats_label(x: Tensor, y: Tensor, rows: Rows = WHOLE) -> Tensor:
    """bool ``[F]`` on the CPU: the columns of x that the label alone decides, as a copy, a re-coding or a one-hot.

    A column that varies among the rows of one label is merely informative, however well it predicts.

    Args:
        y: ``[N]`` classes with -1 for none, or ``[N, tasks]`` numbers with NaN for none.
    """
    found = torch.zeros(x.shape[1], dtype=torch.bool)
    for labels in y.T if y.dim() == 2 else [y]:
        known = ~labels.isnan() if labels.is_floating_point() else labels >= 0
        found |= _decided_by(*rows.sample(x, labels, among=known))
    return found


def leaked_columns(data: Dataset, y: Tensor) -> list[int]:
    """Those of the data set's features that repeat the nodes' labels `y`, wherever their cells were not empty."""
    assert data.x is not None
    found, encodings = repeats_label(data.x, y), data.encodings or []
    for encoding, span in zip(encodings, spans(encodings), strict=True):
        if encoding.empty_nodes is not None and span:
            others = y.index_fill(0, torch.from_numpy(encoding.empty_nodes), torch.nan if y.dim() == 2 else -1)
            found[span.start : span.stop] |= repeats_label(data.x[:, span.start : span.stop], others)
    return found.nonzero().flatten().tolist()


def without(x: Tensor, columns: Sequence[int]) -> Tensor:
    return x[:, sorted(set(range(x.shape[1])).difference(columns))] if columns else x


def note(columns: list[int], names: list[str] | None, notes: list[str]) -> None:
    if columns:
        listed = ", ".join(show(names[at]) if names else f"feature {at} (from 0)" for at in columns[:10])
        more = f" and {len(columns) - 10:,} more" * (len(columns) > 10)
        notes.append(f"Left out of the features, as the label in another form: {listed}{more}.")


def _decided_by(x: Tensor, labels: Tensor) -> Tensor:
    labels, order = labels.sort()
    x, is_same_label = x[order], labels[1:] == labels[:-1]
    changes = x[1:] != x[:-1]
    found = changes.any(0) & ~changes[is_same_label].any(0)
    for column in found.nonzero().flatten().tolist():
        codes = torch.cat([x[:1, column], x[1:, column][~is_same_label]])  # One for each label.
        if (codes.diff() >= 0).all() or (codes.diff() <= 0).all():
            fitting = math.log(2)
        else:  # Where labels seldom repeat, nearly any column has one value for each.
            fitting = _log_orders(codes) if 2 * len(codes) <= len(labels) else math.inf
        # The share of the column's orders that fit the labels this well.
        found[column] = fitting - _log_orders(x[:, column]) < math.log(MOST_CHANCE / x.shape[1])
    return found


def _log_orders(values: Tensor) -> float:
    """The logarithm of the number of distinct orders that the values can be put in."""
    counts = values.unique(return_counts=True)[1]
    return math.lgamma(len(values) + 1) - float((counts + 1).double().lgamma().sum())
