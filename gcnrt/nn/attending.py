"""What the attention layers share: running the primitive, and for the two kinds of GAT their loops and their output."""

from typing import Any, ClassVar

import torch
import torch_geometric
from torch import Tensor
from torch_geometric.nn import MessagePassing

from gcnrt._pyg import compute_loop_attr
from gcnrt.choice import choose
from gcnrt.graph import Graph, edge_list, may_have_loops
from gcnrt.nn import fallback
from gcnrt.nn.bipartite import EdgeFeatureLayer, check_edge_features
from gcnrt.nn.edges import REVERSED
from gcnrt.nn.patches import unpatched
from gcnrt.nn.returned_weights import beside_scored_edges
from gcnrt.ops import Operands, Scoring, aggregate, attend, attend_with_weights
from gcnrt.ops.primitive import wide

_FALSE_ASKS_FOR_WEIGHTS = torch_geometric.__version__.startswith("2.7.")


class AttentionLayer(EdgeFeatureLayer):
    _takes_sparse_features = True

    def _fallback_reason(self) -> str | None:
        reason = super()._fallback_reason()
        if reason is None and (reduction := self._reduction()) not in ("sum", "mean"):
            return f"it takes the {reduction} of its messages, and the attention kernels sum them"
        return reason

    def _by_head(self, features: Tensor) -> Tensor:
        return features.unflatten(1, (self.heads, self.out_channels))

    def _project_edges(self, edge_attr: Tensor) -> Tensor:
        """[E, edge_dim], or [E] for one feature, to [E, H, D]."""
        return self._by_head(self.lin_edge(edge_attr.unsqueeze(1) if edge_attr.dim() == 1 else edge_attr))

    def _attend(self, graph: Graph, scoring: Scoring, operands: Operands) -> Tensor:
        """[targets, H, D]."""
        y = attend(graph, operands, scoring, choose(*self._kernel_options))
        return self._reduced(y, graph, scoring)

    def _weigh(self, graph: Graph, scoring: Scoring, operands: Operands) -> tuple[Tensor, Tensor]:
        """(what `_attend` gives but for rounding, the edges' weights after dropout)."""
        y, weights = attend_with_weights(graph, operands, scoring, choose(*self._kernel_options))
        return self._reduced(y, graph, scoring), weights

    def _reduced(self, sums: Tensor, graph: Graph, scoring: Scoring) -> Tensor:
        sums = self._noted(sums)
        if self._reduction() == "sum":
            return sums
        return (sums / _in_degrees(graph, scoring.self_loops).clamp(min=1).view(-1, 1, 1)).to(sums.dtype)

    def _join_heads(self, y: Tensor) -> Tensor:
        return y.flatten(1) if self.concat else y.mean(1)


class LoopingAttentionLayer(AttentionLayer):
    """GATConv and GATv2Conv, which PyG scores in `edge_update`, after replacing the graph's loops."""

    edge_updater: ClassVar[Any]
    _stock_edge_update: ClassVar[Any]
    _overrides_edge_updater: ClassVar[bool]

    def __init_subclass__(cls, replaces: type[Any] | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(replaces=replaces, **kwargs)
        if replaces is not None:
            cls._stock_edge_update = staticmethod(unpatched(replaces.edge_update))
        # As with `propagate`, PyG would put a generated one in place of a user's that is inherited.
        cls._overrides_edge_updater = not fallback.is_stock(cls.edge_updater, "edge_updater")
        cls.edge_updater = cls.edge_updater if cls._overrides_edge_updater else MessagePassing.edge_updater

    def _fallback_reason(self) -> str | None:
        return super()._fallback_reason() or fallback.in_edge_update(self)

    def _scoring(self, score: str) -> Scoring:
        state = self.__dict__
        dropout = state["dropout"] if state["training"] else 0.0
        return Scoring(score, 1.0, state["negative_slope"], dropout, state["add_self_loops"])

    def _with_loops(self, graph: Graph, edge_attr: Tensor) -> Tensor:
        """The edges' features, and after them those that `fill_value` gives the added loops."""
        check_edge_features(graph, edge_attr)
        if not self.add_self_loops:
            return edge_attr
        loops, (sources, targets) = min(graph.num_sources, graph.num_targets), edge_list(graph)
        if may_have_loops(graph):  # PyG drops these, so a NaN among their features reaches no gradient.
            edge_attr = edge_attr.masked_fill((sources == targets).view(-1, *[1] * (edge_attr.dim() - 1)), 0)
        if not isinstance(self.fill_value, str):
            return torch.cat([edge_attr, compute_loop_attr(edge_list(graph), edge_attr, loops, False, self.fill_value)])
        # PyG reduces by row 1 of `edge_index` whatever the flow. Edges that do not count go to a spare last row, and
        # so do the bad indices of a traced graph, which has yet to be checked.
        nodes = sources if self.flow == REVERSED else targets
        rows = torch.where((sources != targets) & (nodes >= 0), nodes, loops).long().clamp(max=loops)
        widened = edge_attr.to(wide(edge_attr.dtype))
        filled = compute_loop_attr(rows.expand(2, -1), widened, loops + 1, False, self.fill_value)
        return torch.cat([edge_attr, filled[:-1].to(edge_attr.dtype)])

    def _output(
        self, graph: Graph, edges: Any, scoring: Scoring, operands: Operands, residual: Tensor | None, weighs: bool
    ) -> Any:
        """Asking for the weights changes no bit of the result, unless the two must share a draw of dropout."""
        if not weighs:
            return self._finish(self._attend(graph, scoring, operands), residual)
        y, weights = self._weigh(graph, scoring, operands)
        y = y if scoring.dropout > 0 else self._attend(graph, scoring, operands)
        return self._finish(y, residual), beside_scored_edges(edges, graph, weights, scoring.self_loops)

    def _finish(self, y: Tensor, residual: Tensor | None) -> Tensor:
        y = self._join_heads(y)
        y = y if residual is None else y + residual
        return y if self.bias is None else y + self.bias


def asks_for_weights(return_attention_weights: bool | None) -> bool:
    """As the installed PyG's GATConv and GATv2Conv read this argument."""
    return isinstance(return_attention_weights, bool) if _FALSE_ASKS_FOR_WEIGHTS else bool(return_attention_weights)


def needs_targets(layer: torch.nn.Module, root: Tensor | None) -> Tensor:
    if root is None:
        raise ValueError(f"the targets' features are None, but {type(layer).__name__} scores an edge by both its ends")
    return root


def _in_degrees(graph: Graph, replaces_loops: bool) -> Tensor:
    """[targets], in float32."""
    sources, targets = edge_list(graph)
    if not replaces_loops:
        return aggregate(graph, None, torch.ones_like(sources, dtype=torch.float32))
    has_loop = torch.arange(graph.num_targets, device=graph.device) < graph.num_sources
    return aggregate(graph, None, (sources != targets).float()) + has_loop
