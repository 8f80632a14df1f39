"""A whole step for `capture`: its forward pass, its backward pass and its optimiser, padded by the compiler's pass.

The step's Python runs once on fake tensors, whose sizes are symbols. Neither Dynamo nor Inductor takes part, so that
takes a second or two, and the kernels stay those of torch and gcnrt.
"""

from gcnrt.compiler.steps.lowering import PaddedStep
from gcnrt.compiler.steps.tracer import Tracer
from gcnrt.compiler.steps.values import Unpaddable

__all__ = ["PaddedStep", "Tracer", "Unpaddable"]
