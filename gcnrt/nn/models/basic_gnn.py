"""PyG's stacks of one kind of layer, made of gcnrt's layers."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import models
from torch_geometric.typing import Adj

from gcnrt._compat import has_global_hooks, has_hooks
from gcnrt.modes import is_eager
from gcnrt.nn.conv import GATConv, GATv2Conv, GCNConv, GINConv, SAGEConv
from gcnrt.nn.layer import Layer
from gcnrt.nn.patches import renamed, unpatched
from gcnrt.nn.swapping import swap, take_kernel_options
from gcnrt.ops.epilogue import Epilogue
from gcnrt.passthrough import pass_through


class _Stack(models.basic_gnn.BasicGNN):
    """Gives each layer the activation and dropout that follow it, to apply as it stores its result."""

    _pyg_forward = renamed(models.basic_gnn.BasicGNN.forward, "_pyg_forward")

    def forward(
        self,
        x: Tensor,
        edge_index: Adj,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
        batch: Tensor | None = None,
        batch_size: int | None = None,
        num_sampled_nodes_per_hop: list[int] | None = None,
        num_sampled_edges_per_hop: list[int] | None = None,
    ) -> Tensor:
        """[N, in] features and [2, E] edges (or a sparse matrix or Graph) to [N, out]. The rest is as in PyG."""
        nodes, edges = num_sampled_nodes_per_hop, num_sampled_edges_per_hop
        if not torch.jit.is_scripting():
            given = x, edge_index, edge_weight, edge_attr, batch, batch_size, nodes, edges
            fuses = isinstance(x, Tensor) and is_eager() and self._may_fuse()
            return models.basic_gnn.BasicGNN.forward(_WithEpilogues(self) if fuses else self, *given)
        return self._pyg_forward(x, edge_index, edge_weight, edge_attr, batch, batch_size, nodes, edges)

    def _may_fuse(self) -> bool:
        """Whether just ReLU and dropout follow each layer, and nobody would miss their calls."""
        expected: list[tuple[Any, Any]] = [(self.act, torch.nn.ReLU), (self.dropout, torch.nn.Dropout)]
        expected += [(norm, torch.nn.Identity) for norm in self.norms]
        is_plain = all(type(module) is kind and not has_hooks(module) for module, kind in expected)
        are_ours = all(isinstance(conv, Layer) for conv in self.convs) and len(self.convs) == self.num_layers
        is_plain = is_plain and unpatched(models.basic_gnn.BasicGNN.forward) is not None
        return is_plain and are_ours and 0 <= self.dropout.p < 1 and not has_global_hooks()


class _WithEpilogues:
    """Stands for a model in PyG's `forward`, with the activation and dropout moved into the layers."""

    act = None

    def __init__(self, model: _Stack) -> None:
        epilogue = Epilogue("relu", model.dropout.p if model.dropout.training else 0)
        self.model, layers = model, list(model.convs)
        self.convs = [functools.partial(layer._call_with, epilogue) for layer in layers]
        if model.jk_mode is None:
            self.convs[-1] = layers[-1]

    def dropout(self, x: Tensor) -> Tensor:
        return x

    def __getattr__(self, name: str) -> Any:
        return getattr(self.model, name)


class GCN(_Stack, models.GCN):
    """A stack of GCNConv layers. Keywords such as `kernel` go to each layer.

    It takes [N, in] features and [2, E] edges (or a sparse matrix or Graph) to [N, out].
    """

    def init_conv(self, in_channels: int, out_channels: int, **kwargs: Any) -> GCNConv:
        return GCNConv(in_channels, out_channels, **kwargs)


class GraphSAGE(_Stack, models.GraphSAGE):
    """A stack of SAGEConv layers. Keywords such as `kernel` go to each layer.

    It takes [N, in] features and [2, E] edges (or a sparse matrix or Graph) to [N, out].
    """

    def init_conv(self, in_channels: int | tuple[int, int], out_channels: int, **kwargs: Any) -> SAGEConv:
        return SAGEConv(in_channels, out_channels, **kwargs)


class GIN(_Stack, models.GIN):
    """A stack of GINConv layers, each around a two-layer perceptron. Keywords such as `kernel` go to each layer.

    It takes [N, in] features and [2, E] edges (or a sparse matrix or Graph) to [N, out].
    """

    def init_conv(self, in_channels: int, out_channels: int, **kwargs: Any) -> GINConv:
        options = take_kernel_options(kwargs)
        return swap(super().init_conv(in_channels, out_channels, **kwargs), options)


class GAT(_Stack, models.GAT):
    """A stack of GATConv layers, or with `v2=True` of GATv2Conv. Keywords such as `heads` go to each layer.

    It takes [N, in] features and [2, E] edges (or a sparse matrix or Graph) to [N, out].
    """

    def init_conv(self, in_channels: int | tuple[int, int], out_channels: int, **kwargs: Any) -> GATConv | GATv2Conv:
        options = take_kernel_options(kwargs)
        return swap(super().init_conv(in_channels, out_channels, **kwargs), options)


__getattr__, __dir__ = pass_through(globals())
