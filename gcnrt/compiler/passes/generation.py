"""Work on edges that no one primitive covers becomes edge programs, each of which is one generated kernel."""

import math

from gcnrt.compiler.flow import Flow, Node, Place, rewrite
from gcnrt.compiler.generation.choice import GENERATED, Group, groups_of, verdict_on
from gcnrt.compiler.generation.network_choice import NETWORK, verdict_on_network
from gcnrt.compiler.generation.network_reading import NetworkReader
from gcnrt.compiler.generation.networks import find_networks, is_gemm
from gcnrt.compiler.generation.reading import Operand
from gcnrt.compiler.generation.sinks import find_sinks
from gcnrt.compiler.passes.accumulation import find_accumulations
from gcnrt.ops.programs import write
from gcnrt.ops.programs.derivatives import heavier_end

_PAIRS = (Place.SOURCE_PAIR, Place.TARGET_PAIR)


def generate_programs(flow: Flow) -> bool:
    """Work on (node, edge type) pairs is already shared among edges, and stays with the primitives."""
    if not flow.target.generates or any(node.origin in _PAIRS for node in flow.nodes()):
        return False
    if not flow.has_graph:
        return _generate_networks(flow)
    find_accumulations(flow)
    has_networks = _generate_networks(flow)
    for node in flow.nodes():
        if _is_narrow(node, flow):
            node.attrs = {"is_narrow": True}
    keys, replacements = dict[Operand, int](), dict[Node, Node]()
    for group in groups_of(find_sinks(flow, keys)):
        flow.verdicts.append(verdict := verdict_on(group))
        if verdict.runner is GENERATED:
            replacements |= _program(group, list(keys))
    return rewrite(flow, replacements.get) or has_networks


def _is_narrow(node: Node, flow: Flow) -> bool:
    return node.op == "linear" and len(node.shape) == 1 and flow.target.recomputes(node.args[0].width, node.width)


def _generate_networks(flow: Flow) -> bool:
    """An edge program applies a narrow map itself, and gives any reduction of it, where a network only sums."""
    if not flow.target.generates_networks:
        return False
    networks = [
        each for each in find_networks(flow) if any(is_gemm(x) and not _is_narrow(x, flow) for x in each.members)
    ]
    replacements = dict[Node, Node]()
    members = {node for network in networks for node in network.members}
    for network in networks:
        reader = NetworkReader(network, flow.has_graph, members)
        rows = flow.target.edges * math.prod(network.lead)
        flow.verdicts.append(verdict := verdict_on_network(reader.program, rows, network.members[0].line))
        if verdict.runner is NETWORK:
            replacements |= reader.replacements()
    return rewrite(flow, replacements.get)


def _program(group: Group, operands: list[Operand]) -> dict[Node, Node]:
    """What takes the place of each sink."""
    results = list(dict.fromkeys(each for sink in group.sinks for each in sink.results))
    program, keys = write("target", results)
    if not any(sink.reduces for sink in group.sinks):
        program, keys = write(heavier_end(program), results)
    args, outputs = tuple(operands[key].given() for key in keys), {}
    for at, (result, slot) in enumerate(zip(results, program.slots, strict=False)):
        attrs = {"program": program, "item": at}
        outputs[result] = Node("edge_program", args, Place(slot.place), slot.shape, slot.dtype, attrs)
    return {sink.node: sink.finished([outputs[each] for each in sink.results]) for sink in group.sinks}
