"""A program as primitives and torch's operations, for the CPU and for torch.func."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import no_autocast
from gcnrt.ops.edge_primitives import At, Edges
from gcnrt.ops.programs.functions import FUNCTIONS
from gcnrt.ops.programs.program import EXTREMES, STORES, Program, Result
from gcnrt.ops.programs.terms import GEMMS, Slot, Term

Rows = Edges | int  # What a program runs over: a graph's edges, or just so many rows.


def count_of(edges: Rows) -> int:
    return edges.edge_index.shape[1] if isinstance(edges, Edges) else edges


def shape_of(slot: Slot, edges: Rows) -> tuple[int, ...]:
    """Of a tensor that does not belong to types."""
    if slot.place in ("edge", "shared"):
        return slot.shape if slot.place == "shared" else (count_of(edges), *slot.shape)
    return getattr(edges, f"{slot.place}s"), *slot.shape


def decomposed(program: Program, edges: Rows, types: Tensor | None, operands: Sequence[Tensor]) -> list[Tensor]:
    _check(program, edges, operands)
    values = _Values(edges, types, operands)
    for each in program.terms:
        values.add(each)
    results = (values.result(each, program.rows).to(each.dtype) for each in program.results)
    return [y.squeeze(-2) if slot.heads == 1 else y for y, slot in zip(results, program.slots, strict=True)]


def _check(program: Program, edges: Rows, operands: Sequence[Tensor]) -> None:
    if len(operands) != len(program.operands):
        raise ValueError(f"the program takes {len(program.operands)} operands, but is given {len(operands)}")
    for at, (x, slot) in enumerate(zip(operands, program.operands, strict=True)):
        shape = (*x.shape[:1], *slot.shape) if slot.place == "type" else shape_of(slot, edges)
        if (x.dtype, x.shape) != (slot.dtype, shape):
            needed = f"the program and the graph need {slot.dtype}{list(shape)}"
            raise ValueError(f"operand {at} is {x.dtype}{list(x.shape)}, but {needed}")


class _Values:
    """Each is [edges or 1, heads, width]."""

    def __init__(self, edges: Any, types: Tensor | None, operands: Sequence[Tensor]) -> None:
        self._edges, self._types, self._operands = edges, types, operands
        self._of: dict[Term, Tensor] = {}

    def add(self, x: Term) -> None:
        args = [self._of[arg] for arg in x.args]
        if x.op == "load":
            value = self._load(x)
        elif x.op == "number":
            value = self._operands[0].new_full((1, 1, 1), float(x.detail[0]), dtype=x.dtype)
        elif x.op in GEMMS:
            value = self._gemm(x, *args)
        elif x.op in ("is_max", "is_min"):  # A kernel may have found the extreme, and rounded otherwise.
            value = self._attains(self._whole(x.args[0]), x.args[1].detail[1].place, x.op[-3:])
        else:
            value = FUNCTIONS[x.op].torch(*args, *([x.detail] if x.detail else []))
        self._of[x] = value

    def _load(self, x: Term) -> Tensor:
        key, slot = x.detail
        tensor = self._operands[key]
        rows = tensor.reshape(1 if slot.place == "shared" else tensor.shape[0], x.heads, x.width).to(x.dtype)
        if slot.place == "type":
            return rows.index_select(0, self._types)  # type: ignore[arg-type]
        return self._spread(rows, slot.place) if slot.place in ("source", "target") else rows

    def _gemm(self, y: Term, x: Tensor, matrix: Tensor) -> Tensor:
        rounded = x.to(y.args[1].detail[1].dtype).to(y.dtype).squeeze(1)
        with no_autocast():
            rows = rounded.expand(-1, matrix.shape[2 if y.op == "linear" else 1])
            return FUNCTIONS[y.op].torch(rows, matrix.squeeze(0)).unsqueeze(1)

    def _whole(self, x: Term) -> Tensor:
        return self._of[x].expand(count_of(self._edges), x.heads, x.width)

    def _spread(self, x: Tensor, rows: str) -> Tensor:
        return self._edges.map("copy", At(x, rows))

    def _reduce(self, x: Tensor, rows: str, how: str = "sum") -> Tensor:
        return self._edges.map("copy", At(x, "edge"), onto=rows, reducer=how)

    def _attains(self, x: Tensor, rows: str, how: str) -> Tensor:
        return x == self._spread(self._reduce(x.detach(), rows, how), rows)

    def _peak(self, logits: Tensor, rows: str) -> Tensor:
        largest = torch.finfo(logits.dtype).max
        return self._reduce(logits.detach(), rows, "max").clamp(-largest, largest)

    def result(self, result: Result, rows: str) -> Tensor:
        how, reduce = result.how, functools.partial(self._reduce, rows=rows)
        if how == "degree":
            like = self._edges.edge_index.new_empty(0, dtype=result.dtype)
            return reduce(self._edges.constant(1, like).tensor).clamp(min=1)
        x, *others = map(self._whole, result.terms)
        if how in STORES:
            return x.clone(memory_format=torch.contiguous_format) if how == "edge" else x.sum(1, keepdim=True)
        if how == "overall":
            return x.sum(0)
        if how == "peak":
            return self._peak(x, rows)
        if how == "weighed":
            return reduce(FUNCTIONS["weigh"].torch(x, self._spread(self._peak(x, rows), rows)) * others[0])
        if how == "deviation":
            x = x - self._spread(self._peak(x, rows), rows)
            return reduce((x - self._spread(reduce(x, how="mean"), rows)).square())
        if how.endswith("_ties"):
            extreme = how.removesuffix("_ties")[-3:]
            ties = reduce(self._attains(x, rows, extreme).to(x.dtype))
            return (ties + (reduce(x.detach(), how=extreme) == 0) if how.startswith("pyg") else ties).clamp(min=1)
        if how in ("max", "min"):  # The primitive has PyG's ties, which are these if no extreme is zero.
            nudge = torch.finfo(x.dtype).tiny
            y = reduce(x.add(x == 0, alpha=nudge), how=how)
            return y.add(y == nudge, alpha=-nudge)
        return reduce(x, how=how[-3:] if how in EXTREMES else "sum" if how == "sum" else "mean")
