"""The primitives that layers are written in. The gradient of each is made of the others."""

from gcnrt.ops import pooling, programs, rgcn_operator  # noqa: F401 (importing them registers their rules)
from gcnrt.ops.aggregation import aggregate
from gcnrt.ops.attention import attend, attend_with_weights, attention
from gcnrt.ops.attention_primitive import Operands, Scoring
from gcnrt.ops.conv import conv
from gcnrt.ops.edge_primitives import At
from gcnrt.ops.edges import edge_map, edge_op, edge_softmax
from gcnrt.ops.gat import gat, score_heads
from gcnrt.ops.pair_scores import edge_dot
from gcnrt.ops.propagation import Propagation
from gcnrt.ops.rgcn import project_pairs

__all__ = [
    "At",
    "Operands",
    "Propagation",
    "Scoring",
    "aggregate",
    "attend",
    "attend_with_weights",
    "attention",
    "conv",
    "edge_dot",
    "edge_map",
    "edge_op",
    "edge_softmax",
    "gat",
    "project_pairs",
    "score_heads",
]
