"""What the layers know of a graph that is spread over several processes. `gcnrt.distributed` implements it."""

from typing import Any

from torch import Tensor


class Partitioned:
    """A layer hands such a graph the whole call, which all ranks then make together."""

    def _convolve(self, layer: Any, x: Any, weight: Tensor | None, size: Any, others: dict[str, Any]) -> Tensor:
        """For a LinearLayer."""
        raise NotImplementedError

    def _attend(self, layer: Any, x: Any, edge_attr: Tensor | None, size: Any, weighs: bool) -> Tensor:
        """For GATConv."""
        raise NotImplementedError


def refuse_partitioned(edges: Any) -> None:
    if isinstance(edges, Partitioned):
        raise TypeError(
            "this layer takes no PartitionedGraph; GATConv and the layers that reduce their sources' rows, such as "
            "GCNConv, do. Give a layer that takes a pair of features ((graph.with_halo(x), x), graph.edge_index)"
        )
