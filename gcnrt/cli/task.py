"""Turns a data set into a task of predicting its nodes' labels, filling in what it lacks and saying so."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gcnrt.cli.inputs import leaks
from gcnrt.cli.inputs.edges import edges_for
from gcnrt.cli.inputs.features import Features, checked_features, features_of
from gcnrt.cli.inputs.nodes import nodes_for
from gcnrt.cli.inputs.scaling import is_bag_of_words, is_sparse
from gcnrt.cli.inputs.schema import Inputs, Schema, inputs_of, with_ends
from gcnrt.cli.objectives import Classes, Links, Objective, is_labelled, labels_of, objective_for
from gcnrt.cli.output import Mistake
from gcnrt.cli.recipes import TYPED, ModelName
from gcnrt.cli.splits import split
from gcnrt.datasets import Dataset

GENERATED_WIDTHS = (64, 8)  # Features and classes, for a graph that comes with neither.


@dataclass(frozen=True)
class Task(Inputs):
    """Inputs, a label for each node or graph, and three sets of their numbers."""

    y: Tensor
    train: Tensor
    val: Tensor
    test: Tensor
    is_scored: bool  # False when features or labels were made up, so that only the timing means anything.
    notes: list[str]

    @property
    def objective(self) -> Objective:
        assert not isinstance(self.schema.objective, Links)
        return self.schema.objective

    def split_codes(self) -> Tensor:
        """For each node or graph: 1 to train, 2 to validate, 4 to test, or 0."""
        codes = torch.zeros(len(self.y), dtype=torch.int8, device=self.train.device)
        for bit, members in enumerate((self.train, self.val, self.test)):
            codes[members] = 1 << bit
        return codes


def make_task(
    data: Dataset,
    seed: int,
    device: torch.device,
    model: ModelName = ModelName.gcn,
    unscaled: bool = False,
    timing: bool = False,
) -> Task:
    """Its columns are not yet scaled.

    Args:
        unscaled: says that `with_scaled_columns` will not follow, so any sparse features count as a bag of words.
        timing: asks for a classifier of the published widths, on generated features and classes if need be.
    """
    if data.num_nodes == 0:
        raise Mistake(f"{data.name} has no nodes, so there is nothing to train on.")
    generator = torch.Generator().manual_seed(seed)
    width, num_classes = data.published_widths or GENERATED_WIDTHS
    notes: list[str] = []
    y = labels_of(data, "Node") if labels_nodes(data) else None
    y = None if y is None or (timing and y.is_floating_point()) else y
    edges = edges_for(model, data, notes, both_ways=data.has_two_kinds and y is not None and not timing)
    features, missing = node_features(data, y, notes, unscaled), []
    if features is None and (y is None or (timing and model not in TYPED)):
        # Drawn where they are used: a large graph's take the CPU seconds.
        source = generator if device.type == "cpu" else torch.Generator(device).manual_seed(seed)
        x = torch.randn(data.num_nodes, width, generator=source, device=device)
        data, features, missing = replace(data, x=x, feature_centres=None), Features(width), ["features"]
    elif features is None:
        notes.append("It has no features, so the model learns a row of weights for each node.")
    if y is None:
        y, missing = torch.randint(num_classes, (data.num_nodes,), generator=generator), [*missing, "node classes"]

    labelled = is_labelled(y)
    if missing:
        notes.append(f"It has no {' or '.join(missing)}, so it is timed with generated ones and has no accuracy.")
        notes += ["To learn from it, name labels with --labels or --label, or use --task link."] * (not timing)
        train, val, test = labelled.nonzero().flatten(), y.new_empty(0), y.new_empty(0)
    else:
        train, val, test = split(data, labelled, generator, notes)
    if not len(train):
        raise Mistake(f"{data.name} has no labelled node to train on. Check its labels and its training split.")

    reads_types, types = model == ModelName.hgt, data.node_type
    if reads_types and types is not None and not missing and not data.has_two_kinds:
        if not (reads_types := not leaks.repeats_label(types.unsqueeze(1), y)):
            notes.append("The node types are left out, as the label in another form.")
    objective = Classes(num_classes) if "node classes" in missing else objective_for(data, y, train, device)
    schema = Schema(features, edges, nodes_for(data, reads_types, learns_rows=features is None), objective)
    if types is not None and data.has_two_kinds:
        schema = replace(schema, labelled_types=tuple(types.cpu()[labelled].unique().tolist()))
    inputs = inputs_of(schema, data, device)
    inputs = with_ends(inputs) if model == ModelName.hgt else inputs
    y, train, val, test = (tensor.to(device) for tensor in (y, train, val, test))
    return Task(**vars(inputs), y=y, train=train, val=val, test=test, is_scored=not missing, notes=notes)


def labels_nodes(data: Dataset) -> bool:
    has_rows = data.y is not None and len(data.y) == data.num_nodes and not data.labels_graphs
    return has_rows and data.num_classes != 0


def node_features(data: Dataset, y: Tensor | None, notes: list[str], unscaled: bool = False) -> Features | None:
    """Without the label `y`, and with the rows of a bag of words scaled."""
    if data.x is None:
        return None
    x = checked_features(data.name, data.x.float())
    if (features := features_of(data, [] if y is None else leaks.leaked_columns(data, y), notes)) is None:
        return None
    x = leaks.without(x, features.left_out)
    has_categories = any(each.kind == "category" for each in data.encodings or ())
    if not has_categories and ((is_sparse(x) and x.min() >= 0) if unscaled else is_bag_of_words(x)):
        notes.append("The features look like a bag of words, so each row is scaled to sum to 1.")
        return replace(features, scales_rows=True)
    return features
