"""Which kernel each layer of a model runs, or why it runs PyG's code."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from gcnrt._compat import COMPILED_CALL, is_compiled_by_torch
from gcnrt._native import C
from gcnrt.devices import has_kernels, why_no_kernels
from gcnrt.graph.decision import from_native
from gcnrt.nn import compiled
from gcnrt.nn.layer import LAST_CALL, Layer
from gcnrt.nn.pyg import MessagePassing

_GRAPH_WORK = ("scatter", "index_add", "index_reduce", "segment_")  # How the names of such functions begin.


@dataclass(frozen=True)
class LayerReport:
    """One message-passing layer, a compiled model, or another module that does graph work.

    Attributes:
        name: its path in the model, as in `named_modules`.
        layer: the name of its class.
        kernel: that of its last forward aggregation, or "compiled". None if it runs PyG's code or has not run.
        reason: why, in a sentence.
        falls_back: whether it runs PyG's code.
        details: for a compiled model, a line for each piece of graph work and what it became, for each break in the
            trace, and for each operation that still makes a row for each edge.
    """

    name: str
    layer: str
    kernel: str | None
    reason: str
    falls_back: bool
    details: tuple[str, ...] = ()


class Report(tuple[LayerReport, ...]):
    """It prints as a table."""

    def __repr__(self) -> str:
        if not self:
            return "The model has no message-passing layer."
        rows = [("name", "layer", "kernel", "reason")]
        rows += [
            (row.name or "(model)", row.layer, row.kernel or ("PyG" if row.falls_back else "-"), row.reason)
            for row in self
        ]
        widths = [max(len(row[column]) for row in rows) for column in range(3)]
        lines = ["  ".join([*map(str.ljust, row, widths), row[3]]) for row in rows]
        for row in (row for row in self if row.details):
            lines += ["", f"{row.name or row.layer}:", *(f"  {each}" for each in row.details)]
        return "\n".join(lines)


def is_message_passing(module: torch.nn.Module) -> bool:
    return isinstance(module, (Layer, MessagePassing))


def check_model(model: torch.nn.Module) -> None:
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model is a {type(model).__name__}, but must be a torch.nn.Module")


def replacement_for(cls: type) -> type[Layer] | None:
    """Our layer for one of PyG's, or for a subclass of one."""
    return next((Layer.replacements[base] for base in cls.__mro__ if base in Layer.replacements), None)


def _uses_super(function: object) -> bool:
    """Whether a method mentions `super`, also under decorators."""
    while function is not None:
        if "super" in getattr(getattr(function, "__code__", None), "co_names", ()):
            return True
        function = getattr(function, "__wrapped__", None)
    return False


def _bypasses_our_forward(layer: Layer) -> bool:
    classes = type(layer).__mro__
    ours = next((index for index, cls in enumerate(classes) if "_pyg_forward" in vars(cls)), 0)
    return any("forward" in vars(cls) and not _uses_super(vars(cls)["forward"]) for cls in classes[:ours])


def standing_fallback_reason(layer: torch.nn.Module) -> str | None:
    """Why a message-passing layer runs PyG's code whatever its input."""
    if isinstance(layer, Layer):
        unreached = LAST_CALL not in vars(layer) and _bypasses_our_forward(layer)
        return layer._fallback_reason() or (
            "its forward method is overridden, and does not call super()" if unreached else None
        )
    if isinstance(layer, compiled.Compiled):
        return compiled.in_layer(layer)
    if replacement_for(type(layer)) is not None:
        return "it is PyG's layer, which gcnrt.accelerate(model) would swap"
    return compiled.in_design(layer) or "it has not been given to gcnrt.accelerate, which would compile its messages"


