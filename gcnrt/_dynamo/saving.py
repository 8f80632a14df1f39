"""What autograd saves for a backward pass: in Dynamo's trace, and in the passes that AOTAutograd makes of it."""

from collections.abc import Iterable, Iterator
from typing import Any

from torch import Tensor, fx
from torch._functorch._aot_autograd import descriptors

MAY_CHANGE = "gcnrt_may_change"  # Among a `meta`. An input's is a truth value, and the output's holds positions.
_SAVED = descriptors.SavedForBackwardsAOTOutput, descriptors.SavedForBackwardsNoVcCheckAOTOutput


def saved_for(results: Iterable[Any]) -> Iterator[tuple[str, Tensor]]:
    """Each tensor that the gradients of these need, after the name of the node that holds it and its module, if any."""
    pending, seen = list[Any](each.grad_fn for each in results if isinstance(each, Tensor)), set()
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            pending += [each for each, _ in node.next_functions]
            name = f"{getattr(node, '_forward_cls', type(node)).__module__}.{node.name()}"
            yield from ((name, each.data) for each in _slots_of(node) if isinstance(each.data, Tensor))


def _slots_of(node: Any) -> Iterator[Any]:
    for name in (name for name in dir(type(node)) if name.startswith("_raw_saved_")):
        try:
            held = getattr(node, name)
        except RuntimeError:  # A gradient that the trace took itself has freed them.
            continue
        yield from held if isinstance(held, tuple) else [held]


def changing(graph: fx.Graph) -> tuple[list[int], list[int]]:
    """The positions of the inputs, and of the results, that are marked."""
    inputs = [at for at, each in enumerate(graph.find_nodes(op="placeholder")) if each.meta.get(MAY_CHANGE)]
    return inputs, sorted(graph.output_node().meta.get(MAY_CHANGE, ()))


def pass_on_marks(marks: tuple[list[int], list[int]], graph: fx.Graph) -> None:
    """To a pass of the graph whose `changing` they are. AOTAutograd merges and splits inputs, and adds results."""
    for node in graph.find_nodes(op="placeholder"):
        origin = _origin(node.meta.get("desc"))
        is_merged = isinstance(origin, (descriptors.SyntheticBaseAOTInput, descriptors.ViewBaseAOTInput))
        node.meta[MAY_CHANGE] = is_merged or (isinstance(origin, descriptors.PlainAOTInput) and origin.idx in marks[0])
    output = graph.output_node()
    origins = enumerate(map(_origin, output.meta.get("desc") or ()))
    output.meta[MAY_CHANGE] = [
        at for at, each in origins if isinstance(each, descriptors.PlainAOTOutput) and each.idx in marks[1]
    ]


def _origin(description: Any) -> Any:
    """The parts of a subclass count as the whole."""
    while hasattr(description, "base"):
        description = description.base
    return description


def saved_positions(graph: fx.Graph) -> list[int]:
    """Among a forward pass's results, those that are for the backward pass."""
    return [at for at, each in enumerate(graph.output_node().meta.get("desc") or ()) if isinstance(each, _SAVED)]
