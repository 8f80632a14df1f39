"""What the layers take from PyG, which may be absent or fail to import."""

from typing import TYPE_CHECKING, Any

from torch import Tensor

from gcnrt.graph import Graph
from gcnrt.passthrough import HAS_PYG, missing_pyg, require_pyg

if HAS_PYG:
    from torch_geometric import EdgeIndex
    from torch_geometric.nn import Linear, MessagePassing
    from torch_geometric.typing import SparseTensor
else:  # Classes of which nothing is an instance.
    EdgeIndex, Linear, MessagePassing, SparseTensor = (type("Absent", (), {}) for _ in range(4))

# What a layer takes as `edge_index`. TorchScript reads the annotation, and knows no Graph.
if TYPE_CHECKING:
    Edges = Tensor | Graph | Any
else:
    Edges = Tensor | SparseTensor

__all__ = ["HAS_PYG", "EdgeIndex", "Edges", "Linear", "MessagePassing", "SparseTensor", "missing_pyg", "require_pyg"]
