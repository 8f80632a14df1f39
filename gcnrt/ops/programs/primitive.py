"""The `edge_program` operator, and `row_program` for a network without a graph. Their gradients are more calls."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import below_autograd, function_mode_count, is_batched
from gcnrt.choice import current, options
from gcnrt.modes import is_eager, is_transforming
from gcnrt.ops.dense.rules import gemm
from gcnrt.ops.edge_primitives import Edges
from gcnrt.ops.edges import shaped
from gcnrt.ops.pooling import pool
from gcnrt.ops.primitive import PLAIN_TENSORS, bare_apply
from gcnrt.ops.programs.decomposition import Rows, decomposed, shape_of
from gcnrt.ops.programs.derivatives import Piece, gradient_of
from gcnrt.ops.programs.kernels import can_generate, launch
from gcnrt.ops.programs.program import CONSTANTS, Program, parse
from gcnrt.ops.programs.terms import Slot

_LIBRARY = torch.library.Library("gcnrt", "FRAGMENT")
_LIBRARY.define(
    "edge_program(Tensor edge_index, SymInt sources, SymInt targets, Tensor? types, Tensor[] operands, str program, "
    "str kernel, int group_size, int threads_per_block) -> Tensor[]",
    tags=(torch.Tag.pt2_compliant_tag, torch.Tag.cudagraph_unsafe),  # As for every operator that finds a graph.
)
_LIBRARY.define(
    "row_program(SymInt rows, Tensor[] operands, str program) -> Tensor[]", tags=torch.Tag.pt2_compliant_tag
)
_FEWEST_STACKED = 4  # For this many sums, a copy costs less than their launches.
ON_EDGES, ON_ROWS = torch.ops.gcnrt.edge_program.default, torch.ops.gcnrt.row_program.default


def edge_program(program: Program, edges: Rows, types: Tensor | None, *operands: Tensor) -> Sequence[Tensor]:
    """The program's results. `types` are the edges', which the caller has checked, if an operand belongs to types."""
    if is_eager() and all([type(each) in PLAIN_TENSORS and not is_batched(each) for each in operands]):
        return _differentiable(program, edges, types, operands)
    if is_transforming() or any(map(is_batched, operands)):
        return decomposed(program, edges, types, operands)
    return _dispatch(program, edges, types, operands)


def _dispatch(program: Program, edges: Rows, types: Tensor | None, operands: Sequence[Tensor]) -> Sequence[Tensor]:
    if isinstance(edges, Edges):
        return ON_EDGES(*edges[:3], types, list(operands), program.text, *edges.settings)
    return ON_ROWS(edges, list(operands), program.text)


def _run(program: Program, edges: Rows, types: Tensor | None, operands: Sequence[Tensor]) -> Sequence[Tensor]:
    if function_mode_count():  # `capture` learns of an operand only from a call that torch sees.
        _ = [each.dim() for each in operands]
    device = edges.edge_index.device if isinstance(edges, Edges) else operands[0].device
    if can_generate(device) and (results := launch(program, edges, types, operands)) is not None:
        return results
    with torch.no_grad():  # Autograd would refuse a write to a result that is a view.
        return [each.detach() for each in decomposed(program, edges, types, operands)]


def _below_autograd(program: Program, edges: Rows, types: Tensor | None, operands: Sequence[Tensor]) -> Any:
    if is_eager() and all([type(each) in PLAIN_TENSORS for each in operands]):
        return _run(program, edges, types, operands)
    with below_autograd():
        return _dispatch(program, edges, types, operands)


def _differentiable(program: Program, edges: Rows, types: Tensor | None, operands: Sequence[Tensor]) -> Any:
    if torch.is_grad_enabled() and any([each.requires_grad for each in operands]):
        return _apply(program, edges, types, *operands)
    return _below_autograd(program, edges, types, operands)


def _fake(program: Program, edges: Rows, types: Tensor | None, operands: Sequence[Tensor]) -> list[Tensor]:
    return [operands[0].new_empty(shape_of(slot, edges), dtype=slot.dtype) for slot in program.slots]


class EdgeProgram(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, program: Program, edges: Rows, types: Tensor | None, *operands: Tensor) -> Any:
        results = _below_autograd(program, edges, types, operands)
        reads = gradient_of(program, ctx.needs_input_grad[3:], (True,) * len(results)).reads
        saved = [each if key in reads else None for key, each in enumerate((*operands, *results))]
        edge_index, ctx.edges = (edges.edge_index, edges[1:]) if isinstance(edges, Edges) else (None, edges)
        ctx.save_for_backward(edge_index, types, *saved)
        ctx.program, ctx.is_portable = program, current.choice.portable
        ctx.type_count = next(
            (x.shape[0] for x, s in zip(operands, program.operands, strict=True) if s.place == "type"), 0
        )
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*[y for y, r in zip(results, program.results, strict=True) if r.how in CONSTANTS])
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        if ctx.is_portable and not current.choice.portable:  # Autograd has threads of its own.
            with options(portable=True):
                return EdgeProgram.backward(ctx, *grads)
        edge_index, types, *tensors = ctx.saved_tensors
        tensors += grads
        program, edges = ctx.program, ctx.edges if edge_index is None else Edges(edge_index, *ctx.edges)
        gradient = gradient_of(program, ctx.needs_input_grad[3:], tuple([each is not None for each in grads]))
        for key, divisor in gradient.divisions:
            tensors[key] = tensors[key] / _aligned(tensors[divisor], tensors[key])
        for each, keys in gradient.passes:
            tensors += edge_program(each, edges, types, *[tensors[key] for key in keys])
        totals: list[Any] = [None] * len(program.operands)
        shared = (_over_edges if program.is_network else _over_nodes)(program, gradient.pieces, tensors)
        for piece in gradient.pieces:
            part = shared.get(piece, tensors[piece.key])
            part = _summed(part, piece, program.operands[piece.operand], types, ctx.type_count)
            totals[piece.operand] = part if totals[piece.operand] is None else totals[piece.operand] + part
        return None, None, None, *totals


def _aligned(divisor: Tensor, grad: Tensor) -> Tensor:
    """A degree has no dimension for heads."""
    return divisor if divisor.dim() == grad.dim() else divisor.unsqueeze(1)


def _over_nodes(program: Program, pieces: list[Piece], tensors: list[Any]) -> dict[Piece, Tensor]:
    """A shared operand's gradient comes as a partial sum for each node. Their sums have one row."""
    alike: dict[Any, list[Piece]] = {}
    for piece in (each for each in pieces if program.operands[each.operand].place == "shared"):
        alike.setdefault((piece.shape, tensors[piece.key].dtype), []).append(piece)
    sums: dict[Piece, Tensor] = {}
    for group in alike.values():
        parts = [tensors[piece.key] for piece in group]
        if len(parts) >= _FEWEST_STACKED:
            sums.update(zip(group, torch.stack(parts, 1).sum(0, keepdim=True).unbind(1), strict=True))
        else:
            sums.update(zip(group, (part.sum(0, keepdim=True) for part in parts), strict=True))
    return sums


