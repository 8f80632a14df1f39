"""What the compiler knows of a graph that may be replayed."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from torch import Tensor

from gcnrt import _dynamo
from gcnrt.graph.identity import stamps_of

Sizes = tuple[int, ...]  # The value of each of a graph's symbols.
Expression = Any  # An int, or one of SymPy's in those symbols.

# Of memory that an operation writes, on average. Beyond them, the GPU takes longer than the host does to launch it.
# With fixed sizes the gaps between kernels are still worth closing, and padding adds work. The zoo's models set both.
MOST_BYTES, MOST_PADDED_BYTES = 512 << 20, 96 << 20
SHARES_MEMORY = "a result shares memory with an input or another result, which a copy would not"
_KERNEL_BYTES = 2 << 20  # What could be written in the time that the shortest kernel takes.


class Verdict(NamedTuple):
    """On the forward and backward operators. The graph returns it as an int, so that Inductor's cache holds it too."""

    fallback_reason: str | None = None
    refusals: Sequence[tuple[int, str]] = ()  # A symbol that cannot be padded, and the operator that is in the way.
    checks_late: bool = False  # Whether a kernel may meet a bad index, and set the flag for it.

    def encoded(self) -> int:
        return int.from_bytes(json.dumps(self).encode())

    @staticmethod
    def decoded(number: int) -> "Verdict":
        return Verdict(*json.loads(number.to_bytes((number.bit_length() + 7) // 8)))


class EdgeList(NamedTuple):
    """One of the graph's Graphs."""

    counts: tuple[Expression, Expression, Expression]  # Its sources, targets and edges.
    flip: bool
    wraps: tuple[bool, bool]


@dataclass
class Plan:
    """The compiled graph takes its arguments, its edge lists and the slack, and returns its results and a Verdict."""

    compiled: Callable[..., Sequence[Any]]
    no_slack: Tensor
    symbols: list[Expression]
    names: list[str]  # Of the symbols, for people.
    sizes_of: Callable[[Sequence[Any]], Sizes]
    paddable: set[int]  # Places among the symbols.
    guards: list[Expression]  # What the compiled code takes for granted.
    equals: dict[int, Expression]  # The symbols that compiling has shown to follow from others.
    inputs: list[Any]  # (shape, strides) for a tensor, and otherwise the value.
    results: list[Any]  # The shape of a tensor, and otherwise the value.
    written: list[int]  # Places among the inputs.
    edge_lists: list[EdgeList]
    edge_inputs: list[int]  # The tensors that they are made of.
    look_up: Callable[..., Sequence[Tensor]]  # The edge lists, from the cache of Graphs.
    make_edges: Callable[[Sequence[Any], Sizes, Tensor], Sequence[Tensor]]  # Unchecked, from padded arguments.
    operations: int
    written_bytes: Expression
    tensors: list[int] = field(init=False)  # Places among the inputs.

    def __post_init__(self) -> None:
        self.tensors = [at for at, each in enumerate(self.inputs) if isinstance(each, tuple)]

    @cached_property
    def inputs_at(self) -> Callable[..., Any]:
        return _dynamo.formula(self.symbols, self.inputs)

    @cached_property
    def results_at(self) -> Callable[..., Any]:
        return _dynamo.formula(self.symbols, self.results)

    @cached_property
    def counts_at(self) -> Callable[..., Any]:
        return _dynamo.formula(self.symbols, [each.counts for each in self.edge_lists])

    @cached_property
    def guards_at(self) -> Callable[..., Any]:
        return _dynamo.formula(self.symbols, self.guards)

    @cached_property
    def work_at(self) -> Callable[..., Any]:
        """It stands for the GPU's time."""
        return _dynamo.formula(self.symbols, self.written_bytes + self.operations * _KERNEL_BYTES)

    def stamps_of(self, args: Sequence[Any]) -> list[int]:
        """Of all that its edges are made of, for one wait."""
        return [*stamps_of([args[at] for at in self.edge_inputs])] if self.edge_inputs else []

    def is_host_bound(self, sizes: Sizes, is_padded: bool) -> bool:
        return self.work_at(*sizes) <= self.operations * (MOST_PADDED_BYTES if is_padded else MOST_BYTES)

    def places_in(self, *expressions: Expression) -> set[int]:
        used = set().union(*(getattr(each, "free_symbols", ()) for each in expressions))
        return {at for at, symbol in enumerate(self.symbols) if symbol in used}
