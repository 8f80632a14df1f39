"""Classifies the nodes of one graph with a two-layer GCN.

python examples/node_classification.py [--epochs N]

It is an ordinary PyG script but for the marked import. The graph is generated, so nothing is downloaded.
"""

import argparse

import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.transforms import RandomNodeSplit
from torch_geometric.utils import stochastic_blockmodel_graph

from gcnrt.nn import GCNConv  # Was: from torch_geometric.nn import GCNConv

CLASSES, CLASS_SIZE, FEATURES = 5, 300, 32


def communities():
    """Each class is a community. One node's features are too noisy to tell its class; its neighbours' are not."""
    y = torch.arange(CLASSES).repeat_interleave(CLASS_SIZE)
    edge_index = stochastic_blockmodel_graph([CLASS_SIZE] * CLASSES, 0.001 + 0.025 * torch.eye(CLASSES))
    x = 0.2 * torch.randn(CLASSES, FEATURES)[y] + torch.randn(len(y), FEATURES)
    return RandomNodeSplit(num_val=0, num_test=0.8)(Data(x=x, edge_index=edge_index, y=y))


class Classifier(torch.nn.Module):
    def __init__(self, hidden=16):
        super().__init__()
        self.first, self.second = GCNConv(FEATURES, hidden), GCNConv(hidden, CLASSES)

    def forward(self, x, edge_index):
        x = F.dropout(self.first(x, edge_index).relu(), 0.5, self.training)
        return self.second(x, edge_index)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=100)
    epochs = parser.parse_args().epochs
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    data, model = communities().to(device), Classifier().to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)

    for epoch in range(1, epochs + 1):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(data.x, data.edge_index)[data.train_mask], data.y[data.train_mask])
        loss.backward()
        optimizer.step()
        if epoch % 10 == 0:
            print(f"epoch {epoch:3}  loss {loss.item():.4f}")

    model.eval()
    with torch.no_grad():
        correct = model(data.x, data.edge_index).argmax(1) == data.y
    print(f"test accuracy {correct[data.test_mask].float().mean():.3f}")


if __name__ == "__main__":
    main()
