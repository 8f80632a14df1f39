"""A layer for each relation of a heterogeneous graph."""

from typing import Any

from torch import Tensor
from torch_geometric.nn import HeteroConv as PygHeteroConv

from gcnrt._pyg import group
from gcnrt.modes import is_eager
from gcnrt.nn.namesakes import StandIn
from gcnrt.nn.patches import unpatched
from gcnrt.nn.relations import convolve_together
from gcnrt.passthrough import pass_through

_ARGUMENTS = ("x_dict", "edge_index_dict")


class HeteroConv(PygHeteroConv, metaclass=StandIn):
    """PyG's HeteroConv. If its layers are gcnrt's SAGEConv with a sum or a mean, all relations share their launches.

    Example:
        >>> conv = gcnrt.nn.HeteroConv({kind: gcnrt.nn.SAGEConv(-1, 64) for kind in data.edge_types})
        >>> y_dict = conv(data.x_dict, data.edge_index_dict)
    """

    _replaced_class = PygHeteroConv

    def forward(self, *args_dict: Any, **kwargs_dict: Any) -> dict[str, Tensor]:
        """[N, in] features by node type and [2, E] edges by edge type, to [N, out] for each type that is a target."""
        if is_eager() and len(args_dict) <= 2 and set(kwargs_dict) == set(_ARGUMENTS[len(args_dict) :]):
            results = self._together(*args_dict, **kwargs_dict)
            if results is not None:
                return results
        return super().forward(*args_dict, **kwargs_dict)

    def _together(self, x_dict: Any, edge_index_dict: Any) -> dict[str, Tensor] | None:
        convs = {kind: conv for kind, conv in self.convs.items() if kind in edge_index_dict}
        if any(kind in x_dict for kind in convs) or unpatched(PygHeteroConv.forward) is None:
            return None
        features = [(x_dict.get(kind[0]), x_dict.get(kind[-1])) for kind in convs]
        targets = [kind[-1] for kind in convs]
        types = list(dict.fromkeys(targets))
        adds = self.aggr in ("sum", "mean")  # Otherwise each relation is an output of its own.
        outputs = list(map(types.index, targets)) if adds else range(len(targets))
        ys = convolve_together([*convs.values()], features, [edge_index_dict[kind] for kind in convs], outputs)
        if ys is None:
            return None
        if adds:
            return {
                name: y if self.aggr == "sum" else y / targets.count(name) for name, y in zip(types, ys, strict=True)
            }
        by_relation = list(zip(targets, ys, strict=True))
        return {name: group([y for own, y in by_relation if own == name], self.aggr) for name in types}


__getattr__, __dir__ = pass_through(globals())
