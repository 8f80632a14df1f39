"""Layers and inputs for the tests of gcnrt.nn. The reference is PyG's layer of the same name."""

from dataclasses import dataclass, field

import pytest
import torch
import torch_geometric.nn
import torch_geometric.typing

import gcnrt

NODES, EDGES, WIDTH = 12, 50, 6
# What the worked examples use: the path 0 > 1 > 2.
FEATURES = [1.0, 10.0, 100.0]
PATH = [(0, 1), (1, 2)]
GCN_OF_PATH = [1, 5.7071, 55]
GCN_OF_REVERSED_PATH = [5.5, 75.7107, 100]


@dataclass
class Case:
    name: str
    args: tuple = ()
    options: dict = field(default_factory=dict)

    @property
    def takes_weights(self):
        return self.name not in ("SAGEConv", "GINConv", *(case.name for case in EDGEWISE))

    def using(self, **options):
        return Case(self.name, self.args, self.options | options)

    def build(self, library=gcnrt.nn, device="cpu", dtype=torch.float64):
        """Biases are drawn too, so that leaving one out shows."""
        torch.manual_seed(1)
        args = (torch.nn.Linear(WIDTH, 4),) if self.name.startswith("GIN") else self.args
        layer = getattr(library, self.name)(*args, **self.options)
        for name, parameter in layer.named_parameters():
            if name.endswith("bias"):
                torch.nn.init.normal_(parameter)
        return layer.to(device, dtype)

    def pair(self, device="cpu", dtype=torch.float64):
        """(ours, PyG's), with equal parameters."""
        return self.build(gcnrt.nn, device, dtype), self.build(torch_geometric.nn, device, dtype)

    def call(self, layer, x, edges, weight=None):
        if self.options.get("edge_dim"):
            count = edges.num_edges if isinstance(edges, gcnrt.Graph) else edges.shape[1]
            return layer(x, edges, edge_features(count, x, self.options["edge_dim"]))
        features = (x, 2 * x) if self.name == "GCN2Conv" else (x,)
        return layer(*features, edges, weight) if self.takes_weights else layer(*features, edges)

    def __str__(self):
        return "-".join([self.name, *map(str, self.args), *(f"{key}={value}" for key, value in self.options.items())])


GCN, SAGE, GRAPH = (Case(name, (WIDTH, 4)) for name in ("GCNConv", "SAGEConv", "GraphConv"))
GIN, LG, APPNP = Case("GINConv", (), {"eps": 0.25}), Case("LGConv"), Case("APPNP", (3, 0.2))
SG, TAG, GCN2 = Case("SGConv", (WIDTH, 4, 2)), Case("TAGConv", (WIDTH, 4, 2)), Case("GCN2Conv", (WIDTH, 0.2, 0.5, 2))
LAYERS = [GCN, SAGE, GIN, GRAPH, LG, APPNP, SG, TAG, GCN2]
# The layers that take features for their edges, and no weights. `call` makes up features where there is an edge_dim.
GAT, GATV2, TRANSFORMER = (Case(name, (WIDTH, 4, 2)) for name in ("GATConv", "GATv2Conv", "TransformerConv"))
GINE = Case("GINEConv", (), {"eps": 0.25, "edge_dim": 3})
ATTENTION = [GAT, GATV2, TRANSFORMER]
EDGEWISE = [*ATTENTION, GINE]
WIDENING = [Case(name, (WIDTH, 9)) for name in ("GCNConv", "SAGEConv", "GraphConv", "SGConv", "TAGConv")]

# PyG generates a class's `propagate` for its first instance. If that one's aggr cannot take a sparse matrix, none can.
for stock in GCN, SAGE, GIN, GRAPH:
    stock.pair()


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=str)


