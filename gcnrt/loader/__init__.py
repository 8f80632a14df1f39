"""Mini-batches, made where the data lies. The names, arguments and results are PyG's.

Every name that is not defined here is PyG's own.
"""

from gcnrt.passthrough import pass_through, require_pyg

require_pyg("gcnrt.loader")

from gcnrt.loader.data_loader import DataLoader  # noqa: E402
from gcnrt.loader.neighbor_loader import NeighborLoader  # noqa: E402

__all__ = ["DataLoader", "NeighborLoader"]
__getattr__, __dir__ = pass_through(globals())
