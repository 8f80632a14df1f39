"""`torch_geometric.nn` with faster layers. Its other layers, and the models made of layers, come accelerated."""

from gcnrt.nn.conv import GCNConv
from gcnrt.nn.fast_forms import fast_form
from gcnrt.nn.maxk import MaxK, MaxKGCNConv, MaxKGINConv, MaxKSAGEConv
from gcnrt.nn.pool import (
    fps,
    global_add_pool,
    global_max_pool,
    global_mean_pool,
    graclus,
    knn,
    knn_graph,
    nearest,
    radius,
    radius_graph,
    voxel_grid,
)
from gcnrt.nn.pyg import HAS_PYG
from gcnrt.nn.reporting import LayerReport, Report, report
from gcnrt.nn.swapping import accelerate
from gcnrt.passthrough import pass_as, pass_through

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
        SplineConv,
        TAGConv,
        TransformerConv,
    )
    from gcnrt.nn.models import GAT, GCN, GIN, GraphSAGE, LightGCN, Node2Vec  # noqa: F401
    from gcnrt.nn.without_pyg_lib import stand_in as _stand_in_for_pyg_lib
    from gcnrt.nn.without_torch_sparse import stand_in as _stand_in_for_torch_sparse

    _stand_in_for_pyg_lib()
    _stand_in_for_torch_sparse()

__all__ = [
    "GCNConv",
    "LayerReport",
    "MaxK",
    "MaxKGCNConv",
    "MaxKGINConv",
    "MaxKSAGEConv",
    "Report",
    "accelerate",
    "fps",
    "global_add_pool",
    "global_max_pool",
    "global_mean_pool",
    "graclus",
    "knn",
    "knn_graph",
    "nearest",
    "radius",
    "radius_graph",
    "report",
    "voxel_grid",
]
__getattr__, __dir__ = pass_through(globals())
pass_as(fast_form)
