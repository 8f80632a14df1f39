"""How gcnrt's own operators treat rows. A graph with one that is not declared here is never replayed.

A Graph's padding edges join padding nodes alone, so an operator that mixes rows only along edges needs nothing more.
"""

import math
from collections.abc import Callable

import torch
from torch import fx

from gcnrt._compat import schema_of
from gcnrt.compiler.aten.nodes import Size, argument, first, is_ours, is_plain, shape_of, size_of, value_of
from gcnrt.compiler.aten.prelude import NODE_COUNTS, node_counts
from gcnrt.compiler.padding import indexing
from gcnrt.compiler.padding.editor import Editor, Refused
from gcnrt.compiler.padding.networks import mask_network
from gcnrt.compiler.padding.rules import Rewrite, rule, unchanged
from gcnrt.ops.programs import parse

aten, pad_edges = torch.ops.aten, torch.ops.gcnrt_replay.pad_edges.default
# The tensors that each was declared with. One that has gained another may have come to mix rows in a new way.
_TENSORS: dict[str, list[str]] = {}


def is_declared(operator: object) -> bool:
    schema, kinds = schema_of(operator), (torch.OptionalType.ofTensor(), torch.ListType.ofTensors())
    tensors = [each.name for each in schema.arguments if any(map(each.type.isSubtypeOf, kinds))]
    return _TENSORS.get(schema.name) == tensors


def declare(name: str, tensors: str, sizes: str = "", namespace: str = "gcnrt") -> Callable[[Rewrite], Rewrite]:
    _TENSORS[f"{namespace}::{name}"] = tensors.split()
    return rule(name, namespace, sizes)


declare("snapshot", "x", namespace="gcnrt_compiler")(unchanged)
declare("dropout_factors", "seed", sizes="edges")(unchanged)
declare("pool_groups", "x batch groups", sizes="size", namespace="gcnrt_compiler")(unchanged)
rule("pad_edges", "gcnrt_replay", sizes="sources targets")(unchanged)


@declare("linear", "x weight bias row_scale")
def linear(editor: Editor, node: fx.Node) -> None:
    if editor.is_padded(shape_of(first(node))[1]):
        editor.update(x=editor.cleared(first(node)))
        editor.update(weight=editor.cleared(argument(node, "weight")))


@declare("pool", "x batch", sizes="size")
def pool(editor: Editor, node: fx.Node) -> None:
    """The padding is pooled as one more graph."""
    ids, size = argument(node, "batch"), shape_of(node)[0]
    if (is_real := editor.real(shape_of(ids))) is None:
        return editor.update(batch=indexing.checked(editor, ids, size))
    longer = editor.again(batch=indexing.sent_to_spare_row(editor, ids, size, is_real), size=editor.size(size + 1))
    editor.replace(indexing.without_spare_row(editor, longer, 0, size))


@declare("group", "batch", sizes="size", namespace="gcnrt_compiler")
def group(editor: Editor, node: fx.Node) -> None:
    """Only `pool_groups` reads its result, which is no padded tensor."""
    ids, size = first(node), size_of(argument(node, "size"))
    if (is_real := editor.real(shape_of(ids))) is None:
        return editor.update(batch=indexing.checked(editor, ids, size))
    editor.update(batch=indexing.sent_to_spare_row(editor, ids, size, is_real), has_spare=True)


@declare("checked_types", "types", sizes="limit")
def checked_types(editor: Editor, node: fx.Node) -> None:
    editor.update(types=editor.filled(indexing.checked(editor, first(node), size_of(argument(node, "limit"))), 0))


@declare("maxk_aggregate", "edge_index x indices edge_weight loop_weight bias", sizes="sources targets")
@declare("aggregate_tied", "edge_index x edge_weight inputs extremes tie_weight")
@declare("edge_softmax", "edge_index logits", sizes="sources targets")
def along_edges(editor: Editor, node: fx.Node) -> None:
    if _has_side_without_padding(editor, node):
        raise Refused(shape_of(first(node))[1])


