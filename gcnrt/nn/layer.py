"""What gcnrt's layers share: the choice between the kernels and PyG's code, and being a good PyG subclass."""

import copyreg
import inspect
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor

from gcnrt._compat import CHILDREN, has_hooks
from gcnrt._native import C
from gcnrt._pyg import NamesakeOfLayer
from gcnrt.choice import choose
from gcnrt.modes import is_eager
from gcnrt.nn import fallback
from gcnrt.nn.namesakes import StandIn
from gcnrt.nn.patches import PygCode, PygForward, renamed, unpatched
from gcnrt.nn.pyg import HAS_PYG, MessagePassing
from gcnrt.ops.epilogue import Epilogue

LAST_CALL = "_last_call"  # A layer's attribute: the analyzer's decision, or why PyG's code ran. It is never saved.
for _decision in C.Decision, C.FormDecision:  # A parametrised layer is copied without its `__getstate__`.
    copyreg.pickle(_decision, lambda _: (type(None), ()))


class _Offers(threading.local):
    """Epilogues for layers that are being called. The arguments of `forward` are PyG's, and have no room."""

    def __init__(self) -> None:
        self.by_layer: dict[int, Epilogue] = {}


_offers = _Offers()
_own_forwards: dict[type, Any] = {}  # By class, as they were before anybody could patch them.


def _constructor_for(replaced: type[Any]) -> Callable[..., None]:
    """Layer's, with the signature of PyG's and its own keywords, for `help` and whatever else reads signatures."""
    constructor: Any = renamed(Layer.__init__, "__init__")
    theirs, ours = (inspect.signature(each).parameters.values() for each in (replaced.__init__, constructor))
    named = [each for each in theirs if each.kind != each.VAR_KEYWORD]
    constructor.__signature__ = inspect.Signature(named + [each for each in ours if each.kind >= each.KEYWORD_ONLY])
    return constructor


