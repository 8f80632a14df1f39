"""From Dynamo's graph to one of ATen operations, which autograd has not seen yet."""

import operator
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx
from torch.fx.experimental.proxy_tensor import get_proxy_mode, make_fx, track_tensor_tree
from torch.fx.experimental.symbolic_shapes import PropagateUnbackedSymInts

from gcnrt import _dynamo
from gcnrt._compat import (
    Operator,
    OperatorPacket,
    are_transforms_active,
    is_autocast,
    no_dispatch_modes,
    no_torch_function,
    tree_map_only,
)
from gcnrt._pyg import PATCHING_MODULE
from gcnrt.compiler.aten.effects import OPAQUE
from gcnrt.compiler.aten.nodes import ORIGIN, value_of
from gcnrt.compiler.errors import Line, innermost

REQUIRES_GRAD = "gcnrt_requires_grad"  # Among an input's `meta`.
_AUTOGRAD_METHODS = ("requires_grad_", "backward", "register_hook", "retain_grad")
_PATH_NOISE = re.compile(r"^\w\['\w+'\]|\._modules|['\]]")


class Origin(NamedTuple):
    """Where and how an operation ran in the user's code."""

    line: Line | None
    modules: tuple[tuple[str, type], ...]  # The paths and classes of those that were running, from the outside in.
    has_autocast: bool


def can_trace(module: fx.GraphModule) -> bool:
    """Not inside torch.func's transforms, nor with real tensors in the graph, as an optimiser's has."""
    held = (operator.attrgetter(str(node.target))(module) for node in module.graph.find_nodes(op="get_attr"))
    is_transformed = any(_dynamo.starts_transform(node.target) for node in module.graph.nodes)
    return not is_transformed and all(isinstance(each, torch.nn.Module) for each in held)


def to_aten(module: fx.GraphModule, mode: Any) -> fx.GraphModule:
    """What may have a gradient or an effect of its own is not traced into. `mode` is the backend's fake mode."""
    inputs = [_faked(node, mode) for node in module.graph.find_nodes(op="placeholder")]
    tracer = _Tracer(module, mode)
    with mode:
        result = make_fx(lambda *args: tracer.run(*args), pre_dispatch=True)(*inputs)
    result.graph.output_node().meta[ORIGIN] = _origin(module.graph.output_node())
    for new, old in zip(result.graph.nodes, module.graph.find_nodes(op="placeholder"), strict=False):
        given = old.meta.get("example_value")
        new.meta[REQUIRES_GRAD] = isinstance(given, Tensor) and given.requires_grad
    return result


def inline(node: fx.Node, function: Callable[..., Any], args: Sequence[Any]) -> Any:
    """Inserts before a node what `function` does to these nodes and constants, and returns the nodes of its result."""
    inputs, graph = [each for each in dict.fromkeys(args) if isinstance(each, fx.Node)], node.graph

    def traced(*values: Any) -> Any:
        given = dict(zip(inputs, values, strict=True))
        return function(*(given[each] if isinstance(each, fx.Node) else each for each in args))

    part = make_fx(traced, pre_dispatch=True)(*(_learned(value_of(each)) for each in inputs))
    copies = dict(zip(part.graph.find_nodes(op="placeholder"), inputs, strict=True))
    origin = node.meta[ORIGIN]._replace(has_autocast=False)
    with graph.inserting_before(node):
        switch = node.meta[ORIGIN].has_autocast and graph.call_function(*_dynamo.autocast_off(_device_of(inputs)))
        result: Any = graph.graph_copy(part.graph, copies)
        for each in (switch, graph.call_function(_dynamo.exit_autocast, (switch,))) if switch else ():
            each.meta |= {OPAQUE: False, ORIGIN: origin}
    for old, new in copies.items():
        if old.op != "placeholder":
            new.meta[ORIGIN] = origin
    return result


def _learned(value: Any) -> Any:
    """The trace must serve whichever operands need gradients."""
    is_float = isinstance(value, Tensor) and value.is_floating_point()
    return value.detach().requires_grad_() if is_float else value


def _device_of(nodes: list[fx.Node]) -> str:
    return next(value.device.type for value in map(value_of, nodes) if isinstance(value, Tensor))


def _faked(node: fx.Node, mode: Any) -> Any:
    return tree_map_only(Tensor, lambda x: mode.from_tensor(x).detach(), node.meta.get("example_value"))


def _is_transparent(node: fx.Node) -> bool:
    if node.op == "call_method":
        return node.target not in _AUTOGRAD_METHODS
    if node.op != "call_function" or isinstance(node.target, (Operator, OperatorPacket)):
        return node.op not in ("call_module", "get_attr")
    home = getattr(node.target, "__module__", None)
    return home in (*_dynamo.OPERATOR_HOMES, PATCHING_MODULE) or node.target is are_transforms_active


def _origin(node: fx.Node) -> Origin:
    stack = node.meta.get("nn_module_stack", {}).values()
    modules = tuple((_PATH_NOISE.sub("", path).replace("[", ".").strip("."), cls) for path, cls in stack)
    return Origin(innermost(_dynamo.stack_of(node)), modules, is_autocast())


class _Tracer(PropagateUnbackedSymInts):
    def __init__(self, module: fx.GraphModule, mode: Any) -> None:
        super().__init__(module)
        self._mode, self._proxies = mode, dict[fx.Node, fx.Proxy]()

    def run_node(self, node: fx.Node) -> Any:
        tracer = get_proxy_mode().tracer  # type: ignore[union-attr]
        origin = _origin(node)
        result = super().run_node(node) if _is_transparent(node) else self._keep(node, tracer)
        for new in reversed(tracer.graph.nodes):
            if ORIGIN in new.meta:
                break
            new.meta[ORIGIN] = origin
        return result

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        """Dropout that is off returns its very input, where a fake tensor would be copied."""
        if target is torch.nn.functional.dropout:
            given = dict(zip(("input", "p", "training"), args, strict=False)) | kwargs
            if given.get("training") is False or (type(given.get("p")) in (int, float) and not given["p"]):
                return given["input"]
        return super().call_function(target, args, kwargs)

    def _keep(self, node: fx.Node, tracer: Any) -> Any:
        def proxy_of(operand: fx.Node) -> Any:
            value = self.env[operand]
            if operand in self._proxies and not isinstance(value, Tensor):
                return self._proxies[operand]
            return fx.node.map_aggregate(value, tracer.unwrap_proxy)

        if node.op in ("get_attr", "call_module"):
            tracer.root.add_module(node.target, self.fetch_attr(str(node.target)))
        args, kwargs = fx.node.map_arg((node.args, node.kwargs), proxy_of)  # type: ignore[misc]
        proxy = self._proxies[node] = tracer.create_proxy(node.op, node.target, args, kwargs)
        is_harmless = node.target in (torch.autograd.grad, *_AUTOGRAD_METHODS) or _dynamo.is_higher_order(node.target)
        proxy.node.meta[OPAQUE] = not is_harmless
        with no_dispatch_modes(), no_torch_function():
            if node.target in (_dynamo.enter_autocast, _dynamo.exit_autocast):  # They decide the types of what follows.
                return fx.Interpreter.run_node(self, node)
            result = self.env[node.args[0]] if node.target == "requires_grad_" else _faked(node, self._mode)  # type: ignore[index]
        if "unbacked_bindings" in node.meta:
            proxy.node.meta["unbacked_bindings"] = node.meta["unbacked_bindings"]
        return track_tensor_tree(result, proxy, constant=None, tracer=tracer)
