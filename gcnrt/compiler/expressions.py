"""The Python expression for each kind of node."""

from typing import Any

import torch
from torch.nn.functional import linear

from gcnrt._compat import python_binding
from gcnrt.compiler.calls import Call, Count, Slot
from gcnrt.compiler.flow import Node, Place
from gcnrt.compiler.passes.patterns import unshaped
from gcnrt.compiler.runtime import rows
from gcnrt.compiler.runtime.moments import joined_moments
from gcnrt.compiler.runtime.parts import linear_of_part
from gcnrt.compiler.runtime.perceptrons import perceptron
from gcnrt.compiler.runtime.reductions import Factors, extreme, reduce_integers, rgcn_op
from gcnrt.ops import At, Operands, Propagation, Scoring, attend, conv, edge_map, edge_softmax, gat, project_pairs
from gcnrt.ops.edge_primitives import Edges
from gcnrt.ops.programs import edge_program
from gcnrt.ops.typed import typed_linear
from gcnrt.state import Source

_OPS = (At, Operands, Propagation, attend, conv, edge_map, edge_softmax, gat, project_pairs, typed_linear, linear)
_FUNCTIONS: tuple[Any, ...] = (*_OPS, Factors, extreme, linear_of_part, reduce_integers, rgcn_op)
_FUNCTIONS += (Edges, edge_program, joined_moments, perceptron)
NAMES = {"torch": torch, "rows": rows, **{function.__name__: function for function in _FUNCTIONS}}
# A number stands for an operand, and a name for the node's `place`, its `dtype` or one of its attributes.
_TEMPLATES = {
    "number": "{value}",
    "constant": "{tensor}",
    "weight": "weights[{index}]",
    "types": "rows.index(graph, {origin}, {place})",
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "cast": "{0}.to({dtype})",
    "matvec": "({0}.unsqueeze(-2) @ {1}).squeeze(-2)",
    "broadcast": "rows.broadcast(graph, {0}, {origin}, {place})",
    "masked": "rows.masked(graph, {0})",
    "stand_in": "rows.stand_in(graph, {0}, {side})",
    "softmax": "edge_softmax(graph, {0})",
    "reduce": "extreme(graph, {0}, 'edge', {how}, {ties}, choice)",
    "reduce_integers": "reduce_integers(graph, {0}, {how})",
    "joined_moments": "joined_moments({0}, {1}, {2})",
    "project_pairs": "project_pairs(rows.pairs(graph, {place}), {0}, {1})",
}
# These cost the host less than their `torch.ops` forms, and take the same arguments.
_DIRECT = (
    "relu sigmoid tanh exp log sqrt rsqrt reciprocal abs square leaky_relu gelu silu softplus dropout "
    "eq ne lt le gt ge where __and__ __or__ bitwise_not logical_and logical_or logical_not"
).split()


def operands(node: Node) -> tuple[Node, ...]:
    """Its arguments, except that factors are passed as they were given, whatever their shape."""
    count = len(node.attrs.get("factors", ()))
    return (*node.args[: len(node.args) - count], *map(unshaped, node.args[len(node.args) - count :]))


