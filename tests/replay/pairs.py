"""A compiled model beside itself as written, and batches for both."""

import copy
import random

import torch
from torch_geometric.data import Data

import gcnrt

WIDTH = 8


def batch(device, nodes=None, graphs=4, dtype=torch.float64):
    nodes = nodes or random.randint(40, 60)
    edges = 3 * nodes + random.randint(-9, 9)
    floats = {"x": nodes, "edge_attr": edges, "y": graphs}
    return Data(
        edge_index=torch.randint(nodes, (2, edges)),
        batch=torch.cat([torch.arange(graphs), torch.randint(graphs, (nodes - graphs,))]).sort().values,
        kinds=torch.randint(5, (nodes, 2)),
        **{name: torch.randn(rows, WIDTH, dtype=dtype) for name, rows in floats.items()},
    ).to(device)


class Pair:
    def __init__(self, model, device, dtype=torch.float64, **options):
        random.seed(0)
        self.theirs, self.device, self.dtype = model.to(device, dtype), device, dtype
        self.ours = gcnrt.compile(copy.deepcopy(self.theirs), **options)

    @property
    def replayer(self):
        """That of the latest call's last graph."""
        return self.ours._compiled_call_impl.log.accounts[-1].replayer

    def details(self):
        return "\n".join(gcnrt.report(self.ours)[0].details)

    def agree(self, script, **tolerances):
        """In what `script(model)` returns, and in the gradients and buffers that it leaves."""

        def outcome(model):
            model.zero_grad()
            return script(model), [each.grad for each in model.parameters()], [*model.buffers()]

        torch.testing.assert_close(outcome(self.ours), outcome(self.theirs), **tolerances)

    def train(self, batches, **tolerances):
        for data in batches:
            self.agree(lambda model: descend(model(data)), **tolerances)  # noqa: B023
        return self

    def batches(self, count, nodes=None):
        return [batch(self.device, nodes, dtype=self.dtype) for _ in range(count)]


def descend(results):
    results = results if isinstance(results, tuple) else (results,)
    sum(each.sin().sum() for each in results if torch.is_tensor(each) and each.requires_grad).backward()
    return results
