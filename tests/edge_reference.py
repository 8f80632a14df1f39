"""The edge primitives in plain torch, with a tensor for every edge."""

import itertools
from functools import partial

import torch
from reference import assert_as_accurate_over_draws, seeded_like, with_gradients
from torch.nn.functional import leaky_relu

OPS = {
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "div": torch.div,
    "dot": lambda left, right: (left * right).sum(-1),
    "add_relu": lambda left, right: (left + right).relu(),
}


def rows_at(given, place):
    return {"source": given.sources, "target": given.targets, "edge": given.count}[place]


def on_edges(given, tensor, place, rank=0):
    tensor = tensor if place == "edge" else tensor[given.index[int(place == "target")].long()]
    return tensor[(slice(None), *[None] * (rank - tensor.dim()))]


def reduced(given, messages, onto="target", reduce="sum"):
    ends = given.index[int(onto == "target")].long().view(-1, *[1] * (messages.dim() - 1)).expand_as(messages)
    start = messages.new_zeros(rows_at(given, onto), *messages.shape[1:])
    return start.scatter_reduce(
        0, ends, messages, {"max": "amax", "min": "amin"}.get(reduce, reduce), include_self=False
    )


def softmax(given, logits, by="target"):
    powers = (logits - on_edges(given, reduced(given, logits.detach(), by, "max"), by)).exp()
    return powers / on_edges(given, reduced(given, powers, by), by)


def attention(given, score, query, key, value, vector=None, edge_key=None, edge_value=None, loops=False, factors=1):
    """(result, weights)"""
    if loops:
        nodes = torch.arange(min(given.sources, given.targets))
        replaced = torch.cat([given.index[0] == given.index[1], nodes < 0])
        given = type(given)(torch.cat([given.index, nodes.expand(2, -1)], 1), given.sources, given.targets)
    q, k, v = on_edges(given, query, "target"), on_edges(given, key, "source"), on_edges(given, value, "source")
    k, v = k if edge_key is None else k + edge_key, v if edge_value is None else v + edge_value
    if score == "dot":
        logits = (q * k).sum(2) / k.shape[2] ** 0.5
    else:
        logits = leaky_relu(q + k, 0.2) if score == "additive" else (leaky_relu(q + k, 0.2) * vector).sum(2)
    weights = softmax(given, logits.masked_fill(replaced.unsqueeze(1), -torch.inf) if loops else logits) * factors
    return reduced(given, weights.unsqueeze(2) * v), weights


def assert_matches_with_gradients(ours, reference, tensors, device):
    """`tensors` may be a function that draws them."""
    seeds = itertools.count(1)

    def draw():
        given, upstream = tensors() if callable(tensors) else tensors, partial(seeded_like, seed=next(seeds))
        ways = (ours, device, None), (reference, "cpu", None), (reference, "cpu", torch.float64)
        found = (with_gradients(f, *given, device=at, dtype=dtype, upstream=upstream) for f, at, dtype in ways)
        return zip(*found, strict=True)

    assert_as_accurate_over_draws(draw)
