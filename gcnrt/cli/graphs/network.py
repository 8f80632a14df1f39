"""The network that predicts something of each graph."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import BatchNorm1d, Dropout, Embedding, Linear, ModuleList, ReLU, Sequential

import gcnrt
from gcnrt.cli.graphs.task import GraphTask
from gcnrt.cli.models import make_layer
from gcnrt.cli.recipes import Recipe


class GraphNetwork(torch.nn.Module):
    """A dense layer, residual graph layers with batch normalisation, pooling and a perceptron."""

    def __init__(self, recipe: Recipe, task: GraphTask) -> None:
        super().__init__()
        hidden, x = recipe.hidden, task.train.x
        self.is_coded = x is not None and not x.is_floating_point()
        self.encoder = (Embedding if self.is_coded else Linear)(task.input_width, hidden)
        self.convs = ModuleList(
            make_layer(gcnrt.nn, recipe, task, (hidden, hidden), recipe.heads or 1, cached=False)
            for _ in range(recipe.layers)
        )
        self.norms = ModuleList(BatchNorm1d(hidden) for _ in range(recipe.layers))
        self.head = Sequential(
            Linear(2 * hidden, hidden), ReLU(), Dropout(recipe.dropout), Linear(hidden, task.objective.width)
        )
        self.mean_nodes = task.train.num_nodes / task.train.num_graphs or 1

    def forward(self, batch: Any) -> Tensor:
        """A loader's batch to ``[graphs, outputs]``."""
        x = self.encoder(batch.x).mean(1) if self.is_coded else self.encoder(batch.x)
        edges = (batch.edge_index,) if batch.edge_attr is None else (batch.edge_index, batch.edge_attr)
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = x + norm(conv(x, *edges)).relu()
        # The sum tells a graph's size, and the mean its kind whatever the size.
        sums = gcnrt.nn.global_add_pool(x, batch.batch, batch.num_graphs) / self.mean_nodes
        return self.head(torch.cat([sums, gcnrt.nn.global_mean_pool(x, batch.batch, batch.num_graphs)], 1))
