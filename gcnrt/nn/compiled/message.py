"""A layer's `message` as the compiler's message function. This code runs only while it is being traced."""

import inspect
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any, NoReturn

from torch import Tensor

from gcnrt.compiler import Untraceable, softmax_over_incoming
from gcnrt.nn.compiled.fallback import COUNTS, TARGET_IDS


def traced_message(edges: Any) -> Tensor:
    """`edges.context` is the layer's bound `message`, its `node_dim`, and the arguments that all edges share."""
    method, node_dim, shared = edges.context
    arguments = {**shared, **edges.src, **edges.dst, **edges.data}
    for name in inspect.signature(method).parameters:
        if name in COUNTS or name == "ptr":
            arguments[name] = None if name == "ptr" else _NodeCount(name)
    targets = [arguments[name] for name in TARGET_IDS if name in arguments]
    messages = (_with_our_softmax(method, targets) if targets else method)(**arguments)
    if not isinstance(messages, Tensor) or not messages.is_floating_point():
        raise Untraceable("it does not return one floating-point tensor")
    if node_dim not in (0, -messages.dim()):
        raise Untraceable(f"node_dim is {node_dim}, which is not the first dimension of what it returns")
    return messages


class _NodeCount:
    """Stands for `size_i` and its like. One trace serves every graph, so a message may only hand it to softmax."""

    def __init__(self, name: str) -> None:
        self.name = name

    def _refuse(self, *_: Any) -> NoReturn:
        raise Untraceable(f"it computes with {self.name}, the number of nodes")

    __bool__ = __eq__ = __ne__ = __index__ = __float__ = _refuse  # Other operations raise by themselves.


def _with_our_softmax(method: Any, targets: list[Tensor]) -> Callable[..., Any]:
    """A copy of the method, in whose globals PyG's softmax over the target ids is the compiler's."""
    from torch_geometric.utils import softmax as theirs

    def softmax(src: Tensor, index: Any = None, ptr: Any = None, num_nodes: Any = None, dim: int = 0) -> Tensor:
        if ptr is not None or dim not in (0, -src.dim()) or not any(index is ids for ids in targets):
            raise Untraceable("it takes a softmax that is not over each target's edges")
        return softmax_over_incoming(src)

    def replaced(value: Any) -> Any:
        if isinstance(value, ModuleType) and value.__name__ in ("torch_geometric", "torch_geometric.utils"):
            view = ModuleType(value.__name__)
            vars(view)["__getattr__"] = lambda name: replaced(getattr(value, name))
            return view
        return softmax if value is theirs else value

    function = method.__func__
    names = {name: replaced(value) for name, value in function.__globals__.items()}
    copy = FunctionType(function.__code__, names, function.__name__, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__

    def call(**arguments: Any) -> Any:
        before = dict(names)
        messages = copy(method.__self__, **arguments)
        if any(before.get(name) is not value for name, value in names.items() if name != "__warningregistry__"):
            raise Untraceable("it assigns to a global variable")
        return messages

    return call
