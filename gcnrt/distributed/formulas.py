"""Each layer's formula over one part, in the order that sends the fewest columns."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import Identity, ModuleList, Sequential
from torch.nn.functional import linear

from gcnrt._compat import CHILDREN, has_hooks
from gcnrt.choice import choose
from gcnrt.distributed.attention import attend_over_part
from gcnrt.distributed.reducer import Reducer, gather
from gcnrt.graph import Graph
from gcnrt.graph.normalization import Recipe
from gcnrt.nn.fallback import REDUCTIONS
from gcnrt.nn.products import LINEAR_REDUCTIONS, add_projection, is_bare
from gcnrt.ops.unused_rows import learns, zeroed


class Call:
    """One call of a layer. `x` are the features that are sent, and `root` those of the targets, or None."""

    def __init__(self, reducer: Reducer, layer: Any, x: Tensor, root: Any) -> None:
        self.reducer, self.layer, self.x, self.root = reducer, layer, x, root
        self.choice = choose(*layer._kernel_options)

    def gcn(self, weight: Tensor | None) -> Tensor:
        layer, reduce = self.layer, self.layer._reduction()
        summed, lin = self._summing(reduce, weight, True, self._recipe(weight)), layer.lin
        if reduce not in LINEAR_REDUCTIONS or not is_bare(lin) or lin.bias is not None:
            y = summed(lin(self.x), layer.bias)
        elif not _aggregates_first(self.x, lin.weight):
            y = summed(linear(self.x, lin.weight), layer.bias)
        elif layer.add_self_loops:
            y = linear(summed(self.x, None), lin.weight, layer.bias)
        else:
            y = zeroed(linear(summed(self.x, None), lin.weight), self._unused(1))
            y = y if layer.bias is None else y + layer.bias
        # As in PyG, these widen what autocast has narrowed. GCN's own weights have the type of x.
        factors = weight, self.reducer.weight, layer.bias, self.x if layer.normalize else None
        return y.to(
            functools.reduce(torch.promote_types, [each.dtype for each in factors if each is not None], y.dtype)
        )

    def graphconv(self, weight: Tensor | None) -> Tensor:
        return self._with_root(self.x, self.layer.lin_rel, self.layer.lin_root, weight, True)

    def sage(self) -> Tensor:
        layer = self.layer
        x = layer.lin(self.x).relu() if layer.project and hasattr(layer, "lin") else self.x
        lin_root = layer.lin_r if layer.root_weight else None
        if type(layer.aggr_module) in REDUCTIONS:
            y = self._with_root(x, layer.lin_l, lin_root, None, False)
        else:
            reductions = [REDUCTIONS[type(each)] for each in layer._aggregations()]
            graph, rows = self.reducer.whole(), self.reducer.with_halo(x)  # One exchange serves them all.
            y = layer.lin_l(layer.aggr_module.combine([self._gather(graph, rows, each) for each in reductions]))
            y = y if lin_root is None or self.root is None else y + lin_root(self.root)
        return torch.nn.functional.normalize(y, dim=-1) if layer.normalize else y

    def gin(self) -> Tensor:
        layer, x, root, reduce = self.layer, self.x, self.root, self.layer._reduction()
        summed, (first, rest) = self._summing(reduce), _peeled(layer.nn)
        if first is None or reduce not in LINEAR_REDUCTIONS or first.weight.shape[0] >= first.weight.shape[1]:
            y = summed(x, None)
            return layer.nn(y if root is None else torch.addcmul(y, root, 1 + layer.eps))
        rows = linear(x, first.weight) if root is x else self._project_sources(x, first.weight)
        y = summed(rows, first.bias)
        if root is not None:
            y = torch.addcmul(y, rows if root is x else linear(root, first.weight), 1 + layer.eps)
        return rest(y.to(rows.dtype))

    def gat(self, edge_attr: Tensor | None) -> Tensor:
        return attend_over_part(self.reducer, self.layer, self.x, self.root, edge_attr)

    def maxk_gcn(self, weight: Tensor | None) -> Tensor:
        return self._maxk(self.layer._keep(self.x), "sum", weight, True, self._recipe(weight))

    def maxk_sage(self) -> Tensor:
        y, lin = self._maxk(self.layer._keep(self.x), self.layer.aggr), self.layer.lin_root
        return y if self.root is None or lin is None else add_projection(y, self.root, lin, may_overwrite=True)

    def maxk_gin(self) -> Tensor:
        kept = self.layer._keep(self.x)
        return self._maxk(kept, "sum") + kept.with_values(kept.values * (1 + self.layer.eps).to(kept.dtype)).to_dense()

    def _recipe(self, weight: Tensor | None) -> Recipe | None:
        """As in PyG, `improved` does nothing to a graph without weights."""
        layer, weighted = self.layer, weight is not None or self.reducer.weight is not None
        recipe = Recipe("remaining" if layer.add_self_loops else "none", 2 if layer.improved and weighted else 1)
        return recipe if layer.normalize else None

    def _gather(self, graph: Graph, rows: Tensor, reduce: str, bias: Tensor | None = None) -> Tensor:
        return self.layer._noted(gather(graph, rows, reduce, self.choice, bias))

    def _summing(
        self, reduce: str, weight: Tensor | None = None, weighted: bool = False, recipe: Recipe | None = None
    ) -> Callable[[Tensor, Tensor | None], Tensor]:
        """A function from rows and a bias to their reduction plus the bias."""

        def summed(rows: Tensor, bias: Tensor | None) -> Tensor:
            split = self.reducer.split(reduce, rows.dtype, weight, weighted, recipe)
            bias, fuses = None if bias is None else bias.to(rows.dtype), split.far_sources is None
            near = functools.partial(self._gather, bias=bias if fuses else None)
            y = self.reducer.reduce(split, rows, reduce, self.choice, near)
            return y if fuses or bias is None else y + bias

        return summed

    def _with_root(self, x: Tensor, lin: Any, lin_root: Any, weight: Tensor | None, weighted: bool) -> Tensor:
        reduce, unseen = self.layer._reduction(), is_bare(lin)
        summed = self._summing(reduce, weight, weighted)
        if reduce in LINEAR_REDUCTIONS and unseen and not _aggregates_first(x, lin.weight):
            y = summed(self._project_sources(x, lin.weight), lin.bias)
        else:
            y = lin(summed(x, None))
        return y if self.root is None or lin_root is None else add_projection(y, self.root, lin_root, unseen)

    def _project_sources(self, x: Tensor, weight: Tensor) -> Tensor:
        """For a layer that PyG projects after it aggregates. See gcnrt/ops/unused_rows.py."""
        return linear(zeroed(x, self._unused(0)) if learns(weight) else x, weight)

    def _unused(self, end: int) -> Tensor | None:
        """The mask of this rank's nodes that are at this end of no edge, in any part. None if there is none."""
        reducer = self.reducer

        def build() -> Tensor | None:
            ids = reducer.edge_index[end].long()
            unused = ids.new_ones(reducer.nodes + reducer.halo_nodes, 1, dtype=torch.bool).index_fill_(0, ids, False)
            if end == 0 and reducer.halo is not None:
                unused.index_fill_(0, reducer.halo.sent.long(), False)
            return unused[: reducer.nodes] if unused[: reducer.nodes].any() else None

        return reducer._remember(("unused", end), build)

    def _maxk(
        self, kept: Any, reduce: str, weight: Tensor | None = None, weighted: bool = False, recipe: Recipe | None = None
    ) -> Tensor:
        split = self.reducer.split(reduce, kept.dtype, weight, weighted, recipe)
        return self.reducer.reduce(split, kept, reduce, self.choice, self.layer._gather)


def _aggregates_first(x: Tensor, weight: Tensor) -> bool:
    """Whether x is the narrower side. Features without a gradient need no exchange backwards, which decides a draw."""
    width_out, width_in = weight.shape
    return x.layout == torch.strided and (width_in < width_out or (width_in == width_out and not x.requires_grad))


def _peeled(network: Any) -> tuple[Any, Any]:
    """(the linear map that GIN's network begins with, the rest of it), or Nones if that cannot be told."""
    from torch_geometric.nn import MLP

    if is_bare(network):
        return network, Identity()
    if type(network) not in (Sequential, MLP) or has_hooks(network):
        return None, None
    if type(network) is Sequential and len(network) and is_bare(network[0]):
        return network[0], network[1:]
    if type(network) is MLP and is_bare(network.lins[0]):
        rest = copy.copy(network)
        vars(rest)[CHILDREN] = {**vars(network)[CHILDREN], "lins": ModuleList([Identity(), *network.lins[1:]])}
        return network.lins[0], rest
    return None, None
