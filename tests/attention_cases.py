"""Operands for gcnrt.attention, and how its results are judged."""

import itertools
from functools import partial

import edge_reference as reference
import torch
from reference import assert_within_over_draws, seeded_like, with_gradients

import gcnrt


def operands(graph, score, heads, width, dtype, edge_terms=False, loops=False, key_width=None):
    keys = (heads,) if score == "additive" else (heads, key_width or width)
    shapes = {"query": (graph.targets, *keys), "key": (graph.sources, *keys), "value": (graph.sources, heads, width)}
    if score == "gatv2":
        shapes["vector"] = keys
    if edge_terms:
        count = graph.count + loops * min(graph.sources, graph.targets)
        shapes |= {"edge_key": (count, *keys), "edge_value": (count, heads, width)}
    return {
        name: (torch.randn(shape) / (width**0.5 if name == "vector" else 1)).to(dtype) for name, shape in shapes.items()
    }


def by_position(function, names, **keywords):
    return lambda *tensors: function(**dict(zip(names, tensors, strict=True)), **keywords)


def ours(graph, device, score, names, **keywords):
    return by_position(gcnrt.attention, names, graph=graph.graph(device), score=score, **keywords)


def plain(graph, score, names, **keywords):
    function = by_position(reference.attention, names, given=graph, score=score, **keywords)
    return lambda *tensors: function(*tensors)[0]


def errors_and_bounds(found, expected, dtype, torchs=None):
    """Against one scale for all, since a gradient may be zero in theory: a lone edge's score changes nothing.

    A hub's long sum may round more than that, and is then held to twice as many roundings as `torchs` show.
    """
    bound = (2 if dtype.itemsize == 2 else 16) * torch.finfo(dtype).eps * max(each.norm() for each in expected)
    if torchs:
        their_error = max((theirs - exact).norm() for theirs, exact in zip(torchs, expected, strict=True))
        bound = max(bound, 2 * their_error * torch.finfo(dtype).eps / torch.finfo(torchs[0].dtype).eps)
    assert all(ours.dtype == dtype for ours in found)
    errors = [(ours.cpu().double() - exact).norm() for ours, exact in zip(found, expected, strict=True)]
    return [(error.item(), bound.item()) for error in errors]


def assert_all_close(found, expected, dtype=torch.float64):
    for error, bound in errors_and_bounds(found, expected, dtype):
        assert error <= bound


def assert_close_over_draws(function, in_torch, new_tensors, device, dtype):
    seeds = itertools.count(1)

    def draw():
        tensors, seed = new_tensors(), next(seeds)
        upstream = partial(seeded_like, seed=seed)
        found = with_gradients(function, *tensors, device=device, upstream=upstream)
        exact = with_gradients(in_torch, *tensors, dtype=torch.float64, upstream=upstream)
        torchs = (
            with_gradients(in_torch, *tensors, dtype=torch.float32, upstream=upstream) if dtype.itemsize > 2 else None
        )
        return errors_and_bounds(found, exact, dtype, torchs)

    assert_within_over_draws(draw)
