"""Seeded random message, reduce and update functions, as source text that a failing test can show.

A value's kind is the shape of one of its rows: "vector" [6], "heads" [2, 3], "scores" [2], "column" [1] or "flat" [].
An operation is (the kind of its result, a template whose fields name the kinds of its operands).
"""

import random
import re

import torch
import torch.nn.functional as F
from reference import random_edges

import gcnrt

NODE_TYPES, EDGE_TYPES = 3, 4
SHAPES = {"vector": (6,), "heads": (2, 3), "scores": (2,), "column": (1,), "flat": ()}
BY_TYPE = {"bias": (6,), "scale": (2,), "matrix": (6, 6), "matrices": (2, 3, 3)}
WEIGHTS = {"W": (6, 6), "W2": (12, 6), "W3": (13, 6), "A": (12, 1), "a": (6,), "b": (6,), "att": (2, 3), "s": (1,)}


def for_each_kind(*templates):
    return [(kind, template.replace("{}", f"{{{kind}}}")) for kind in SHAPES for template in templates]


def parse(table):
    return [tuple(line.split(maxsplit=1)) for line in table.strip().splitlines()]


POINTWISE = for_each_kind(
    "{} + {}", "{} - {}", "{} * {}", "{} / (2 + {}.sin())", "torch.maximum({}, {} + 0.1)", "-{}", "{} * 0.5", "1 - {}",
    "{} / 3", "{} + 1", "torch.add({}, {}, alpha=2)", "torch.relu({})", "F.leaky_relu({}, 0.1)", "{}.sigmoid()",
    "F.softplus({})", "{}.tanh().exp()", "torch.where({} > 0.1, {}, 0.3)", "{}.clamp(-0.7, 0.7)", "({} * 2).relu_()",
)  # fmt: skip
# These work at any rank, and so in the mailbox too.
ROW_WISE = parse("""
    vector {vector} @ W
    vector F.linear({vector}, W, b)
    vector linear({vector})
    vector {vector} + b
    vector {vector} * a
    vector s * {vector}
    vector {vector} * {column}
    vector {column} * {vector}
    vector {vector} + {column}
    vector {vector} * {flat}.unsqueeze(-1)
    vector {vector} / (1 + {column}.square())
    vector torch.cat([{vector}, {vector}], -1) @ W2
    vector F.linear(torch.cat([{vector}, {vector} - {vector}], -1), W2.t(), b)
    vector torch.cat([{vector}, {column}, {vector}], -1) @ W3
    vector torch.cat([{vector}, {vector}], -1).relu() @ W2
    vector torch.cat([{vector}[..., :2], {vector}[..., 2:]], -1)
    vector torch.stack([{vector}, {vector}], -1).mean(-1)
    vector F.layer_norm({vector} + a, (6,))
    vector F.normalize({vector} + a, dim=-1)
    vector {vector}.softmax(-1)
    vector {vector} + {vector}.detach()
    vector {heads}.flatten(-2)
    heads {vector}.unflatten(-1, (2, 3))
    heads {heads} * {scores}.unsqueeze(-1)
    heads {heads} * att
    heads {heads} @ W[:3, :3]
    scores ({heads} * att).sum(-1)
    scores ({heads} * {heads}).sum(-1)
    scores {heads}.mean(-1)
    scores {vector}.chunk(3, -1)[1]
    column torch.cat([{vector}, {vector}], -1) @ A
    column ({vector} * {vector}).sum(-1, keepdim=True)
    column {flat}.unsqueeze(-1)
    flat ({vector} * {vector}).sum(-1)
    flat {vector} @ a
    flat {column}.squeeze(-1)
    flat ({vector} + a).amax(-1)
""")
TWO_DIMENSIONAL = parse("""
    vector torch.mm({vector}, W)
    vector torch.addmm(b, {vector}, W, beta=0.5, alpha=2)
    vector {vector} * {flat}.view(-1, 1)
    vector (W @ {vector}.t()).t()
    heads {vector}.reshape(-1, 2, 3)
    heads {vector}.reshape(len({vector}), 2, -1)
    flat torch.einsum("ef,ef->e", {vector}, {vector})
""")
TYPED = parse("""
    vector torch.bmm({vector}.unsqueeze(1), TYPE["matrix"]).squeeze(1)
    vector (TYPE["matrix"] @ {vector}.unsqueeze(-1)).squeeze(-1)
    vector torch.einsum("ei,eio->eo", {vector}, TYPE["matrix"].tanh())
    vector {vector} + TYPE["bias"]
    vector {vector} * (TYPE["bias"] @ W)
    heads torch.einsum("ehi,ehio->eho", {heads}, TYPE["matrices"])
    heads ({heads}.unsqueeze(2) @ TYPE["matrices"]).squeeze(2)
    scores {scores} * TYPE["scale"]
""")
# Their results depend on which rows there are, so they must stay where they were written.
ROW_MIXING = for_each_kind(
    "{} - {}.mean(0)", "{}.softmax(0)", "{}.cumsum(0) / 9", "{}.flip(0)", "{}.roll(1, 0)", "{} / len({})",
    "{} * {}.mean()", "{} + {}[:1]",
) + parse("""
    vector {vector} @ ({vector}.t() @ {vector}) / 99
    vector {vector}.t().reshape(-1, 6)
    vector {vector} * torch.arange(len({vector})).to(W).unsqueeze(1).cos()
""")  # fmt: skip
RANDOM = for_each_kind("F.dropout({}, 0.3)", "{} + torch.randn({}.shape, dtype=W.dtype, device=W.device)")
UNTRACEABLE = for_each_kind("{} * (2 if {}.sum() > 0.123 else 3)", "{} * {}.detach().mean().item()")

