"""The networks that the commands train and time. Each is for one graph that never changes."""

import importlib
from dataclasses import replace
from itertools import pairwise
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.nn import LayerNorm, Linear, Module, ReLU, Sequential
from torch.nn.functional import dropout, elu, relu

import gcnrt
from gcnrt.cli.hgt import Hgt
from gcnrt.cli.recipes import ATTENTION, ModelName, Recipe
from gcnrt.cli.task import Task


def make_network(recipe: Recipe, task: Task, *, pyg: bool = False) -> Module:
    """A module on the task's device, from its `x`, `edge_index` and `edge_values` to logits ``[N, classes]``.

    With `pyg` it has PyG's layers in place of gcnrt's.
    """
    if pyg:
        gcnrt.nn.pyg.require_pyg("This comparison")
        recipe = replace(recipe, kernel_options={})
    nn = importlib.import_module("torch_geometric.nn") if pyg else gcnrt.nn
    return (Hgt if recipe.model == ModelName.hgt else Stack)(nn, recipe, task).to(task.device)


def widths_of(recipe: Recipe, task: Task) -> list[int]:
    """Of the input, of each hidden layer, and of the output. HGT has a dense layer before and after its own."""
    between = recipe.layers + 1 if recipe.model == ModelName.hgt else recipe.layers - 1
    return [task.input_width, *[recipe.hidden] * between, task.num_classes]


class Stack(Module):
    """Graph layers of one kind, with an activation and dropout between them. A MaxK layer has both inside it."""

    def __init__(self, nn: ModuleType, recipe: Recipe, task: Task) -> None:
        super().__init__()
        *hidden, last = pairwise(widths_of(recipe, task))
        if recipe.maxk is None:
            convs = [make_layer(nn, recipe, task, widths, recipe.heads or 1) for widths in hidden]
        else:
            convs = [_maxk_layer(nn, recipe, widths) for widths in hidden]
        self.convs = torch.nn.ModuleList([*convs, make_layer(nn, recipe, task, last, 1)])
        self.recipe = recipe

    def forward(self, x: Any, edge_index: Tensor, edge_values: Tensor | None) -> Tensor:
        edges = (edge_index,) if edge_values is None else (edge_index, edge_values)
        *hidden, last = self.convs
        for conv in hidden:
            x = self.activate(conv(x, *edges))
        return last(x, *edges)

    def activate(self, x: Tensor) -> Tensor:
        """What comes between two layers."""
        if self.recipe.maxk is not None:
            return x
        return dropout((elu if self.recipe.model in ATTENTION else relu)(x), self.recipe.dropout, self.training)


def make_layer(
    nn: ModuleType, recipe: Recipe, task: Any, widths: tuple[int, int], heads: int, cached: bool = True
) -> Module:
    """`task` gives `edge_width` and `num_relations`. `cached` promises that the graph never changes."""
    (width_in, width_out), options = widths, recipe.kernel_options
    match recipe.model:
        case ModelName.gcn:
            return nn.GCNConv(*widths, cached=cached and recipe.fanout is None, **options)
        case ModelName.sage:
            return nn.SAGEConv(*widths, **options)
        case ModelName.graphconv:
            return nn.GraphConv(*widths, **options)
        case ModelName.gin:
            return nn.GINConv(_perceptron(*widths), **options)
        case ModelName.gine:
            return nn.GINEConv(_perceptron(*widths), edge_dim=task.edge_width, **options)
        case ModelName.rgcn:
            return nn.RGCNConv(*widths, task.num_relations, recipe.bases, **options)
    name = {ModelName.gat: "GATConv", ModelName.gatv2: "GATv2Conv", ModelName.transformer: "TransformerConv"}
    layer = getattr(nn, name[recipe.model])
    return layer(width_in, width_out // heads, heads, dropout=recipe.dropout, edge_dim=task.edge_width, **options)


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
