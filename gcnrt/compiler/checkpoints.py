"""The activation checkpoints in a graph, and how they come to recompute where Inductor does not run it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torch import fx
from torch.utils.checkpoint import checkpoint, set_checkpoint_early_stop

from gcnrt import _dynamo
from gcnrt.compiler.aten.effects import written_inputs
from gcnrt.compiler.aten.nodes import replace
from gcnrt.compiler.aten.saved import copy_saved_operands


def as_written(module: fx.GraphModule) -> Callable[..., Any]:
    """Dynamo's graph, with checkpoints that recompute. Whatever needs no gradient may be a buffer that one writes."""
    for node in module.graph.find_nodes(op="call_function", target=_dynamo.CHECKPOINT):
        inner: Any = module.get_submodule(node.args[0].target)
        as_written(inner)
        values = (each.meta.get("example_value") for each in inner.graph.find_nodes(op="placeholder"))
        fixed = [at for at, each in enumerate(values) if not getattr(each, "requires_grad", False)]
        node.target, node.args, node.kwargs = _checkpoint, (fixed, *node.args), {}
    module.recompile()
    return module.forward


def runnable(module: fx.GraphModule) -> Callable[..., Any]:
    """Dynamo's checkpoint is only a mark for the compiler. Run as it is, it would keep everything."""
    copy_saved_operands(module.graph)
    for node in module.graph.find_nodes(op="call_function", target=_dynamo.CHECKPOINT):
        inner: Any = module.get_submodule(node.args[0].target)
        runnable(inner)
        replace(node, _checkpoint, written_inputs(inner.graph), *node.args)
    module.recompile()
    return module.forward


def _checkpoint(written: Sequence[int], module: fx.GraphModule, *args: Any) -> Any:
    """Dynamo has made arguments of the buffers. Autograd must not save those that change, such as a norm's counter."""
    buffers = {at: args[at] for at in written}

    def run(*given: Any) -> Any:
        return module.forward(*(buffers.get(at, each) for at, each in enumerate(given)))

    others = (None if at in buffers else each for at, each in enumerate(args))
    with set_checkpoint_early_stop(not buffers):  # A program's running statistics are updated after all that it saves.
        return checkpoint(run, *others, use_reentrant=False)


def checkpointed(module: fx.GraphModule) -> Iterator[tuple[str, Any]]:
    for node in module.graph.find_nodes(op="call_function", target=_dynamo.CHECKPOINT):
        yield node.args[0].target, module.get_submodule(node.args[0].target)