def _over_edges(program: Program, pieces: list[Piece], tensors: list[Any]) -> dict[Piece, Tensor]:
    """The same for a network, which has summed all but its matrices'. Split-K adds those in a fixed order."""

    def total(piece: Piece) -> Tensor:
        if piece.factor is None:
            return tensors[piece.key]
        return gemm(tensors[piece.key].t(), tensors[piece.factor].t(), None, None, "auto", current.choice.portable)

    return {each: total(each).unsqueeze(0) for each in pieces if program.operands[each.operand].place == "shared"}


def _summed(part: Tensor, piece: Piece, slot: Slot, types: Any, type_count: int) -> Tensor:
    """In the operand's shape."""
    if slot.place == "type":
        part = pool(shaped(part, (part.shape[0], piece.shape[0] * piece.shape[1])), types, type_count, "sum")
    rows = () if slot.place == "shared" else part.shape[:1]
    if piece.pending or piece.shape != (slot.heads, slot.width):
        part = part.reshape(part.shape[0], *piece.shape)
        part = (part.sum(piece.pending, keepdim=True) if piece.pending else part).expand(-1, slot.heads, slot.width)
    return shaped(part, (*rows, *slot.shape))


def _register(name: str, read: Callable[..., tuple[Any, ...]]) -> None:
    """`read` gives the functions' arguments for the operator's."""
    _LIBRARY.impl(name, lambda *args: list(_run(*read(*args))), "CompositeExplicitAutograd")
    _LIBRARY.impl(name, lambda *args: list(_differentiable(*read(*args))), "Autograd")
    torch.library.register_fake(f"gcnrt::{name}", lambda *args: _fake(*read(*args)), lib=_LIBRARY)


def _on_edges(
    edge_index: Tensor, sources: int, targets: int, types: Any, operands: Any, text: str, *settings: Any
) -> tuple[Any, ...]:
    if (program := parse(text)).rows == "edge":
        raise ValueError("the program has no graph, so it is for row_program")
    return program, Edges(edge_index, sources, targets, settings), types, operands


def _on_rows(rows: int, operands: Any, text: str) -> tuple[Any, ...]:
    if (program := parse(text)).rows != "edge" or not operands:
        raise ValueError("the program needs a graph or operands that it is not given")
    return program, rows, None, operands


_apply = bare_apply(EdgeProgram)
_register("edge_program", _on_edges)
_register("row_program", _on_rows)
