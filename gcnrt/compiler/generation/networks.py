"""Finds the networks in a flow: GEMMs on the edges with the work between and after them, up to their sums."""

from dataclasses import dataclass, field

import torch

from gcnrt.compiler.flow import Flow, Node, Place, Shape
from gcnrt.compiler.generation.layouts import is_computable, summed_columns
from gcnrt.ops.primitive import FLOATS

WIDEST = 256  # A warp's 16 rows then take half of a thread's registers.
DEEPEST = 4  # GEMMs in a row. The backward pass keeps something of each.


@dataclass(eq=False)
class Network:
    members: list[Node] = field(default_factory=list)
    sinks: list[Node] = field(default_factory=list)  # The members that anything else reads.

    @property
    def lead(self) -> Shape:
        """A perceptron's rows may have rows of their own."""
        return self.members[0].shape[:-1]


def columns_of(node: Node) -> int:
    return node.shape[-1] if node.shape else 1


def parts_of(x: Node) -> tuple[Node, ...]:
    """What a GEMM's input is joined from."""
    x = x.args[0] if x.op == "cast" and x.args[0].op == "cat" else x
    return x.args if x.op == "cat" and x["dim"] == len(x.shape) - 1 and x.uses == 1 else (x,)


def can_hold(node: Node, has_graph: bool) -> bool:
    """Whether a network's kernel can compute it."""
    if (
        node.place is not Place.EDGE
        or not 0 < columns_of(node) <= WIDEST
        or (has_graph and node.width != columns_of(node))
    ):
        return False
    if node.op == "linear":
        is_narrow = all(0 < columns_of(part) <= WIDEST for part in parts_of(node.args[0]))
        return is_narrow and node.dtype in FLOATS and not node.args[1].has_rows
    if node.op == "reshape":
        return has_graph and node.args[0].width == columns_of(node.args[0])

    def is_aligned(x: Node) -> bool:
        is_vector = x.width == columns_of(x) if has_graph or not x.has_rows else x.shape[:-1] == node.shape[:-1]
        return is_vector and columns_of(x) <= WIDEST

    is_across = node.op in ("sum", "rowwise") and is_computable(node)
    if is_across and (summed_columns(node) != columns_of(node.args[0]) or (node.op == "sum" and not has_graph)):
        return False
    return is_computable(node) and all(map(is_aligned, node.args))


def is_gemm(node: Node) -> bool:
    """With one input or output, a linear map needs no tensor cores."""
    return node.op == "linear" and 1 not in node.args[1].shape


def find_networks(flow: Flow) -> list[Network]:
    """Whatever leaves a network and returns is a level higher, so that no network needs its own results."""
    nodes = flow.count_uses()
    levels, depths, owners = dict[Node, int](), dict[Node, int](), dict[Node, Network]()
    for node in nodes:
        is_sum = node.op == "reduce" and node["how"] in ("sum", "mean") and node.dtype in FLOATS
        held = [arg for arg in node.args if arg in owners and arg.place is Place.EDGE]
        is_held = (is_sum or can_hold(node, flow.has_graph)) and bool(held or is_gemm(node))
        level = max((levels[arg] + (arg in owners and not (is_held and arg in held)) for arg in node.args), default=0)
        held = [arg for arg in held if levels[arg] == level]
        depth = is_gemm(node) + max((depths[arg] for arg in held), default=0)
        if is_held and depth > DEEPEST:
            level, depth, held = level + 1, 1, []
        levels[node], depths[node] = level, depth
        if is_held and depth:
            _join(node, held, owners)
    _find_sinks(flow, nodes, owners)
    return [each for each in dict.fromkeys(owners.values()) if each.sinks]


def _join(node: Node, held: list[Node], owners: dict[Node, Network]) -> None:
    network, *others = dict.fromkeys(owners[arg] for arg in held) or [Network()]
    for member in (*(each for other in others for each in other.members), node):
        network.members.append(member)
        owners[member] = network


def _find_sinks(flow: Flow, nodes: list[Node], owners: dict[Node, Network]) -> None:
    """A kernel stores no truth values, so whoever reads one makes it again."""
    read = {*flow.outputs.values(), *flow.effects}
    for node in reversed(nodes):
        is_remade = node in read and node.dtype == torch.bool
        read.update(arg for arg in node.args if is_remade or owners.get(arg) is not owners.get(node))
    for node in nodes:
        if node in owners and node in read and node.dtype != torch.bool:
            owners[node].sinks.append(node)
