"""Reads a trace, one operation at a time, into a flow."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx

from gcnrt import _dynamo
from gcnrt._compat import Operator
from gcnrt.compiler import build
from gcnrt.compiler.annotate import counts, elementwise
from gcnrt.compiler.annotate.entries import Entry, entered
from gcnrt.compiler.annotate.mutation import Mutations, is_in_place
from gcnrt.compiler.annotate.rules import NORMS, as_autocast_gave, by_rule, takes_sizes
from gcnrt.compiler.annotate.step import Sizes, Step, Value, operands_of, place_of
from gcnrt.compiler.annotate.verbatim import verbatim
from gcnrt.compiler.aten.effects import is_barrier, is_random
from gcnrt.compiler.aten.nodes import ORIGIN, first, is_plain, shape_of, size_of, value_of
from gcnrt.compiler.calls import Call
from gcnrt.compiler.errors import Line, Untraceable
from gcnrt.compiler.flow import Flow, Node, Place
from gcnrt.compiler.functions.markers import BEGIN, COUNT, ENTER, SOFTMAX

_NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool, int, float)


class Context(NamedTuple):
    """Of one traced operation."""

    function: str  # "message", "reduce" or "update".
    line: Line | None
    has_gradient: bool
    has_autocast: bool


def annotate(
    module: fx.GraphModule, keys: Mapping[str, Sequence[Any]], results: Mapping[Any, int]
) -> tuple[Flow, list[Entry]]:
    """The flow, and the data that the trace reads. Raises Untraceable for what only the interpreter can run.

    `keys` are those of the sources', the targets' and the edges' data. `results` are positions among the outputs.
    """
    reader = _Reader(module, keys)
    outputs = reader.read()
    is_square = module.graph.find_nodes(op="call_function", target=BEGIN)[0].args[2]
    return Flow({key: outputs[at] for key, at in results.items()}, reader.effects, is_square), list(reader.reads)


class _Reader:
    def __init__(self, module: fx.GraphModule, keys: Mapping[str, Sequence[Any]]) -> None:
        self.module, self.keys, self.mutations = module, keys, Mutations()
        self.sizes = Sizes(*map(size_of, module.graph.find_nodes(op="call_function", target=COUNT)))
        self.weights = {step: at for at, step in enumerate(module.graph.find_nodes(op="placeholder"))}
        self.values: dict[fx.Node, Any] = {}  # A Value; a Call, if its results are several; or a number.
        self.effects: list[Node] = []
        self.reads: dict[Entry, None] = {}
        self.placed: set[Node] = set()

    def read(self) -> list[Node]:
        *steps, output = self.module.graph.nodes
        live = set(output.all_input_nodes)
        for step in reversed(steps):
            if step in live or is_in_place(step) or self._updates_statistics(step):
                is_given = step.target is COUNT or (step.target is ENTER and step.args[2])
                live.update([step, *(() if is_given else step.all_input_nodes)])
        context = Context("message", None, True, False)
        try:
            if len({size for size in self.sizes if getattr(size, "is_Symbol", False)}) < len(self.sizes):
                raise Untraceable(counts.ASSUMES)
            for step in steps:
                origin = step.meta[ORIGIN]
                context = self._after(
                    step, context._replace(line=origin.line or context.line, has_autocast=origin.has_autocast)
                )
                if step in live:
                    self.mutations.check_operands(step)
                    self.values[step] = self._value(step, context)
                elif is_random(step):
                    raise Untraceable("it draws random numbers that it does not use, and later draws depend on them")
            self.mutations.check_operands(output)
        except Untraceable as error:
            raise Untraceable(error.reason, context.line) from None
        return [self.values[step].node for step in output.args[0]]

    def _after(self, step: fx.Node, context: Context) -> Context:
        """Follows the steps that compute nothing, and refuses those that no program can stand for."""
        if step.target is BEGIN:
            return context._replace(function=str(step.args[1]))
        if step.target is _dynamo.set_grad_enabled:  # A trace that is made without gradients is run without them.
            return context._replace(has_gradient=bool(step.args[0]) or not torch.is_grad_enabled())
        if step.target is _dynamo.ASSERT_SCALAR:
            counts.check_assertion(first(step), self.sizes)
        elif step.meta.get("unbacked_bindings") and step.target is not COUNT:
            raise Untraceable("a shape or a number depends on a tensor's values, or on the mailbox's length")
        elif is_barrier(step) and step.target not in (_dynamo.enter_autocast, _dynamo.exit_autocast, _dynamo.data_of):
            what = (
                "a torch.autograd.Function or a checkpoint"
                if step.op == "get_attr"
                else getattr(step.target, "__name__", step.target)
            )
            raise Untraceable(f"it calls {what}, whose gradient or effect a program would lose")
        return context

    def _value(self, step: fx.Node, context: Context) -> Any:
        result: Any = value_of(step)
        is_callers = False
        if isinstance(result, _NUMBERS):
            expression = result.node.expr if hasattr(result, "node") else None
            if expression is None or expression.is_number:
                return result if expression is None else int(expression) if expression.is_Integer else float(expression)
            return counts.Symbolic(step, expression)
        if step.op == "get_attr":
            result = getattr(self.module, str(step.target))
            node = Node("constant", (), Place.SHARED, tuple(result.shape), result.dtype, {"tensor": result})
            return Value(self._place(node, context), node.shape)
        if step.op == "placeholder":
            if not is_plain(step):
                raise Untraceable("it uses a tensor that is sparse, complex or of a subclass")
            node, is_callers = (
                Node("weight", (), Place.SHARED, shape_of(step), result.dtype, {"index": self.weights[step]}),
                True,
            )
        elif step.target is ENTER:
            node, is_callers = self._entered(step, context)
        else:
            call = self._call(step, context)
            if isinstance(result, (list, tuple)):
                return call
            if not isinstance(result, Tensor):
                raise Untraceable(f"{call.name} returns no tensor")
            node = self._operation(step, call, result, context)
        self.mutations.note(step, is_callers)
        return Value(self._place(node, context), shape_of(step))

    def _entered(self, step: fx.Node, context: Context) -> tuple[Node, bool]:
        origin, kind, of, position = step.args[:4]
        is_data = kind in ("data", "type data")
        entry = Entry(kind, of, self.keys[of][position] if is_data else None)  # type: ignore[arg-type, index]
        if is_data:
            self.reads[entry] = None
        return entered(entry, None if of else self.values[origin].node, value_of(step), context.function)  # type: ignore[index]

    def _call(self, step: fx.Node, context: Context) -> Call:
        if step.target is operator.getitem:
            whole = self.values[step.args[0]]  # type: ignore[index]
            return Call(whole.operator, whole.args, whole.kwargs, step.args[1])  # type: ignore[arg-type]
        if step.target is _dynamo.data_of:
            return Call(torch.ops.aten.detach.default, (self.values[first(step)],))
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
        call, shape = self._with_degrees(call), shape_of(step)
        values = operands_of(call)
        if call.operator is SOFTMAX:
            if values[0].shape[:1] != (self.sizes.edges,) or values[0].node.place is not Place.EDGE:
                raise Untraceable("a softmax over incoming edges needs a row for each edge")
            return build.softmax(values[0].node)
        place = place_of(shape, self.sizes)
        facts = Step(call, shape, result.dtype, place or Place.SHARED, self.sizes)
        is_effect = self._counts_batches(step) or self._updates_statistics(step)
        if self._updates_statistics(step) and not all(map(self._is_private_buffer, step.args[3:5])):
            raise Untraceable(f"{call.name} updates running statistics that it computes, or uses elsewhere")
        has_counts = _has_counts(call) and not takes_sizes(
            call.name, isinstance(call.argument("fill_value"), counts.Symbolic)
        )
        node = None if place is None or is_effect or has_counts else self._by_rule(facts, step, result)
        if node is None:
            node = verbatim(facts, is_effect, context.function)
            if is_effect:
                self.effects.append(node)
        return node if context.has_gradient else build.pointwise(torch.ops.aten.detach.default, node)

    def _with_degrees(self, call: Call) -> Call:
        """A number made from the mailbox's length, in arithmetic with a tensor of nodes, becomes such a tensor."""
        if (
            call.name not in elementwise.ARITHMETIC
            or len(call.args) != 2
            or not isinstance(call.args[1], counts.Symbolic)
        ):
            return call
        (x, number), nodes = call.args, self.sizes.nodes
        is_per_node = x.shape[:1] == (nodes,) and x.node.dtype.is_floating_point
        if not is_per_node or number.expression.free_symbols != {self.sizes.degree}:
            return call
        rank, wide = len(x.shape) - 1, torch.promote_types(x.node.dtype, torch.float32)
        degrees = build.cast(counts.of_degree(number.step, self.sizes, wide, rank), x.node.dtype)
        return replace(call, args=(x, Value(degrees, (nodes, *(1,) * rank))))

    def _by_rule(self, facts: Step, step: fx.Node, result: Tensor) -> Node | None:
        origin = step.all_input_nodes[0].meta.get("val") if step.all_input_nodes else None
        node = by_rule(facts, result.device, isinstance(origin, Tensor) and origin.device != result.device)
        if node is not None and is_in_place(step) and "call" in node.attrs:
            if any(arg.dtype.is_floating_point and arg.dtype != node.dtype for arg in node.args):
                raise Untraceable(f"{facts.call.name}_ mixes types in place")
        return node

    def _place(self, node: Node, context: Context) -> Node:
        """Finishes the nodes that one traced operation made."""
        if node in self.placed:
            return node
        node.args, node.line = tuple(self._place(arg, context) for arg in node.args), context.line
        if node.op in ("random", "effect"):
            node.attrs |= {"serial": len(self.values), "function": context.function}
        if context.has_autocast:
            node.args = as_autocast_gave(node)
        self.placed.update([node, *node.args])
        return node

    def _updates_statistics(self, step: fx.Node) -> bool:
        is_norm = isinstance(step.target, Operator) and step.target.overloadpacket.__name__ in NORMS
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


def _has_counts(call: Call) -> bool:
    found: list[Any] = []
    call.map(found.append)
    return any(isinstance(each, counts.Symbolic) for each in found)
