"""The networks that the commands train and time."""

import importlib
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.nn import LayerNorm, Linear, Module, ReLU, Sequential
from torch.nn.functional import dropout, elu, relu

import gcnrt
from gcnrt.cli.hgt import EMBEDDING_STD, Hgt
from gcnrt.cli.inputs.schema import Inputs, Schema
from gcnrt.cli.objectives import Links, Quantities
from gcnrt.cli.recipes import ATTENTION, ModelName, Recipe


def make_network(recipe: Recipe, inputs: Inputs, *, pyg: bool = False) -> Module:
    """A module on the inputs' device, from their `arguments` to outputs ``[N, width]``.

    Its method `run` takes the same, and returns the nodes' embeddings and the outputs. With `pyg` it has PyG's layers
    in place of gcnrt's.
    """
    if pyg:
        gcnrt.nn.pyg.require_pyg("This comparison")
        recipe = replace(recipe, kernel_options={})
    nn = importlib.import_module("torch_geometric.nn") if pyg else gcnrt.nn
    network = Hgt(nn, recipe, inputs) if recipe.model == ModelName.hgt else Stack(nn, recipe, inputs.schema)
    return network.to(inputs.device)


def widths_of(recipe: Recipe, schema: Schema) -> list[int]:
    """Of the input, of each hidden layer, and of the output."""
    if schema.graphs or recipe.model == ModelName.hgt:  # They have a dense layer before and after the others.
        between = recipe.layers + 1
    else:
        between = recipe.layers - 1 + (isinstance(schema.objective, Links) or _is_embedded(recipe, schema))
    return [schema.input_width, *[recipe.hidden] * between, schema.objective.width]


def _is_embedded(recipe: Recipe, schema: Schema) -> bool:
    """R-GCN's first layer has rows of its own for nodes without features."""
    return schema.features is None and recipe.model != ModelName.rgcn


class Stack(Module):
    """Graph layers of one kind, with an activation and dropout between them. A MaxK layer has both inside it."""

    def __init__(self, nn: ModuleType, recipe: Recipe, schema: Schema) -> None:
        super().__init__()
        *hidden, last = list(pairwise(widths_of(recipe, schema)))[-recipe.layers :]
        cached = recipe.fanout is None and not isinstance(schema.objective, Links)
        if recipe.maxk is None:
            convs = [make_layer(nn, recipe, schema, widths, recipe.heads or 1, cached) for widths in hidden]
        else:
            convs = [_maxk_layer(nn, recipe, widths) for widths in hidden]
        self.convs = torch.nn.ModuleList([*convs, make_layer(nn, recipe, schema, last, 1, cached)])
        self.recipe, self.embedding, self.skip = recipe, None, None
        if _is_embedded(recipe, schema):
            self.embedding = torch.nn.Parameter(EMBEDDING_STD * torch.randn(schema.nodes.rows, recipe.hidden))
        elif schema.features is not None and isinstance(schema.objective, Quantities):
            # An amount often follows the node's own features, which the layers blur with its neighbours'.
            self.skip = Sequential(Linear(schema.input_width, recipe.hidden), ReLU(), Linear(recipe.hidden, last[1]))

    def forward(self, x: Any, edge_index: Tensor, edge_values: Tensor | None) -> Tensor:
        return self.run(x, edge_index, edge_values)[1]

    def run(self, x: Any, edge_index: Tensor, edge_values: Tensor | None) -> tuple[Tensor | None, Tensor]:
        edges = (edge_index,) if edge_values is None else (edge_index, edge_values)
        return self.through(x, lambda conv, h, hops: conv(h, *edges))

    def through(self, x: Any, apply: Callable[[Module, Any, int], Tensor]) -> tuple[Tensor | None, Tensor]:
        """(what the last hidden layer gives if there is one, the outputs)

        Args:
            apply: calls a layer on its input, given how many layers are left with it. It may keep the first rows only.
        """
        h, hidden = x, None
        if self.embedding is not None:
            h = self.embedding if x is None else self.embedding.index_select(0, x)
            h = dropout(h, self.recipe.dropout, self.training)
        for depth, conv in enumerate(self.convs):
            if depth:
                h = hidden = self._activate(h)
            h = apply(conv, h, len(self.convs) - depth)
        return hidden, h if self.skip is None else h + self.skip(x[: len(h)])

    def _activate(self, x: Tensor) -> Tensor:
        if self.recipe.maxk is not None:
            return x
        return dropout((elu if self.recipe.model in ATTENTION else relu)(x), self.recipe.dropout, self.training)


def make_layer(
    nn: ModuleType, recipe: Recipe, schema: Schema, widths: tuple[int, int], heads: int, cached: bool
) -> Module:
    """`cached` promises that the graph never changes."""
    (width_in, width_out), options, edges = widths, recipe.kernel_options, schema.edges
    match recipe.model:
        case ModelName.gcn:
            return nn.GCNConv(*widths, cached=cached, **options)
        case ModelName.sage:
            return nn.SAGEConv(*widths, **options)
        case ModelName.graphconv:
            return nn.GraphConv(*widths, **options)
        case ModelName.gin:
            return nn.GINConv(_perceptron(*widths), **options)
        case ModelName.gine:
            return nn.GINEConv(_perceptron(*widths), edge_dim=edges.width, **options)
        case ModelName.rgcn:
            return nn.RGCNConv(*widths, edges.num_relations, recipe.bases, **options)
    name = {ModelName.gat: "GATConv", ModelName.gatv2: "GATv2Conv", ModelName.transformer: "TransformerConv"}
    layer = getattr(nn, name[recipe.model])
    return layer(width_in, width_out // heads, heads, dropout=recipe.dropout, edge_dim=edges.width, **options)


def _perceptron(width_in: int, width_out: int) -> Module:
    """Sums grow with the degree. Unless they are normalised, the first steps switch the ReLUs off for good."""
    return Sequential(Linear(width_in, width_out), LayerNorm(width_out), ReLU(), Linear(width_out, width_out))


def _maxk_layer(nn: ModuleType, recipe: Recipe, widths: tuple[int, int]) -> Module:
    """It has as many parameters as the layer whose place it takes."""
    name = {ModelName.gcn: "MaxKGCNConv", ModelName.sage: "MaxKSAGEConv", ModelName.gin: "MaxKGINConv"}
    conv = getattr(nn, name[recipe.model])(*widths, recipe.maxk, recipe.dropout, **recipe.kernel_options)
    return _MaxKGin(conv, widths[1]) if recipe.model == ModelName.gin else conv


class _MaxKGin(Module):
    """GIN's perceptron, with MaxK and the aggregation between its two GEMMs."""

    def __init__(self, conv: Module, width: int) -> None:
        super().__init__()
        self.conv, self.norm, self.lin = conv, LayerNorm(width), Linear(width, width)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return self.lin(self.norm(self.conv(x, edge_index))).relu()
