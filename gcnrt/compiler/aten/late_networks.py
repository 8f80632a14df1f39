"""The networks in the graphs that Inductor is given. Only now is it known which of their results are used."""

from torch import fx

from gcnrt._compat import schema_of
from gcnrt._dynamo import forget_strides
from gcnrt.compiler.aten.nodes import argument, value_of
from gcnrt.ops.programs import parse
from gcnrt.ops.programs.edits import with_only
from gcnrt.ops.programs.kernels import compile_ahead
from gcnrt.ops.programs.primitive import ON_EDGES, ON_ROWS


def finish_networks(graph: fx.Graph) -> None:
    """A gradient for forces is traced with the weights' too. NVRTC then works while Inductor does."""
    for node in [each for each in reversed(graph.nodes) if each.target in (ON_EDGES, ON_ROWS)]:
        if parse(argument(node, "program")).is_network:
            _drop_unused_results(node)
            compile_ahead(parse(argument(node, "program")), value_of(node)[0].device)


def _drop_unused_results(node: fx.Node) -> None:
    items = [each for each in node.users if each.users]
    used = sorted({each.args[1] for each in items})  # type: ignore[type-var]
    if not 0 < len(used) < len(value_of(node)):
        return
    program, keys = with_only(parse(argument(node, "program")), used)  # type: ignore[arg-type]
    names, operands = [each.name for each in schema_of(node.target).arguments], argument(node, "operands")
    node.update_arg(names.index("operands"), [operands[key] for key in keys])
    node.update_arg(names.index("program"), program.text)
    forget_strides(node)
    node.meta["val"] = [value_of(node)[at] for at in used]
    for each in list(node.users):
        if each in items:
            each.update_arg(1, used.index(each.args[1]))
        else:
            node.graph.erase_node(each)
