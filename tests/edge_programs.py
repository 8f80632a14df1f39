"""Seeded random edge programs. Each is made twice: as terms, and as plain torch on a row for each edge."""

import random
from collections.abc import Callable
from dataclasses import dataclass

import torch
from reference import Edges, random_edges, seeded_like

from gcnrt import Graph
from gcnrt.choice import choose
from gcnrt.ops import edge_primitives
from gcnrt.ops.programs import Program, Result, edge_program, primitive, write
from gcnrt.ops.programs.terms import Slot, apply, cast, load, total, where

TYPES = 5
LAYOUTS = [(1, 1), (1, 3), (1, 8), (1, 15), (1, 64), (2, 4), (3, 6), (4, 1), (5, 20), (1, 75), (2, 136)]


def both(name, *more):
    return lambda a, b: apply(name, a, *more), lambda a, b: getattr(torch, name)(a, *more)


def alike(function):
    return function, function


def positive(a):
    return a * a + 0.5


OPERATIONS = [
    *map(alike, [lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b, lambda a, b: a / positive(b)] * 2),
    alike(lambda a, b: -a * 0.5),
    *map(both, "abs sin cos tanh sigmoid erf relu relu".split()),
    *(
        (lambda a, b, name=name: apply(name, positive(a)), lambda a, b, name=name: getattr(torch, name)(positive(a)))
        for name in ("log", "log1p", "sqrt")
    ),
    (lambda a, b: apply("exp", apply("sin", a)), lambda a, b: a.sin().exp()),
    (lambda a, b: apply("expm1", apply("cos", a)), lambda a, b: a.cos().expm1()),
    (lambda a, b: apply("pow", positive(a), 0.7), lambda a, b: positive(a) ** 0.7),
    (lambda a, b: apply("fma", a, b, a), lambda a, b: a * b + a),
    (lambda a, b: apply("maximum", a, b), torch.maximum),
    (lambda a, b: apply("minimum", a, b), torch.minimum),
    (lambda a, b: a * apply("detach", b), lambda a, b: a * b.detach()),
    (lambda a, b: where(a > 0.25, b, a), lambda a, b: torch.where(a > 0.25, b, a)),
    *[(lambda a, b: total(a, a.width) / a.width, lambda a, b: a.mean(-1, keepdim=True))] * 2,
]
REDUCERS = "edge edge sum sum mean max min pyg_max pyg_min weighed weighed centre deviation".split()


def reduced(how, index, count, x, value):
    """Of [E, heads, width] values."""

    def scatter(x, reduce, start=0.0):
        ids, starts = index.view(-1, 1, 1).expand_as(x), x.new_full((count, *x.shape[1:]), start)
        return starts.scatter_reduce(0, ids, x, reduce, include_self=False)

    if how in ("max", "min"):  # The value that a result starts from must not tie.
        return scatter(x, f"a{how}", torch.inf).nan_to_num(posinf=0)
    if how == "weighed":
        return scatter((x - scatter(x.detach(), "amax")[index]).exp() * value, "sum")
    if how == "deviation":
        return scatter((x - scatter(x, "mean")[index]).square(), "sum")
    return x if how == "edge" else scatter(x, {"pyg_max": "amax", "pyg_min": "amin", "centre": "mean"}.get(how, how))


@dataclass
class Case:
    program: Program
    plain: Callable  # From each operand's [E, heads, width] rows, the ids of the rows and their number, to the results.
    count: int  # Of the results that were asked for.
    given: Edges
    types: torch.Tensor

    def operands(self):
        rows = {"source": self.given.sources, "target": self.given.targets, "edge": self.given.count, "type": TYPES}
        shapes = [(rows[s.place], *s.shape) if s.place in rows else s.shape for s in self.program.operands]
        return [torch.randn(shape).to(slot.dtype) for shape, slot in zip(shapes, self.program.operands, strict=True)]

    def ours(self, *operands):
        device = operands[0].device
        graph = Graph(self.given.index.to(device), (self.given.sources, self.given.targets))
        edges = edge_primitives.Edges.of(graph, choose())
        return edge_program(self.program, edges, self.types.to(device), *operands)[: self.count]

    def reference(self, *operands):
        (source, target), count = self.given.index, self.given.count
        ids = {"source": source, "target": target, "edge": torch.arange(count), "type": self.types}
        rows = [
            x.reshape(-1, slot.heads, slot.width)[ids.get(slot.place, torch.zeros(count, dtype=torch.long))]
            for x, slot in zip(operands, self.program.operands, strict=True)
        ]
        results = self.plain(rows, ids[self.program.rows], getattr(self.given, f"{self.program.rows}s"))
        return [y.reshape(len(y), *slot.shape) for y, slot in zip(results, self.program.slots, strict=False)]


