"""Reads a trace, one operation at a time, into a flow."""

import operator
from typing import Any

import torch
from torch import Tensor, fx

from gcnrt._compat import Operator
from gcnrt.compiler import build
from gcnrt.compiler.annotate import dimensions, elementwise, products, shapes
from gcnrt.compiler.annotate.entries import entered
from gcnrt.compiler.annotate.mutation import Mutations, is_in_place
from gcnrt.compiler.annotate.step import Step, Value, operands_of, place_of
from gcnrt.compiler.annotate.verbatim import verbatim
from gcnrt.compiler.calls import Call
from gcnrt.compiler.capture.markers import ENTER, SOFTMAX
from gcnrt.compiler.capture.trace import Trace
from gcnrt.compiler.capture.watch import Context
from gcnrt.compiler.errors import Untraceable
from gcnrt.compiler.flow import Flow, Node, Place

_RULES: dict[str, Any] = shapes.RULES | elementwise.RULES | dimensions.RULES | products.RULES
_SHARED_RULES = (shapes.reshape, shapes.permute, elementwise.copy)
_NORMS = ("batch_norm", "instance_norm")  # Their schemas do not say that they update running statistics.


def annotate(trace: Trace, is_square: bool) -> Flow:
    """Raises Untraceable for what only the interpreter can run."""
    return _Reader(trace).read(is_square)


