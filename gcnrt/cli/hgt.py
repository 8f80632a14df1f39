"""A heterogeneous graph transformer for the nodes of one graph with node and edge types."""

from types import ModuleType

import torch
from torch import Tensor
from torch.nn import Linear, ModuleDict, ModuleList
from torch.nn.functional import dropout

from gcnrt.cli.inputs.schema import Ends, Inputs, ends_in
from gcnrt.cli.output import Mistake
from gcnrt.cli.recipes import Recipe

EMBEDDING_STD = 0.1  # Set by validation accuracy on DBLP. A node that training never reaches adds this as noise.

Relation = tuple[str, str, str]


class Hgt(torch.nn.Module):
    """A linear map for each node type, or an embedding of nodes that have no features; HGT layers; a classifier."""

    def __init__(self, nn: ModuleType, recipe: Recipe, inputs: Inputs) -> None:
        super().__init__()
        hidden, self.dropout, self.schema = recipe.hidden, recipe.dropout, inputs.schema
        self.types = inputs.edge_index.new_zeros(inputs.num_nodes) if inputs.node_type is None else inputs.node_type
        counts = self.types.bincount(minlength=len(self.schema.nodes.types))
        self.counts = {f"type{kind}": count for kind, count in enumerate(counts.tolist())}
        self.by_type = self.types.argsort(stable=True)
        self.places = self.by_type.argsort()
        self.numbers = self.places - (counts.cumsum(0) - counts)[self.types]  # Of each node, within its type.
        self._divided: tuple[Tensor | None, dict[Relation, Tensor]] = None, {}
        if self.schema.features is None:
            self.embedding = torch.nn.Parameter(EMBEDDING_STD * torch.randn(self.schema.nodes.rows, hidden))
        else:
            self.inputs = ModuleDict({name: Linear(self.schema.input_width, hidden) for name in self.counts})
        metadata = list(self.counts), list(map(_relation, self.schema.ends))
        self.convs = ModuleList(
            nn.HGTConv(hidden, hidden, metadata, recipe.heads, **recipe.kernel_options) for _ in range(recipe.layers)
        )
        self.classifier = Linear(hidden, self.schema.objective.width)

    def forward(self, x: Tensor | None, edge_index: Tensor, edge_values: Tensor) -> Tensor:
        return self.classifier(self._hidden(x, edge_index, edge_values)).index_select(0, self.places)

    def run(self, x: Tensor | None, edge_index: Tensor, edge_values: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self._hidden(x, edge_index, edge_values).index_select(0, self.places)
        return hidden, self.classifier(hidden)

    def _hidden(self, x: Tensor | None, edge_index: Tensor, edge_values: Tensor) -> Tensor:
        """Type by type."""
        if edge_index is not self._divided[0]:
            self._divided = edge_index, self._by_relation(edge_index, edge_values)
        if self.schema.features is None:
            rows = self.embedding.index_select(0, self.by_type if x is None else x[self.by_type])
        else:
            assert x is not None
            rows = x.index_select(0, self.by_type)
        h = dict(zip(self.counts, rows.split(list(self.counts.values())), strict=True))
        if self.schema.features is not None:
            h = {name: self.inputs[name](each).relu() for name, each in h.items()}
        for conv in self.convs:
            # A type that no relation targets has no result, and keeps its rows.
            h |= {name: dropout(each, self.dropout, self.training) for name, each in conv(h, self._divided[1]).items()}
        return torch.cat(list(h.values()))

    def _by_relation(self, edge_index: Tensor, relations: Tensor) -> dict[Relation, Tensor]:
        """The edges of each (source's type, edge type, target's type), with nodes numbered within their types."""
        found, places = ends_in(edge_index, relations, self.types)
        if unknown := set(found).difference(self.schema.ends):
            source, relation, target = min(unknown)
            types, names = self.schema.nodes.types, self.schema.edges.relations or ["any"]
            raise Mistake(
                f"The model has not seen the relation {names[relation % len(names)]!r} between the kinds of node "
                f"{types[source]!r} and {types[target]!r}. Leave those edges out, or train again."
            )
        edges = dict.fromkeys(map(_relation, self.schema.ends), edge_index.new_empty(2, 0))
        for ends, chosen in zip(found, places.argsort(stable=True).split(places.bincount().tolist()), strict=False):
            edges[_relation(ends)] = self.numbers[edge_index[:, chosen]]
        return edges


def _relation(ends: Ends) -> Relation:
    return f"type{ends[0]}", f"relation{ends[1]}", f"type{ends[2]}"
