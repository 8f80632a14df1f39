"""The real values of a padded tensor fill its leading corner."""

from collections.abc import Sequence

from torch import Tensor


def corner(buffer: Tensor, shape: Sequence[int]) -> Tensor:
    return buffer if buffer.shape == shape else buffer.as_strided(shape, buffer.stride())
