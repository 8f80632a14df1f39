"""Two copies of one training script: PyG's layers run plainly, and ours under `capture`."""

import pytest
import torch
import torch.nn.functional as F

import gcnrt

pyg = pytest.importorskip("torch_geometric.nn")

NODES, WIDTH, CLASSES = 40, 8, 3


def random_edges(device, nodes=NODES, count=160):
    return torch.randint(nodes, (2, count), device=device)


class Net(torch.nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.first, self.last = layers.GCNConv(WIDTH, 16), layers.GCNConv(16, CLASSES)
        self.gain = 1.0

    def forward(self, x, edge_index, edge_weight=None):
        hidden = self.first(x, edge_index, edge_weight).tanh() * (self.gain if self.training else 0.5)
        return self.last(hidden, edge_index, edge_weight)


class Script:
    def __init__(self, layers, device, make_optimizer):
        torch.manual_seed(1)
        self.x, self.edge_index = torch.randn(NODES, WIDTH, device=device), random_edges(device)
        self.y, self.mask = torch.randint(CLASSES, (NODES,), device=device), torch.arange(NODES, device=device) % 3 == 0
        self.model = Net(layers).to(device)
        for parameter in self.model.parameters():
            torch.nn.init.normal_(parameter, std=0.5)
        self.optimizer = make_optimizer(self.model.parameters())

    def loss(self):
        return F.cross_entropy(self.model(self.x, self.edge_index), self.y)

    def descend(self, loss):
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss

    def train(self):
        return self.descend(self.loss())


def sgd(parameters):
    return torch.optim.SGD(parameters, lr=0.1, momentum=0.5)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)


class Twins:
    """`make_step(script)` gives the step. Calling the twins runs it on both, and compares results and parameters."""

    def __init__(self, device, make_step=lambda script: script.train, make_optimizer=sgd, **options):
        self.plain, self.ours = Script(pyg, device, make_optimizer), Script(gcnrt.nn, device, make_optimizer)
        self.both = self.plain, self.ours
        self.reference, self.captured = make_step(self.plain), gcnrt.capture(make_step(self.ours), **options)

    def __call__(self, *args, **kwargs):
        result = self.captured(*args, **kwargs)
        assert_close(result, self.reference(*args, **kwargs))
        assert_close(self.ours.model.state_dict(), self.plain.model.state_dict())
        return result

    def run(self, calls, *args, **kwargs):
        return [self(*args, **kwargs) for _ in range(calls)]
