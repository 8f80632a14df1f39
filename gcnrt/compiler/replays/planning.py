"""Makes the Plan from which a Replayer works."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from gcnrt import _dynamo
from gcnrt._compat import FakeTensor, no_dispatch_modes
from gcnrt.compiler import padding
from gcnrt.compiler.aten.effects import Writes
from gcnrt.compiler.aten.nodes import (
    Size,
    expression_of,
    first,
    hint_of,
    is_plain,
    name_of,
    shape_of,
    size_of,
    symbols_of,
    value_of,
)
from gcnrt.compiler.aten.prelude import Prelude, add_input
from gcnrt.compiler.blocks import compile_in_blocks
from gcnrt.compiler.replays import symbols as sym
from gcnrt.compiler.replays.attention import restate_attention
from gcnrt.compiler.replays.joint import Judge
from gcnrt.ops.primitive import PLAIN_TENSORS
from gcnrt.replay import cuda
from gcnrt.replay.plan import MOST_PADDED_BYTES, EdgeList, Plan, Sizes
from gcnrt.replay.replayer import Replayer

_FEWEST_OPERATIONS = 3  # A replay's copies cost as many launches.


def why_not_replayed(body: fx.GraphModule, inputs: Sequence[Any]) -> str | None:
    """A clause, which is empty if no one would expect a replay."""
    nodes, writes = body.graph.find_nodes(op="placeholder")[: len(inputs)], Writes(body.graph)
    tensors = [each for each in inputs if isinstance(each, Tensor)]
    if not any(map(cuda.backend.holds, tensors)) or sym.work_of(body.graph)[0] < _FEWEST_OPERATIONS:
        return ""
    if not first(body.graph.output_node()):
        return "it has no result"
    if len({each.device for each in tensors}) > 1:
        return "it is given a tensor on another device, or a float that changes"
    if not all(is_plain(each) or isinstance(value_of(each), (int, torch.SymInt)) for each in nodes):
        return "it is given a sparse or complex tensor, or an object"
    if any(type(each) not in (*PLAIN_TENSORS, FakeTensor) for each in tensors) or any(map(_dynamo.is_sharded, nodes)):
        return "it is given a subclass of Tensor, or a sharded parameter"
    for node in body.graph.nodes:
        if isinstance(value := value_of(node), (Tensor, torch.SymInt, torch.SymFloat)) and free_unbacked_symbols(value):
            return f"the host must read what {node.target} gives, or its size"
        if torch.Tag.inplace_view in getattr(node.target, "tags", ()) and writes.reach(*nodes):
            return "it changes a tensor's shape in place"
        if node.target is Tensor.set_ or name_of(node) == "shallow_copy_data_":  # As later versions of torch trace it.
            return "it assigns to a tensor's `data`, which gives that tensor other memory"
    if any(
        writes.reach(node) and getattr(each, "requires_grad", False) for node, each in zip(nodes, inputs, strict=True)
    ):
        return "it writes to an input that needs a gradient"
    if not sym.places_of(nodes).keys() >= {*sym.symbols_among(nodes)}:
        return "one of its sizes is not among its inputs"
    return "Inductor has been given CUDA graphs or a pass of someone else's" if _dynamo.has_other_joint_pass() else None


def compile_for_replay(
    body: fx.GraphModule, inputs: Sequence[Any], prelude: Prelude, mode: Any, repeats: list[int]
) -> Replayer:
    """`body` gains an input, the slack. `repeats` is for `compile_in_blocks`."""
    graph, output = body.graph, body.graph.output_node()
    nodes, writes = graph.find_nodes(op="placeholder")[: len(inputs)], Writes(graph)
    symbols, device = sym.symbols_among(nodes), next(each.device for each in inputs if isinstance(each, Tensor))
    sizes_of, (operations, written_bytes) = sym.reader_of(nodes, symbols), sym.work_of(graph)
    hints = map(hint_of, sizes_of([*map(value_of, nodes)]))
    is_small = _dynamo.formula(symbols, written_bytes)(*hints) <= operations * MOST_PADDED_BYTES
    with no_dispatch_modes(), torch.inference_mode(False):
        no_slack = torch.zeros(max(len(symbols), 1), dtype=torch.int64, device=device)
    with mode:
        slack = torch.empty(no_slack.shape, dtype=torch.int64, device=device)
        make_edges, allowed = _edge_maker(prelude, nodes, symbols, symbols if is_small else [], slack)
        attention = restate_attention(graph) if allowed else nullcontext()
    facts: dict[str, Any] = {
        "inputs": [*map(sym.layout_of, nodes)],
        "results": [shape_of(each) if is_plain(each) else expression_of(each) for each in first(output)],
        "written": [at for at, each in enumerate(nodes) if is_plain(each) and writes.reach(each)],
        "edge_lists": [
            EdgeList((*map(size_of, each.counts), size_of(each.value.shape[1])), each.flip, each.wraps)  # type: ignore[arg-type]
            for each in prelude.lists
        ],
    }
    add_input(graph, "slack", slack)
    judge, lists = (
        Judge(symbols, allowed, [each.counts for each in prelude.lists]),
        [each.value for each in prelude.lists],
    )
    with attention:
        compiled = compile_in_blocks(body, [*inputs, *lists, slack], mode, judge.compile, repeats, len(lists) + 1)
    guards, equals = _dynamo.guards_on(mode, symbols)
    plan = Plan(
        compiled=lambda *args: (*compiled(*args), judge.verdict()),
        no_slack=no_slack,
        symbols=symbols,
        names=[_dynamo.name_of_symbol(mode, each) for each in symbols],
        sizes_of=sizes_of,
        paddable={*map(symbols.index, allowed)} if symbols_of(*equals) <= {*symbols} else set(),
        guards=guards,
        equals={at: each for at, each in enumerate(equals) if each != symbols[at] and symbols_of(each) <= {*symbols}},
        edge_inputs=prelude.tensor_inputs,
        look_up=prelude.look_up,
        make_edges=make_edges,
        operations=operations,
        written_bytes=written_bytes,
        **facts,
    )
    return Replayer(plan)


def _edge_maker(
    prelude: Prelude, nodes: list[fx.Node], symbols: list[Size], allowed: list[Size], slack: Any
) -> tuple[Callable[[Sequence[Any], Sizes, Tensor], Sequence[Tensor]], list[Size]]:
    """(what makes the edges of padded arguments, the symbols that it lets be padded)"""
    if not allowed or not prelude.lists:
        return lambda args, sizes, slack: prelude.edges(*args), allowed
    used, values = prelude.inputs, [*map(value_of, nodes)]

    def edges(*given: Any) -> Any:
        return prelude.edges(*map(dict(zip(used, given, strict=False)).get, range(len(nodes))))

    module = _dynamo.decomposed(
        edges, [*(values[at] for at in used), *sym.reader_of(nodes, symbols)(values), slack], slack.fake_mode
    )
    *inputs, slack_node = module.graph.find_nodes(op="placeholder")
    refused = padding.pad(dict(zip(symbols, inputs[len(used) :], strict=True)), slack_node, allowed)
    for node in module.graph.find_nodes(op="call_function", target=torch.ops.aten.view.default):
        node.target = torch.ops.aten.reshape.default  # A rewritten operand may have other strides.
    module.recompile()
    allowed = [each for each in allowed if each not in refused]
    return lambda args, sizes, slack: module(*(args[at] for at in used), *sizes, slack), allowed
