"""Which kernel each layer of a model runs, or why it runs PyG's code."""

from dataclasses import dataclass

import torch

from gcnrt._native import C
from gcnrt.devices import has_kernels, why_no_kernels
from gcnrt.graph.decision import from_native
from gcnrt.nn import compiled
from gcnrt.nn.layer import LAST_CALL, Layer
from gcnrt.nn.pyg import MessagePassing


@dataclass(frozen=True)
class LayerReport:
    """One message-passing layer.

    Attributes:
        name: its path in the model, as in `named_modules`.
        layer: the name of its class.
        kernel: that of its last forward aggregation, or "compiled" for a compiled message. None if it runs PyG's code
            or has not run.
        reason: why, in a sentence.
        falls_back: whether it runs PyG's code.
    """

    name: str
    layer: str
    kernel: str | None
    reason: str
    falls_back: bool


class Report(tuple[LayerReport, ...]):
    """A row for each message-passing layer. It prints as a table."""

    def __repr__(self) -> str:
        if not self:
            return "The model has no message-passing layer."
        rows = [("name", "layer", "kernel", "reason")]
        rows += [
            (row.name or "(model)", row.layer, row.kernel or ("PyG" if row.falls_back else "-"), row.reason)
            for row in self
        ]
        widths = [max(len(row[column]) for row in rows) for column in range(3)]
        return "\n".join("  ".join([*map(str.ljust, row, widths), row[3]]) for row in rows)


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
    return compiled.in_design(layer) or "it has not been given to gcnrt.accelerate, which would compile its message"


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
    decision = from_native(last) if isinstance(last, C.Decision) else last
    return LayerReport(name, kind, decision.kernel, decision.reason, False)


def report(model: torch.nn.Module) -> Report:
    """For each message-passing layer, the kernel of its last call and the reason, or why it runs PyG's code.

    Example:
        >>> model(x, edge_index)
        >>> print(gcnrt.report(model))
    """
    check_model(model)
    return Report(_row(name, module) for name, module in model.named_modules() if is_message_passing(module))
