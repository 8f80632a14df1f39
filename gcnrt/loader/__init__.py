"""Mini-batches, made where the data lies. The names, arguments and results are PyG's.

Every name that is not defined here is PyG's own.
"""

from gcnrt.passthrough import pass_through, require_pyg

require_pyg("gcnrt.loader")

from gcnrt.loader.cluster import ClusterData, ClusterLoader  # noqa: E402
from gcnrt.loader.data_loader import DataLoader  # noqa: E402
from gcnrt.loader.graph_saint import (  # noqa: E402
    GraphSAINTEdgeSampler,
    GraphSAINTNodeSampler,
    GraphSAINTRandomWalkSampler,
    GraphSAINTSampler,
)
from gcnrt.loader.link_neighbor_loader import LinkLoader, LinkNeighborLoader  # noqa: E402
from gcnrt.loader.neighbor_loader import NeighborLoader, NodeLoader  # noqa: E402
from gcnrt.loader.shadow import ShaDowKHopSampler  # noqa: E402

__all__ = [
    "ClusterData",
    "ClusterLoader",
    "DataLoader",
    "GraphSAINTEdgeSampler",
    "GraphSAINTNodeSampler",
    "GraphSAINTRandomWalkSampler",
    "GraphSAINTSampler",
    "LinkLoader",
    "LinkNeighborLoader",
    "NeighborLoader",
    "NodeLoader",
    "ShaDowKHopSampler",
]
__getattr__, __dir__ = pass_through(globals())
