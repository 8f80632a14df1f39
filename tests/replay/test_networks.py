"""Generated networks under padding, which the stand-in fills with NaN."""

import pytest
import torch
import torch_geometric.nn as pyg
from replay.pairs import WIDTH, Pair
from torch import nn
from torch_geometric.utils import scatter

from gcnrt.ops.programs import kernels


class Mesh(nn.Module):
    def __init__(self):
        super().__init__()
        self.edges = nn.Sequential(nn.Linear(2 * WIDTH, WIDTH), nn.Tanh(), nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH))
        self.nodes, self.conv = nn.Linear(WIDTH, WIDTH), pyg.GINEConv(nn.Identity(), aggr="mean")

    def forward(self, data):
        source, target = data.edge_index
        e = self.edges(torch.cat([data.edge_attr, data.x[source]], 1))
        x = self.nodes(scatter(e, target, dim_size=data.x.size(0), reduce="mean")).sin()
        return self.conv(x, data.edge_index, e)


@pytest.mark.usefixtures("every_network")
def test_padding_reaches_no_weights_gradient(device, monkeypatch):
    monkeypatch.setattr(kernels, "can_generate", lambda device: True)
    monkeypatch.setattr("gcnrt.compiler.aten.late_networks.compile_ahead", lambda program, device: None)
    pair = Pair(Mesh(), device, torch.float32)
    pair.train(pair.batches(3, 60) + pair.batches(3), rtol=1e-3, atol=1e-4)
    assert pair.replayer.replays >= 3 and "Not padded" not in pair.details(), pair.details()
    assert "Found a perceptron" in pair.details() and "Runs on a generated network" in pair.details()
