"""Compiles each kind of part once, and calls the parts in order."""

import copy
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx

from gcnrt import _dynamo
from gcnrt.compiler.aten.effects import Writes
from gcnrt.compiler.aten.nodes import size_of, value_of
from gcnrt.compiler.blocks.cuts import is_number, symbol_inputs
from gcnrt.compiler.blocks.parts import Part, layout_of
from gcnrt.compiler.blocks.repeats import parts_of
from gcnrt.compiler.gradients import keeping_none

Compiler = Callable[[fx.GraphModule, Sequence[Any]], Callable[..., Sequence[Any]]]


class _Step(NamedTuple):
    """Values are known by the names of their nodes in the whole graph."""

    run: Callable[..., Sequence[Any]]
    inputs: list[str]
    outputs: list[str]


def compile_in_blocks(
    module: fx.GraphModule, inputs: Sequence[Any], mode: Any, compiler: Compiler, repeats: list[int], shared: int = 0
) -> Callable[..., Sequence[Any]]:
    """`repeats` gains how often each block runs. Every part ends with the last `shared` inputs."""
    graph, nodes = module.graph, module.graph.find_nodes(op="placeholder")
    given, writes = dict(zip(nodes, inputs, strict=True)), Writes(graph)
    is_whole = _dynamo.is_cut_by_ddp() or any(writes.reach(node) and _is_learned(given[node]) for node in nodes)
    parts = [] if is_whole else parts_of(module, nodes[len(nodes) - shared :])
    module.recompile()
    if not parts:
        return compiler(module, inputs)
    examples = {node: (value_of(node), _is_learned(each)) for node, each in given.items()}
    known: dict[Hashable, tuple[Callable[..., Sequence[Any]], Sequence[Any]]] = {}
    steps, counts = [_numbers(graph, parts)], Counter[Hashable]()
    for part in parts:
        own = [examples.get(node, (value_of(node), False)) for node in part.inputs]
        layouts = tuple((layout_of(value), _strides_of(value), is_learned) for value, is_learned in own)
        key = part.form, layouts, repr(_dynamo.changing(part.graph))
        if key not in known:
            known[key] = _compiled(module, part, own, mode, compiler, is_last=part is parts[-1])
        (run, results), counts[key] = known[key], counts[key] + 1
        examples |= {node: (each, _is_learned(each)) for node, each in zip(part.outputs, results, strict=False)}
        run = keeping_none(part.graph, run, may_be_unused=part is not parts[-1])
        steps.append(_Step(run, _names(part.inputs), _names(part.outputs) if results else []))
    repeats += [count for count in counts.values() if count > 1]
    return _linked(_names(nodes), steps)


def _compiled(
    module: fx.GraphModule, part: Part, examples: list[tuple[Any, bool]], mode: Any, compiler: Compiler, is_last: bool
) -> tuple[Callable[..., Sequence[Any]], Sequence[Any]]:
    """With its results on fake tensors, which alone can tell the next part which of them need a gradient."""
    own = fx.GraphModule(module, copy.deepcopy(part.graph))
    _dynamo.copy_identity(module, own)
    for node in own.graph.find_nodes(op="placeholder"):
        _dynamo.copy_source(None, node)
    with mode, _dynamo.symbolic_kernels():
        results = () if is_last else own.forward(*(_fresh(*each) for each in examples))
        inputs = [_fresh(*each) for each in examples]
    return compiler(own, inputs), results


def _fresh(value: Any, is_learned: bool) -> Any:
    """No more is assumed of it than of a tensor that any of the blocks could be given."""
    if not isinstance(value, Tensor):
        return value
    return torch.empty_strided(
        value.shape, value.stride(), dtype=value.dtype, device=value.device, requires_grad=is_learned
    )


def _numbers(graph: fx.Graph, parts: list[Part]) -> _Step:
    symbols, numbers = (
        symbol_inputs(graph),
        [*{node: None for part in parts for node in part.inputs if is_number(node)}],
    )
    return _Step(_dynamo.formula([*map(size_of, symbols)], [*map(size_of, numbers)]), _names(symbols), _names(numbers))


def _linked(names: list[str], steps: list[_Step]) -> Callable[..., Sequence[Any]]:
    *early, last = steps
    ends = {name: at for at, step in enumerate(steps) for name in step.inputs}
    dead = [[name for name in step.inputs if ends[name] == at] for at, step in enumerate(early)]

    def run(*args: Any) -> Sequence[Any]:
        values = dict(zip(names, args, strict=True))
        for step, done in zip(early, dead, strict=True):
            values.update(zip(step.outputs, step.run(*map(values.__getitem__, step.inputs)), strict=True))
            for name in done:
                del values[name]
        return last.run(*map(values.__getitem__, last.inputs))

    return run


def _names(nodes: Any) -> list[str]:
    return [node.name for node in nodes]


def _strides_of(value: Any) -> Hashable:
    return tuple(map(size_of, value.stride())) if isinstance(value, Tensor) else None


def _is_learned(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad
