"""The networks that the commands train and time."""

import enum
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

import gcnrt


class ModelName(enum.StrEnum):
    gcn = "gcn"
    sage = "sage"
    gin = "gin"
    graphconv = "graphconv"

    @property
    def takes_edge_weight(self) -> bool:
        return self in (ModelName.gcn, ModelName.graphconv)


class Network(torch.nn.Module):
    """Graph layers of one kind, with ReLU and dropout between them, for one graph that never changes.

    Args:
        name: The kind of layer.
        widths: The width of the input, of each hidden layer, and of the output.
        dropout: The probability of dropping a hidden value.
        kernel_options: `kernel`, `group_size` and `threads_per_block`, for every layer.
    """

    def __init__(self, name: ModelName, widths: list[int], dropout: float, **kernel_options: Any) -> None:
        super().__init__()
        self.convs = torch.nn.ModuleList(_layer(name, *pair, kernel_options) for pair in pairwise(widths))
        self.dropout = dropout
        self.takes_edge_weight = name.takes_edge_weight

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        """Logits ``[N, widths[-1]]`` from features ``[N, widths[0]]``, edges ``[2, E]`` and their weights ``[E]``."""
        edges = (edge_index, edge_weight) if self.takes_edge_weight else (edge_index,)
        *hidden, last = self.convs
        for conv in hidden:
            x = torch.nn.functional.dropout(conv(x, *edges).relu(), self.dropout, self.training)
        return last(x, *edges)


def _layer(name: ModelName, width_in: int, width_out: int, kernel_options: dict[str, Any]) -> torch.nn.Module:
    match name:
        case ModelName.gcn:
            return gcnrt.nn.GCNConv(width_in, width_out, cached=True, **kernel_options)
        case ModelName.sage:
            return gcnrt.nn.SAGEConv(width_in, width_out, **kernel_options)
        case ModelName.graphconv:
            return gcnrt.nn.GraphConv(width_in, width_out, **kernel_options)
        case ModelName.gin:
            perceptron = torch.nn.Sequential(
                torch.nn.Linear(width_in, width_out), torch.nn.ReLU(), torch.nn.Linear(width_out, width_out)
            )
            return gcnrt.nn.GINConv(perceptron, **kernel_options)