class Layer(NamesakeOfLayer, metaclass=StandIn):
    """A gcnrt layer is `class GCNConv(Layer, PygGCNConv, replaces=PygGCNConv)`.

    It takes PyG's arguments and the kernel's options without a constructor of its own.
    Its `forward` asks `_uses_kernels`, and otherwise calls `_pyg_forward`, which is all that TorchScript sees of it.
    It needs no state beyond PyG's: whatever it adds has a default on the class. So `accelerate` has only to change
    an object's class, and old pickles keep loading.
    """

    replacements: ClassVar[dict[type, type["Layer"]]] = {}  # Ours, by PyG's class.
    _replaced_class: ClassVar[type]
    _pyg_forward: ClassVar[Any]
    _pyg_code: ClassVar[PygCode]
    _stock_methods: ClassVar[tuple[tuple[str, Any], ...]]
    _overrides_propagate: ClassVar[bool]
    _takes_sparse_features: ClassVar[bool] = False
    _takes_epilogue: ClassVar[bool] = False
    _kernel_options: tuple[Any, ...] = ()  # The arguments of `choose`.

    if TYPE_CHECKING:  # PyG's classes bring attributes that the type checker cannot see.

        def __getattr__(self, name: str) -> Any: ...

        propagate: ClassVar[Any]

    def __init_subclass__(cls, replaces: type[Any] | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if replaces is not None:
            Layer.replacements[replaces], _own_forwards[cls] = cls, vars(cls).get("forward")
            if "__init__" not in vars(cls):
                cls.__init__ = _constructor_for(replaces)  # type: ignore[method-assign]
            cls._replaced_class, cls._pyg_code = replaces, PygCode(replaces)
            cls._pyg_forward = PygForward(cls._pyg_code, inspect.signature(cls.forward))
            cls._stock_methods = tuple((name, unpatched(getattr(replaces, name, None))) for name in fallback.METHODS)
            # TorchScript takes the types of attributes from the first class that has any annotations.
            cls.__annotations__ = dict(replaces.__annotations__ or getattr(MessagePassing, "__annotations__", {}))
        if issubclass(cls, MessagePassing):
            # PyG replaces an inherited `propagate`, even a user's, by a generated one. It keeps the old one for
            # explaining, where a parent's generated one would ignore the masks.
            cls._overrides_propagate = not fallback.is_stock(cls.propagate, "propagate")
            cls.propagate = cls.propagate if cls._overrides_propagate else MessagePassing.propagate

    if not TYPE_CHECKING:  # An editor then shows the arguments of PyG's constructor.

        def __init__(
            self,
            *args: Any,
            kernel: str = "auto",
            group_size: int | None = None,
            threads_per_block: int | None = None,
            **kwargs: Any,
        ) -> None:
            choose(kernel, group_size, threads_per_block)  # Refuses a bad value here, not at the first call.
            super().__init__(*args, **kwargs)
            if (kernel, group_size, threads_per_block) != ("auto", None, None):
                self._kernel_options = kernel, group_size, threads_per_block

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop(LAST_CALL, None)
        return state

    def _call_with(self, epilogue: Epilogue, *args: Any, **kwargs: Any) -> Tensor:
        """epilogue(self(...)) in eager code, within the layer's last kernel if nobody could tell."""
        if not self._takes_epilogue or type(self).forward is not _own_forwards.get(type(self)) or has_hooks(self):
            return epilogue(self(*args, **kwargs))
        _offers.by_layer[id(self)] = epilogue
        try:
            y = self(*args, **kwargs)
        finally:
            left = _offers.by_layer.pop(id(self), None)
        return y if left is None else left(y)

    def _bare_maps(self) -> tuple[Any, ...] | None:
        """Its linear maps, if they are bare and nobody could tell if the layer ran twice."""
        return None

    def _start(self, run: Callable[..., Any], *args: Any) -> Any:
        """run(*args). If that may be repeated, it starts before the edges have been checked.

        It also gets any `epilogue` of `_call_with`, which it must apply, and as `bare` any `_bare_maps`.
        """
        if not is_eager():
            return run(*args)
        epilogue, bare = _offers.by_layer.pop(id(self), None), self._bare_maps()
        found: dict[str, Any] = {} if epilogue is None else {"epilogue": epilogue}
        if bare is None:
            return run(*args, **found)
        if epilogue is not None and epilogue.dropout:
            return run(*args, bare=bare, **found)
        return C.ahead_of_checks(run, *args, bare=bare, **found)

    def _fallback_reason(self) -> str | None:
        """Why this layer runs PyG's code whatever its input."""
        return fallback.in_layer(self) or fallback.in_aggregations(self._aggregations()) if HAS_PYG else None

    def _aggregations(self) -> list[Any]:
        """The modules that reduce messages in PyG."""
        return [self.__dict__[CHILDREN].get("aggr_module")]

    def _reduction(self) -> str:
        state = self.__dict__
        return fallback.REDUCTIONS[type(state[CHILDREN]["aggr_module"])] if HAS_PYG else state["reduction"]

    def _normalization(self) -> tuple[bool, bool] | None:
        """`add_self_loops` and `improved`, if the edges get GCN's weights."""
        return None

    def _uses_kernels(self, x: Any, edges: Any) -> bool:
        """Whether the kernels give PyG's result for the sources' features `x`. If not, `report` will say why."""
        reason = (
            fallback.in_torch()
            or self._fallback_reason()
            or fallback.in_features(x, self.__dict__["node_dim"], self._takes_sparse_features)
            or (None if type(edges) is Tensor and edges.layout == torch.strided else self._in_edges(edges))
        )
        return reason is None or self._yields(reason)

    def _in_edges(self, edges: Any) -> str | None:
        normalizes = self._normalization() is not None
        return fallback.in_edges(edges, self.__dict__["fuse"], normalizes, self._reduction() if normalizes else "sum")

    def _yields(self, reason: str) -> bool:
        """Notes why PyG's code must run, and returns False."""
        if not HAS_PYG:
            raise ValueError(f"{type(self).__name__} cannot run, because {reason}. PyG's layer may: install PyG")
        if not torch.compiler.is_compiling():
            self.__dict__[LAST_CALL] = reason
        return False

    def _noted(self, result: Tensor) -> Tensor:
        """Keeps, for `report`, the decision behind the aggregation that has just given `result`."""
        if is_eager() and result.numel():
            self.__dict__[LAST_CALL] = C.last_decision()
        return result
