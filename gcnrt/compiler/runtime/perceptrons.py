"""A network that needs no graph, on rows with any leading dimensions."""

from torch import Tensor

from gcnrt.ops.programs import Program, edge_program


def perceptron(program: Program, *operands: Tensor) -> list[Tensor]:
    """A shared number may be on the CPU, as torch allows."""
    pairs = list(zip(operands, program.operands, strict=True))
    like = next(x for x, slot in pairs if slot.place == "edge")
    given = [x.flatten(0, -2) if slot.place == "edge" else x.to(like.device) for x, slot in pairs]
    results = edge_program(program, like.flatten(0, -2).shape[0], None, *given)
    return [y if like.dim() == 2 else y.view(*like.shape[:-1], y.shape[1]) for y in results]