IN_MAILBOX = for_each_kind("{}.softmax(1)", "torch.softmax({}, dim=1) * {}") + parse("""
    vector {column}.softmax(1) * {vector}
    vector F.softmax({flat}, 1).unsqueeze(-1) * {vector}
    heads {scores}.softmax(1).unsqueeze(-1) * {heads}
""")  # fmt: skip
WITH_TARGET = [(kind, f'{{{kind}}} {sign} nodes.data["{kind}"].unsqueeze(1)') for kind in SHAPES for sign in "*-"]
REDUCTIONS = for_each_kind(
    "{}.sum(1)", "torch.sum({}, dim=1)", "{}.mean(1)", "{}.amax(1)", "{}.amin(1)", "{}.max(1)[0]",
    "torch.min({}, 1).values", "{}.sum(1, keepdim=True).squeeze(1)",
)  # fmt: skip
BY_DEGREE = for_each_kind(
    "{}.sum(1) / {}.shape[1]", "{}.mean(1) * {}.size(1) ** 0.5", "({} - {}.mean(1, keepdim=True)).square().sum(1)",
    "{}.sum(1) if {}.shape[1] > 2 else {}.amax(1)", "{}[:, 0]", "{}[:, -1]", "{}.cumsum(1).sin().sum(1)",
    "{}.tanh().prod(1)", "{}.logsumexp(1)", "torch.ones_like({}).sum(1)", "{}[:, :2].sum(1)",
) + parse("""
    flat {vector}.sum((1, 2))
    vector torch.bmm({column}.transpose(1, 2), {vector}).squeeze(1)
    vector torch.einsum("nd,ndf->nf", {flat}, {vector})
""")  # fmt: skip
# Scores as the attention kernels know them, and near misses.
ATTENTION = parse("""
    scores F.leaky_relu((SOURCE * att).sum(-1) + (TARGET * att.flip(0)).sum(-1), 0.2)
    scores F.leaky_relu((SOURCE * att).sum(-1) + (TARGET * att).sum(-1) + edges.data["scores"], 0.1)
    scores F.leaky_relu((SOURCE * att).sum(-1) - (TARGET * att).sum(-1)) * 2
    scores (F.leaky_relu(SOURCE + TARGET, 0.2) * att).sum(-1)
    scores (torch.relu(SOURCE + TARGET + edges.data["heads"]) * att).sum(-1)
    scores (SOURCE * TARGET).sum(-1) / 3 ** 0.5
    scores ((SOURCE + edges.data["heads"]) * TARGET).sum(-1)
    scores (SOURCE * TARGET).sum(-1) * edges.type["scale"]
""")


class Body:
    """One function's statements, and the values that later ones may read."""

    def __init__(self, rng, header, types):
        self.rng, self.types, self.lines = rng, types, [header]
        self.read(lambda kind: [])

    def read(self, leaves):
        """From now on, operands are new values or `leaves(kind)`."""
        self.leaves, self.values = leaves, []

    def operand(self, kind):
        made = [name for its_kind, name in self.values if its_kind == kind]
        if made and self.rng.random() < 0.7:
            return made[-1] if self.rng.random() < 0.7 else self.rng.choice(made)
        return self.rng.choice(self.leaves(kind) or made)

    def add(self, table):
        """A statement that, if it can, builds on the last."""
        at_hand = {kind for kind in SHAPES if self.leaves(kind)} | {kind for kind, _ in self.values}
        able = [each for each in table if set(re.findall(r"\{(\w+)\}", each[1])) <= at_hand]
        following = [each for each in able if self.values and f"{{{self.values[-1][0]}}}" in each[1]]
        if able:
            kind, template = self.rng.choice(following if following and self.rng.random() < 0.8 else able)
            text = re.sub(r"\{(\w+)\}", lambda field: self.operand(field[1]), template)
            self.values.append((kind, f"v{len(self.lines)}"))
            self.lines.append(f"v{len(self.lines)} = " + text.replace("TYPE", self.rng.choice(self.types)))

    def add_some(self, most, *tables):
        for _ in range(self.rng.randint(0, most)):
            self.add(self.rng.choice(tables))

    def returning(self, values):
        return "\n    ".join([*self.lines, "return {" + ", ".join(f'"{name}_": {name}' for _, name in values) + "}"])


