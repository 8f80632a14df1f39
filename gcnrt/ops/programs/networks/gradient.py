"""A network's gradient is one more network, which recomputes the tile, and a GEMM over the edges for each weight."""

from collections.abc import Iterator

from gcnrt.ops.primitive import wide
from gcnrt.ops.programs.program import Program, Result, write
from gcnrt.ops.programs.terms import Term, load

_ENDS = ("target", "source")
Parts = list[tuple[int, tuple[int, ...], tuple[int, int]]]


def passes_for(
    program: Program, grads: dict[int, Term], first_key: int
) -> tuple[list[tuple[Program, list[int]]], Parts]:
    """The passes that write these gradients of operands. Each part has its operand, its keys and its shape.

    A matrix's parts have two keys, of the factors of an outer product. A sum onto the other end than the pass's own
    goes through the edges, which costs less than the GEMMs would again.
    """
    slots, keys = program.operands, dict[Result, int]()
    sizes = {end: sum(slots[at].bytes for at in grads if slots[at].place == end) for end in _ENDS}
    rows, other_rows = ("edge", "") if program.rows == "edge" else sorted(_ENDS, key=lambda end: -sizes[end])

    def key_of(result: Result) -> int:
        (x,) = result.terms
        is_ready = result.how == "edge" and x.op == "load" and x.detail[1] == result.slot(rows)
        return x.detail[0] if is_ready else keys.setdefault(result, first_key + len(keys))

    parts: Parts = []
    for at, grad in grads.items():
        place, dtype = slots[at].place, slots[at].dtype
        if slots[at].heads > 1:
            for product in _products(grad):
                factors = tuple(key_of(Result("edge", (x,), dtype)) for x in product.args)
                parts.append((at, factors, (product.heads, product.width)))
        else:
            how = "overall" if place == "shared" else "sum" if place == rows != "edge" else "edge"
            result = Result(how, (grad,), wide(dtype) if place == "type" else dtype)
            parts.append((at, (key_of(result),), (1, grad.width)))
    passes, sums = [write(rows, keys)] if keys else [], dict[Result, int]()
    for index, (at, (key, *_), shape) in enumerate(parts):
        if slots[at].place == other_rows:
            stored = load(key, slots[at]._replace(place="edge", width=shape[1]))
            key = sums.setdefault(Result("sum", (stored,), slots[at].dtype), first_key + len(keys) + len(sums))
            parts[index] = at, (key,), shape
    return passes + ([write(other_rows, sums)] if sums else []), parts


def _products(total: Term) -> Iterator[Term]:
    yield from [total] if total.op == "outer" else (each for arg in total.args for each in _products(arg))
