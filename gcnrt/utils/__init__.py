"""`torch_geometric.utils` with four faster functions, which trace whole. Every other name is PyG's own."""

from gcnrt.passthrough import pass_through
from gcnrt.utils.dense_batch import to_dense_batch
from gcnrt.utils.negatives import negative_sampling
from gcnrt.utils.reductions import scatter, softmax

__all__ = ["negative_sampling", "scatter", "softmax", "to_dense_batch"]
__getattr__, __dir__ = pass_through(globals())
