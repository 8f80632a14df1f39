"""What the user has fixed: per call, per layer, or for a block of code with `options`."""

import functools
import operator
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gcnrt._native import C

KERNELS = ("auto", *C.kernels)
LOW_PRECISIONS = ("bf16", "fp8", "int8")
PRECISIONS = ("auto", "float32", *LOW_PRECISIONS)


class Choice(NamedTuple):
    """The last arguments of the aggregate operator. "auto" and 0 leave a setting to the analyzer."""

    kernel: str = "auto"
    group_size: int = 0
    threads_per_block: int = 0
    portable: bool = False
    exact: bool = False


class _Options(threading.local):
    def __init__(self) -> None:
        self.choice = Choice()
        self.cache = True
        self.precision: str | None = None  # One of LOW_PRECISIONS, if the user has asked for one.


current = _Options()


@functools.cache
def native_choice(choice: Choice) -> C.Choice:
    return C.Choice(*choice)


def _count(name: str, value: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} is {value!r}, but must be an integer")
    return operator.index(value)


def choose(kernel: str | None = None, group_size: int | None = None, threads_per_block: int | None = None) -> Choice:
    """The current options with these in their place. Raises for a value that can never be right."""
    choice = current.choice
    if kernel is not None and kernel != "auto":
        if kernel not in KERNELS:
            raise ValueError(f"kernel is {kernel!r}, but must be one of {', '.join(KERNELS)}")
        choice = Choice(kernel, *choice[1:])
    if group_size is not None:
        if not 1 <= _count("group_size", group_size) <= 1 << 30:
            raise ValueError(f"group_size is {group_size}, but must be from 1 to {1 << 30}")
        choice = Choice(choice.kernel, int(group_size), *choice[2:])
    if threads_per_block is not None:
        if not 32 <= _count("threads_per_block", threads_per_block) <= 1024 or threads_per_block % 32:
            raise ValueError(f"threads_per_block is {threads_per_block}, but must be a multiple of 32 from 32 to 1024")
        choice = Choice(*choice[:2], int(threads_per_block), *choice[3:])
    return choice


@contextmanager
def options(
    *,
    kernel: str | None = None,
    group_size: int | None = None,
    threads_per_block: int | None = None,
    precision: str | None = None,
    cache: bool | None = None,
    portable: bool | None = None,
) -> Iterator[None]:
    """Sets defaults for this thread's calls in a `with` block, and for their backward passes.

    What a call or a layer sets itself comes first. None keeps the enclosing block's value.

    Args:
        kernel: "auto", "sag", "sag_push", "spmm", "spmm_tc" or "cusparse". A forced kernel runs or raises, in every
            call that has a choice of kernels.
        group_size: the most neighbours that are summed as one group.
        threads_per_block: a multiple of 32 up to 1024. The CPU ignores it.
        precision: "auto" lets aggregation use TF32 when torch's flag allows it; "float32" never does.
            With "bf16", "fp8" or "int8", sums and means gather rows of that type and add them in float32, and a
            layer's GEMM emits such rows. See docs/precision.md.
        cache: False builds the graph of a raw `edge_index` on every call.
        portable: True uses no instruction that needs a Hopper GPU where there is a form without it.

    Example:
        >>> with gcnrt.options(kernel="sag", group_size=32):
        ...     out = model(x, edge_index)
    """
    if precision is not None and precision not in PRECISIONS:
        raise ValueError(f"precision is {precision!r}, but must be one of {', '.join(PRECISIONS)}")
    before = current.choice, current.cache, current.precision
    choice = choose(kernel, group_size, threads_per_block)
    current.choice = choice._replace(
        kernel=choice.kernel if kernel is None else kernel,
        portable=choice.portable if portable is None else bool(portable),
        exact=choice.exact if precision is None else precision == "float32",
    )
    current.cache = current.cache if cache is None else bool(cache)
    if precision is not None:
        current.precision = precision if precision in LOW_PRECISIONS else None
    try:
        yield
    finally:
        current.choice, current.cache, current.precision = before
