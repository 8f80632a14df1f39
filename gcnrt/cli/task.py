"""Turns a data set into a node classification task, filling in what it lacks and saying so."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gcnrt.cli import leaks
from gcnrt.cli.edge_values import edges_for, renumbered
from gcnrt.cli.output import Mistake
from gcnrt.cli.recipes import TYPED, ModelName
from gcnrt.cli.rows import WHOLE, Rows
from gcnrt.cli.scaling import is_bag_of_words, is_sparse, scaled_columns, scaled_rows
from gcnrt.datasets import Dataset

GENERATED_WIDTHS = (64, 8)  # Features and classes, for a graph that comes with neither.
HELD_OUT_SHARE = 0.2  # Of the labelled nodes, for validation and again for testing, when there is no split.


@dataclass(frozen=True)
class Task:
    """Features ``[N, F]``, classes ``[N]`` and three sets of node ids, on one device."""

    x: Tensor | None  # None if the model learns a row for each node instead.
    y: Tensor
    edge_index: Tensor
    edge_values: Tensor | None  # What the model reads on the edges: weights [E], features [E, D] or relations [E].
    node_type: Tensor | None
    num_classes: int
    train_nodes: Tensor
    val_nodes: Tensor
    test_nodes: Tensor
    is_scored: bool  # False when features or labels were made up, so that only the timing means anything.
    notes: list[str]

    @property
    def device(self) -> torch.device:
        return self.y.device

    @property
    def input_width(self) -> int:
        return len(self.y) if self.x is None else self.x.shape[1]

    @property
    def edge_width(self) -> int | None:
        return None if self.edge_values is None else self.edge_values.shape[1]

    @property
    def num_relations(self) -> int:
        return 1 if self.edge_values is None else int(self.edge_values.max()) + 1


def make_task(
    data: Dataset, seed: int, device: torch.device, model: ModelName = ModelName.gcn, unscaled: bool = False
) -> Task:
    """`unscaled` says that `with_scaled_columns` will not follow, so any sparse features count as a bag of words."""
    if data.num_nodes == 0:
        raise Mistake(f"{data.name} has no nodes, so there is nothing to train on.")
    generator = torch.Generator().manual_seed(seed)
    width, num_classes = data.published_widths or GENERATED_WIDTHS
    notes: list[str] = []
    edge_index, edge_values = edges_for(model, data, notes)
    has_classes = data.y is not None and data.num_classes and data.y.shape == (data.num_nodes,)
    y = data.y if has_classes and not data.labels_graphs else None

    x = None if data.x is None else checked_features(data.name, data.x)
    if x is not None and y is not None:
        x = leaks.without(x, leaks.repeats_label(x, y), data.feature_names, notes)
    missing: list[str] = []
    if x is not None and x.numel():
        if (is_sparse(x) and x.min() >= 0) if unscaled else is_bag_of_words(x):
            x = scaled_rows(x)
            notes.append("The features look like a bag of words, so each row is scaled to sum to 1.")
    elif model in TYPED and y is not None:
        x = None
        notes.append("It has no features, so the model learns a row of weights for each node.")
    else:
        # Drawn where they are used: a large graph's take the CPU seconds.
        source = generator if device.type == "cpu" else torch.Generator(device).manual_seed(seed)
        x, missing = torch.randn(data.num_nodes, width, generator=source, device=device), ["features"]

    if y is not None:
        y, num_classes = y.cpu(), int(y.max()) + 1
    else:
        y = torch.randint(num_classes, (data.num_nodes,), generator=generator)
        missing.append("node classes")

    labelled = y >= 0
    if missing:
        notes.append(f"It has no {' or '.join(missing)}, so it is timed with generated ones and has no accuracy.")
        train, val, test = _nodes(labelled), y.new_empty(0), y.new_empty(0)
    else:
        train, val, test = split(data, labelled, generator, notes)
    if not len(train):
        raise Mistake(f"{data.name} has no labelled node to train on. Check its labels and its training split.")

    node_type = None if data.node_type is None or model != ModelName.hgt else renumbered(data.node_type)
    if node_type is not None and not missing and leaks.repeats_label(node_type.unsqueeze(1), y):
        node_type = None
        notes.append("The node types are left out, as the label in another form.")
    x, edge_values, node_type = (None if each is None else each.to(device) for each in (x, edge_values, node_type))
    y, edge_index, train, val, test = (tensor.to(device) for tensor in (y, edge_index, train, val, test))
    return Task(x, y, edge_index, edge_values, node_type, num_classes, train, val, test, not missing, notes)


def with_scaled_columns(task: Task, nodes: Rows = WHOLE, edges: Rows = WHOLE) -> Task:
    x, values, notes = task.x, task.edge_values, list(task.notes)
    if x is not None:
        x = scaled_columns(x, "features", notes, nodes)
    if values is not None and values.dim() == 2:
        values = scaled_columns(values, "edge features", notes, edges)
    return replace(task, x=x, edge_values=values, notes=notes)


def checked_features(name: str, x: Tensor) -> Tensor:
    if not x.isfinite().all():
        node, column = (~x.isfinite()).nonzero()[0].tolist()
        raise Mistake(
            f"Feature {column} of node {node} in {name} is {float(x[node, column])}, but features must be finite. "
            "Fill in the missing values."
        )
    return x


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
        notes.append(f"It has no test {items}, so there is no test accuracy.")
    elif not len(val):
        notes.append(f"It has no validation {items}, so the accuracy is that of the last epoch.")
    return train, val, test
