"""The layers of MaxK-GNN (Peng et al.), whose nonlinearity makes features sparse just before they are aggregated."""

from typing import Any

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.graph import inputs
from gcnrt.modes import is_eager
from gcnrt.nn.layer import LAST_CALL
from gcnrt.nn.linear_layer import LinearLayer
from gcnrt.nn.linear_maps import bare_weight, through
from gcnrt.nn.normalized import NormalizingLayer
from gcnrt.nn.pyg import Edges
from gcnrt.nn.without_pyg import glorot_linear
from gcnrt.ops import Propagation, conv
from gcnrt.ops.sparse_features.cbsr import CBSR, check_sizes, maxk
from gcnrt.ops.sparse_features.selection import MOST_WIDTH


class MaxK(torch.nn.Module):
    """An activation that keeps the k largest entries of each row of [..., width], and zeroes the rest.

    Its result is dense. For speed, use `MaxKGCNConv` and its kin, or `gcnrt.maxk`.

    Example:
        >>> gcnrt.nn.MaxK(2)(torch.tensor([[1.0, -9.0, 4.0, 3.0]]))
        tensor([[0., 0., 4., 3.]])
    """

    def __init__(self, k: int) -> None:
        super().__init__()
        self.k = check_sizes(k, MOST_WIDTH)[0]

    def forward(self, x: Tensor) -> Tensor:
        """[..., width] to [..., width]."""
        return maxk(x, self.k).to_dense()

    def extra_repr(self) -> str:
        return f"k={self.k}"


class _MaxKLayer(LinearLayer):
    """h = dropout(maxk(lin(x))), aggregated. PyG has no such layer, so there is no other path to take."""

    flow = "source_to_target"
    _takes_pair = False  # Whether x may be the features of (sources, targets).

    def __init__(self, in_channels: int, out_channels: int, k: int, dropout: float, **options: Any) -> None:
        super().__init__(**options)
        if not 0 <= dropout <= 1:
            raise ValueError(f"dropout is {dropout}, but must be from 0 to 1")
        self.in_channels, self.dropout = in_channels, dropout
        self.k, self.out_channels = check_sizes(k, out_channels)
        self.lin = glorot_linear(in_channels, out_channels)

    def _add_bias(self, bias: bool) -> None:
        self.register_parameter("bias", torch.nn.Parameter(torch.zeros(self.out_channels)) if bias else None)

    def reset_parameters(self) -> None:
        """Draws new weights, and zeroes the bias."""
        for name, parameter in self.named_parameters():
            if name.endswith("weight") and not torch.nn.parameter.is_lazy(parameter):
                torch.nn.init.xavier_uniform_(parameter)
            elif name == "bias":
                torch.nn.init.zeros_(parameter)

    def __repr__(self) -> str:
        dropout = f", dropout={self.dropout}" if self.dropout else ""
        return f"{type(self).__name__}({self.in_channels}, {self.out_channels}, k={self.k}{dropout})"

    def _fallback_reason(self) -> None:
        return None

    def _reduction(self) -> str:
        return "sum"

    def _uses_kernels_on_pair(self, x: Any, edges: Any) -> bool:
        senders = x[0] if self._takes_pair and isinstance(x, (tuple, list)) else x
        inputs.check_rows("x", senders)
        if senders.dim() < 2:
            raise ValueError(f"x has shape {list(senders.shape)}, but must be [..., nodes, {self.in_channels}]")
        return True

    def _keep(self, x: Tensor) -> CBSR:
        kept = maxk(through(self.lin, x), self.k)
        if not self.training or self.dropout == 0:
            return kept
        return kept.with_values(torch.nn.functional.dropout(kept.values, self.dropout))

    def _noted(self, result: Tensor) -> Tensor:
        if is_eager() and result.numel():
            self.__dict__[LAST_CALL] = C.last_maxk_decision() if result.dim() == 2 else C.last_decision()
        return result


class MaxKGCNConv(_MaxKLayer, NormalizingLayer):
    """y = D^-1/2 (A + I) D^-1/2 dropout(maxk(x W^T)) + b. MaxK is the nonlinearity, so no ReLU need follow.

    It has `GCNConv`'s `state_dict`, and is that layer if k = out_channels and there is no dropout.

    Args:
        in_channels: -1 takes it from the first input.
        k: how many of the `out_channels` each node sends.
        dropout: the chance that a kept value is dropped in training.
        improved, add_self_loops, normalize, bias: as in `GCNConv`.
        kernel, group_size, threads_per_block: as in `gcnrt.aggregate`.

    Example:
        >>> y = gcnrt.nn.MaxKGCNConv(602, 256, k=32)(x, edge_index)
    """

    _arguments = frozenset({"edge_weight"})

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        k: int,
        dropout: float = 0.0,
        *,
        improved: bool = False,
        add_self_loops: bool | None = None,
        normalize: bool = True,
        bias: bool = True,
        kernel: str = "auto",
        group_size: int | None = None,
        threads_per_block: int | None = None,
    ) -> None:
        options = {"kernel": kernel, "group_size": group_size, "threads_per_block": threads_per_block}
        super().__init__(in_channels, out_channels, k, dropout, **options)
        if add_self_loops and not normalize:
            raise ValueError("add_self_loops is True, which needs normalize=True")
        self.improved, self.normalize = improved, normalize
        self.add_self_loops = normalize if add_self_loops is None else add_self_loops
        self._add_bias(bias)

    def forward(self, x: Tensor, edge_index: Edges, edge_weight: Tensor | None = None) -> Tensor:
        """[..., N, in] features, [2, E] edges (or a sparse matrix or Graph) and [E] weights to [..., N, out]."""
        return self._forward(x, edge_index, edge_weight)

    def _normalization(self) -> tuple[bool, bool] | None:
        return (self.add_self_loops, self.improved) if self.normalize else None

    def _convolve(self, propagation: Propagation, x: Tensor, root: Any) -> Tensor:
        return conv(propagation, self._keep(x), bias=self.bias)


