"""The pipeline that Dynamo hands each of its graphs to."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils.checkpoint import checkpoint, set_checkpoint_early_stop

from gcnrt import _dynamo
from gcnrt.choice import Choice, current
from gcnrt.compiler import log
from gcnrt.compiler.accounts import Account, made_in
from gcnrt.compiler.aten.derivatives import needing_gradients, reached_from
from gcnrt.compiler.aten.effects import drop_unused, purify, storage_of, written_inputs
from gcnrt.compiler.aten.gemms import send_to_linear
from gcnrt.compiler.aten.late import finish_pass
from gcnrt.compiler.aten.lowering import inline_calls
from gcnrt.compiler.aten.masks import count_masks_early
from gcnrt.compiler.aten.moves import mark_moves
from gcnrt.compiler.aten.nodes import replace
from gcnrt.compiler.aten.pools import share_groups
from gcnrt.compiler.aten.prelude import Prelude, look_up_for_operators, split_prelude
from gcnrt.compiler.aten.programs import rewrite_regions
from gcnrt.compiler.aten.samples import join_sample_convs
from gcnrt.compiler.aten.saved import copy_saved_operands, mark_changing
from gcnrt.compiler.aten.siblings import join_siblings
from gcnrt.compiler.aten.tables import join_embeddings
from gcnrt.compiler.aten.tracing import can_trace, to_aten
from gcnrt.compiler.blocks import compile_in_blocks
from gcnrt.compiler.errors import is_users
from gcnrt.compiler.gradients import keeping_none
from gcnrt.compiler.replays import compile_for_replay, why_not_replayed

_IS_REWRITTEN = "gcnrt_is_rewritten"  # Among the `meta` of a checkpoint's graph.
_DEFAULTS = Choice(), None


def compile_graph(
    module: fx.GraphModule, inputs: Sequence[Any], uses_inductor: bool, replays: bool
) -> Callable[..., Any]:
    """A fault of ours or of Inductor's leaves the graph as Dynamo gave it."""
    account = Account()
    log.end_trace()
    try:
        run = _compiled(module, inputs, uses_inductor, replays, account)
    except _dynamo.RESTARTS:
        raise
    except Exception as error:
        log.note_fault(error)
        run, account = _as_written(module), Account(has_failed=True)
    account.code = [*filter(is_users, _dynamo.traced_code())]
    account.owner = log.running.owner
    return log.noting(account, run)


def _compiled(
    module: fx.GraphModule, inputs: Sequence[Any], uses_inductor: bool, replays: bool, account: Account
) -> Any:
    _dynamo.put_inputs_first(module)
    if not can_trace(module):
        mark_changing(module.graph, module.graph)
        return _dynamo.inductor(module, inputs, finish_pass) if uses_inductor else _as_written(module)
    mode = _dynamo.fake_mode(inputs)
    with _default_options(), mode:
        rewritten = _rewritten(module, mode, account)
        account.without_inductor = _why_not_inductor(module, rewritten, inputs) if uses_inductor else None
        if not uses_inductor or account.without_inductor:
            return _runnable(rewritten)
        body = _lowered(rewritten, account, has_prelude=True)
        prelude = split_prelude(body)
        body.recompile()
    _dynamo.copy_identity(module, body)
    compiled = keeping_none(rewritten.graph, _by_inductor(body, inputs, prelude, mode, replays, account))
    plain = _runnable(rewritten)

    def run(*args: Any) -> Any:
        return compiled(*args) if (current.choice, current.precision) == _DEFAULTS else plain(*args)

    return run


def _by_inductor(
    body: fx.GraphModule, inputs: Sequence[Any], prelude: Prelude, mode: Any, replays: bool, account: Account
) -> Callable[..., Any]:
    account.without_replay = why_not_replayed(body, inputs) if replays else ""
    if account.without_replay is None:
        account.replayer = compile_for_replay(body, inputs, prelude, mode, account.repeats)
        return account.replayer
    inputs, inductor = (
        [*inputs, *(each.value for each in prelude.lists)],
        partial(_dynamo.inductor, rewrite=finish_pass),
    )
    compiled = compile_in_blocks(body, inputs, mode, inductor, account.repeats)
    look_up = prelude.look_up
    return lambda *args: compiled(*args, *look_up(*args))


@contextmanager
def _default_options() -> Iterator[None]:
    """A program reads `gcnrt.options` when it runs, which no guard sees. So only the defaults go to Inductor."""
    chosen, (current.choice, current.precision) = (current.choice, current.precision), _DEFAULTS
    try:
        yield
    finally:
        current.choice, current.precision = chosen


def _rewritten(module: fx.GraphModule, mode: Any, account: Account) -> fx.GraphModule:
    """With programs and markers in place of its graph work."""
    _dynamo.spread_shapes(module)
    result = to_aten(module, mode)
    mark_changing(module.graph, result.graph)
    for name, inner in _checkpointed(result):
        if can_trace(inner):
            result.add_module(name, part := _rewritten(inner, mode, account))
            part.meta |= inner.meta | {_IS_REWRITTEN: True}
    purify(result.graph)
    drop_unused(result.graph)
    mark_moves(result.graph)
    written = made_in(result.graph)
    join_embeddings(result.graph)
    rewrite_regions(result.graph)
    account.read(result.graph, written)
    result.recompile()
    return result


