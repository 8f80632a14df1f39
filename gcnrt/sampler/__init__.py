"""What draws a loader's nodes and edges, on the device that holds the graph.

Every name that is not defined here is PyG's own.
"""

from gcnrt.passthrough import pass_through, require_pyg

require_pyg("gcnrt.sampler")

from gcnrt.sampler.neighbor_sampler import NeighborSampler  # noqa: E402

__all__ = ["NeighborSampler"]
__getattr__, __dir__ = pass_through(globals())
