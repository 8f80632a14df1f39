"""The `edge_program` operator. Its gradient is more calls of itself."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import below_autograd, function_mode_count, is_batched
from gcnrt.modes import is_eager, is_transforming
from gcnrt.ops.edge_primitives import Edges
from gcnrt.ops.edges import shaped
from gcnrt.ops.pooling import pool
from gcnrt.ops.primitive import PLAIN_TENSORS, bare_apply
from gcnrt.ops.programs.decomposition import decomposed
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
_FEWEST_STACKED = 4  # For this many sums, a copy costs less than their launches.
_OPERATOR = torch.ops.gcnrt.edge_program.default


def edge_program(program: Program, edges: Edges, types: Tensor | None, *operands: Tensor) -> Sequence[Tensor]:
    """The program's results. `types` are the edges', which the caller has checked, if an operand belongs to types."""
    if is_eager() and all([type(each) in PLAIN_TENSORS and not is_batched(each) for each in operands]):
        return _differentiable(program, edges, types, operands)
    if is_transforming() or any(map(is_batched, operands)):
        return decomposed(program, edges, types, operands)
    return _OPERATOR(*edges[:3], types, list(operands), program.text, *edges.settings)


def _run(program: Program, edges: Edges, types: Tensor | None, operands: Sequence[Tensor]) -> Sequence[Tensor]:
    if function_mode_count():  # `capture` learns of an operand only from a call that torch sees.
        _ = [each.dim() for each in operands]
    if can_generate(edges.edge_index.device) and (results := launch(program, edges, types, operands)) is not None:
        return results
    with torch.no_grad():  # Autograd would refuse a write to a result that is a view.
        return [each.detach() for each in decomposed(program, edges, types, operands)]


def _below_autograd(program: Program, edges: Edges, types: Tensor | None, operands: Sequence[Tensor]) -> Any:
    if is_eager() and all([type(each) in PLAIN_TENSORS for each in operands]):
        return _run(program, edges, types, operands)
    with below_autograd():
        return _OPERATOR(*edges[:3], types, list(operands), program.text, *edges.settings)


def _differentiable(program: Program, edges: Edges, types: Tensor | None, operands: Sequence[Tensor]) -> Any:
    if torch.is_grad_enabled() and any([each.requires_grad for each in operands]):
        return _apply(program, edges, types, *operands)
    return _below_autograd(program, edges, types, operands)


def _fake(program: Program, edges: Edges, types: Tensor | None, operands: Sequence[Tensor]) -> list[Tensor]:
    rows = {"source": edges.sources, "target": edges.targets, "edge": edges.edge_index.shape[1]}
    return [operands[0].new_empty(rows[slot.place], *slot.shape, dtype=slot.dtype) for slot in program.slots]


class EdgeProgram(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, program: Program, edges: Edges, types: Tensor | None, *operands: Tensor) -> Any:
        results = _below_autograd(program, edges, types, operands)
        reads = gradient_of(program, ctx.needs_input_grad[3:], (True,) * len(results)).reads
        saved = [each if key in reads else None for key, each in enumerate((*operands, *results))]
        ctx.save_for_backward(edges.edge_index, types, *saved)
        ctx.program, ctx.edges = program, edges[1:]
        ctx.type_count = next(
            (x.shape[0] for x, s in zip(operands, program.operands, strict=True) if s.place == "type"), 0
        )
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*[y for y, r in zip(results, program.results, strict=True) if r.how in CONSTANTS])
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        edge_index, types, *tensors = ctx.saved_tensors
        tensors += grads
        program, edges = ctx.program, Edges(edge_index, *ctx.edges)
        gradient = gradient_of(program, ctx.needs_input_grad[3:], tuple([each is not None for each in grads]))
        for key, divisor in gradient.divisions:
            tensors[key] = tensors[key] / _aligned(tensors[divisor], tensors[key])
        for each, keys in gradient.passes:
            tensors += edge_program(each, edges, types, *[tensors[key] for key in keys])
        totals: list[Any] = [None] * len(program.operands)
        shared = _over_nodes(program, gradient.pieces, tensors)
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


def _summed(part: Tensor, piece: Piece, slot: Slot, types: Any, type_count: int) -> Tensor:
    """In the operand's shape."""
    if slot.place == "type":
        part = pool(shaped(part, (part.shape[0], piece.shape[0] * piece.shape[1])), types, type_count, "sum")
    rows = () if slot.place == "shared" else part.shape[:1]
    if piece.pending or piece.shape != (slot.heads, slot.width):
        part = part.reshape(part.shape[0], *piece.shape)
        part = (part.sum(piece.pending, keepdim=True) if piece.pending else part).expand(-1, slot.heads, slot.width)
    return shaped(part, (*rows, *slot.shape))


def _taking_schema(function: Any) -> Any:
    def kernel(
        edge_index: Tensor, sources: int, targets: int, types: Any, operands: Any, text: str, *settings: Any
    ) -> Any:
        return list(function(parse(text), Edges(edge_index, sources, targets, settings), types, operands))

    return kernel


_apply = bare_apply(EdgeProgram)
_LIBRARY.impl("edge_program", _taking_schema(_run), "CompositeExplicitAutograd")
_LIBRARY.impl("edge_program", _taking_schema(_differentiable), "Autograd")
torch.library.register_fake(_OPERATOR, _taking_schema(_fake), lib=_LIBRARY)
