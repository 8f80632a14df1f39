"""Turns a labelled collection into three sets of graphs with features that a network can take."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gcnrt.cli import leaks
from gcnrt.cli.edge_values import edges_for
from gcnrt.cli.graphs.objectives import Objective, objective_for
from gcnrt.cli.output import Mistake
from gcnrt.cli.recipes import ModelName
from gcnrt.cli.scaling import scaled_columns
from gcnrt.cli.task import checked_features, split
from gcnrt.datasets import Dataset

MOST_CODE = 255  # OGB's largest is 118, for an element.


@dataclass(frozen=True)
class GraphTask:
    """`x` is float32 features, or int64 rows of an embedding. `edge_attr` is whatever the model reads on the edges."""

    train: Dataset
    val: Dataset
    test: Dataset
    objective: Objective
    input_width: int  # Features, or rows of the embedding.
    edge_width: int | None
    num_relations: int
    notes: list[str]


def make_graph_task(data: Dataset, seed: int, device: torch.device, model: ModelName) -> GraphTask:
    assert data.y is not None
    if data.num_nodes == 0:
        raise Mistake(f"{data.name} has no nodes, so there is nothing to train on.")
    notes: list[str] = []
    y = data.y
    if y.is_floating_point() or y.dim() > 1:
        y = (y if y.is_floating_point() else torch.where(y < 0, torch.nan, y)).float().reshape(len(y), -1)
        if y.isinf().any():
            raise Mistake(
                f"Graph {int(y.isinf().nonzero()[0, 0])} of {data.name} has an infinite label. Leave it empty."
            )
    labelled = ~y.isnan().all(1) if y.is_floating_point() else y >= 0
    parts = split(data, labelled, torch.Generator().manual_seed(seed), notes, "graphs")
    if not len(parts[0]):
        raise Mistake(f"{data.name} has no labelled graph to train on. Check its labels and its training split.")

    edge_index, values = edges_for(model, data, notes)
    if values is not None and values.dim() == 2:
        values = scaled_columns(values, "edge features", notes)
    x, input_width = _features(data, y, notes)
    ready = Dataset(data.name, edge_index, data.num_nodes, x=x, y=y, graph_ptr=data.graph_ptr, edge_attr=values)
    edge_width = values.shape[1] if values is not None and values.dim() == 2 else None
    relations = int(values.max()) + 1 if values is not None and model == ModelName.rgcn else 1
    train, val, test = map(ready.select, parts)
    return GraphTask(train, val, test, objective_for(y, parts[0], device), input_width, edge_width, relations, notes)


def _features(data: Dataset, y: Tensor, notes: list[str]) -> tuple[Tensor, int]:
    x = None if data.x is None else _without_labels(checked_features(data.name, data.x), y, data, notes)
    if x is None or not x.numel():
        notes.append("It has no features, so the model learns a row of weights for each degree.")
        return _codes(data.edge_index[1].bincount(minlength=data.num_nodes).clamp(max=MOST_CODE).unsqueeze(1))
    if ((x == 0) | (x == 1)).all():
        return x, x.shape[1]
    if x.min() >= 0 and x.max() <= MOST_CODE and (x == x.round()).all():
        notes.append("The features are small whole numbers, so the model learns a row of weights for each value.")
        return _codes(x.long())
    return scaled_columns(x, "features", notes), x.shape[1]


def _without_labels(x: Tensor, y: Tensor, data: Dataset, notes: list[str]) -> Tensor:
    """A graph's label can be in a column only if all its nodes agree there."""
    assert data.graph_ptr is not None
    sizes = data.graph_ptr.diff()
    firsts = x[data.graph_ptr[:-1][sizes > 0]]
    is_shared = (x == firsts.repeat_interleave(sizes[sizes > 0], 0)).all(0)
    return leaks.without(x, leaks.repeats_label(firsts * is_shared, y[sizes > 0]), data.feature_names, notes)


def _codes(values: Tensor) -> tuple[Tensor, int]:
    """Each column gets its own rows of one embedding."""
    counts = values.amax(0) + 1
    return values + (counts.cumsum(0) - counts), int(counts.sum())
