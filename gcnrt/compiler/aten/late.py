"""What is done to the graph of each pass, forward and backward, just before Inductor takes it."""

import torch
from torch import fx

from gcnrt.compiler.aten.effects import storage_of, written_by
from gcnrt.compiler.aten.late_gemms import rewrite_gemms
from gcnrt.compiler.aten.nodes import insert, is_plain


def finish_pass(graph: fx.Graph) -> None:
    _save_old_values(graph)
    rewrite_gemms(graph)


def _save_old_values(graph: fx.Graph) -> None:
    """torch may save an input that the pass goes on to update, such as a moving average, and recompute from it."""
    output, writes = graph.output_node(), [(each, node) for node in graph.nodes for each in written_by(node)]
    updates = {storage_of(each): node for each, node in reversed(writes) if each.op == "placeholder"}
    for node in filter(is_plain, output.all_input_nodes):
        if (update := updates.get(storage_of(node))) is not None and node < update:
            output.replace_input_with(node, insert(update, torch.ops.aten.clone.default, node))
