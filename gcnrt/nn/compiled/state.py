"""What a compiled layer keeps between calls, and the compiled form of `propagate`."""

import math
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from gcnrt._pyg import sizes_of
from gcnrt.choice import current
from gcnrt.compiler.accounts import Account
from gcnrt.compiler.entrance import Backend, Entrance, own_copy
from gcnrt.compiler.errors import KEEPS_CHANGING
from gcnrt.compiler.retries import FAILURES, Retries, refusal_for
from gcnrt.nn.compiled import fallback
from gcnrt.nn.fallback import in_torch
from gcnrt.nn.pyg import EdgeIndex

# With less to save, a step waits for the host, where PyG's few operations cost less than the primitives do.
# benchmarks/message_passing.py sets it.
LEAST_BYTES_SAVED_ON_A_GPU = 100_000_000
# A mini-batch also pays for a Graph of its own and a wait for the GPU, and no plan is ever amortised.
MORE_FOR_NEW_EDGES = 4
SAVES_NOTHING = "compiling its messages saves nothing"

_entrances: "weakref.WeakValueDictionary[Hashable, Entrance]" = weakref.WeakValueDictionary()
_latest: deque[Entrance] = deque(maxlen=32)  # They outlive their layers, since a transform may make one for each graph.


class _Declined(Exception):
    """The graph is not worth running on so few edges."""


def _propagate(layer: Any, /, *args: Any, **kwargs: Any) -> Any:
    return layer._plain_class.propagate(layer, *args, **kwargs)


def _new_entrance() -> Entrance:
    return Entrance(own_copy(_propagate), Backend(uses_inductor=False, is_for_layers=True), is_whole=True)


def _shared_entrance(layer: Any) -> Entrance:
    """The layers of a repeated block share their compilations."""
    key: Any = type(layer), *(each.shape for each in layer.parameters())
    _latest.append(entrance := _entrances.get(key) or _entrances.setdefault(key, _new_entrance()))
    return entrance


class State:
    _gcnrt_opaque = True  # A captured step reads the layer's attributes, but not this one.

    def __init__(self) -> None:
        self.last: Account | str | None = None  # That of the last call's graph, or why PyG's code ran.
        self._entrance: Entrance | None = None
        self._retries = Retries()
        # In training and in evaluation: the bytes that the last graph saved for each edge, and its number of edges.
        self._savings: dict[bool, tuple[int, int]] = {}
        self._first_edges: dict[bool, int] = {}  # Likewise. Any other number is taken for a mini-batch's.
        self._is_shared = True

    def __reduce__(self) -> tuple[Any, ...]:
        """A parametrised layer is copied without its `__reduce_ex__`."""
        return State, ()

    def propagate(self, layer: Any, edge_index: Any, /, *args: Any, **kwargs: Any) -> Any:
        reason = self._too_few(layer, edge_index) or self._why_not(layer, edge_index) or self._retries.waiting()
        refusal = None
        if reason is None:
            try:
                return self._compiled(layer, edge_index, args, kwargs)
            except _Declined as declined:
                reason = str(declined)
            except FAILURES as error:
                if self._is_shared and refusal_for(error).reason == KEEPS_CHANGING:  # The others may have used them up.
                    self._entrance, self._is_shared = _new_entrance(), False
                    return self.propagate(layer, edge_index, *args, **kwargs)
                reason = refusal = f"its messages are not compiled: {refusal_for(error)}"
        self.last, result = reason, _propagate(layer, edge_index, *args, **kwargs)
        if refusal is not None:  # Only now is it plain that the call was not simply wrong.
            self._retries.note(refusal)
        return result

    def _too_few(self, layer: Any, edge_index: Any) -> str | None:
        """Nothing may be saved on a tiny graph, and much on a larger one."""
        is_list = isinstance(edge_index, Tensor) and edge_index.layout == torch.strided and edge_index.dim() == 2
        if not is_list or layer.training not in self._savings:
            return None
        (saved, tried), edges = self._savings[layer.training], edge_index.shape[1]
        is_new = edges != self._first_edges.setdefault(layer.training, edges)
        return None if saved <= 0 and edges > 2 * tried else without_gain(saved, edges, edge_index.is_cuda, is_new)

    def _why_not(self, layer: Any, edge_index: Any) -> str | None:
        reason = in_torch() or fallback.in_layer(layer) or fallback.in_edges(layer, edge_index)
        if reason is None and self._entrance is None:
            if any(map(torch.nn.parameter.is_lazy, layer.parameters())):
                return "it has lazy parameters, which its first call initialises"
            self._entrance = _shared_entrance(layer)
        return reason

    def _compiled(self, layer: Any, edge_index: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        def run_if_it_pays(account: Account, run: Callable[..., Any], operands: Sequence[Any]) -> Any:
            self._savings[layer.training], self.last = (account.net_bytes_saved(), edge_index.shape[1]), account
            if reason := self._too_few(layer, edge_index):
                raise _Declined(reason)
            return run(*operands)

        if isinstance(edge_index, EdgeIndex) and not args:
            size = tuple(sizes_of(layer, edge_index, kwargs.get("size")))
            edge_index, kwargs = edge_index.as_tensor(), kwargs | {"size": size}
        assert self._entrance is not None
        self.last = SAVES_NOTHING  # If it has no graph at all.
        return self._entrance.call((layer, edge_index, *args), kwargs, run_if_it_pays)


def without_gain(bytes_saved_per_edge: int, edges: int, is_on_gpu: bool, is_new: bool = False) -> str | None:
    if bytes_saved_per_edge <= 0:
        return SAVES_NOTHING
    least = math.ceil(LEAST_BYTES_SAVED_ON_A_GPU * (MORE_FOR_NEW_EDGES if is_new else 1) / bytes_saved_per_edge)
    if is_on_gpu and edges < least and current.choice.kernel == "auto":
        return f"it had {edges:,} edges, and on a GPU its compiled messages are used from {least:,}"
    return None
