"""Sizes that an input's values decide, such as the number of graphs in a batch.

A size that a graph reads from a tensor is unknown while it is traced, so any comparison with it breaks the trace, and
the read stalls the GPU in the middle of the model. Where the tensor is an input, the size is read before the graph runs
instead, and is an input too.
"""

from collections.abc import Callable

from torch import Tensor

from gcnrt._compat import assume, version_or_none
from gcnrt.compiler.log import running


def largest_id(ids: Tensor) -> int:
    """What `int(ids.max())` becomes."""
    return int(ids.max())


def true_count(mask: Tensor) -> int:
    return int(mask.sum())


def selected(x: Tensor, mask: Tensor, count: int, dim: int) -> Tensor:
    """What `x[mask]` becomes, or `x[:, mask]`, given the `true_count`."""
    assume(count >= 0)
    return x.index_select(dim, mask.nonzero_static(size=count).squeeze(1))


def once(measure: Callable[[Tensor], int]) -> Callable[[Tensor], int]:
    """Guards ask several times, just before the graph does."""

    def read(ids: Tensor) -> int:
        if running.log is None:
            return measure(ids)
        key, known = (measure, id(ids), version_or_none(ids)), running.measured
        if key not in known:
            known[key] = measure(ids), ids  # The tensor is kept so that no other takes its id.
        return known[key][0]

    return read
