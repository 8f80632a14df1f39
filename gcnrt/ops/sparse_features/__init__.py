"""MaxK: features of which each node keeps its k largest, and aggregation that moves only those."""

from gcnrt.ops.sparse_features.cbsr import CBSR, maxk
from gcnrt.ops.sparse_features.explaining import explain_maxk

__all__ = ["CBSR", "explain_maxk", "maxk"]
