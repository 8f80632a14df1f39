"""A message that changes tensors, or loops over the edges, does so as in PyG."""

import pytest
import torch
import torch.nn.functional as F
from nn.compiled.comparing import Sending, assert_agree, inputs, pair_of, reason

import gcnrt
from gcnrt.compiler import frames

EFFECTS = {
    "data": lambda layer, x: setattr(layer.mean, "data", 0.9 * layer.mean.data + x.detach().mean(0)),
    "data of a message": lambda layer, x: setattr(x, "data", x.data.sign()),
    "through data": lambda layer, x: layer.mean.data.add_(1),
    "through detach": lambda layer, x: layer.mean.detach()[:2].add_(1),
    "in place": lambda layer, x: layer.mean.lerp_(x.detach().mean(0), 0.1),
    "out": lambda layer, x: torch.add(layer.mean, 1, out=layer.mean),
    "shape": lambda layer, x: layer.mean.unsqueeze_(0) if layer.mean.dim() == 1 else None,
    "statistics that are read": lambda layer, x: F.batch_norm(x.detach(), layer.mean, layer.variance, training=True),
    "grad": lambda layer, x: setattr(layer.linear.bias, "grad", x.detach().sum(0)),
    "requires_grad": lambda layer, x: setattr(layer.variance, "requires_grad", True),
    "requires_grad_": lambda layer, x: layer.variance.requires_grad_(),
    "hook": lambda layer, x: x.register_hook(torch.neg),
    "attribute": lambda layer, x: setattr(layer.mean, "latest", x.detach()),
    "unused draw": lambda layer, x: F.dropout(x),
}


def state_of(layer):
    tensors = [*layer.parameters(), *layer.buffers()]
    return [(each.detach(), each.grad, each.requires_grad, getattr(each, "latest", None)) for each in tensors]


@pytest.mark.parametrize("name", EFFECTS)
def test_an_effect_on_a_tensor_happens_once_a_call(device, name):
    effect = EFFECTS[name]

    def body(layer, x_i, x_j):
        effect(layer, x_j)
        return F.dropout(layer.linear(x_j) - layer.mean)

    ours, theirs = pair_of(Sending(body), device)
    for _ in range(3):
        assert_agree(ours, theirs, *inputs(device))
        torch.testing.assert_close(state_of(ours), state_of(theirs))
    assert "__setattr__" not in vars(torch.Tensor)


def test_autocast_inside_a_message_casts_as_it_does_in_pyg(device):
    def body(layer, x_i, x_j):
        with torch.autocast(device, torch.bfloat16):
            return F.prelu(x_j, layer.linear.bias).float()

    ours, theirs = (layer.float() for layer in pair_of(Sending(body), device))
    x, edge_index = inputs(device)
    torch.testing.assert_close(ours(x.float(), edge_index), theirs(x.float(), edge_index))
    assert gcnrt.report(ours)[0].kernel == "compiled", reason(ours)


PIECES = {
    "short split": lambda x: x.split(50),
    "long split": lambda x: torch.split(x, 200_000, dim=0),
    "chunk": lambda x: x.chunk(4),
    "unbind": lambda x: [column[None] for column in x.t().unbind(-1)],
    "iteration": lambda x: [row[None] for row in x],
    "tolist": lambda x: [x * len(x[:, 0].tolist())],
    "long slices": lambda x: [x[start : start + 200_000] for start in range(0, x.size(0), 200_000)],
    "short slices": lambda x: [x[start : start + 50] for start in range(0, len(x), 50)],
    "list": lambda x: [x * x.new_tensor([[edge % 2] for edge in range(len(x))])],
}


@pytest.mark.parametrize("name", PIECES)
def test_a_loop_over_the_edges_gives_pygs_numbers(device, name, monkeypatch):
    monkeypatch.setattr(frames, "MOST_WORK_IN_A_LAYER", 4000)
    pieces = PIECES[name]
    layer = Sending(lambda layer, x_i, x_j: torch.cat([layer.linear(piece) for piece in pieces(x_j)]))
    ours, theirs = pair_of(layer, device)
    assert_agree(ours, theirs, *inputs(device))
    assert ("too long" in reason(ours)) == (name in ("unbind", "iteration")), reason(ours)
