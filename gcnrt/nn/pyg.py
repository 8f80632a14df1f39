"""What the layers take from PyG, which may not be installed."""

from typing import TYPE_CHECKING, Any

from torch import Tensor

from gcnrt.graph import Graph

try:
    from torch_geometric import EdgeIndex
    from torch_geometric.nn import Linear, MessagePassing
    from torch_geometric.typing import SparseTensor

    HAS_PYG = True
except ModuleNotFoundError as error:
    if (error.name or "").partition(".")[0] != "torch_geometric":
        raise
    HAS_PYG = False
    # Classes of which nothing is an instance.
    EdgeIndex, Linear, MessagePassing, SparseTensor = (type("Absent", (), {}) for _ in range(4))

# What a layer takes as `edge_index`. TorchScript reads the annotation, and knows no Graph.
if TYPE_CHECKING:
    Edges = Tensor | Graph | Any
else:
    Edges = Tensor | SparseTensor

__all__ = ["HAS_PYG", "EdgeIndex", "Edges", "Linear", "MessagePassing", "SparseTensor", "missing_pyg"]


def missing_pyg(what: str) -> ImportError:
    return ImportError(
        f"{what} needs PyG, which is not installed; of gcnrt's layers only GCNConv works without it. "
        "Install it with: pip install torch_geometric"
    )
