"""The layers that take features of sources and targets as a pair."""

from typing import Any

from torch import Tensor

from gcnrt.graph import Graph
from gcnrt.nn.edges import REVERSED, node_counts, read_edges
from gcnrt.nn.layer import Layer


class BipartiteLayer(Layer):
    def _senders(self, x: Any) -> Any:
        """The features that become messages. With the flow reversed they are the second of a pair, as in PyG."""
        if not isinstance(x, (tuple, list)) or len(x) != 2:
            return x
        return x[1] if self.flow == REVERSED else x[0]

    def _graph(self, x: Any, edges: Any, weight: Tensor | None, size: Any, weighted: bool) -> Graph:
        flip = self.flow == REVERSED
        if size is None and type(edges) is Tensor and isinstance(x, Tensor):
            nodes = x.shape[-2]
            return read_edges(edges, (nodes, nodes), weight, flip, weighted)
        counts = node_counts((x, x) if isinstance(x, Tensor) else x, edges, size, flip)
        return read_edges(edges, counts, weight, flip, weighted)