def _row(name: str, layer: torch.nn.Module) -> LayerReport:
    kind, last = type(layer).__name__, vars(layer).get(LAST_CALL) or compiled.last_call(layer)
    if (reason := standing_fallback_reason(layer)) is not None:
        return LayerReport(name, kind, None, f"Runs PyG's code, because {reason}.", True)
    if isinstance(last, str):
        return LayerReport(name, kind, None, f"Last ran PyG's code, because {last}.", True)
    if last is None:
        for device in {each.device for each in layer.parameters() if not has_kernels(each.device)}:
            return LayerReport(name, kind, None, f"Runs PyG's code, because it is on {why_no_kernels(device)}.", True)
        return LayerReport(name, kind, None, "Has not run yet, or only under torch.compile or a transform.", False)
    if isinstance(layer, compiled.Compiled):
        return LayerReport(name, kind, "compiled", f"Its messages are compiled: {last.summary()}.", False)
    decision = from_native(last) if isinstance(last, C.Decision) else last
    return LayerReport(name, kind, decision.kernel, decision.reason, False)


def unseen_graph_work(module: torch.nn.Module) -> str | None:
    """Why a module that is no layer runs torch's code for graph work, if its `forward` names any."""
    if type(module).__module__.startswith(("torch.", "torch_geometric.", "gcnrt.")) or is_compiled_by_torch(module):
        return None
    code = getattr(type(module).forward, "__code__", None)
    name = next((each for each in code.co_names if each.startswith(_GRAPH_WORK)), None) if code else None
    return name and f"it calls {name} outside any layer, which only gcnrt.compile speeds up"


def log_of(module: torch.nn.Module) -> Any:
    """The compiler's Log, if the module is compiled."""
    frames = sys.modules.get("gcnrt.compiler.frames")  # Importing it would import Dynamo.
    return getattr(vars(module).get(COMPILED_CALL), "log", None) or (frames and frames.logs_by_module.get(module))


def is_left_out(module: torch.nn.Module) -> bool:
    return vars(module).get(COMPILED_CALL) is not None and log_of(module) is None


def _model_row(name: str, model: torch.nn.Module, log: Any) -> LayerReport:
    kind = type(model).__name__
    if not log.accounts and not log.faults and not log.breaks:
        return LayerReport(name, kind, None, "Is compiled by gcnrt.compile, and has not run that way yet.", False)
    is_compiled = any(not account.has_failed for account in log.accounts)
    return LayerReport(name, kind, "compiled" if is_compiled else None, log.summary(), not is_compiled, log.details())


def _row_inside(name: str, layer: torch.nn.Module, log: Any) -> LayerReport:
    if became := log.primitives_in(name, type(layer)):
        return LayerReport(name, type(layer).__name__, "compiled", f"Is compiled with the model: {became}.", False)
    if isinstance(vars(layer).get(LAST_CALL) or compiled.last_call(layer), str) or standing_fallback_reason(layer):
        return _row(name, layer)
    return LayerReport(
        name, type(layer).__name__, None, "None of gcnrt's kernels ran for it in the model's last call.", True
    )


def _rows(model: torch.nn.Module) -> Iterator[LayerReport]:
    logs: dict[torch.nn.Module, Any] = {}  # For each module, that of the compiled model in which it last ran.
    for name, module in model.named_modules():
        if (log := log_of(module)) is not None and (log.accounts or module not in logs):
            yield _model_row(name, module, log)
            logs |= dict.fromkeys(module.modules(), log)
        if is_message_passing(module):
            is_inside = module in logs and logs[module].accounts and not is_left_out(module)
            yield _row_inside(name, module, logs[module]) if is_inside else _row(name, module)
        elif module not in logs and (reason := unseen_graph_work(module)):
            yield LayerReport(name, type(module).__name__, None, f"Runs torch's code, because {reason}.", True)


def report(model: torch.nn.Module) -> Report:
    """For each message-passing layer, the kernel of its last call and the reason, or why it runs PyG's code.

    For a compiled model it also has what was found and what it became, each break in the trace with its line, and
    what still makes a row for each edge.

    Example:
        >>> model(x, edge_index)
        >>> print(gcnrt.report(model))
    """
    check_model(model)
    return Report(_rows(model))
