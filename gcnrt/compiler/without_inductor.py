"""The graphs that Inductor would get wrong, and that therefore run on torch's own kernels."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, fx

from gcnrt import _dynamo
from gcnrt.compiler.aten.derivatives import needing_gradients, reached_from
from gcnrt.compiler.aten.effects import storage_of, written_inputs
from gcnrt.compiler.checkpoints import checkpointed


def why_not_inductor(traced: fx.GraphModule, module: fx.GraphModule, inputs: Sequence[Any]) -> str | None:
    """Its result has one derivative, and none of an output by another. Forces need those."""
    results = {*map(storage_of, module.graph.output_node().all_input_nodes)}
    if any(storage_of(node) in results for node in module.graph.find_nodes(op="call_method", target="requires_grad_")):
        return "a tensor that it makes differentiable is differentiated by later code"
    if any(_is_by_data(each) for each in inputs if isinstance(each, Tensor) and each.requires_grad):
        return "an input that is no parameter needs a gradient, which may be differentiated again"
    if _has_result_on_the_way(traced) and _dynamo.effect_of_trace(traced):
        return "it stores a tensor on the way to its result, whose gradient the script may read or change"
    if _has_bypassed_history(module.graph, inputs) and _dynamo.effect_of_trace(traced):
        return "it carries a tensor with a history from call to call, which its backward pass would follow"
    if any(written_inputs(inner.graph) for _, inner in checkpointed(module)):
        return "a checkpoint updates a buffer, such as running statistics, which its backward pass updates again"
    storages = [*map(storage_of, module.graph.find_nodes(op="placeholder"))]
    if any(storages.count(storages[at]) > 1 for at in written_inputs(module.graph)):  # Their offsets have no guard.
        return "it writes to an input that shares memory with another"
    return None


def _has_result_on_the_way(traced: fx.GraphModule) -> bool:
    """Whether one differentiable result is computed from another."""
    results = {each for each in traced.graph.output_node().all_input_nodes if each.op != "placeholder"}
    results = {each for each in results if getattr(each.meta.get("example_value"), "requires_grad", False)}
    later = set[fx.Node]()
    for node in traced.graph.nodes:
        if any(each in results or each in later for each in node.all_input_nodes):
            later.add(node)
    return not later.isdisjoint(results)


def _has_bypassed_history(graph: fx.Graph, inputs: Sequence[Any]) -> bool:
    """Whether some differentiable result does not depend on an input that autograd has computed."""
    nodes = zip(graph.find_nodes(op="placeholder"), inputs, strict=True)
    computed = {node for node, each in nodes if isinstance(each, Tensor) and each.grad_fn is not None}
    results = needing_gradients(graph).intersection(graph.output_node().all_input_nodes) if computed else ()
    return any(not computed <= reached_from(each) for each in results)


def _is_by_data(tensor: Tensor) -> bool:
    """Whether its gradient reaches a leaf other than a parameter."""
    if tensor.grad_fn is None:
        return type(tensor) is Tensor
    pending, seen = list[Any]([tensor.grad_fn]), set()
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            if hasattr(node, "variable") and not isinstance(node.variable, torch.nn.Parameter):
                return True
            pending += [each for each, _ in node.next_functions]
    return False
