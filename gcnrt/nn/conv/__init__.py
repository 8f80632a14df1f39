"""`torch_geometric.nn.conv` with faster layers, each in the module where PyG has it."""

from gcnrt.nn.conv.gcn_conv import GCNConv
from gcnrt.nn.pyg import HAS_PYG
from gcnrt.passthrough import pass_through

if HAS_PYG:
    from gcnrt.nn.conv.appnp import APPNP  # noqa: F401
    from gcnrt.nn.conv.gat_conv import GATConv  # noqa: F401
    from gcnrt.nn.conv.gatv2_conv import GATv2Conv  # noqa: F401
    from gcnrt.nn.conv.gcn2_conv import GCN2Conv  # noqa: F401
    from gcnrt.nn.conv.gin_conv import GINConv, GINEConv  # noqa: F401
    from gcnrt.nn.conv.graph_conv import GraphConv  # noqa: F401
    from gcnrt.nn.conv.hetero_conv import HeteroConv  # noqa: F401
    from gcnrt.nn.conv.hgt_conv import HGTConv  # noqa: F401
    from gcnrt.nn.conv.lg_conv import LGConv  # noqa: F401
    from gcnrt.nn.conv.rgcn_conv import FastRGCNConv, RGCNConv  # noqa: F401
    from gcnrt.nn.conv.sage_conv import SAGEConv  # noqa: F401
    from gcnrt.nn.conv.sg_conv import SGConv  # noqa: F401
    from gcnrt.nn.conv.spline_conv import SplineConv  # noqa: F401
    from gcnrt.nn.conv.tag_conv import TAGConv  # noqa: F401
    from gcnrt.nn.conv.transformer_conv import TransformerConv  # noqa: F401

__all__ = ["GCNConv"]
__getattr__, __dir__ = pass_through(globals())
