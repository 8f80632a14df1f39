"""Seeded random networks on edges. Each is made twice: as terms, and as plain torch on a row for each edge."""

import random
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from edge_programs import TYPES
from reference import Edges, random_edges

from gcnrt import Graph
from gcnrt.choice import choose
from gcnrt.ops import edge_primitives
from gcnrt.ops.programs import Program, Result, edge_program, write
from gcnrt.ops.programs.terms import Slot, apply, gemm, load, total, where

# Rounding may put a value on the other side of a kink, so tests in 16 bits take the smooth ones.
ACTIVATIONS = [
    (lambda x: apply("tanh", x), torch.tanh),
    (lambda x: x * apply("sigmoid", x), F.silu),
    (lambda x: apply("softplus", x, 20.0), F.softplus),
    (lambda x: apply("relu", x), torch.relu),
    (lambda x: where(x > 0, x, x * 0.1), lambda x: F.leaky_relu(x, 0.1)),
]


@dataclass
class Value:
    term: object
    plain: Callable  # From the operands' rows, by key.

    def __add__(self, other):
        return Value(self.term + other.term, lambda rows: self.plain(rows) + other.plain(rows))

    def __mul__(self, other):
        return Value(self.term * other.term, lambda rows: self.plain(rows) * other.plain(rows))

    def through(self, ours, theirs):
        return Value(ours(self.term), lambda rows: theirs(self.plain(rows)))


class Builder:
    def __init__(self, dtype):
        self.dtype, self.count = dtype, 0

    def load(self, place, width, heads=1):
        key, self.count = self.count, self.count + 1
        return Value(load(key, Slot(place, self.dtype, heads, width)), lambda rows: rows[key])

    def linear(self, x, width):
        weight = self.load("shared", x.term.width, width)
        y = Value(gemm("linear", x.term, weight.term), lambda rows: F.linear(x.plain(rows), weight.plain(rows)))
        return y + self.load("shared", width)

    def layer_norm(self, x):
        def ours(x):
            centred = x - total(x, x.width) / x.width
            return centred * (1 / apply("sqrt", total(centred * centred, x.width) / x.width + 1e-5))

        width = x.term.width
        return x.through(ours, lambda x: F.layer_norm(x, [width])) * self.load("shared", width)


@dataclass
class Network:
    program: Program
    keys: list
    results: list  # Of (how, Value).
    given: Edges
    types: torch.Tensor

    @staticmethod
    def of(rows, results, given, dtype):
        program, keys = write(rows, [Result(how, (x.term,), dtype) for how, x in results])
        types = torch.randint(TYPES, (given.count,), generator=torch.Generator().manual_seed(0))
        return Network(program, keys, results, given, types)

    def operands(self):
        rows = {"source": self.given.sources, "target": self.given.targets, "edge": self.given.count, "type": TYPES}
        made = (
            torch.randn(rows[s.place], s.width)
            if s.place in rows
            else torch.randn(s.shape) / s.width ** (0.5 * (s.heads > 1))
            for s in self.program.operands
        )
        return [x.to(slot.dtype) for x, slot in zip(made, self.program.operands, strict=True)]

    def ours(self, *operands):
        if self.program.rows == "edge":
            return edge_program(self.program, self.given.count, None, *operands)
        graph = Graph(self.given.index.to(device := operands[0].device), (self.given.sources, self.given.targets))
        return edge_program(self.program, edge_primitives.Edges.of(graph, choose()), self.types.to(device), *operands)

    def reference(self, *operands):
        ids = {"source": self.given.index[0], "target": self.given.index[1], "type": self.types}
        ids = {place: each.to(operands[0].device) for place, each in ids.items()}
        rows = {
            key: x[ids[slot.place]] if slot.place in ids else x
            for key, x, slot in zip(self.keys, operands, self.program.operands, strict=True)
        }

        def summed(x):
            count = getattr(self.given, f"{self.program.rows}s")
            return x.new_zeros(count, x.shape[1]).index_add(0, ids[self.program.rows], x)

        return [summed(x.plain(rows)) if how == "sum" else x.plain(rows) for how, x in self.results]


def random_network(seed, dtype=torch.float32, widths=(3, 16, 22, 40), edges=150):
    rng, net = random.Random(seed), Builder(dtype)
    rows = ("target", "source", "edge", "target")[seed % 4]
    places = ["edge"] if rows == "edge" else ["source", "target", "type", "edge"]
    activations = ACTIVATIONS[: 3 if dtype.itemsize == 2 else None]
    x = first = net.load(rng.choice(places), rng.choice(widths))
    stored, depth = [], rng.randint(2, 3)
    for layer in range(depth):
        width = rng.choice([first.term.width, rng.choice(widths)] if layer == depth - 1 else widths)
        y = net.linear(x, width)
        for _ in range(rng.randint(0, 2)):
            y = y + net.load(rng.choice(places), width)
        extra = rng.choice(["none", "gate", "one gate", "envelope", "norm"])
        if extra == "gate":
            y = y * net.linear(x, width).through(lambda x: apply("sigmoid", x), torch.sigmoid)
        elif extra == "one gate":
            logit = (y * net.load("shared", width)).through(lambda x: total(x, x.width) / x.width, mean_of_columns)
            y = y * logit.through(lambda x: apply("sigmoid", x), torch.sigmoid)
        elif extra == "envelope":
            y = y * net.load(rng.choice(places), 1)
        elif extra == "norm" and width > 3:
            y = net.layer_norm(y)
        x = y.through(*rng.choice(activations))
        stored += [("edge", x)] * (layer < depth - 1 and rng.random() < 0.3)
    x = x + first if x.term.width == first.term.width else x
    ends = [("edge", x)] if rows == "edge" else [("sum", x), ("edge", x)][: rng.randint(1, 2)]
    given = random_edges(23, 17, edges, rng.choice(["hubs", "gaps"]), rng.choice(["shuffled", "by_target"]), seed)
    return Network.of(rows, stored + ends, given, dtype)


def continuous_filter(edges=150):
    """SchNet's, whose second derivative outgrows one kernel."""
    net = Builder(torch.float32)
    weights = net.linear(net.linear(net.load("edge", 50), 128).through(*ACTIVATIONS[2]), 128)
    message = net.load("source", 128) * (weights * net.load("edge", 1))
    return Network.of("target", [("sum", message)], random_edges(23, 17, edges, "hubs"), torch.float32)


def node_update(rows=150):
    """MeshGraphNet's, with a smooth activation. Its gradient outgrows one kernel."""
    net = Builder(torch.float32)
    x = net.load("edge", 128)
    y = net.linear(x, 128) + net.linear(net.load("edge", 128), 128)
    for _ in range(2):
        y = net.linear(y.through(*ACTIVATIONS[0]), 128)
    return Network.of("edge", [("edge", net.layer_norm(y) + x)], random_edges(1, 1, rows), torch.float32)


def mean_of_columns(x):
    return x.mean(-1, keepdim=True)
