"""The `edge_map` and `edge_softmax` operators. Every derivative of an edge_map is another one."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from gcnrt.choice import Choice
from gcnrt.graph import edge_list
from gcnrt.graph.graph import Graph
from gcnrt.ops.primitive import Primitive, register, save, wide

_GATES = ("if_sum_positive", "if_equal")
_PLACES = {"s": "source", "t": "target", "e": "edge"}


class At(NamedTuple):
    """A tensor with a row for each "source", "target" or "edge"."""

    tensor: Tensor
    place: str


class Edges(NamedTuple):
    """A graph as the operators take it. Operands are [rows, heads or 1, width or 1]."""

    edge_index: Tensor
    sources: int
    targets: int
    settings: tuple[Any, ...]  # The kernel, the group size and the threads in a block.

    @staticmethod
    def of(graph: Graph, choice: Choice) -> "Edges":
        return Edges(edge_list(graph), graph.num_sources, graph.num_targets, choice[:3])

    def map(self, op: str, *operands: At, onto: str = "edge", reducer: str = "sum", contract: bool = False) -> Tensor:
        """op(*operands) at each edge, summed across each head's columns if `contract`, and reduced `onto` nodes."""
        if onto != "edge" and (contract or op in _GATES):
            return self.map("copy", At(self.map(op, *operands, contract=contract), "edge"), onto=onto, reducer=reducer)
        tensors = [operand.tensor for operand in operands] + [None] * (3 - len(operands))
        places = "".join([operand.place[0] for operand in operands]) + onto[0]
        graph = self.edge_index, self.sources, self.targets
        return _edge_map(*graph, *tensors, op, places, reducer, contract, *self.settings)

    def softmax(self, logits: Tensor, by: str) -> Tensor:
        """Of [edges, width] logits."""
        return _edge_softmax(self.edge_index, self.sources, self.targets, logits, by == "source", *self.settings)

    def constant(self, value: float, like: Tensor) -> At:
        return At(like.new_full((1, 1, 1), value).expand(self.edge_index.shape[1], 1, 1), "edge")


def _extent(operands: Any, dimension: int) -> int:
    sizes = [operand.shape[dimension] for operand in operands]
    return next((size for size in sizes if size != 1), 1)


class _Call(NamedTuple):
    """An edge_map that has run."""

    edges: Edges
    operands: list[At]
    op: str
    onto: str
    reducer: str
    contract: bool
    result: Any  # Kept for an extreme.

    @staticmethod
    def restore(ctx: Any, saved: Any) -> "_Call":
        edge_index, result, *tensors = saved
        sources, targets, op, places, reducer, contract, *settings = ctx.constants
        operands = [At(tensor, _PLACES[letter]) for tensor, letter in zip(tensors, places[:-1], strict=False)]
        edges = Edges(edge_index, sources, targets, tuple(settings))
        return _Call(edges, operands, op, _PLACES[places[-1]], reducer, contract, result)

    def again(self, op: str, *operands: At) -> Tensor:
        return self.edges.map(op, *operands, onto=self.onto, reducer=self.reducer, contract=self.contract)

    def among_winners(self, values: At) -> Tensor:
        """For each edge, the values where it attained its extreme."""
        messages = At(self.operands[0].tensor.detach(), self.operands[0].place)
        return self.edges.map("if_equal", messages, At(self.result.detach(), self.onto), values)

    def shared_by_ties(self, values: Tensor) -> Tensor:
        """As in `ties.Winners`: counted in small units, and an extreme of zero also ties with PyG's initial zero."""
        hits = At(self.among_winners(self.edges.constant(1 / 1024, values)), "edge")
        count = self.edges.map("copy", hits, onto=self.onto).to(wide(values.dtype)) * 1024
        return (values / (count + (self.result == 0)).clamp(min=1)).to(values.dtype)

    def averaged(self, values: Tensor) -> Tensor:
        ones = self.edges.constant(1, values.new_empty(0, dtype=wide(values.dtype)))
        return (values / self.edges.map("copy", ones, onto=self.onto).clamp(min=1)).to(values.dtype)


