"""The networks that the commands train and time."""

import enum
import importlib
from itertools import pairwise
from types import ModuleType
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

    def describe(self, widths: list[int]) -> str:
        return f"{self}, widths {' > '.join(map(str, widths))}"


class Network(torch.nn.Module):
    """Graph layers of one kind, with ReLU and dropout between them, for one graph that never changes.

    Args:
        name: The kind of layer.
        widths: The width of the input, of each hidden layer, and of the output.
        dropout: The probability of dropping a hidden value.
        pyg: Whether to use PyG's layers in place of gcnrt's.
        kernel_options: `kernel`, `group_size` and `threads_per_block`, for every layer.
    """

    def __init__(
        self, name: ModelName, widths: list[int], dropout: float, *, pyg: bool = False, **kernel_options: Any
    ) -> None:
        super().__init__()
        nn, kernel_options = (importlib.import_module("torch_geometric.nn"), {}) if pyg else (gcnrt.nn, kernel_options)
        self.convs = torch.nn.ModuleList(_layer(nn, name, *pair, kernel_options) for pair in pairwise(widths))
        self.dropout = dropout
        self.takes_edge_weight = name.takes_edge_weight

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        """Logits ``[N, widths[-1]]`` from features ``[N, widths[0]]``, edges ``[2, E]`` and their weights ``[E]``."""
        edges = (edge_index, edge_weight) if self.takes_edge_weight else (edge_index,)
        *hidden, last = self.convs
        for conv in hidden:
            x = torch.nn.functional.dropout(conv(x, *edges).relu(), self.dropout, self.training)
        return last(x, *edges)


def _layer(
    nn: ModuleType, name: ModelName, width_in: int, width_out: int, kernel_options: dict[str, Any]
) -> torch.nn.Module:
    match name:
        case ModelName.gcn:
            return nn.GCNConv(width_in, width_out, cached=True, **kernel_options)
        case ModelName.sage:
            return nn.SAGEConv(width_in, width_out, **kernel_options)
        case ModelName.graphconv:
            return nn.GraphConv(width_in, width_out, **kernel_options)
        case ModelName.gin:
            perceptron = torch.nn.Sequential(
                torch.nn.Linear(width_in, width_out), torch.nn.ReLU(), torch.nn.Linear(width_out, width_out)
            )
            return nn.GINConv(perceptron, **kernel_options)
