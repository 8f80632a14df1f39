"""The relational graph convolution of Schlichtkrull et al."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import FastRGCNConv as PygFastRGCNConv
from torch_geometric.nn import RGCNConv as PygRGCNConv
from torch_geometric.typing import OptTensor

from gcnrt._compat import CHILDREN, is_autocast
from gcnrt._pyg import USES_SEGMENT_MATMUL
from gcnrt.choice import Choice, choose
from gcnrt.graph import Graph, edge_list, is_normalized
from gcnrt.graph.cache import graph_and_stamp
from gcnrt.graph.relations import Relations, relations_of
from gcnrt.modes import is_eager
from gcnrt.nn import fallback
from gcnrt.nn.edges import REVERSED, is_matrix, read_edges
from gcnrt.nn.featureless import look_up, look_up_in_bases, renamed
from gcnrt.nn.layer import LAST_CALL, Layer
from gcnrt.nn.linear_maps import Modules, unshared
from gcnrt.nn.pyg import Edges
from gcnrt.ops.primitive import as_type
from gcnrt.ops.rgcn import check_rows, rgcn
from gcnrt.passthrough import pass_through

_IDS = (torch.int64, torch.int32)


def _holds_ids(x: Any) -> bool:
    return x is None or (isinstance(x, Tensor) and x.dtype in _IDS and x.dim() == 1)


class RGCNConv(Layer, PygRGCNConv, replaces=PygRGCNConv):
    """y[t] = x[t] W_root + b + the sum over relations r of aggr(x[s] for each edge of r from s to t) W_r.

    All relations share one launch, which multiplies once for each distinct (node, relation) pair; see
    `gcnrt.explain_typed`. The kernels do "mean", "sum", "max" and "min"; any other `aggr` runs PyG's code. The order of
    the edges does not matter, so `is_sorted` has no effect.

    Args:
        kernel, group_size, threads_per_block: as in `gcnrt.aggregate`. The other arguments are PyG's.

    Example:
        >>> y = gcnrt.nn.RGCNConv(16, 32, num_relations=5)(x, edge_index, edge_type)
    """

    def forward(
        self, x: Tensor | tuple[OptTensor, Tensor] | None, edge_index: Edges, edge_type: OptTensor = None
    ) -> Tensor:
        """[N, in] features, [2, E] edges and their [E] relations to [targets, out].

        `x` may also be [N] ids of rows of the weights, None for all of them in order, or a pair (sources, targets).
        The edges may be a Graph, whose own `edge_type` is then the default.
        """
        if not torch.jit.is_scripting():
            if self._uses_kernels_on(x, edge_index):
                return self._start(self._convolve, x, edge_index, edge_type)
            edge_index, edge_type = _for_pyg(edge_index, edge_type)
        return self._pyg_forward(x, edge_index, edge_type)

    def __prepare_scriptable__(self) -> "RGCNConv":
        """TorchScript needs an attribute that PyG's code makes on its first call."""
        self.__dict__.setdefault(USES_SEGMENT_MATMUL, False)
        return self

    def _uses_kernels_on(self, x: Any, edges: Any) -> bool:
        senders, root = x if isinstance(x, tuple) else (x, x)
        if isinstance(x, tuple) and (root is None or _holds_ids(senders) != _holds_ids(root)):
            return self._yields("its sources and its targets have features of different kinds")
        if isinstance(x, tuple) and self.flow == REVERSED:
            return self._yields("it was given a pair of features with the flow reversed")
        if is_matrix(edges):
            return self._yields("its edges are not a [2, E] tensor or a gcnrt.Graph")
        if not _holds_ids(senders):
            return self._uses_kernels(senders, edges)
        if self.num_blocks is not None:
            return self._yields("it has diagonal blocks, and no features to divide among them")
        reason = fallback.in_torch() or self._fallback_reason() or fallback.in_features(self.weight, -2, False)
        return reason is None or self._yields(reason)

    def _bare_maps(self) -> Modules | None:
        return None if "parametrizations" in self.__dict__[CHILDREN] else ()

    def _convolve(self, x: Any, edges: Any, edge_type: Tensor | None, bare: Modules = ()) -> Tensor:
        senders, root = x if isinstance(x, tuple) else (x, x)
        counts = [self.in_channels_l if each is None else each.shape[0] for each in (senders, root)]
        relations = _read(edges, edge_type, (counts[0], counts[1]), self.flow == REVERSED)
        choice, has_features = choose(*self._kernel_options), not _holds_ids(senders)
        convolve = self._multiply if has_features else self._look_up
        if not is_autocast():
            y = convolve(relations, senders, root, choice)
            return self._as_in_pyg(y, y.dtype)
        kind, dtype = relations.graph.device.type, self.weight.dtype
        lowers = has_features and torch.is_autocast_enabled(kind) and dtype != torch.float64
        with torch.autocast(kind, enabled=False):  # Lowering would save nothing: the result is wide, as in PyG.
            y = convolve(relations, *((senders.to(dtype), root.to(dtype)) if lowers else (senders, root)), choice)
        # A bias widens PyG's terms again, and so on CUDA does a mean's reciprocal.
        stays_low = lowers and self.bias is None and (kind == "cpu" or self._reduction() == "sum")
        return self._as_in_pyg(y, torch.get_autocast_dtype(kind) if stays_low else dtype)

    def _as_in_pyg(self, y: Tensor, terms_type: torch.dtype) -> Tensor:
        """PyG adds the terms to zeros of the default type."""
        return y if y.dtype == torch.float64 else as_type(y, torch.promote_types(y.dtype, torch.get_default_dtype()))

    def _multiply(self, relations: Relations, senders: Tensor, root: Tensor, choice: Choice) -> Tensor:
        weight, root_weight, reduction = self.weight, self.root, (self._reduction(), True, choice)
        if is_eager() and (root_weight is None or root is not senders):
            senders = unshared(senders, None if root_weight is None else root)
        y, decision = rgcn(
            relations, senders, weight, *reduction, self.comp, root_weight if root is senders else None, self.bias
        )
        if decision is not None:
            self.__dict__[LAST_CALL] = decision
        return y if root is senders or root_weight is None else y + root @ root_weight

    def _look_up(self, relations: Relations, senders: Tensor | None, root: Tensor | None, choice: Choice) -> Tensor:
        if senders is not None:
            relations = renamed(relations, senders, self.in_channels_l)
        # PyG adds the relations' rows to zeros of the default type, so 16-bit ones are not rounded again.
        dtype = torch.promote_types(self.weight.dtype, torch.get_default_dtype())
        return self._sum_rows(relations, root, choice, dtype)

    def _sum_rows(self, relations: Relations, root: Tensor | None, choice: Choice, dtype: torch.dtype) -> Tensor:
        weight, root_weight, reduce = as_type(self.weight, dtype), self.root, self._reduction()
        bias = None if self.bias is None else as_type(self.bias, dtype)
        if self.num_bases is None:
            y = self._noted(look_up(relations, weight, bias, reduce, choice))
        else:
            y = self._noted(look_up_in_bases(relations, as_type(self.comp, dtype), weight, bias, reduce, choice))
        if root_weight is None:
            return y
        if root is not None:
            return y + root_weight[root]
        return y + (root_weight if root_weight.shape[0] == y.shape[0] else root_weight[: y.shape[0]])


