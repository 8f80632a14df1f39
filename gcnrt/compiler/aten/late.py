"""What is done to the graph of each pass, forward and backward, just before Inductor takes it."""

import torch
from torch import fx

from gcnrt._dynamo import primals_without_gradient, saved_positions
from gcnrt.compiler.aten.effects import storage_of, written_by
from gcnrt.compiler.aten.late_gemms import rewrite_gemms
from gcnrt.compiler.aten.nodes import first, insert, is_float, is_plain, symbols_of, value_of
from gcnrt.compiler.aten.pools import share_late_groups

MOST_COPIED_ELEMENTS = 1 << 16


def finish_pass(graph: fx.Graph) -> None:
    _save_old_values(graph)
    rewrite_gemms(graph)
    share_late_groups(graph)


def _save_old_values(graph: fx.Graph) -> None:
    """torch may save an input that the pass goes on to update, such as a moving average, and recompute from it.

    The script may update one too, before the backward pass. Such state is small, unless the model has copied it itself.
    """
    output, writes = graph.output_node(), [(each, node) for node in graph.nodes for each in written_by(node)]
    updates = {storage_of(each): node for each, node in reversed(writes) if each.op == "placeholder"}
    updates = {storage_of(each): output for each in primals_without_gradient(graph) if _is_small(each)} | updates
    results = [*first(output)]
    for at in saved_positions(graph):
        if is_plain(node := results[at]) and (update := updates.get(storage_of(node))) is not None and node < update:
            results[at] = insert(update, torch.ops.aten.clone.default, node)
            output.update_arg(0, tuple(results))


def _is_small(x: fx.Node) -> bool:
    return is_float(x) and not symbols_of(*value_of(x).shape) and value_of(x).numel() <= MOST_COPIED_ELEMENTS
