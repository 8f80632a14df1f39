"""A small run of every GPU kernel behind attention and the edge primitives, for compute-sanitizer."""

import pytest
import torch
from reference import random_edges, with_gradients

import gcnrt
from gcnrt._native import C
from gcnrt.choice import Choice
from gcnrt.ops import At, Scoring, edge_map, gat

pytestmark = [pytest.mark.gpu, pytest.mark.sanitized]
every_shape = pytest.mark.parametrize(
    ("dtype", "width"),
    [(torch.float32, 136), (torch.float32, 7), (torch.float64, 6), (torch.float16, 40), (torch.bfloat16, 13)],
    ids=str,
)
GIVEN = random_edges(50, 50, 300, "hubs")


def assert_same_on_both_devices(function, shapes, dtype):
    tensors = [(torch.randn(shape) / 2).to(dtype) for shape in shapes]
    with gcnrt.options(group_size=8):
        on_gpu, on_cpu = (
            with_gradients(lambda *each, at=device: function(GIVEN.graph(at), *each), *tensors, device=device)
            for device in ("cuda", "cpu")
        )
    for ours, theirs in zip(on_gpu, on_cpu, strict=True):
        assert (ours.cpu() - theirs).double().norm() <= 64 * torch.finfo(dtype).eps * theirs.double().norm()


@every_shape
@pytest.mark.parametrize("score", ["additive", "gatv2", "dot"])
def test_attention(score, dtype, width):
    keys, values = (3,) if score == "additive" else (3, width), (3, width)
    shapes = [(50, *keys), (50, *keys), (50, *values), (350, *keys), (350, *values), *[values] * (score == "gatv2")]

    def function(graph, query, key, value, edge_key, edge_value, vector=None):
        terms = {"edge_key": edge_key, "edge_value": edge_value, "vector": vector}
        return gcnrt.attention(graph, query, key, value, score, self_loops=True, **terms)

    assert_same_on_both_devices(function, shapes, dtype)


@every_shape
def test_a_gat_layer(dtype, width):
    shapes = (50, 5), (2 * width, 5), (1, 2, width), (1, 2, width), (2 * width,)
    scoring = Scoring("additive", self_loops=True)
    assert_same_on_both_devices(lambda *each: gat(*each, scoring, Choice(group_size=8)), shapes, dtype)


@every_shape
def test_edge_primitives(dtype, width):
    def function(graph, x, on_edges):
        weights = gcnrt.edge_softmax(graph, gcnrt.edge_op(graph, "dot", x, x) / width)
        messages = edge_map(graph, "add_relu", At(x, "source"), At(on_edges, "edge"), onto="source", reduce="mean")
        return gcnrt.aggregate(graph, x, weights) + messages + gcnrt.aggregate(graph, None, on_edges, "max")

    assert_same_on_both_devices(function, [(50, 4, width), (300, 4, width)], dtype)


def test_every_setting_of_a_trial_and_dropout():
    graph, x = GIVEN.graph("cuda"), torch.randn(50, 2, 16, device="cuda")

    def function(x):
        torch.manual_seed(0)
        return gcnrt.attention(graph, x, x, x, dropout=0.5)

    before = with_gradients(function, x, device="cuda")
    C.set_warming_up(True)
    try:
        torch.testing.assert_close(with_gradients(function, x, device="cuda"), before, rtol=1e-4, atol=1e-4)
    finally:
        C.set_warming_up(False)