def _lowered(module: fx.GraphModule, account: Account, has_prelude: bool) -> fx.GraphModule:
    """A copy, in operators alone."""
    result = fx.GraphModule(module, copy.deepcopy(module.graph))
    result.meta = dict(module.meta)
    for name, inner in _checkpointed(result):
        if _IS_REWRITTEN in inner.meta:
            result.add_module(name, _lowered(inner, account, has_prelude=False))
    count_masks_early(result.graph)
    inline_calls(result.graph, has_prelude)
    share_groups(result.graph)
    if has_prelude:
        look_up_for_operators(result.graph)
        join_sample_convs(result.graph)
    account.joined_gemms += join_siblings(result.graph)
    send_to_linear(result.graph)
    result.recompile()
    return result


def _as_written(module: fx.GraphModule) -> Callable[..., Any]:
    """Dynamo's graph, with checkpoints that recompute. Whatever needs no gradient may be a buffer that one writes."""
    for node in module.graph.find_nodes(op="call_function", target=_dynamo.CHECKPOINT):
        inner: Any = module.get_submodule(node.args[0].target)
        _as_written(inner)
        values = (each.meta.get("example_value") for each in inner.graph.find_nodes(op="placeholder"))
        fixed = [at for at, each in enumerate(values) if not getattr(each, "requires_grad", False)]
        node.target, node.args, node.kwargs = _checkpoint, (fixed, *node.args), {}
    module.recompile()
    return module.forward


def _runnable(module: fx.GraphModule) -> Callable[..., Any]:
    """Dynamo's checkpoint is only a mark for the compiler. Run as it is, it would keep everything."""
    copy_saved_operands(module.graph)
    for node in module.graph.find_nodes(op="call_function", target=_dynamo.CHECKPOINT):
        inner: Any = module.get_submodule(node.args[0].target)
        _runnable(inner)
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


def _checkpointed(module: fx.GraphModule) -> Iterator[tuple[str, Any]]:
    for node in module.graph.find_nodes(op="call_function", target=_dynamo.CHECKPOINT):
        yield node.args[0].target, module.get_submodule(node.args[0].target)


def _why_not_inductor(traced: fx.GraphModule, module: fx.GraphModule, inputs: Sequence[Any]) -> str | None:
    """Its result has one derivative, and none of an output by another. Forces need those."""
    results = {*map(storage_of, module.graph.output_node().all_input_nodes)}
    if any(storage_of(node) in results for node in module.graph.find_nodes(op="call_method", target="requires_grad_")):
        return "a tensor that it makes differentiable is differentiated by later code"
    if any(_is_by_data(each) for each in inputs if isinstance(each, Tensor) and each.requires_grad):
        return "an input that is no parameter needs a gradient, which may be differentiated again"
    if _has_result_on_the_way(traced) and _dynamo.effect_of_trace(traced):
        return "it stores a tensor on the way to its result, whose gradient the script may read or change"
    if _has_bypassed_history(module.graph, inputs) and _dynamo.effect_of_trace(traced):
        return "it carries a tensor with a history from call to call, which its backward pass would follow"
    if any(written_inputs(inner.graph) for _, inner in _checkpointed(module)):
        return "a checkpoint updates a buffer, such as running statistics, which its backward pass updates again"
    storages = [*map(storage_of, module.graph.find_nodes(op="placeholder"))]
    if any(storages.count(storages[at]) > 1 for at in written_inputs(module.graph)):  # Their offsets have no guard.
        return "it writes to an input that shares memory with another"
    return None


def _has_result_on_the_way(traced: fx.GraphModule) -> bool:
    """Whether one differentiable result is computed from another."""
    results = {each for each in traced.graph.output_node().all_input_nodes if each.op != "placeholder"}
    results = {each for each in results if getattr(each.meta.get("example_value"), "requires_grad", False)}
    later = set[fx.Node]()
    for node in traced.graph.nodes:
        if any(each in results or each in later for each in node.all_input_nodes):
            later.add(node)
    return not later.isdisjoint(results)


def _has_bypassed_history(graph: fx.Graph, inputs: Sequence[Any]) -> bool:
    """Whether some differentiable result does not depend on an input that autograd has computed."""
    nodes = zip(graph.find_nodes(op="placeholder"), inputs, strict=True)
    computed = {node for node, each in nodes if isinstance(each, Tensor) and each.grad_fn is not None}
    results = needing_gradients(graph).intersection(graph.output_node().all_input_nodes) if computed else ()
    return any(not computed <= reached_from(each) for each in results)


def _is_by_data(tensor: Tensor) -> bool:
    """Whether its gradient reaches a leaf other than a parameter."""
    if tensor.grad_fn is None:
        return type(tensor) is Tensor
    pending, seen = list[Any]([tensor.grad_fn]), set()
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            if hasattr(node, "variable") and not isinstance(node.variable, torch.nn.Parameter):
                return True
            pending += [each for each, _ in node.next_functions]
    return False
