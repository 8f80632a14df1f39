"""Why a form was chosen for sparse features."""

import torch

from gcnrt._native import C
from gcnrt.choice import choose, native_choice
from gcnrt.graph import inputs, native_graph
from gcnrt.graph.decision import Candidate, Decision
from gcnrt.graph.graph import Graph, check_graph
from gcnrt.ops.sparse_features.cbsr import check_sizes


def _candidate(native: C.FormCandidate, device: C.Device) -> Candidate:
    settings = native.settings
    on_gpu = device.is_gpu and settings.form != "dense"
    return Candidate(
        settings.form,
        settings.describe(device),
        settings.group_size if on_gpu else None,
        settings.threads_per_block if on_gpu else None,
        native.estimated_us,
        native.measured_us,
        native.preparation_us,
        native.repeatable,
    )


def explain_maxk(
    graph: Graph,
    width: int,
    k: int,
    dtype: torch.dtype = torch.float32,
    *,
    backward: bool = False,
    kernel: str = "auto",
    group_size: int | None = None,
    threads_per_block: int | None = None,
) -> Decision:
    """The kernel that sums features with k of `width` columns on this graph, or takes their gradient, and why.

    It is "spgemm" forward, "sspmm_pull", "sspmm_push" or "sspmm_windows" backward, or "dense" where whole rows are
    faster. They are autotuned by the first aggregation after `Graph.optimize`, or after many calls.

    Example:
        >>> print(gcnrt.explain_maxk(graph, 256, 32))
    """
    check_graph(graph)
    inputs.check_description(dtype, width=width)
    k, width = check_sizes(k, width)
    choice = native_choice(choose(kernel, group_size, threads_per_block))
    decision = C.explain_maxk(native_graph(graph), width, k, dtype, backward, choice)
    best_of_each: dict[str, Candidate] = {}
    for each in decision.candidates:
        best_of_each.setdefault(each.settings.form, _candidate(each, decision.problem.device))
    return Decision(decision.kernel, decision.reason, tuple(best_of_each.values()))
