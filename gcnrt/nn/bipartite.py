"""The layers that take the features of sources and of targets as a pair."""

from typing import Any

from torch import Tensor

from gcnrt.graph import Graph
from gcnrt.nn import fallback
from gcnrt.nn.edges import REVERSED, is_matrix, read_edges, refuse_reversal
from gcnrt.nn.layer import Layer
from gcnrt.nn.matrices import pattern_of
from gcnrt.nn.pyg import EdgeIndex


class BipartiteLayer(Layer):
    def _uses_kernels_on_pair(self, x: Any, edges: Any) -> bool:
        if not isinstance(x, (tuple, list)) or len(x) != 2:
            return self._uses_kernels(x, edges)
        if self.flow == REVERSED:  # Which of the two sends then differs between PyG's own forms of `propagate`.
            return self._yields("it was given a pair of features with the flow reversed")
        return self._uses_kernels(x[0], edges)

    def _read(self, x: Any, edges: Any, weight: Tensor | None, size: Any, weighted: bool) -> tuple[Graph, Tensor, Any]:
        """(the graph, the sources' features, the targets' or None)."""
        senders, root = (x, x) if isinstance(x, Tensor) else x
        if size is None and root is senders and type(edges) is Tensor:
            counts = (senders.shape[-2],) * 2
        else:
            counts = _node_counts(senders, root, edges, size)
        return read_edges(edges, counts, weight, self.flow == REVERSED, weighted), senders, root


class EdgeFeatureLayer(BipartiteLayer):
    """A layer that takes features for its edges, and no weights. A matrix gives it edges, and perhaps features."""

    def _in_edges(self, edges: Any) -> None:
        """`_uses_kernels_with` looks at them."""

    def _uses_kernels_with(self, x: Any, edges: Any, edge_attr: Any) -> bool:
        if not self._uses_kernels_on_pair(x, edges):
            return False
        reason = fallback.in_pattern(edges, edge_attr is not None)
        return reason is None or self._yields(reason)

    def _read_with(self, x: Any, edges: Any, edge_attr: Tensor | None, size: Any) -> tuple[Graph, Tensor, Any, Any]:
        """(the graph, the sources' features, the targets' or None, the edges' or None)."""
        if not is_matrix(edges):
            return *self._read(x, edges, None, size, weighted=False), edge_attr
        refuse_reversal(self.flow == REVERSED)
        senders, root = (x, x) if isinstance(x, Tensor) else x
        graph, values = pattern_of(edges)
        _node_counts(senders, root, graph, None)
        return graph, senders, root, values if edge_attr is None else edge_attr


def check_edge_features(graph: Graph, edge_attr: Tensor, rows_at: int = 0) -> None:
    if edge_attr.dim() == 0 or edge_attr.shape[rows_at] != graph.num_edges:
        raise ValueError(
            f"edge_attr has shape {list(edge_attr.shape)}, but the graph has {graph.num_edges} edges "
            "and needs a row for each"
        )


def _node_counts(senders: Tensor, root: Tensor | None, edges: Any, size: Any) -> tuple[int, int]:
    """(sources, targets). If nothing says how many targets there are, they are as many as the sources."""
    if isinstance(edges, EdgeIndex):
        size = edges.sparse_size()
    elif isinstance(edges, Graph):
        size = edges.num_sources, edges.num_targets
    elif size is None or is_matrix(edges):
        size = None, None
    for side, features, count in (("sources", senders, size[0]), ("targets", root, size[1])):
        if features is not None and count is not None and features.shape[-2] != count:
            raise ValueError(
                f"the features of the {side} have {features.shape[-2]} rows, but `size` or the graph says {count}. "
                "Do they belong together? A Graph made without num_nodes ends at its largest id"
            )
    sources = senders.shape[-2]
    return sources, root.shape[-2] if root is not None else sources if size[1] is None else size[1]
