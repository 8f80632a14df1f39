"""`torch_geometric.nn.pool`, with faster global pools, and geometry that needs no pyg-lib."""

from gcnrt.nn.pool.clusters import fps, graclus, voxel_grid
from gcnrt.nn.pool.glob import global_add_pool, global_max_pool, global_mean_pool
from gcnrt.nn.pool.neighbours import knn, knn_graph, nearest, radius, radius_graph
from gcnrt.passthrough import pass_through

__all__ = [
    "fps",
    "global_add_pool",
    "global_max_pool",
    "global_mean_pool",
    "graclus",
    "knn",
    "knn_graph",
    "nearest",
    "radius",
    "radius_graph",
    "voxel_grid",
]
__getattr__, __dir__ = pass_through(globals())