class EdgeMap(Primitive):
    operator = torch.ops.gcnrt.edge_map.default

    @staticmethod
    def fake(edge_index: Tensor, sources: int, targets: int, *args: Any) -> Tensor:
        operands, (places, _, contract) = [each for each in args[:3] if each is not None], args[4:7]
        heads, width, dtype = _extent(operands, 1), _extent(operands, 2), torch.bool
        for operand in operands:
            dtype = torch.promote_types(dtype, operand.dtype) if operand.shape[2] == width else dtype
        rows = {"s": sources, "t": targets, "e": edge_index.shape[1]}[places[-1]]
        return operands[0].new_empty(rows, heads, 1 if contract else width, dtype=wide(dtype) if contract else dtype)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        edge_index, sources, targets, left, right, gated, op, _, reducer = inputs[:9]
        ctx.constants = sources, targets, *inputs[6:]
        ctx.shapes = [each.shape for each in (left, right, gated) if each is not None]
        result = output if reducer in ("max", "min") else None
        ctx.save_for_forward(edge_index, result, left, right, gated)
        is_linear = op in ("copy", "add", "sub") and result is None
        saved = [None, None] if is_linear else [left, right]
        if op == "mul" and result is None:  # As in torch, each is kept for the other's gradient.
            saved = [each if ctx.needs_input_grad[other] else None for each, other in ((left, 4), (right, 3))]
        ctx.save_for_backward(edge_index, result, *saved, None)

    @staticmethod
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        call, wanted = _Call.restore(ctx, ctx.saved_tensors), ctx.needs_input_grad[3:6]
        op, operands, width = call.op, call.operands, next((each[2] for each in ctx.shapes if each[2] != 1), 1)
        given = At(call.averaged(grad_y) if call.reducer == "mean" else grad_y, call.onto)
        if call.result is not None:
            if op != "copy":
                raise NotImplementedError(f"the {call.reducer} of '{op}' has no gradient; take it of edge_op's result")
            given = At(call.among_winners(At(call.shared_by_ties(grad_y), call.onto)), "edge")
        elif op == "add_relu":
            given = At(call.edges.map("if_sum_positive", *operands, given), "edge")

        def send(index: int, op: str, *terms: At) -> Tensor:
            """op(*terms), summed over all that the operand was repeated across."""
            shape, has_columns = ctx.shapes[index], _extent([term.tensor for term in terms], 2) != 1
            contract, place = has_columns and shape[2] == 1, operands[index].place
            is_ready = op == "copy" and place == terms[0].place == "edge" and not contract
            total = terms[0].tensor if is_ready else call.edges.map(op, *terms, onto=place, contract=contract)
            total = total.sum(1, keepdim=True) if shape[1] == 1 and total.shape[1] != 1 else total
            if not has_columns and shape[2] != width:
                return total * width
            return total if total.shape == shape else total.expand(shape)

        grads: list[Tensor | None] = [None] * 13
        if op in _GATES:
            grads[5] = send(2, op, *operands[:2], given) if wanted[2] else None
            return tuple(grads)
        if wanted[0]:
            grads[3] = send(0, op, given, operands[1]) if op in ("mul", "div") else send(0, "copy", given)
        if wanted[1]:
            total = send(1, "mul", given, operands[0]) if op in ("mul", "div") else send(1, "copy", given)
            right = operands[1].tensor
            grads[4] = -total if op == "sub" else -total / right / right if op == "div" else total
        return tuple(grads)

    @staticmethod
    def tangent(ctx: Any, saved: Any, tangents: Any) -> Tensor:
        call = _Call.restore(ctx, saved)
        op, operands = call.op, call.operands
        changes = [At(change, operand.place) for change, operand in zip(tangents[3:], operands, strict=False)]
        if call.result is not None:
            change = changes[0] if op == "copy" else None
            if change is None:
                raise NotImplementedError(f"the {call.reducer} of '{op}' has no tangent; take it of edge_op's result")
            return call.shared_by_ties(call.edges.map("copy", At(call.among_winners(change), "edge"), onto=call.onto))
        if op in _GATES:
            return call.again(op, *operands[:2], changes[2])
        if op == "add_relu":
            return call.again("if_sum_positive", *operands, At(call.edges.map("add", *changes), "edge"))
        if op not in ("mul", "div"):
            return call.again(op, *changes)
        right = operands[1].tensor
        tangent_right = changes[1] if op == "mul" else At(-changes[1].tensor / right / right, changes[1].place)
        return call.again(op, changes[0], operands[1]) + call.again("mul", operands[0], tangent_right)


class EdgeSoftmax(Primitive):
    operator = torch.ops.gcnrt.edge_softmax.default

    @staticmethod
    def fake(edge_index: Tensor, sources: int, targets: int, logits: Tensor, *others: Any) -> Tensor:
        return logits.new_empty(logits.shape)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        save(ctx, inputs[0], output)
        ctx.counts, ctx.by, ctx.settings = inputs[1:3], "source" if inputs[4] else "target", inputs[5:]

    @staticmethod
    def backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        return None, None, None, _times_jacobian(ctx, ctx.saved_tensors, grad_y), None, None, None, None

    @staticmethod
    def tangent(ctx: Any, saved: Any, tangents: Any) -> Tensor:
        return _times_jacobian(ctx, saved, tangents[3])


def _times_jacobian(ctx: Any, saved: Any, change: Tensor) -> Tensor:
    """A softmax's Jacobian is symmetric, so this serves both modes."""
    (edge_index, weights), (sources, targets) = saved, ctx.counts
    edges, changes = Edges(edge_index, sources, targets, ctx.settings), At(change.unsqueeze(1), "edge")
    mean = edges.map("mul", At(weights.unsqueeze(1), "edge"), changes, onto=ctx.by)
    return weights * edges.map("sub", changes, At(mean, ctx.by)).squeeze(1)


_edge_map = register(EdgeMap)
_edge_softmax = register(EdgeSoftmax)
