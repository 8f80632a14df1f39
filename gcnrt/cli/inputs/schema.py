"""What a model reads and gives, and the tensors that a data set becomes under it."""

from dataclasses import dataclass, replace
from typing import TypeVar

import torch
from torch import Tensor

import gcnrt
from gcnrt.cli.inputs.edges import Edges
from gcnrt.cli.inputs.features import Features
from gcnrt.cli.inputs.nodes import Nodes
from gcnrt.cli.inputs.rows import WHOLE, Rows
from gcnrt.cli.inputs.scaling import scaling_for
from gcnrt.cli.objectives import Links, Objective
from gcnrt.cli.output import Mistake, listed
from gcnrt.cli.recipes import ModelName
from gcnrt.datasets import Dataset
from gcnrt.datasets.edits import ids_of

Ends = tuple[int, int, int]  # The source's type, the relation and the target's type.


@dataclass(frozen=True)
class Graphs:
    """What a model of whole graphs has besides."""

    mean_nodes: float
    codes: list[int] | None  # If it embeds the features, or without any the degree: the values of each column.


@dataclass(frozen=True)
class Schema:
    """All that training decided from its data. With the recipe, it fixes the shapes of the weights."""

    features: Features | None
    edges: Edges
    nodes: Nodes
    objective: Objective | Links
    ends: tuple[Ends, ...] = ()  # For HGT, which has weights for each.
    graphs: Graphs | None = None
    labelled_types: tuple[int, ...] = ()  # Of two kinds of node, those that the labels are about.

    @property
    def task(self) -> str:
        if isinstance(self.objective, Links):
            return "link prediction"
        return f"{'graph' if self.graphs else 'node'} {self.objective.name}"

    @property
    def input_width(self) -> int:
        """Features, or else rows of the embedding."""
        if self.graphs and self.graphs.codes:
            return sum(self.graphs.codes)
        return self.nodes.rows if self.features is None else self.features.width - len(self.features.left_out)


@dataclass(frozen=True)
class Inputs:
    """A graph as a network reads it, on one device."""

    schema: Schema
    num_nodes: int
    x: Tensor | None
    edge_index: Tensor
    edge_values: Tensor | None  # What the model reads on the edges: weights [E], features [E, D] or relations [E].
    node_type: Tensor | None
    rows: Tensor | None  # Each node's learned row, or -1. None for all in order.

    @property
    def device(self) -> torch.device:
        return self.edge_index.device

    @property
    def arguments(self) -> tuple[Tensor | None, Tensor, Tensor | None]:
        """Of a network. Without features, it takes the nodes' rows."""
        return self.rows if self.x is None else self.x, self.edge_index, self.edge_values


def inputs_of(schema: Schema, data: Dataset, device: torch.device) -> Inputs:
    types = schema.nodes.types_in(data)
    x = None if schema.features is None else schema.features.read(data)
    rows = schema.nodes.rows_of(data, types) if schema.nodes.rows else None
    if x is None and rows is not None and len(new := ids_of(data)[rows.numpy() < 0]):
        raise Mistake(
            f"{data.name} has {len(new):,} nodes that the model was not trained on: {listed(new)}. It reads no "
            "features, and so knows each node by its id. Train it again, on this graph or with --features."
        )
    edge_index, values = schema.edges.read(data)
    x, values, types, rows = (None if each is None else each.to(device) for each in (x, values, types, rows))
    return Inputs(schema, data.num_nodes, x, edge_index.to(device), values, types, rows)


def check_weights(model: ModelName, inputs: Inputs, data: Dataset) -> None:
    """GCN divides by the square root of each node's sum of weights. Negative ones that others outweigh can stay."""
    if model != ModelName.gcn or (weights := inputs.edge_values) is None or not (weights < 0).any():
        return
    graph = gcnrt.Graph(inputs.edge_index, inputs.num_nodes, weights).gcn_norm()
    if gcnrt.aggregate(graph, weights.new_ones(inputs.num_nodes, 1)).isnan().any():
        column = f", from column {listed(data.columns['weight'])}," if "weight" in data.columns else ""
        raise Mistake(
            f"The edge weights of {data.name}{column} go down to {float(weights.min()):g}, but gcn cannot take a node "
            "whose weights sum to less than 0. Train with --weight none, or with --model graphconv, which takes "
            "negative edge weights."
        )


AnyInputs = TypeVar("AnyInputs", bound=Inputs)


def with_scaled_columns(inputs: AnyInputs, notes: list[str], nodes: Rows = WHOLE, edges: Rows = WHOLE) -> AnyInputs:
    """Of training data. Its schema then scales other data likewise."""
    schema, x, values = inputs.schema, inputs.x, inputs.edge_values
    if schema.features and x is not None and x.is_floating_point():
        if scaling := scaling_for(x, "features", notes, nodes):
            schema, x = replace(schema, features=replace(schema.features, scaling=scaling)), scaling(x)
    if values is not None and values.dim() == 2 and (scaling := scaling_for(values, "edge features", notes, edges)):
        schema, values = replace(schema, edges=replace(schema.edges, scaling=scaling)), scaling(values)
    return replace(inputs, schema=schema, x=x, edge_values=values)


def ends_in(edge_index: Tensor, relations: Tensor, node_type: Tensor | None) -> tuple[tuple[Ends, ...], Tensor]:
    """(those that occur, ordered by relation; each edge's place among them)"""
    count = 1 if node_type is None else int(node_type.max()) + 1
    sources, targets = (0, 0) if node_type is None else node_type[edge_index]
    keys, places = ((relations * count + sources) * count + targets).unique(return_inverse=True)
    return tuple((key // count % count, key // count**2, key % count) for key in keys.tolist()), places


def with_ends(inputs: Inputs) -> Inputs:
    """For HGT."""
    assert inputs.edge_values is not None
    ends, _ = ends_in(inputs.edge_index, inputs.edge_values, inputs.node_type)
    return replace(inputs, schema=replace(inputs.schema, ends=ends))