def random_case(seed, dtype=torch.float64):
    rng = random.Random(seed)
    heads, width = LAYOUTS[seed % len(LAYOUTS)]
    places = rng.choices(["source", "source", "target", "edge", "edge", "type", "shared"], k=rng.randint(2, 5))
    shapes = [(heads, width), *((rng.choice([1, heads, heads]), rng.choice([1, width, width])) for _ in places[1:])]
    terms = [load(at, Slot(place, dtype, *shapes[at])) for at, place in enumerate(places)]
    steps = [(rng.choice(OPERATIONS[:3]), at and len(terms) + at - 1, at + 1) for at in range(len(places) - 1)]
    for at in range(len(places) + len(steps), len(places) + len(steps) + rng.randint(1, 5)):
        steps.append((rng.choice(OPERATIONS), at - 1, rng.randrange(at)))
    for (operation, _), a, b in steps:
        terms.append(operation(terms[a], terms[b]))
    picks, results = [], {}
    for a in [len(terms) - 1, *rng.choices(range(len(places), len(terms)), k=rng.randint(0, 2))]:
        how, b = rng.choice(REDUCERS), rng.randrange(len(terms))
        x = cast(terms[a], dtype) if how.endswith(("max", "min")) else terms[a]
        if (result := Result(how, (x, terms[b]) if how == "weighed" else (x,), dtype)) not in results:
            results[result] = picks.append((how, a, b))
    program, keys = write(rng.choice(["target", "target", "source"]), results)

    def plain(rows, index, count):
        values = [rows[keys.index(at)] for at in range(len(places))]
        for (_, operation), a, b in steps:
            values.append(operation(values[a], values[b]))
        return [reduced(how, index, count, values[a], values[b]) for how, a, b in picks]

    shape, order = rng.choice(["hubs", "hubs", "gaps", "symmetric"]), rng.choice(["shuffled", "by_target"])
    given = random_edges(23, 23 if shape == "symmetric" else 17, 200, shape, order, seed)
    types = torch.randint(TYPES - 1, (given.count,), generator=torch.Generator().manual_seed(seed))
    return Case(program, plain, len(picks), given, types)


def derivatives(function, operands, device, dtype, order):
    """The results, the gradients of a mixture of them, and with an `order` of 2 those of a mixture of these."""
    leaves = [each.detach().to(device, dtype).requires_grad_() for each in operands]
    found = latest = list(function(*leaves))
    for step in range(order):
        mixture = sum((y * seeded_like(y, at).to(y)).sum() for at, y in enumerate(latest))
        mixture = mixture + 0 * leaves[0].sum()  # In case nothing else has a gradient.
        latest = torch.autograd.grad(mixture, leaves, create_graph=step < order - 1, materialize_grads=True)
        found = [*found, *latest]
    return [each.detach().cpu() for each in found]


def programs_of(cases, monkeypatch, order):
    """All that they and their derivatives run."""
    found, run = {}, primitive._run
    with monkeypatch.context() as patch:
        patch.setattr(primitive, "_run", lambda program, *args: found.setdefault(program, run)(program, *args))
        for case in cases:
            derivatives(case.ours, case.operands(), "cpu", case.program.operands[0].dtype, order)
    return list(found)


def assert_matches_float64(case, device, order=2):
    operands = case.operands()
    ours = derivatives(case.ours, operands, device, torch.float64, order)
    exact = derivatives(case.reference, operands, "cpu", torch.float64, order)
    torch.testing.assert_close(ours, exact, rtol=1e-8, atol=1e-8, msg=lambda text: f"{text}\n{case.program.text}")