@declare("edge_dot", "edge_index at_sources at_targets")
@declare("edge_dot_tied", "edge_index at_sources at_targets inputs extremes tie_weight")
def onto_edges(editor: Editor, node: fx.Node) -> None:
    if _has_side_without_padding(editor, node) and argument(node, "mean"):
        raise Refused(shape_of(first(node))[1])


@declare("edge_map", "edge_index left right gated", sizes="sources targets")
def edge_map(editor: Editor, node: fx.Node) -> None:
    """A sum onto a side without padding takes two steps, between which the padding edges' values are cleared."""
    places, reducer = argument(node, "places"), argument(node, "reducer")
    if not _has_side_without_padding(editor, node) or (editor.padded_dims(node) and reducer == "sum"):
        return
    if reducer != "sum":
        raise Refused(shape_of(first(node))[1])
    is_copy = (argument(node, "op"), places[0]) == ("copy", "e")
    values = argument(node, "left") if is_copy else editor.again(places=f"{places[:-1]}e")
    editor.update(left=editor.cleared(values), right=None, gated=None, op="copy", places=f"e{places[-1]}")


@declare("edge_program", "edge_index types operands", sizes="sources targets")
def edge_program(editor: Editor, node: fx.Node) -> None:
    """Unless it is a network, a shared operand's gradient is summed by other operators."""
    reaches_real_nodes = _has_side_without_padding(editor, node)
    if parse(argument(node, "program")).is_network:
        mask_network(editor, node, shape_of(first(node))[1], reaches_real_nodes)
    elif reaches_real_nodes and not all(editor.is_padded(y.shape[0]) for y in value_of(node)):
        raise Refused(shape_of(first(node))[1])
    if (types := argument(node, "types")) is not None:
        editor.update(types=editor.filled(types, 0))


@declare("row_program", "operands", sizes="rows")
def row_program(editor: Editor, node: fx.Node) -> None:
    mask_network(editor, node, size_of(first(node)), False)


@declare("aggregate", "edge_index x edge_weight loop_weight bias", sizes="sources targets")
def aggregate(editor: Editor, node: fx.Node) -> None:
    """Into a side of a fixed size, such as a table of embeddings, padding edges may still add zeros."""
    if _has_side_without_padding(editor, node):
        sources, targets = _counts(node)[:: -1 if argument(node, "transposed") else 1]
        if (argument(node, "norm"), argument(node, "reducer")) != ("none", "sum") or not editor.is_padded(
            sources, targets
        ):
            raise Refused(shape_of(first(node))[1])
        if not editor.is_padded(targets):
            editor.update(x=editor.cleared(argument(node, "x")))
            editor.update(edge_weight=editor.cleared(argument(node, "edge_weight")))


@declare("attention", "edge_index query key value vector edge_key edge_value seed")
@declare("attention_backward", "gradient statistics edge_index query key value vector edge_key edge_value seed")
def attention(editor: Editor, node: fx.Node) -> None:
    """The gradient of `vector` is a sum over all edges. Those of the padding must add finite values times zero."""
    (sources, targets), edges = _counts(node), shape_of(argument(node, "edge_index"))[1]
    with_loops = edges + targets if argument(node, "self_loops") else edges
    if _has_side_without_padding(editor, node, with_loops):
        raise Refused(edges)
    if with_loops != edges and sources != targets:  # A real node might get a loop from the padding.
        raise Refused(sources, targets)
    if argument(node, "vector") is not None:
        for name in ("gradient", "query", "key", "value", "edge_key", "edge_value"):
            if argument(node, name) is not None:
                editor.update(**{name: editor.cleared(argument(node, name))})
    if with_loops != edges and editor.is_padded(edges):
        _place_loops(editor, node, edges, with_loops)


