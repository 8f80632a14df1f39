"""What a script replaces in PyG's own code is what runs."""

import copy
import subprocess
import sys

import pytest
import torch
import torch_geometric.nn as pyg
from nn.layer_cases import WIDTH, random_inputs, results
from torch_geometric.nn.conv import gat_conv, gcn_conv
from torch_geometric.nn.models.basic_gnn import BasicGNN
from torch_geometric.utils import degree

import gcnrt


def by_in_degree(edge_index, *_, dtype=torch.float64):
    return edge_index, 1 / degree(edge_index[1], dtype=dtype)[edge_index[1]]


def with_residual(cls):
    forward = cls.forward
    return lambda self, features, edges: forward(self, features, edges) + features


PATCHES = {
    "gcn_norm": (pyg.GCNConv, gcn_conv, "gcn_norm", by_in_degree),
    "softmax": (pyg.GATConv, gat_conv, "softmax", lambda scores, *_: scores.sigmoid()),
    "remove_self_loops": (pyg.GATConv, gat_conv, "remove_self_loops", lambda edges, attr: (edges[:, ::2], attr)),
    **{
        f"{cls.__name__}.forward": (cls, cls, "forward", with_residual(cls))
        for cls in (pyg.GCNConv, pyg.SAGEConv, pyg.GATConv, pyg.TransformerConv)
    },
}


@pytest.mark.parametrize("speed_up", [gcnrt.accelerate, lambda layer: gcnrt.compile(layer, inductor=False)])
@pytest.mark.parametrize("name", PATCHES)
def test_a_patch_is_honoured_until_it_is_undone(monkeypatch, name, speed_up):
    cls, *patch = PATCHES[name]
    x, edge_index, _ = random_inputs()
    theirs = cls(WIDTH, WIDTH).double()
    ours = speed_up(copy.deepcopy(theirs))
    before = ours(x, edge_index)
    with monkeypatch.context() as patching:
        patching.setattr(*patch)
        assert not torch.allclose(ours(x, edge_index), before)
        torch.testing.assert_close(*(results(each, lambda layer: layer(x, edge_index)) for each in (ours, theirs)))
        assert speed_up is not gcnrt.accelerate or f"{name} has been replaced" in gcnrt.report(ours)[0].reason
    torch.testing.assert_close(ours(x, edge_index), before)
    assert not gcnrt.report(ours)[0].falls_back


def test_a_patched_model_is_not_fused(monkeypatch):
    x, edge_index, _ = random_inputs()
    model = gcnrt.nn.GCN(WIDTH, WIDTH, 2).double()
    monkeypatch.setattr(BasicGNN, "forward", lambda self, x, edge_index, *_: self.convs[0](x, edge_index))
    torch.testing.assert_close(model(x, edge_index), model.convs[0](x, edge_index))


def test_a_patched_hetero_conv_is_not_joined(monkeypatch):
    kinds = ("a", "to", "a"), ("a", "from", "a")
    x, edge_index, _ = random_inputs()
    conv = gcnrt.accelerate(pyg.HeteroConv({kind: pyg.SAGEConv(WIDTH, 2) for kind in kinds}).double())
    monkeypatch.setattr(pyg.HeteroConv, "forward", lambda self, x_dict, edges: x_dict)
    assert conv({"a": x}, dict.fromkeys(kinds, edge_index))["a"] is x


OLDER_THAN_THE_IMPORT = """
import copy, torch, torch_geometric.nn as pyg

def message(self, x_j):
    return x_j.sin()

pyg.conv.gcn_conv.gcn_norm = lambda edges, *_: (edges, None)
pyg.SAGEConv.message = message
pyg.GraphConv.forward = lambda self, features, edges: features
import gcnrt

x, edges = torch.randn(9, 4), torch.randint(9, (2, 30))
for layer in pyg.GCNConv(4, 4), pyg.SAGEConv(4, 4), pyg.GraphConv(4, 4):
    torch.testing.assert_close(gcnrt.accelerate(copy.deepcopy(layer))(x, edges), layer(x, edges))
"""


def test_a_patch_may_be_older_than_gcnrts_import():
    outcome = subprocess.run([sys.executable, "-c", OLDER_THAN_THE_IMPORT], capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stderr
