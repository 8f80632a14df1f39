"""The pipeline that Dynamo hands each of its graphs to."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from torch import fx

from gcnrt import _dynamo
from gcnrt.choice import Choice, current
from gcnrt.compiler import log
from gcnrt.compiler.accounts import Account, made_in
from gcnrt.compiler.aten.effects import drop_unused, purify
from gcnrt.compiler.aten.gemms import send_to_linear
from gcnrt.compiler.aten.late import finish_pass
from gcnrt.compiler.aten.lowering import inline_calls
from gcnrt.compiler.aten.masks import count_masks_early
from gcnrt.compiler.aten.moves import mark_moves
from gcnrt.compiler.aten.pools import share_groups
from gcnrt.compiler.aten.prelude import Prelude, look_up_for_operators, split_prelude
from gcnrt.compiler.aten.programs import rewrite_regions
from gcnrt.compiler.aten.samples import join_sample_convs
from gcnrt.compiler.aten.saved import mark_changing
from gcnrt.compiler.aten.siblings import join_siblings
from gcnrt.compiler.aten.tables import join_embeddings
from gcnrt.compiler.aten.tracing import can_trace, to_aten
from gcnrt.compiler.blocks import compile_in_blocks
from gcnrt.compiler.checkpoints import as_written, checkpointed, runnable
from gcnrt.compiler.errors import is_users
from gcnrt.compiler.gradients import keeping_none
from gcnrt.compiler.replays import compile_for_replay, why_not_replayed
from gcnrt.compiler.without_inductor import why_not_inductor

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
        run, account = as_written(module), Account(has_failed=True)
    account.code = [*filter(is_users, _dynamo.traced_code())]
    account.owner = log.running.owner
    return log.noting(account, run)


def _compiled(
    module: fx.GraphModule, inputs: Sequence[Any], uses_inductor: bool, replays: bool, account: Account
) -> Any:
    _dynamo.put_inputs_first(module)
    if not can_trace(module):
        mark_changing(module.graph, module.graph)
        return _dynamo.inductor(module, inputs, finish_pass) if uses_inductor else as_written(module)
    mode = _dynamo.fake_mode(inputs)
    with _default_options(), mode:
        rewritten = _rewritten(module, mode, account)
        account.without_inductor = why_not_inductor(module, rewritten, inputs) if uses_inductor else None
        if not uses_inductor or account.without_inductor:
            return runnable(rewritten)
        body = _lowered(rewritten, account, has_prelude=True)
        prelude = split_prelude(body)
        body.recompile()
    _dynamo.copy_identity(module, body)
    compiled = keeping_none(rewritten.graph, _by_inductor(body, inputs, prelude, mode, replays, account))
    plain = runnable(rewritten)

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
    for name, inner in checkpointed(result):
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
    for name, inner in checkpointed(result):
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