class FastRGCNConv(RGCNConv, PygFastRGCNConv, replaces=PygFastRGCNConv):
    """`RGCNConv`, at the same speed and in the same memory, with the result types and limits of PyG's FastRGCNConv.

    As in PyG, ids in `x` pick the rows of the root's weight alone: the sources are taken in order.

    Example:
        >>> y = gcnrt.nn.FastRGCNConv(16, 32, num_relations=5)(x, edge_index, edge_type)
    """

    def _fallback_reason(self) -> str | None:
        return super()._fallback_reason() or (
            None if self.aggr in ("add", "sum", "mean") else "its aggr is no sum or mean"
        )

    def _as_in_pyg(self, y: Tensor, terms_type: torch.dtype) -> Tensor:
        return as_type(y, terms_type)

    def _look_up(self, relations: Relations, senders: Tensor | None, root: Tensor | None, choice: Choice) -> Tensor:
        if senders is not None and senders.shape[0] != self.in_channels_l:
            graph, types, count = relations.graph, relations.types, self.in_channels_l
            relations = relations.keep(
                ("sources", count), lambda: Relations(Graph(edge_list(graph), (count, graph.num_targets)), types)
            )
        return self._sum_rows(relations, root, choice, self.weight.dtype)


def _read(edges: Any, edge_type: Tensor | None, counts: tuple[int, int], flip: bool) -> Relations:
    if not isinstance(edges, Graph):
        if edge_type is None:
            raise ValueError("edge_type is None, but must give the relation of each edge of edge_index")
        graph, stamp = graph_and_stamp(edges, counts, edge_type, flip)
        return relations_of(graph, edge_type, stamp)
    if is_normalized(edges):
        raise ValueError("the graph has GCN's normalisation, but RGCNConv has its own; pass it without .gcn_norm()")
    graph = read_edges(edges, counts, None, flip) if flip else edges
    check_rows(counts[0], graph.num_sources)
    check_rows(counts[1], graph.num_targets)
    return relations_of(graph, edges.edge_type if flip and edge_type is None else edge_type)


def _for_pyg(edges: Any, edge_type: Tensor | None) -> tuple[Any, Tensor | None]:
    if not isinstance(edges, Graph):
        return edges, edge_type
    return edges.edges()[0], edges.edge_type if edge_type is None else edge_type


__getattr__, __dir__ = pass_through(globals())
