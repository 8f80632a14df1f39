"""GCNConv's options and parameters, for when PyG is not there to provide them."""

import torch
from torch import Tensor

from gcnrt._pyg import CACHED_ADJ_T, CACHED_EDGE_INDEX
from gcnrt.graph.inputs import check_one_of
from gcnrt.nn.pyg import missing_pyg

_REDUCTIONS = {"add": "sum", "sum": "sum", "mean": "mean", "max": "max", "min": "min"}
_FLOWS = ("source_to_target", "target_to_source")


class _LazyGlorotLinear(torch.nn.LazyLinear):
    cls_to_become = torch.nn.Linear

    def reset_parameters(self) -> None:
        if not torch.nn.parameter.is_lazy(self.weight) and self.in_features:
            torch.nn.init.xavier_uniform_(self.weight)


def glorot_linear(in_channels: int, out_channels: int) -> torch.nn.Linear:
    if in_channels <= 0:
        return _LazyGlorotLinear(out_channels, bias=False)
    lin = torch.nn.Linear(in_channels, out_channels, bias=False, device="meta")  # No draw of its own.
    lin.weight = torch.nn.Parameter(torch.nn.init.xavier_uniform_(torch.empty(out_channels, in_channels)))
    return lin


class BareGCNConv(torch.nn.Module):
    """The same attributes, `state_dict` and random draws as PyG's class, with no message passing."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        improved: bool = False,
        cached: bool = False,
        add_self_loops: bool | None = None,
        normalize: bool = True,
        bias: bool = True,
        *,
        aggr: str = "add",
        flow: str = "source_to_target",
        node_dim: int = -2,
    ) -> None:
        super().__init__()
        if not isinstance(aggr, str) or aggr not in _REDUCTIONS:
            raise missing_pyg(f"aggr={aggr!r}")
        check_one_of("flow", flow, _FLOWS)
        if add_self_loops and not normalize:
            raise ValueError("add_self_loops is True, which needs normalize=True")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.improved, self.cached, self.normalize = improved, cached, normalize
        self.add_self_loops = normalize if add_self_loops is None else add_self_loops
        self.aggr, self.reduction, self.flow, self.node_dim, self.fuse = aggr, _REDUCTIONS[aggr], flow, node_dim, True
        self.lin = glorot_linear(in_channels, out_channels)
        self.register_parameter("bias", torch.nn.Parameter(torch.empty(out_channels)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws new weights, and forgets the graph of `cached=True`."""
        if not torch.nn.parameter.is_lazy(self.lin.weight):
            torch.nn.init.xavier_uniform_(self.lin.weight)
        if isinstance(self.bias, Tensor):
            torch.nn.init.zeros_(self.bias)
        vars(self).update({CACHED_EDGE_INDEX: None, CACHED_ADJ_T: None})

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.in_channels}, {self.out_channels})"