class _Reader:
    def __init__(self, trace: Trace) -> None:
        self.trace, self.sizes, self.mutations = trace, trace.watch.sizes, Mutations()
        self.values: dict[fx.Node, Any] = {}  # A Value; or a Call, if its results are several.
        self.effects: list[Node] = []
        self.placed: set[Node] = set()

    def read(self, is_square: bool) -> Flow:
        *steps, output = self.trace.module.graph.nodes
        live = set(output.all_input_nodes)
        for step in reversed(steps):
            if step in live or is_in_place(step) or self._updates_statistics(step):
                live.update([step, *step.all_input_nodes])
        context = Context("message", None, True, False)
        try:
            for step, context in zip(steps, self.trace.watch.contexts, strict=False):
                if step in live and step.op != "placeholder":
                    self.mutations.check_operands(step)
                    self.values[step] = self._value(step, context)
                elif _draws(step):
                    raise Untraceable("it draws random numbers that it does not use, and later draws depend on them")
            self.mutations.check_operands(output)
        except Untraceable as error:
            raise Untraceable(error.reason, context.line) from None
        results = (self.values[step].node for step in output.args[0])
        return Flow(dict(zip(self.trace.keys, results, strict=True)), self.effects, is_square)

    def _value(self, step: fx.Node, context: Context) -> Any:
        result: Any = step.meta.get("val")
        is_callers = False
        if step.op == "get_attr":
            result = getattr(self.trace.module, str(step.target))
            if type(result) is not Tensor:
                raise Untraceable(f"it uses a {type(result).__name__} that the tracer did not see made")
            node = Node("constant", (), Place.SHARED, tuple(result.shape), result.dtype, {"tensor": result})
        elif step.target is ENTER:
            entry, origin = self.trace.watch.entries[step.args[1]], self.values.get(step.args[0])  # type: ignore[index, arg-type, call-overload]
            node, is_callers = entered(entry, origin and origin.node, result, context.function)
        else:
            call = self._call(step, context)
            if isinstance(result, (list, tuple)):
                return call
            if not isinstance(result, Tensor):
                raise Untraceable(f"{call.name} returns no tensor")
            node = self._operation(step, call, result, context)
        self.mutations.note(step, is_callers)
        return Value(self._place(node, context), tuple(result.shape))

    def _call(self, step: fx.Node, context: Context) -> Call:
        if step.target is operator.getitem:
            whole = self.values[step.args[0]]  # type: ignore[index]
            return Call(whole.operator, whole.args, whole.kwargs, step.args[1])  # type: ignore[arg-type]
        if not isinstance(step.target, Operator):
            raise Untraceable(f"it calls {step.target}, which is not an operator")
        target = step.target
        if is_in_place(step) and not self._counts_batches(step):
            target = self.mutations.pure_form(step)
            if not context.has_gradient:
                raise Untraceable("it changes a tensor in place under no_grad")
        call = Call(target, step.args, tuple(step.kwargs.items()))
        return call.map(lambda value: self.values[value] if isinstance(value, fx.Node) else value)

    def _operation(self, step: fx.Node, call: Call, result: Tensor, context: Context) -> Node:
        values, shape = operands_of(call), tuple(result.shape)
        if call.operator is SOFTMAX:
            if values[0].shape[:1] != (self.sizes.edges,) or values[0].node.place is not Place.EDGE:
                raise Untraceable("a softmax over incoming edges needs a row for each edge")
            return build.softmax(values[0].node)
        place = place_of(shape, self.sizes)
        facts = Step(call, shape, result.dtype, place or Place.SHARED, self.sizes)
        is_effect = self._counts_batches(step) or self._updates_statistics(step)
        if self._updates_statistics(step) and not all(map(self._is_private_buffer, step.args[3:5])):
            raise Untraceable(f"{call.name} updates running statistics that it computes, or uses elsewhere")
        node = None if place is None or is_effect else self._by_rule(facts, step, result)
        if node is None:
            node = verbatim(facts, is_effect, context.function)
            if is_effect:
                self.effects.append(node)
        return node if context.has_gradient else build.pointwise(torch.ops.aten.detach.default, node)

    def _by_rule(self, facts: Step, step: fx.Node, result: Tensor) -> Node | None:
        values, name = operands_of(facts.call), facts.call.name
        rule = _RULES.get(name, elementwise.any_elementwise)
        if name in elementwise.FILLS and facts.place is not Place.SHARED:
            return elementwise.filled(facts, result.device)
        if facts.call.operator.namespace != "aten" or not values:
            return None
        if any(place_of(value.shape, self.sizes) is not value.node.place for value in values):
            return None
        if rule is elementwise.copy and step.all_input_nodes[0].meta["val"].device != result.device:
            return None
        if facts.place is Place.SHARED:
            return rule(facts) if rule in _SHARED_RULES and not values[0].node.has_rows else None
        node = rule(facts)
        if node is not None and is_in_place(step) and "call" in node.attrs:
            if any(arg.dtype.is_floating_point and arg.dtype != node.dtype for arg in node.args):
                raise Untraceable(f"{name}_ mixes types in place")
        return node if node is not None and node.place is facts.place and node.shape == facts.without_rows() else None

    def _place(self, node: Node, context: Context) -> Node:
        """Finishes the nodes that one traced operation made."""
        if node in self.placed:
            return node
        node.args, node.line = tuple(self._place(arg, context) for arg in node.args), context.line
        if node.op in ("random", "effect"):
            node.attrs |= {"serial": len(self.values), "function": context.function}
        if "call" in node.attrs and node.dtype.is_floating_point and context.has_autocast:
            node.args = _as_autocast_gave(node)
        self.placed.update([node, *node.args])
        return node

    def _updates_statistics(self, step: fx.Node) -> bool:
        is_norm = isinstance(step.target, Operator) and step.target.overloadpacket.__name__ in _NORMS
        return is_norm and step.args[3] is not None and bool(step.args[5])

    def _is_private_buffer(self, buffer: Any) -> bool:
        """Effects run before all else, so any other reader would see the buffer after its update."""
        return self.values[buffer].node.op == "weight" and all(map(self._updates_statistics, buffer.users))

    def _counts_batches(self, step: fx.Node) -> bool:
        """A batch norm's `num_batches_tracked.add_(1)`: an addition to a buffer that nothing else reads."""
        if step.target is not torch.ops.aten.add_.Tensor or not isinstance(step.args[1], int):
            return False
        counter: Any = step.args[0]
        is_buffer = self.values.get(counter) is not None and self.values[counter].node.op in ("weight", "effect")
        is_private = len(counter.users) == 1 and all(user.target is step.target for user in step.users)
        return is_buffer and is_private and counter.meta["val"].dim() == 0


def _draws(step: fx.Node) -> bool:
    is_operator = isinstance(step.target, Operator)
    return is_operator and elementwise.is_random(Call(step.target, step.args, tuple(step.kwargs.items())))


def _as_autocast_gave(node: Node) -> tuple[Node, ...]:
    """Programs run with autocast off, so its casts are written out. It leaves norms' statistics alone."""
    if node["call"].name in (*_NORMS, "to", "_to_copy") or node["call"].argument("dtype") is not None:
        return node.args
    return tuple(build.cast(arg, node.dtype) if arg.dtype.is_floating_point else arg for arg in node.args)
