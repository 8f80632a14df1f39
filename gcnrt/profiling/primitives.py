"""Reads the range that the extension puts around each primitive, and works out the bytes that it moves.

A range is named "gcnrt::PRIMITIVE kernel=KERNEL key=number ...". A pass over a graph has `rows`, the nodes that it
traverses, and `columns`, those at the other end of its `edges`.
"""

from collections.abc import Callable
from typing import NamedTuple

INDEX_BYTES = SCALE_BYTES = 4
MOST_WIDTH_OF_BYTE_INDICES = 256  # Of MaxK's columns. Beyond it they take two bytes.

Facts = dict[str, int]
Traffic = tuple[int, int | None]  # As `least` and `gathered` below.


class Call(NamedTuple):
    primitive: str
    kernel: str
    width: int  # Of all heads together.
    heads: int
    k: int | None  # MaxK's.
    edges: int | None
    is_transposed: bool
    least: int  # The bytes that any kernel must move: each operand, the result and the graph, once.
    gathered: int | None  # The bytes of the rows that edges load.


def read_call(name: str) -> Call | None:
    """None for the range of a primitive that is not known here."""
    head, *words = name.split()
    if (primitive := head.removeprefix("gcnrt::")) not in _TRAFFIC:
        return None
    given = dict(word.split("=") for word in words)
    kernel, facts = given.pop("kernel"), {key: int(value) for key, value in given.items()}
    heads, is_transposed = facts.get("heads", 1), bool(facts.get("transposed"))
    width = facts["width"] if "width" in facts else heads * facts["out"]
    traffic = _TRAFFIC[primitive](kernel, facts)
    return Call(primitive, kernel, width, heads, facts.get("k"), facts.get("edges"), is_transposed, *traffic)


def _row(facts: Facts) -> int:
    return facts["width"] * facts["element_bytes"]


def _kept_row(facts: Facts) -> int:
    return facts["k"] * (facts["element_bytes"] + (1 if facts["width"] <= MOST_WIDTH_OF_BYTE_INDICES else 2))


def _csr(facts: Facts) -> int:
    return (facts["rows"] + facts["edges"]) * INDEX_BYTES


def _edge_pass(facts: Facts, own: int, far: int) -> Traffic:
    """A pass with `own` bytes for each node that it traverses, and `far` for each at the other end."""
    return facts["rows"] * own + facts["columns"] * far + _csr(facts), facts["edges"] * far


def _aggregate(kernel: str, facts: Facts) -> Traffic:
    """Low-precision rows have `x_bytes` an element, and 8-bit ones a scale too."""
    size = facts.get("x_bytes")
    return _edge_pass(facts, _row(facts), facts["width"] * size + SCALE_BYTES * (size == 1) if size else _row(facts))


def _attention(additive: int, otherwise: int) -> Callable[[str, Facts], Traffic]:
    """The arguments count a traversed node's operands and results. An additive score's queries and keys are no rows."""

    def traffic(kernel: str, facts: Facts) -> Traffic:
        own = additive if facts["gathered"] == 1 else otherwise
        return _edge_pass(facts, own * _row(facts), facts["gathered"] * _row(facts))

    return traffic


def _tensors(facts: Facts) -> int:
    """An operation on edges may have operands at any place. If the range does not say, one row a node is certain."""
    return facts.get("tensor_bytes", facts["rows"] * _row(facts))


def _edge_op(kernel: str, facts: Facts) -> Traffic:
    least = _tensors(facts) + 2 * facts["edges"] * INDEX_BYTES
    return least, facts["edges"] * facts["gathered"] * _row(facts)


def _edge_reduction(kernel: str, facts: Facts) -> Traffic:
    return _tensors(facts) + _csr(facts), facts["edges"] * facts["gathered"] * _row(facts)


def _edge_softmax(kernel: str, facts: Facts) -> Traffic:
    return 2 * facts["edges"] * _row(facts) + _csr(facts), facts["edges"] * _row(facts)


def _linear(kernel: str, facts: Facts) -> Traffic:
    return (facts["rows"] * (facts["in"] + facts["out"]) + facts["in"] * facts["out"]) * facts["element_bytes"], None


def _typed_linear(kernel: str, facts: Facts) -> Traffic:
    values = facts["rows"] * (facts["in"] + facts["out"]) + facts["types"] * facts["in"] * facts["out"]
    return facts["heads"] * values * facts["element_bytes"], None


def _maxk(kernel: str, facts: Facts) -> Traffic:
    """Sampling reads only the kept columns of a dense row."""
    dense = facts["k"] * facts["element_bytes"] if kernel == "sample" else _row(facts)
    return facts["rows"] * (dense + _kept_row(facts)), None


def _maxk_aggregate(kernel: str, facts: Facts) -> Traffic:
    """The sources' rows are sparse, and the backward pass traverses the sources."""
    dense, kept = _row(facts), _kept_row(facts)
    least, _ = _edge_pass(facts, kept, dense) if facts["transposed"] else _edge_pass(facts, dense, kept)
    return least, facts["edges"] * (dense if kernel == "dense" else kept)


_TRAFFIC: dict[str, Callable[[str, Facts], Traffic]] = {
    "aggregate": _aggregate,
    "attention": _attention(1, 2),  # The result, and the query.
    "attention_by_target": _attention(1, 3),  # The result's gradient, and the query with its gradient.
    "attention_by_source": _attention(2, 4),  # The value with its gradient, and the key with its own.
    "edge_op": _edge_op,
    "edge_reduction": _edge_reduction,
    "edge_softmax": _edge_softmax,
    "linear": _linear,
    "typed_linear": _typed_linear,
    "maxk": _maxk,
    "maxk_aggregate": _maxk_aggregate,
}
