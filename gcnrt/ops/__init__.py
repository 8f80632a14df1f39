"""The primitives that layers are written in. The gradient of each is made of the others."""

from gcnrt.ops.api import aggregate, aggregate_linear, reduce_neighbours

__all__ = ["aggregate", "aggregate_linear", "reduce_neighbours"]
