"""`torch_geometric.nn` with faster layers. Every name that is not defined here is PyG's own."""

from gcnrt.nn.conv import GCNConv
from gcnrt.nn.maxk import MaxK, MaxKGCNConv, MaxKGINConv, MaxKSAGEConv
from gcnrt.nn.pool import global_add_pool, global_max_pool, global_mean_pool
from gcnrt.nn.pyg import HAS_PYG
from gcnrt.nn.reporting import LayerReport, Report, report
from gcnrt.nn.swapping import accelerate
from gcnrt.passthrough import pass_through

if HAS_PYG:
    from gcnrt.nn.conv import (  # noqa: F401
        APPNP,
        FastRGCNConv,
        GATConv,
        GATv2Conv,
        GCN2Conv,
        GINConv,
        GINEConv,
        GraphConv,
        HeteroConv,
        HGTConv,
        LGConv,
        RGCNConv,
        SAGEConv,
        SGConv,
        TAGConv,
        TransformerConv,
    )
    from gcnrt.nn.models import GAT, GCN, GIN, GraphSAGE, LightGCN, Node2Vec  # noqa: F401

__all__ = [
    "GCNConv",
    "LayerReport",
    "MaxK",
    "MaxKGCNConv",
    "MaxKGINConv",
    "MaxKSAGEConv",
    "Report",
    "accelerate",
    "global_add_pool",
    "global_max_pool",
    "global_mean_pool",
    "report",
]
__getattr__, __dir__ = pass_through(globals())