class MaxKSAGEConv(_MaxKLayer):
    """y[t] = aggr(h[s] for each edge from s to t) + b + W_r x[t], where h = dropout(maxk(x W^T)).

    Args:
        in_channels: one count, or those of (sources, targets). -1 takes it from the first input.
        k, dropout, kernel, group_size, threads_per_block: as in `MaxKGCNConv`.
        aggr: "mean" or "sum".
        root_weight: False leaves W_r out.

    Example:
        >>> y = gcnrt.nn.MaxKSAGEConv(602, 256, k=32)(x, edge_index)
    """

    _takes_pair = True

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        k: int,
        dropout: float = 0.0,
        *,
        aggr: str = "mean",
        root_weight: bool = True,
        bias: bool = True,
        kernel: str = "auto",
        group_size: int | None = None,
        threads_per_block: int | None = None,
    ) -> None:
        of_sources, of_targets = in_channels if isinstance(in_channels, (tuple, list)) else (in_channels, in_channels)
        options = {"kernel": kernel, "group_size": group_size, "threads_per_block": threads_per_block}
        super().__init__(of_sources, out_channels, k, dropout, **options)
        if aggr not in ("mean", "sum", "add"):
            raise ValueError(f"aggr is {aggr!r}, but must be mean or sum")
        self.aggr = "sum" if aggr == "add" else aggr
        self.lin_root = glorot_linear(of_targets, out_channels) if root_weight else None
        self._add_bias(bias)

    def forward(self, x: Any, edge_index: Edges, size: tuple[int, int] | None = None) -> Tensor:
        """[..., N, in] features, or those of (sources, targets), and [2, E] edges to [..., targets, out].

        The edges may also be a sparse matrix or a Graph. `size` is (sources, targets).
        """
        return self._forward(x, edge_index, size=size)

    def _reduction(self) -> str:
        return self.aggr

    def _convolve(self, propagation: Propagation, x: Tensor, root: Any) -> Tensor:
        kept, lin = self._keep(x), None if root is None else self.lin_root
        if (root_weight := bare_weight(lin)) is not None:
            return conv(propagation, kept, None, self.bias, root, root_weight)
        y = conv(propagation, kept, bias=self.bias)
        return y if lin is None else y + lin(root)


class MaxKGINConv(_MaxKLayer):
    """y[t] = (1 + eps) h[t] + the sum of h[s] over the edges from s to t + b, where h = dropout(maxk(x W^T)).

    Args:
        in_channels, k, dropout, kernel, group_size, threads_per_block: as in `MaxKGCNConv`.
        eps, train_eps: as in `GINConv`.

    Example:
        >>> y = gcnrt.nn.MaxKGINConv(602, 256, k=32)(x, edge_index)
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        k: int,
        dropout: float = 0.0,
        *,
        eps: float = 0.0,
        train_eps: bool = False,
        bias: bool = True,
        kernel: str = "auto",
        group_size: int | None = None,
        threads_per_block: int | None = None,
    ) -> None:
        options = {"kernel": kernel, "group_size": group_size, "threads_per_block": threads_per_block}
        super().__init__(in_channels, out_channels, k, dropout, **options)
        self.initial_eps = float(eps)
        if train_eps:
            self.eps = torch.nn.Parameter(torch.full((1,), self.initial_eps))
        else:
            self.register_buffer("eps", torch.full((1,), self.initial_eps))
        self._add_bias(bias)

    def reset_parameters(self) -> None:
        """Draws new weights, zeroes the bias and restores eps."""
        super().reset_parameters()
        torch.nn.init.constant_(self.eps, self.initial_eps)

    def forward(self, x: Tensor, edge_index: Edges) -> Tensor:
        """[..., N, in] features and [2, E] edges (or a sparse matrix or Graph) to [..., N, out]."""
        return self._forward(x, edge_index)

    def _convolve(self, propagation: Propagation, x: Tensor, root: Any) -> Tensor:
        kept = self._keep(x)
        own = kept.with_values(kept.values * (1 + self.eps).to(kept.dtype)).to_dense()
        return conv(propagation, kept, None, self.bias, own)
