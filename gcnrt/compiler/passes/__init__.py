"""Rewrites of a flow. Each pass is a function that changes it and says whether it did.

No pass takes apart or regroups a sum or a difference that the user wrote, or moves a linear map across one. Far from
the origin a - b is exact, where a W - b W and sum(a) - degree * b have lost every digit.
"""

from collections.abc import Callable, Sequence

from gcnrt.compiler.flow import Flow
from gcnrt.compiler.passes.attention import fuse_attention
from gcnrt.compiler.passes.common import merge_common
from gcnrt.compiler.passes.concatenation import split_concatenations
from gcnrt.compiler.passes.empty_targets import drop_masks
from gcnrt.compiler.passes.fusion import fuse_broadcasts
from gcnrt.compiler.passes.past_reduction import move_past_reductions
from gcnrt.compiler.passes.reorder import reorder_broadcasts
from gcnrt.compiler.passes.scaling import postpone_scaling
from gcnrt.compiler.passes.simplify import join_reshapes, simplify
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
    move_past_reductions,
    drop_masks,
)
LOWERING: Sequence[Pass] = (merge_common, join_reshapes, fuse_broadcasts, fuse_whole_layers, drop_masks)
COVERING: Sequence[Pass] = (merge_common, cover_unused_rows)


def optimize(flow: Flow) -> list[str]:
    """Runs every pass until none applies, and returns the names of those that did."""
    applied: dict[str, None] = {}
    for stage in (ALGEBRA, LOWERING, COVERING):
        for _ in range(MOST_ROUNDS):
            latest = next((each for each in stage if each(flow)), None)
            if latest is None:
                break
            applied[latest.__name__] = None
        else:
            raise RuntimeError(f"the passes had not settled after {MOST_ROUNDS} rounds")
    return list(applied)
