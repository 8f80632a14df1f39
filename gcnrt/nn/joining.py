"""Lets the SAGEConv layers of a HeteroConv, or of one layer of a `to_hetero` model, run together.

`to_hetero` writes out a call for each relation and a tree of additions for each node type. Those become one call of
the ModuleDict that holds the layers, so the model keeps its modules and the keys of its `state_dict`.
"""

import copy
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch_geometric.nn import HeteroConv as PygHeteroConv

from gcnrt._compat import NeverHooked
from gcnrt.nn.conv.hetero_conv import HeteroConv
from gcnrt.nn.conv.sage_conv import SAGEConv
from gcnrt.nn.relations import convolve_together


class RelationLayers(NeverHooked, torch.nn.ModuleDict):
    """One layer for each relation. PyG's model never calls this module, so no hook may fire for it.

    Pickles name this class, so it must stay where it is.
    """

    def forward(
        self, names: Sequence[str], features: Sequence[Any], edges: Sequence[Any], outputs: Sequence[int]
    ) -> Sequence[Tensor]:
        """Sums of the named layers' results. `outputs` is as in `convolve_together`."""
        convs = [self[name] for name in names]
        together = convolve_together(convs, features, edges, outputs)
        if together is not None:
            return together
        sums: dict[int, Tensor] = {}
        for conv, x, edge_index, output in zip(convs, features, edges, outputs, strict=True):
            y = conv(x, edge_index)
            sums[output] = sums[output] + y if output in sums else y
        return list(sums.values())


def join_relations(model: torch.nn.Module, skipped: set[torch.nn.Module]) -> None:
    """Does so throughout a model whose layers have been swapped."""

    def may_join(convs: Any) -> bool:
        return len(convs) > 1 and all(isinstance(conv, SAGEConv) and conv not in skipped for conv in convs)

    module: Any
    for module in model.modules():
        if type(module) is PygHeteroConv and may_join(module.convs.values()):
            module.__class__ = HeteroConv
        elif isinstance(module, GraphModule):
            runs = [run for run in _runs(module) if may_join([module.get_submodule(str(call.target)) for call in run])]
            for run in runs:
                _join(module, run)
            if runs:
                module.recompile()


def _runs(model: GraphModule) -> Iterator[list[Node]]:
    """Consecutive calls, with features and edges alone, of different layers of one ModuleDict. None feeds another."""
    run: list[Node] = []
    for node in model.graph.nodes:
        holder = _holder(model, node)
        if run and (holder != _holder(model, run[0]) or any(_follows(node, call) for call in run)):
            yield run
            run = []
        if holder:
            run.append(node)


def _follows(node: Node, call: Node) -> bool:
    return node.target == call.target or call in node.all_input_nodes


def _holder(model: GraphModule, node: Node) -> str | None:
    if node.op != "call_module" or _operands(node) is None:
        return None
    path = str(node.target).rpartition(".")[0]
    return path if type(model.get_submodule(path)) in (torch.nn.ModuleDict, RelationLayers) else None


def _operands(call: Node) -> Any:
    """(x, edge_index), or None if the call has anything else."""
    given = dict(zip(("x", "edge_index", "size"), call.args, strict=False), **call.kwargs)
    operands = given.pop("x", None), given.pop("edge_index", None)
    return None if None in operands or any(each is not None for each in given.values()) else operands


def _totals(run: list[Node]) -> tuple[dict[Node, Node], list[Node]]:
    """(for each call, the largest sum of these calls alone that holds it; the additions of those sums, in order)."""
    totals, additions = {call: call for call in run}, []
    node: Any = run[-1].next
    while node.target is torch.add or node.target is torch.div:  # A mean divides each type's sum.
        terms = node.args if node.target is torch.add and not node.kwargs and len(node.all_input_nodes) == 2 else ()
        if terms and all(term in totals.values() and len(term.users) == 1 for term in terms):
            totals = {call: node if total in terms else total for call, total in totals.items()}
            additions.append(node)
        node = node.next
    return totals, additions


def _join(model: GraphModule, run: list[Node]) -> None:
    graph, path, (totals, additions) = model.graph, str(_holder(model, run[0])), _totals(run)
    names, sums = tuple(str(call.target).rpartition(".")[2] for call in run), list(dict.fromkeys(totals.values()))
    features, edges = zip(*map(_operands, run), strict=True)
    with graph.inserting_before(run[0]):
        joint = graph.call_module(path, (names, features, edges, tuple(map(sums.index, totals.values()))))
        for output, total in enumerate(sums):
            total.replace_all_uses_with(graph.call_function(operator.getitem, (joint, output)))
    for node in reversed(run + additions):
        graph.erase_node(node)
    model.get_submodule(path).__class__ = RelationLayers


def with_relations_apart(model: GraphModule) -> GraphModule:
    """A model that shares this one's layers, and calls each by itself as PyG's does. Itself if it does so already."""
    if not any(_is_joint(model, node) for node in model.graph.nodes):
        return model
    graph, apart = copy.deepcopy(model.graph), copy.copy(model)
    joints: list[Any] = [node for node in graph.nodes if _is_joint(model, node)]
    for joint in joints:
        apart.set_submodule(joint.target, torch.nn.ModuleDict(model.get_submodule(joint.target)))  # type: ignore[arg-type]
        sums: dict[int, Node] = {}
        with graph.inserting_before(joint):
            for name, x, edge_index, output in zip(*joint.args, strict=True):
                y = graph.call_module(f"{joint.target}.{name}", (x, edge_index))
                sums[output] = graph.call_function(torch.add, (sums[output], y)) if output in sums else y
        for part in list(joint.users):
            part.replace_all_uses_with(sums[part.args[1]])
            graph.erase_node(part)
        graph.erase_node(joint)
    apart.graph = graph
    return apart.train(model.training) if apart.training != model.training else apart


def _is_joint(model: GraphModule, node: Node) -> bool:
    return node.op == "call_module" and type(model.get_submodule(str(node.target))) is RelationLayers
