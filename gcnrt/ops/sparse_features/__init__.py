"""MaxK: features of which each node keeps its k largest, and aggregation that moves only those."""

import torch

from gcnrt.ops.sparse_features import selection, spgemm
from gcnrt.ops.sparse_features.cbsr import CBSR, maxk
from gcnrt.ops.sparse_features.explaining import explain_maxk

__all__ = ["CBSR", "explain_maxk", "maxk"]

# torch wants these registered by the very module that csrc/torch/maxk.cpp names.
for _rules in (selection.Select, selection.Expand, selection.Sample, spgemm.SparseAggregate):
    torch.library.register_fake(_rules.operator, _rules.fake)