def _place_loops(editor: Editor, node: fx.Node, edges: Size, rows: Size) -> None:
    """The operator has the loops' rows after the padding edges', where the rest of the graph has them before."""

    def shifted(x: fx.Node, old: fx.Node, new: fx.Node) -> fx.Node:
        places = editor.positions(rows)
        loops = editor.emit(aten.add.Tensor, places, editor.emit(aten.sub.Tensor, old, new))
        return editor.taken(x, 0, editor.where(editor.emit(aten.lt.Tensor, places, new), places, loops))

    real, padded = editor.count(edges), editor.constant(editor.size(edges))
    for name in ("edge_key", "edge_value"):
        if (x := argument(node, name)) is not None and shape_of(x)[0] == rows:
            editor.update(**{name: shifted(x, real, padded)})
    for result in [each for each in node.users if shape_of(each)[0] == rows]:
        users, editor.node = [*result.users], result.next
        new = shifted(result, padded, real)
        for user in users:
            user.replace_input_with(result, new)


@declare("dense_attention", "query key value mask", namespace="gcnrt_compiler")
@declare("dense_attention_backward", "gradient query key value mask result sums", namespace="gcnrt_compiler")
def dense_attention(editor: Editor, node: fx.Node) -> None:
    """The padding's keys are hidden. Its queries get finite results, whose gradients are zero."""
    for name in ("gradient", "query", "key", "value"):
        if argument(node, name) is not None:
            editor.update(**{name: editor.cleared(argument(node, name))})
    editor.update(mask=editor.filled(editor.filled(argument(node, "mask"), 0, range(3)), -math.inf, [3]))


@declare("maxk", "x")
@declare("maxk_sample", "dense indices")
@declare("maxk_expand", "values indices")
def within_rows(editor: Editor, node: fx.Node) -> None:
    """Whatever the padding holds, `maxk` chooses columns that exist."""
    if editor.is_padded(*(widths := [size for each in node.all_input_nodes for size in _widths(each)])):
        raise Refused(*widths)


@rule("typed_sum typed_sum_backward", "gcnrt", sizes="targets")
def typed_sum(editor: Editor, node: fx.Node) -> None:
    """It is not declared, because a compiled model's replay would sort constant edges again each time."""
    if _has_side_without_padding(editor, node):
        raise Refused
    editor.update(edge_type=editor.filled(argument(node, "edge_type"), 0))
    if argument(node, "gradient") is not None:  # That of the weight is a sum over all rows.
        for name in ("gradient", "x"):
            editor.update(**{name: editor.cleared(argument(node, name))})


@declare("negative_sampling", "edge_index nonce")
@declare("first_winner", "edge_index inputs extremes tie_weight")
@declare("typed_product", "x weight bias offsets order")
@declare("typed_outer", "left right offsets order")
def at_fixed_sizes(editor: Editor, node: fx.Node) -> None:
    raise Refused


def sides_of(node: fx.Node) -> tuple[Size, Size] | None:
    """The sources and the targets, if it is one of gcnrt's operators on edges."""
    if is_ours(node) and argument(node, "edge_type") is not None:
        return shape_of(argument(node, "x"))[0], size_of(argument(node, "targets"))
    return node_counts(node)


def _widths(node: fx.Node) -> tuple[Size, ...]:
    return shape_of(node)[1:] if is_plain(node) else ()


def _counts(node: fx.Node) -> tuple[Size, Size]:
    counts = sides_of(node)
    assert counts is not None
    return counts


def _has_side_without_padding(editor: Editor, node: fx.Node, *other_rows: Size) -> bool:
    """Where padding edges must end at real nodes. Only the prelude's Graphs are padded, and only their rows may be."""
    edges, counts = argument(node, "edge_index"), _counts(node)
    if [*map(size_of, edges.meta.get(NODE_COUNTS, ()))] != [*counts]:
        raise Refused
    operands = [each for each in node.all_input_nodes if each is not edges and is_plain(each)]
    widths = [size for each in operands for size in shape_of(each)[1:]]
    rows = {size for each in operands for size in shape_of(each)[:1]} - {*counts, shape_of(edges)[1], *other_rows}
    if editor.is_padded(*widths, *rows):
        raise Refused(*widths, *rows)
    return editor.is_padded(shape_of(edges)[1]) and not all(map(editor.is_padded, counts))