def reading(field, values):
    return lambda kind: [f'{field}["{name}_"]' for its_kind, name in values if its_kind == kind]


def program(seed, traps):
    """The source of `message`, `reduce` and `update`. Without `traps`, it has only what the compiler supports."""
    rng = random.Random(seed)
    plain = POINTWISE, ROW_WISE, ROW_WISE, TWO_DIMENSIONAL, TYPED
    trap = rng.choice(["mixing", "mixing", "random", "degree", "degree", "bucket", "untraceable"]) if traps else None

    message = Body(rng, "def message(edges):", ["edges.type", "edges.srctype", "edges.dsttype"])
    message.read(lambda kind: [f'edges.{place}["{kind}"]' for place in ("src", "src", "dst", "data")])
    message.add_some(3, *plain)
    message.add({"mixing": ROW_MIXING, "random": RANDOM, "untraceable": UNTRACEABLE}.get(trap, ROW_WISE))
    message.add_some(3, *plain)
    sent = list(dict.fromkeys([message.values[-1], rng.choice(message.values)]))
    attends = rng.random() < 0.2
    if attends:
        ends = {"SOURCE": 'edges.src["heads"]', "TARGET": '(edges.dst["vector"] @ W).view(-1, 2, 3)'}
        message.add([(kind, re.sub("SOURCE|TARGET", lambda end: ends[end[0]], text)) for kind, text in ATTENTION])
        message.add([("heads", 'edges.src["heads"]'), ("heads", 'edges.src["heads"] + edges.data["heads"]')])
        sent += message.values[-2:]

    reduce, reduced = Body(rng, "def reduce(nodes):", ["nodes.type"]), []
    if attends:
        scores, heads = (f'nodes.mailbox["{name}_"]' for _, name in sent[-2:])
        reduce.add([("heads", f"({scores}.softmax(1).unsqueeze(-1) * {heads}).{how}(1)") for how in ("sum", "mean")])
        reduced += reduce.values
    for _ in range(rng.randint(1, 2)):
        reduce.read(reading("nodes.mailbox", sent))
        reduce.add_some(2, POINTWISE, ROW_WISE, IN_MAILBOX, WITH_TARGET)
        reduce.add(BY_DEGREE if trap == "degree" else REDUCTIONS)
        reduced.append(reduce.values[-1])
    reduce.read(lambda kind: [f'nodes.data["{kind}"]'])
    reduce.values = list(reduced)
    reduce.add_some(2, *plain)
    if trap == "bucket":
        reduce.add(ROW_MIXING)
    reduced = list(dict.fromkeys([*reduced, reduce.values[-1]]))

    update = Body(rng, "def update(nodes):", ["nodes.type"])
    update.read(lambda kind: 3 * reading("nodes.data", reduced)(kind) + [f'nodes.data["{kind}"]'])
    for kind, name in reduced:
        update.add([(kind, f'nodes.data["{name}_"]')])
    update.add_some(3, *plain, ROW_MIXING if traps else TYPED)
    last = update.returning(update.values) if rng.random() < 0.4 else "update = None"
    return "\n".join([message.returning(sent), reduce.returning(reduced), last])


def random_tensors(shapes, rows, device):
    sizes = {name: (*rows, *shape) for name, shape in shapes.items()}
    return {
        name: (torch.randn(size, dtype=torch.float64) / 2).to(device).requires_grad_() for name, size in sizes.items()
    }


def load(source, device):
    """The three functions, and the weights that they read."""
    weights, linear = random_tensors(WEIGHTS, (), device), torch.nn.Linear(6, 6).to(device, torch.float64)
    names = {"torch": torch, "F": F, "linear": linear, **weights}
    exec(source, names)
    return [names[name] for name in ("message", "reduce", "update")], [*weights.values(), *linear.parameters()]


def random_call(seed, device, isolated=0):
    """(graph, ndata, edata). Some counts equal a width or each other, so that no shape tells where a value lives."""
    rng = random.Random(seed)
    nodes, count = rng.choice([(6, 6), (12, 12), (3, 4), (1, 1), (2, 13), (20, 70), (20, 70), (31, 90), (31, 90)])
    index = random_edges(nodes, nodes, count, rng.choice(["hubs", "uniform", "gaps"]), seed=seed).index.to(device)
    nodes += isolated
    edge_type, node_type = torch.randint(EDGE_TYPES, (count,)), torch.randint(NODE_TYPES, (nodes,))
    graph = gcnrt.Graph(index, nodes, edge_type=edge_type.to(device), node_type=node_type.to(device))
    ndata = random_tensors(SHAPES, (nodes,), device) | random_tensors(BY_TYPE, (NODE_TYPES,), device)
    return graph, ndata, random_tensors(SHAPES, (count,), device) | random_tensors(BY_TYPE, (EDGE_TYPES,), device)