def random_inputs(device="cpu", dtype=torch.float64):
    """(x, edge_index, edge_weight), with repeated edges, a loop, and a last node that has no edge."""
    edge_index = torch.randint(NODES - 1, (2, EDGES))
    edge_index = edge_index[:, edge_index[0] != edge_index[1]]
    edge_index = torch.cat([edge_index[:, :3], torch.tensor([[2], [2]]), edge_index], 1)
    x, weight = torch.randn(NODES, WIDTH, dtype=dtype), torch.rand(edge_index.shape[1], dtype=dtype) + 0.5
    return x.to(device), edge_index.to(device), weight.to(device)


def edge_features(count, like, width=3):
    return torch.arange(count * width, device=like.device).reshape(count, width).sin().to(like.dtype)


def results(layer, run, *inputs):
    """The output of run(layer), and the gradients of the inputs and parameters."""
    y = run(layer)
    leaves = [leaf for leaf in (*inputs, *layer.parameters()) if leaf is not None and leaf.requires_grad]
    probe = torch.arange(y.numel(), device=y.device).reshape(y.shape).cos().to(y.dtype)
    return y, torch.autograd.grad(y, leaves, probe, allow_unused=True) if y.requires_grad else ()


def assert_same(ours, theirs, run, *inputs, falls_back=False):
    torch.testing.assert_close(results(ours, run, *inputs), results(theirs, run, *inputs))
    assert {row.falls_back for row in gcnrt.report(ours)} == {falls_back}


def with_unit_weights(layer, device="cpu"):
    """The layer of the worked examples: every weight 1 and every bias 0."""
    for name, parameter in layer.named_parameters():
        if not name.endswith("eps"):
            torch.nn.init.constant_(parameter, 0 if name.endswith("bias") else 1)
    return layer.to(device)


def unit_gcn(device="cpu", **options):
    return with_unit_weights(gcnrt.nn.GCNConv(1, 1, bias=False, **options), device)


def column(values=FEATURES, device="cpu"):
    return torch.tensor(values, dtype=torch.float32, device=device).unsqueeze(1).requires_grad_()


def edge_list(pairs=PATH, device="cpu"):
    return torch.tensor(pairs, dtype=torch.int64, device=device).reshape(-1, 2).t().contiguous()


def adjacency(edge_index, values=None, counts=(3, 3), layout=torch.sparse_csr):
    """`adj_t`: a row for each target. `counts` is (sources, targets)."""
    values = torch.ones(edge_index.shape[1], device=edge_index.device) if values is None else values
    matrix = torch.sparse_coo_tensor(edge_index.flip(0), values, counts[::-1], check_invariants=True).coalesce()
    return matrix if layout == torch.sparse_coo else matrix.to_sparse(layout=layout)


class StandIn(torch_geometric.typing.SparseTensor):
    """The part of torch_sparse.SparseTensor that gcnrt uses. Its base is PyG's placeholder for the missing package."""

    def __init__(self, row, col, value, sparse_sizes):
        order = (row * sparse_sizes[1] + col).argsort(stable=True)
        self._coo, self._sizes = (row[order], col[order], None if value is None else value[order]), sparse_sizes

    def coo(self):
        return self._coo

    def dim(self):
        return 2 if self._coo[2] is None else 1 + self._coo[2].dim()

    def set_value(self, value, layout):
        return StandIn(*self._coo[:2], value, self._sizes)

    def size(self, dim):
        return self._sizes[dim]


def sparse_tensor(edge_index, value=None, sizes=(NODES, NODES)):
    cls = torch_geometric.typing.SparseTensor if torch_geometric.typing.WITH_TORCH_SPARSE else StandIn
    return cls(row=edge_index[1], col=edge_index[0], value=value, sparse_sizes=sizes)


def assert_values(tensor, expected):
    """The worked examples give four decimals."""
    expected = torch.tensor(expected, dtype=torch.float64).flatten()
    torch.testing.assert_close(tensor.detach().cpu().double().flatten(), expected, atol=1e-4, rtol=0, equal_nan=True)
