"""What is predicted of a node or a graph: its loss, how predictions are scored, and what the user is told."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from gcnrt.cli.output import Mistake
from gcnrt.datasets import Dataset

# By their names in JSON.
SCORES = {
    "accuracy": "accuracy",
    "roc_auc": "ROC-AUC",
    "rmse": "RMSE",
    "r2": "R2",
    "mrr": "MRR",
    "hits_at_10": "Hits@10",
}

Scores = dict[str, float | None]
Columns = list[tuple[str, Any]]  # A name and a NumPy array.


@dataclass(frozen=True)
class Classes:
    """One of `width` classes. Labels are int64 ``[rows]``."""

    width: int
    names: list[str] | None = None
    name = "classification"

    def loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        return cross_entropy(outputs, y)

    def scores(self, outputs: Tensor, y: Tensor) -> Scores:
        ranked = roc_auc(outputs[:, 1] - outputs[:, 0], y) if self.width == 2 else None
        return {"accuracy": int((outputs.argmax(1) == y).sum()) / len(y), "roc_auc": ranked}

    def answers(self, outputs: Tensor) -> Columns:
        classes, names = outputs.argmax(1).cpu().numpy(), self.names or []
        if names:
            are_numbers = all(len(n) < 19 and n.removeprefix("-").isdecimal() and str(int(n)) == n for n in names)
            classes = np.array(names, np.int64 if are_numbers else object)[classes]
        return [("class", classes), ("probability", outputs.softmax(1).amax(1).cpu().numpy())]


@dataclass(frozen=True)
class Properties:
    """`width` properties that each has or lacks. Labels are float32 ``[rows, width]``, with NaN for unknown."""

    width: int
    names: list[str] | None = None
    name = "classification"

    def loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        return _known_mean(binary_cross_entropy_with_logits(outputs, y.nan_to_num(), reduction="none"), y)

    def scores(self, outputs: Tensor, y: Tensor) -> Scores:
        each = (roc_auc(of[known], label[known]) for of, label, known in zip(outputs.T, y.T, ~y.isnan().T, strict=True))
        areas = [area for area in each if area is not None]
        accuracy = float(_known_mean(((outputs > 0) == y).float(), y))
        return {"accuracy": accuracy, "roc_auc": sum(areas) / len(areas) if areas else None}

    def answers(self, outputs: Tensor) -> Columns:
        if self.width == 1:
            return Classes(2).answers(torch.cat([torch.zeros_like(outputs), outputs], 1))
        return named_columns("probability", outputs.sigmoid(), self.names)


@dataclass(frozen=True)
class Quantities:
    """`width` numbers, which the model predicts in units of `scale` from `centre`. Labels are as for Properties."""

    width: int
    names: list[str] | None
    centre: Tensor
    scale: Tensor
    name = "regression"

    def loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        return _known_mean((outputs - (y.nan_to_num() - self.centre) / self.scale).square(), y)

    def scores(self, outputs: Tensor, y: Tensor) -> Scores:
        """As OGB does, the mean of each column's score."""
        y = y.double()
        errors, variances = ((each - y).square().nanmean(0) for each in (self._values(outputs), y.nanmean(0)))
        explained = (1 - errors / variances)[variances > 0]
        return {"rmse": float(errors.sqrt().nanmean()), "r2": float(explained.mean()) if len(explained) else None}

    def answers(self, outputs: Tensor) -> Columns:
        values = self._values(outputs)
        return named_columns("value", values, self.names) if self.width > 1 else [("value", values[:, 0].cpu().numpy())]

    def _values(self, outputs: Tensor) -> Tensor:
        return outputs * self.scale.to(outputs) + self.centre.to(outputs)


@dataclass(frozen=True)
class Links:
    """The targets that a node is linked to, told from embeddings of `width` numbers. See `gcnrt.cli.links`."""

    width: int
    relations: list[str]
    ends: tuple[tuple[int, int, int], ...]  # The source's type, the relation and the target's type of known links.
    source_type: int | None  # Of two kinds of node, the one that links are found for.


Objective = Classes | Properties | Quantities


def labels_of(data: Dataset, row: str) -> Tensor:
    """On the CPU, in one of the forms above. `row` is "Node" or "Graph"."""
    assert data.y is not None
    y = data.y.cpu()
    if y.is_floating_point() or y.dim() > 1:
        y = (y if y.is_floating_point() else torch.where(y < 0, torch.nan, y)).float().reshape(len(y), -1)
        if y.isinf().any():
            place = int(y.isinf().nonzero()[0, 0])
            raise Mistake(f"{row} {place} of {data.name} has an infinite label. Leave it empty.")
    return y


def is_labelled(y: Tensor) -> Tensor:
    return ~y.isnan().all(1) if y.is_floating_point() else y >= 0


def objective_for(data: Dataset, y: Tensor, training: Tensor, device: torch.device) -> Objective:
    """For the data set's `labels_of`, and the rows to train on."""
    if not y.is_floating_point():
        return Classes(int(y.max()) + 1, data.class_names)
    if (y.isnan() | (y == 0) | (y == 1)).all():
        return Properties(y.shape[1], data.label_names)
    centre = y[training].double().nanmean(0).nan_to_num()
    scale = (y[training] - centre).square().nanmean(0).sqrt()
    centre, scale = (each.float().to(device) for each in (centre, torch.where(scale > 0, scale, 1)))
    return Quantities(y.shape[1], data.label_names, centre, scale)


def named_columns(prefix: str, values: Tensor, names: list[str] | None = None) -> Columns:
    """Such as value_price, or value_0 where the names do not tell the columns apart."""
    suffixes = names if names and len(set(filter(None, names))) == values.shape[1] else range(values.shape[1])
    return [(f"{prefix}_{suffix}", each) for suffix, each in zip(suffixes, values.cpu().numpy().T, strict=True)]


def roc_auc(outputs: Tensor, labels: Tensor) -> float | None:
    """The chance that a positive row outranks a negative one. None unless there are both."""
    scores, is_positive = outputs.cpu().numpy(), labels.cpu().numpy() == 1
    positives, negatives = scores[is_positive], np.sort(scores[~is_positive])
    if not len(positives) or not len(negatives):
        return None
    outranked = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(outranked.mean() / (2 * len(negatives)))


def _known_mean(values: Tensor, y: Tensor) -> Tensor:
    known = ~y.isnan()
    return torch.where(known, values, 0).sum() / known.sum().clamp(min=1)
