"""The order in which the passes run."""

from collections.abc import Callable, Sequence

from gcnrt.compiler.flow import Flow
from gcnrt.compiler.passes.attention import fuse_attention
from gcnrt.compiler.passes.common import merge_common
from gcnrt.compiler.passes.concatenation import split_concatenations
from gcnrt.compiler.passes.contraction import contract_matrices
from gcnrt.compiler.passes.differences import widen_differences
from gcnrt.compiler.passes.empty_targets import drop_masks
from gcnrt.compiler.passes.fusion import fuse_broadcasts
from gcnrt.compiler.passes.generation import generate_programs
from gcnrt.compiler.passes.past_reduction import move_past_reductions
from gcnrt.compiler.passes.reorder import reorder_broadcasts
from gcnrt.compiler.passes.scaling import postpone_scaling
from gcnrt.compiler.passes.simplify import join_reshapes, simplify
from gcnrt.compiler.passes.towers import join_towers
from gcnrt.compiler.passes.typed import fuse_types
from gcnrt.compiler.passes.unused_rows import cover_unused_rows
from gcnrt.compiler.passes.whole_layers import fuse_whole_layers

Pass = Callable[[Flow], bool]
MOST_ROUNDS = 2000  # A layer takes tens. This turns two passes that undo each other into an error.

# Within a stage, a pass runs only when those before it have nothing left to do.
ALGEBRA: Sequence[Pass] = (
    merge_common,
    reorder_broadcasts,
    simplify,
    split_concatenations,
    postpone_scaling,
    fuse_types,
    fuse_attention,
    widen_differences,
    contract_matrices,
    join_towers,
    move_past_reductions,
    drop_masks,
)
LOWERING: Sequence[Pass] = (merge_common, join_reshapes, fuse_broadcasts, fuse_whole_layers, drop_masks)
COVERING: Sequence[Pass] = (merge_common, cover_unused_rows)


def optimize(flow: Flow) -> list[str]:
    """Runs every pass until none applies, and returns the names of those that did."""
    applied = _settle(flow, ALGEBRA)
    applied += [generate_programs] if generate_programs(flow) else []
    applied += _settle(flow, LOWERING) + _settle(flow, COVERING)
    return list(dict.fromkeys(each.__name__ for each in applied))


def _settle(flow: Flow, stage: Sequence[Pass]) -> list[Pass]:
    applied: list[Pass] = []
    for _ in range(MOST_ROUNDS):
        latest = next((each for each in stage if each(flow)), None)
        if latest is None:
            return applied
        applied.append(latest)
    raise RuntimeError(f"the passes had not settled after {MOST_ROUNDS} rounds")
