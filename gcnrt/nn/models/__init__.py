"""`torch_geometric.nn.models`, with the models that are made of gcnrt's layers."""

from gcnrt.nn.models.basic_gnn import GAT, GCN, GIN, GraphSAGE
from gcnrt.nn.models.lightgcn import LightGCN
from gcnrt.nn.models.node2vec import Node2Vec
from gcnrt.passthrough import pass_through

__all__ = ["GAT", "GCN", "GIN", "GraphSAGE", "LightGCN", "Node2Vec"]
__getattr__, __dir__ = pass_through(globals())
