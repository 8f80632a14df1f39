"""A heterogeneous graph transformer that classifies the nodes of one graph with node and edge types."""

from types import ModuleType

import torch
from torch import Tensor
from torch.nn import Linear, ModuleDict, ModuleList
from torch.nn.functional import dropout

from gcnrt.cli.recipes import Recipe
from gcnrt.cli.task import Task

EMBEDDING_STD = 0.1  # Set by validation accuracy on DBLP. A node that training never reaches adds this as noise.

Relation = tuple[str, str, str]


class Hgt(torch.nn.Module):
    """A linear map for each node type, or an embedding of nodes that have no features; HGT layers; a classifier."""

    def __init__(self, nn: ModuleType, recipe: Recipe, task: Task) -> None:
        super().__init__()
        hidden, node_type = recipe.hidden, torch.zeros_like(task.y) if task.node_type is None else task.node_type
        self.dropout = recipe.dropout
        self.counts = {f"type{kind}": count for kind, count in enumerate(node_type.bincount().tolist())}
        self.by_type = node_type.argsort(stable=True)
        self.places = self.by_type.argsort()
        self.edges = _by_relation(task, node_type, self.places)
        if task.x is None:
            self.embedding = torch.nn.Parameter(EMBEDDING_STD * torch.randn(len(node_type), hidden))
        else:
            self.inputs = ModuleDict({name: Linear(task.input_width, hidden) for name in self.counts})
        metadata = list(self.counts), list(self.edges)
        self.convs = ModuleList(
            nn.HGTConv(hidden, hidden, metadata, recipe.heads, **recipe.kernel_options) for _ in range(recipe.layers)
        )
        self.classifier = Linear(hidden, task.num_classes)

    def forward(self, x: Tensor | None, edge_index: Tensor, edge_values: Tensor | None) -> Tensor:
        """The edges are those of the task, which were divided by relation beforehand."""
        rows = self.embedding if x is None else x.index_select(0, self.by_type)
        h = dict(zip(self.counts, rows.split(list(self.counts.values())), strict=True))
        if x is not None:
            h = {name: self.inputs[name](each).relu() for name, each in h.items()}
        for conv in self.convs:
            # A type that no relation targets has no result, and keeps its rows.
            h |= {name: dropout(each, self.dropout, self.training) for name, each in conv(h, self.edges).items()}
        return self.classifier(torch.cat(list(h.values()))).index_select(0, self.places)


def _by_relation(task: Task, node_type: Tensor, places: Tensor) -> dict[Relation, Tensor]:
    """The edges of each (source's type, edge type, target's type), with nodes numbered within their types."""
    counts, ends = node_type.bincount(), node_type[task.edge_index]
    numbers = places - (counts.cumsum(0) - counts)[node_type]
    assert task.edge_values is not None
    keys, order = ((task.edge_values * len(counts) + ends[0]) * len(counts) + ends[1]).sort(stable=True)
    distinct, sizes = keys.unique_consecutive(return_counts=True)
    edges = {}
    for key, chosen in zip(distinct.tolist(), order.split(sizes.tolist()), strict=True):
        kind, pair = divmod(key, len(counts) ** 2)
        source, target = divmod(pair, len(counts))
        edges[f"type{source}", f"relation{kind}", f"type{target}"] = numbers[task.edge_index[:, chosen]]
    return edges
