"""The network that predicts something of each graph."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import BatchNorm1d, Dropout, Embedding, Linear, ModuleList, ReLU, Sequential

import gcnrt
from gcnrt.cli.inputs.schema import Schema
from gcnrt.cli.models import make_layer
from gcnrt.cli.recipes import Recipe


class GraphNetwork(torch.nn.Module):
    """A dense layer, residual graph layers with batch normalisation, pooling and a perceptron."""

    def __init__(self, recipe: Recipe, schema: Schema) -> None:
        super().__init__()
        assert schema.graphs is not None
        hidden, self.is_coded, self.mean_nodes = (
            recipe.hidden,
            schema.graphs.codes is not None,
            schema.graphs.mean_nodes,
        )
        self.encoder = (Embedding if self.is_coded else Linear)(schema.input_width, hidden)
        self.convs = ModuleList(
            make_layer(gcnrt.nn, recipe, schema, (hidden, hidden), recipe.heads or 1, cached=False)
            for _ in range(recipe.layers)
        )
        self.norms = ModuleList(BatchNorm1d(hidden) for _ in range(recipe.layers))
        self.head = Sequential(
            Linear(2 * hidden, hidden), ReLU(), Dropout(recipe.dropout), Linear(hidden, schema.objective.width)
        )

    def forward(self, batch: Any) -> Tensor:
        """A loader's batch to ``[graphs, outputs]``."""
        return self.head(self.embed(batch))

    def embed(self, batch: Any) -> Tensor:
        x = self.encoder(batch.x).mean(1) if self.is_coded else self.encoder(batch.x)
        edges = (batch.edge_index,) if batch.edge_attr is None else (batch.edge_index, batch.edge_attr)
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = x + norm(conv(x, *edges)).relu()
        # The sum tells a graph's size, and the mean its kind whatever the size.
        sums = gcnrt.nn.global_add_pool(x, batch.batch, batch.num_graphs) / self.mean_nodes
        return torch.cat([sums, gcnrt.nn.global_mean_pool(x, batch.batch, batch.num_graphs)], 1)
