"""Why a layer's `message` is left to PyG, whatever its input. Each check gives the reason as a clause, or None."""

from typing import Any

from gcnrt._compat import CHILDREN, IS_REPLICA
from gcnrt._pyg import DECOMPOSED_LAYERS, EXPLAIN, GATHERING_METHODS, GENERATED_PROPAGATE, hook_tables
from gcnrt.nn import fallback
from gcnrt.nn.pyg import MessagePassing

# Those of PyG's special arguments that a compiled message can be given.
TARGET_IDS = ("index", "edge_index_i")
SOURCE_IDS = ("edge_index_j",)
COUNTS = ("size_i", "size_j", "dim_size")
_GIVEN = frozenset((*TARGET_IDS, *SOURCE_IDS, *COUNTS, "ptr"))

# The steps of `propagate` that compiled code leaves out.
_SKIPPED = ("aggregate", *GATHERING_METHODS)
_HOOKS = hook_tables("propagate", "message", "aggregate")


def in_design(layer: Any) -> str | None:
    """Something in the way that the layer is written. `accelerate` leaves such a layer as it is."""
    cls = type(layer)
    if not fallback.is_stock(cls.propagate, "propagate"):
        return "its propagate method is overridden"
    for name in _SKIPPED:
        if getattr(cls, name) is not getattr(MessagePassing, name):
            return f"its {name} method is overridden"
    aggregation = layer.__dict__[CHILDREN].get("aggr_module")
    if type(aggregation) not in fallback.REDUCTIONS:
        return fallback.in_aggregations([aggregation]) if aggregation is not None else "its aggr is None"
    for name in layer.inspector.get_param_names("message"):
        if name in layer.special_args and name not in _GIVEN:
            return f"its message takes {name}, which describes the whole graph"
    for name in layer.inspector.get_param_names("update"):
        if name in layer.special_args or name.endswith(("_i", "_j")):
            return f"its update takes {name}, which PyG makes for messages"
    return None


def in_layer(layer: Any) -> str | None:
    """Something that the user did to the layer, and may undo. It is checked on every call."""
    state = layer.__dict__
    if state[EXPLAIN]:
        return "it is being explained, and the masks multiply single messages"
    if state[DECOMPOSED_LAYERS] != 1:
        return "it has decomposed_layers"
    if state.get(IS_REPLICA):
        return "it is a replica, which DataParallel makes afresh for each step"
    for hooks, stage in _HOOKS:
        if state[hooks]:
            return f"it has a hook on {stage}"
    for name in ("message", "update", *_SKIPPED):
        if name in state:
            return f"its {name} method is replaced"
    own = state.get("propagate")
    if own is not None and getattr(own, "__func__", None) is not getattr(type(layer), GENERATED_PROPAGATE):
        return "its propagate method is replaced"
    return fallback.in_aggregations([layer.__dict__[CHILDREN].get("aggr_module")])
