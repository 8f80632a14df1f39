"""`torch_geometric.nn.pool`, with faster global pools."""

from gcnrt.nn.pool.glob import global_add_pool, global_max_pool, global_mean_pool
from gcnrt.passthrough import pass_through

__all__ = ["global_add_pool", "global_max_pool", "global_mean_pool"]
__getattr__, __dir__ = pass_through(globals())
