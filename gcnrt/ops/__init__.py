"""The primitives that layers are written in. The gradient of each is made of the others."""

import torch

from gcnrt.ops.api import aggregate, aggregate_linear, reduce_neighbours
from gcnrt.ops.primitive import Primitive

__all__ = ["aggregate", "aggregate_linear", "reduce_neighbours"]

# torch wants these registered by the very module that csrc/torch/operators.cpp names.
for _rules in Primitive.__subclasses__():
    torch.library.register_fake(_rules.operator, _rules.fake)
