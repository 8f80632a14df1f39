"""Keeps the padding out of a network's sums over all rows, and out of the GEMMs that give its weights' gradients."""

from torch import fx

from gcnrt.compiler.aten.nodes import Size, argument, name_of
from gcnrt.compiler.padding.editor import Editor
from gcnrt.ops.programs import parse
from gcnrt.ops.programs.edits import MASK, with_mask


def mask_network(editor: Editor, node: fx.Node, rows: Size, reaches_real_nodes: bool) -> None:
    """The kernel itself selects zeros, which saves clearing each row that it stores."""
    program, is_real = parse(argument(node, "program")), editor.real((rows, 1))
    is_transposed = any(name_of(user) in ("permute", "t") for item in node.users for user in item.users)
    is_summed = reaches_real_nodes or is_transposed or any(each.how == "overall" for each in program.results)
    if is_real is None or not is_summed:
        return
    masked, keys = with_mask(program)
    operands = [*argument(node, "operands"), editor.cast(is_real, MASK.dtype)]
    editor.update(operands=[operands[key] for key in keys], program=masked.text)
    for item in node.users:
        if program.results[item.args[1]].how == "edge":  # type: ignore[index]
            editor.note_cleared(item)
