"""What a compiled layer keeps between calls, and the compiled form of `propagate`."""

from typing import Any, NamedTuple

from torch import Tensor

from gcnrt._compat import CHILDREN
from gcnrt.choice import current
from gcnrt.compiler import Untraceable, compile_messages
from gcnrt.graph.graph import Unbuilt
from gcnrt.nn.compiled import fallback
from gcnrt.nn.compiled.arguments import Unsuited, sort_arguments
from gcnrt.nn.compiled.graphs import RecentGraphs
from gcnrt.nn.compiled.message import traced_message
from gcnrt.nn.edges import REVERSED
from gcnrt.nn.fallback import REDUCTIONS, in_torch

STATE = "_gcnrt_state"  # A layer's attribute. It is never saved or copied.
# With less to save, a step waits for the host, where PyG's few operations cost less than the primitives do.
# benchmarks/message_passing.py sets it.
LEAST_BYTES_SAVED_ON_A_GPU = 100_000_000


class CompiledCall(NamedTuple):
    """What `report` shows, as it does of the analyzer's decision."""

    kernel: str
    reason: str


class State:
    _gcnrt_opaque = True  # The compiler watches the layer's attributes, but not this one.

    def __init__(self, layer: Any) -> None:
        self.message_names = layer.inspector.get_param_names("message")
        self.update_names = layer.inspector.get_param_names("update")
        self.by_aggregation = {cls: compile_messages(traced_message, reduce) for cls, reduce in REDUCTIONS.items()}
        self.graphs = RecentGraphs()
        self.last: Any = None  # The program of the last call, or why PyG's code ran.

    def propagate(self, layer: Any, edge_index: Any, positional: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """None if the call is left to PyG, and nothing has been done."""
        try:
            if reason := in_torch() or fallback.in_layer(layer):
                raise Unsuited(reason)
            if positional:
                raise Unsuited("it passes arguments to propagate by position")
            return self._aggregate(layer, edge_index, keywords)
        except Unsuited as error:
            self.last = str(error)
        except Untraceable as error:
            self.last = f"its message is not compiled: {error}"
        return None

    def _aggregate(self, layer: Any, edge_index: Any, keywords: dict[str, Any]) -> Tensor:
        given = sort_arguments(layer, self.message_names, edge_index, keywords)
        data, context = (given.sources, given.targets, given.edges), (layer.message, layer.node_dim, given.shared)
        messages = self.by_aggregation[type(layer.__dict__[CHILDREN]["aggr_module"])]
        program, weights = messages.find(Unbuilt(edge_index, given.counts), *data, context)
        check_gain(program.before.edge_bytes - program.after.edge_bytes, edge_index.shape[1], edge_index.is_cuda)
        graph = self.graphs.find(edge_index, given.counts, layer.flow == REVERSED)
        self.last = program
        return program.run(graph, *data, weights)["result"]


def check_gain(bytes_saved_per_edge: int, edges: int, is_on_gpu: bool) -> None:
    if bytes_saved_per_edge <= 0:
        raise Unsuited("compiling its message saves nothing")
    if is_on_gpu and bytes_saved_per_edge * edges < LEAST_BYTES_SAVED_ON_A_GPU and current.choice.kernel == "auto":
        least = -(-LEAST_BYTES_SAVED_ON_A_GPU // bytes_saved_per_edge)
        raise Unsuited(f"it had {edges:,} edges, and on a GPU its compiled message is used from {least:,}")


def last_call(layer: Any) -> CompiledCall | str | None:
    """What the layer's last `propagate` ran, or why that was PyG's code."""
    last = layer.__dict__[STATE].last if STATE in layer.__dict__ else None
    if last is None or isinstance(last, str):
        return last
    return CompiledCall("compiled", f"Its message is compiled: {last.summary}.")
