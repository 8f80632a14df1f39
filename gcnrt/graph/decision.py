"""Why a kernel was chosen."""

from dataclasses import dataclass

import torch

from gcnrt._native import C
from gcnrt.choice import choose, native_choice
from gcnrt.graph import inputs
from gcnrt.graph.graph import Graph, check_graph

PRIMITIVES = ("aggregate", "edge_op", "edge_reduction", "edge_softmax", "attention")


@dataclass(frozen=True)
class Candidate:
    """A kernel at its best settings. Times are microseconds; `measured_us` is None unless the autotuner timed it."""

    kernel: str
    settings: str
    group_size: int | None
    threads_per_block: int | None
    estimated_us: float
    measured_us: float | None
    preparation_us: float
    repeatable: bool


@dataclass(frozen=True)
class Decision:
    """The chosen kernel, the reason in a sentence, and every kernel that could serve, the chosen one first."""

    kernel: str
    reason: str
    candidates: tuple[Candidate, ...]

    @property
    def repeatable(self) -> bool:
        """Whether the chosen kernel gives the same bits on every run."""
        return self.candidates[0].repeatable

    def __str__(self) -> str:
        column = max(10, *(len(each.kernel) for each in self.candidates))
        lines = [
            self.reason,
            f"{'kernel':{column}}{'estimated':>12}{'measured':>12}{'to prepare':>12}  settings (times in us)",
        ]
        for each in self.candidates:
            measured = "" if each.measured_us is None else f"{each.measured_us:.1f}"
            lines.append(
                f"{each.kernel:{column}}{each.estimated_us:12.1f}{measured:>12}"
                f"{each.preparation_us:12.0f}  {each.settings}".rstrip()
            )
        return "\n".join(lines)


def _candidate(native: C.Candidate, device: C.Device) -> Candidate:
    settings = native.settings
    return Candidate(
        settings.kernel.name,
        settings.describe(device),
        settings.group_size or None,
        settings.threads_per_block if device.is_gpu and settings.threads_per_block else None,
        native.estimated_us,
        native.measured_us,
        native.preparation_us,
        native.repeatable,
    )


def from_native(decision: C.Decision) -> Decision:
    candidates = tuple(_candidate(each, decision.problem.device) for each in decision.candidates)
    return Decision(candidates[0].kernel, decision.reason, candidates)


def explain_kernel(
    graph: Graph,
    width: int,
    dtype: torch.dtype = torch.float32,
    *,
    primitive: str = "aggregate",
    heads: int = 1,
    backward: bool = False,
    kernel: str = "auto",
    group_size: int | None = None,
    threads_per_block: int | None = None,
) -> Decision:
    """The kernel that sums [N, width] features on this graph once it is in use, and why.

    The first few calls on a new graph may run `sag_push` instead, until building its CSR is amortised. After
    `Graph.optimize`, or after many calls, the Decision rests on autotuning.

    `primitive` asks the same of "edge_op", "edge_softmax", "attention" (with an additive score) or "edge_reduction"
    (`aggregate` with several numbers on each edge), on [N, heads, width].

    Example:
        >>> print(gcnrt.explain_kernel(graph, 64))
        >>> print(gcnrt.explain_kernel(graph, 8, primitive="attention", heads=8))
    """
    check_graph(graph)
    inputs.check_one_of("primitive", primitive, PRIMITIVES)
    inputs.check_description(dtype, width=width, heads=heads)
    choice = native_choice(choose(kernel, group_size, threads_per_block))
    if primitive == "aggregate":
        return from_native(graph._native().explain(heads * width, dtype, backward, choice))
    named = (
        C.Primitive.attention_by_source if backward and primitive == "attention" else getattr(C.Primitive, primitive)
    )
    return from_native(C.explain_primitive(graph._native(), named, heads, width, dtype, backward, choice))
