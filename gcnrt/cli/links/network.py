"""The network that embeds nodes and scores the links between them."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import BatchNorm1d, Linear, Parameter
from torch.nn.functional import dropout, normalize

from gcnrt.cli.hgt import EMBEDDING_STD
from gcnrt.cli.inputs.features import Features
from gcnrt.cli.inputs.schema import Inputs
from gcnrt.cli.models import make_network
from gcnrt.cli.objectives import Links
from gcnrt.cli.recipes import Recipe

# Set by the validation scores of `gcnrt train --task link` on Cora, with its features, with none and with noise.
SHARPNESS = 10  # The factor of a cosine in a score.
ROW_DROPOUT = 0.2  # The share of nodes that lack their learned row in a step, as a new node always does.
# Beside features the rows start at 0 and grow slowly, since they learn the training links by heart. But a few columns,
# or those of one kind of node, cannot tell the nodes apart, and then nothing is learned until the rows have grown.
ROW_GAIN, NEEDED_ROW_GAIN = 0.03, 0.2
GAIN_UNIT = 10  # Of the features' gain, so that a few of Adam's steps can silence features that are noise.


class LinkNetwork(torch.nn.Module):
    """score(s, r, t) = SHARPNESS * z[s] . z[t] + popularity[r] * log(1 + degree[t]), for unit rows z.

    With relations, z[s] is first turned and shifted by r, much as in ComplEx. A node's input is a learned row plus a
    linear map of its features, and z is that input plus what the graph layers make of it.
    """

    def __init__(self, recipe: Recipe, inputs: Inputs) -> None:
        super().__init__()
        schema, hidden = inputs.schema, recipe.hidden
        assert isinstance(schema.objective, Links)
        self.dropout, self.rows = recipe.dropout, inputs.rows
        self.embedding = Parameter((0 if schema.features else EMBEDDING_STD) * torch.randn(schema.nodes.rows, hidden))
        self.projection = None if schema.features is None else Linear(schema.input_width, hidden)
        self.row_gain = NEEDED_ROW_GAIN if schema.nodes.has_two_kinds or schema.input_width < hidden else ROW_GAIN
        self.gain = None if schema.features is None else Parameter(torch.tensor(1 / GAIN_UNIT))
        self.layers = make_network(recipe, replace(inputs, schema=replace(schema, features=Features(hidden))))
        self.norm = BatchNorm1d(hidden, affine=False)  # Without it, noisy inputs drive all nodes to one point.
        relations = 2 * len(schema.objective.relations)
        self.relations = Parameter(EMBEDDING_STD * torch.randn(relations, 3, hidden)) if relations else None
        self.popularity = Parameter(torch.full((max(relations, 1),), 0.5))

    def forward(self, x: Tensor | None, edge_index: Tensor, edge_values: Tensor | None) -> Tensor:
        """``[N, hidden + 1]``: z, and the logarithm of the degree. The edges must run in both directions."""
        h: Tensor = self.embedding
        if self.rows is not None:
            h = h.index_select(0, self.rows.clamp(min=0)) * (self.rows >= 0).unsqueeze(1)
        h = h * dropout(h.new_full((len(h), 1), 1 - ROW_DROPOUT), ROW_DROPOUT, self.training)
        if self.projection is not None and self.gain is not None:
            h = self.row_gain * h + GAIN_UNIT * self.gain * normalize(self.projection(x))
        z = normalize(self.norm(self.layers(h, edge_index, edge_values) + dropout(h, self.dropout, self.training)))
        return torch.cat([z, edge_index[1].bincount(minlength=len(z)).to(z).log1p().unsqueeze(1)], 1)

    def queries(self, nodes: Tensor, sources: Tensor, relations: Tensor) -> Tensor:
        """Rows whose dot product with a row of `nodes`, which `forward` gave, is the score of that target."""
        z = nodes.index_select(0, sources)[:, :-1]
        if self.relations is not None:
            own, partner, shift = self.relations.index_select(0, relations).unbind(1)
            z = z * own + z.roll(z.shape[1] // 2, 1) * partner + shift
        return torch.cat([SHARPNESS * z, self.popularity.index_select(0, relations).unsqueeze(1)], 1)