class Expressions:
    """An op with no template has a method of its name, which takes the node and its operands' variables."""

    def __init__(self, source: Source) -> None:
        self.constant = source.constant

    def of(self, node: Node, *args: str) -> str:
        if node.op in _TEMPLATES:
            facts = {"place": node.place, "dtype": node.dtype, **node.attrs}
            return _TEMPLATES[node.op].format(*args, **{name: self.constant(value) for name, value in facts.items()})
        if "call" in node.attrs:
            return self._call(node["call"], args)
        return getattr(self, f"_{node.op}")(node, *args)

    def _call(self, call: Call, args: tuple[str, ...]) -> str:
        def text(value: Any) -> str:
            if isinstance(value, tuple):
                return f"[{', '.join(map(text, value))}]"
            if isinstance(value, Count):
                return " * ".join([str(value.factor), *(f"graph.{name}" for name in value.attributes)])
            return args[value.index] if isinstance(value, Slot) else self.constant(value)

        function = call.operator
        if call.name in _DIRECT and function.namespace == "aten":
            function = python_binding(call.name)
        given = [*map(text, call.args), *(f"{name}={text(value)}" for name, value in call.kwargs)]
        return f"{self.constant(function)}({', '.join(given)})"

    def _input(self, node: Node) -> str:
        value = f"{node['of']}[{self.constant(node['key'])}]"
        if node.place not in (Place.NODE_TYPE, Place.EDGE_TYPE):
            return value
        return f"{value} if {value}.shape[0] == {node.place.name}S else {value}[:{node.place.name}S]"

    def _ids(self, node: Node) -> str:
        return f"torch.arange(graph.num_{node['of']}, device=graph.device)"

    def _degree(self, node: Node) -> str:
        return f"rows.degree(graph, {node.dtype}, {len(node.shape)})"

    def _reshape(self, node: Node, x: str) -> str:
        first = "-1" if node.width else f"{x}.shape[0]"
        sizes = [first] * node.has_rows + [str(size) for size in node.shape]
        return f"{x}.reshape({', '.join(sizes) or '()'})"

    def _expand(self, node: Node, x: str) -> str:
        return f"{x}.expand({(-1,) * node.has_rows + node.shape})"

    def _permute(self, node: Node, x: str) -> str:
        return f"{x}.permute({(0,) * node.has_rows + tuple(dim + node.has_rows for dim in node['order'])})"

    def _cat(self, node: Node, *args: str) -> str:
        return f"torch.cat([{', '.join(args)}], {node['dim'] + node.has_rows})"

    def _part(self, node: Node, x: str) -> str:
        return f"{x}.split_with_sizes({node['sizes']}, -1)"

    def _sum(self, node: Node, x: str) -> str:
        return f"{x}.sum({tuple(dim + node.has_rows for dim in node['dims'])})"

    def _linear(self, node: Node, *args: str) -> str:
        function = "linear_of_part" if node.args[1].op == "part" else "linear"
        return f"{function}({', '.join(args)})"

    def _graph(self, pairs: Place | None) -> str:
        return "graph" if pairs is None else f"rows.pairs(graph, {self.constant(pairs)}).graph"

    def _edge_map(self, node: Node, *args: str) -> str:
        given = ", ".join(f"At({arg}, {place!r})" for arg, place in zip(args, node["places"], strict=True))
        onto = f"onto='target', reduce={node['reduce']!r}, " if node["reduce"] else ""
        return f"edge_map({self._graph(node['pairs'])}, {node['op']!r}, {given}, {onto}choice=choice)"

    def _edge_program(self, node: Node, *args: str) -> str:
        """A shared number may be on the CPU, as torch allows."""
        slots = node["program"].operands
        if node["program"].rows == "edge":
            return f"perceptron({self.constant(node['program'])}, {', '.join(args)})"
        given = (
            x + ".to(graph.device)" * (s.place == "shared" and s.shape == (1,))
            for x, s in zip(args, slots, strict=True)
        )
        has_types = any(slot.place == "type" for slot in slots)
        types = f"rows.index(graph, {self.constant(Place.EDGE_TYPE)})" if has_types else None
        return f"edge_program({self.constant(node['program'])}, Edges.of(graph, choice), {types}, {', '.join(given)})"

    def _factors(self, node: Node, args: tuple[str, ...]) -> str | None:
        count = len(node["factors"])
        are_given = all(factor.op == "input" for factor in operands(node)[-count:])
        return f"Factors({node['factors']}, {are_given}, {', '.join(args[-count:])})" if count else None

    def _weighted(self, node: Node, args: tuple[str, ...]) -> str:
        graph, factors = self._graph(node["pairs"]), self._factors(node, args)
        return graph if factors is None else f"{factors}.on({graph})"

    def _as_matrix(self, node: Node, x: str, call: str) -> str:
        """`call` takes and gives [rows, width]."""
        if len(node.shape) == 1:
            return call.format(x)
        flat = f"{x}.reshape({x}.shape[0], {node.args[0].width})"
        return f"{call.format(flat)}.view((graph.num_targets, *{node.shape}))"

    def _aggregate(self, node: Node, x: str, *args: str) -> str:
        graph, how = self._weighted(node, args), node["how"]
        if node["ties"]:
            return f"extreme({graph}, {x}, 'source', {how!r}, {node['ties']!r}, choice)"
        bias = args[0] if node["has_bias"] else None
        return self._as_matrix(node, x, f"conv(Propagation({graph}, {how!r}, choice), {{}}, None, {bias})")

    def _aggregate_linear(self, node: Node, x: str, weight: str, *args: str) -> str:
        bias = args[0] if node["has_bias"] else None
        propagation = f"Propagation({self._weighted(node, args)}, {node['how']!r}, choice)"
        return f"conv({propagation}, {x}, {weight}, {bias}, of_projections=True, first=False)"

    def _aggregate_typed(self, node: Node, x: str, weight: str, *args: str) -> str:
        op = f"rgcn_op(graph, {weight}, {node['how']!r}, choice, {self._factors(node, args)})"
        given = ", ".join(["{}", weight, "None", *args[: node["has_root"] + node["has_bias"]]])
        return self._as_matrix(node, x, f"{op}({given})")

    def _typed_linear(self, node: Node, *args: str) -> str:
        return f"typed_linear({', '.join(args)})"

    def _attention(self, node: Node, *args: str) -> str:
        graph, scoring = self._graph(Place.SOURCE_PAIR if node["pairs"] else None), Scoring(*node["scoring"])
        return f"attend({graph}, Operands({', '.join(args)}), {self.constant(scoring)}, choice)"

    def _gat(self, node: Node, *args: str) -> str:
        given = ", ".join(args if node["has_bias"] else (*args, "None"))
        return f"gat(graph, {given}, {self.constant(Scoring(*node['scoring']))}, choice)"
