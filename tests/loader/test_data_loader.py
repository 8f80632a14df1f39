"""DataLoader gives PyG's batches, with their Graph."""

import copy
import itertools
import pickle
import weakref

import pytest
import torch
import torch_geometric.loader
import torch_geometric.nn
from loader.comparing import assert_same, is_by_kernel, packed
from small_graphs import WIDTH, small_graphs
from torch_geometric.data import Data, HeteroData, InMemoryDataset

import gcnrt
from gcnrt.graph import graph_of, identity
from gcnrt.loader import DataLoader


def assert_loads_as_pyg(device, graphs, *arguments, theirs=None, by_kernel=True, **options):
    epochs = []
    for loader in (
        DataLoader(graphs, *arguments, device=device, **options),
        torch_geometric.loader.DataLoader(theirs or graphs, *arguments, **options),
    ):
        torch.manual_seed(1)
        epochs.append([*loader, *loader])
        assert len(epochs[-1]) == 2 * len(loader)
    for ours, expected in zip(*epochs, strict=True):
        assert_same(ours, expected)
        assert ours.num_graphs == expected.num_graphs and ours.is_cuda == (device == "cuda")
        assert is_by_kernel(ours) == by_kernel
    for own, other in zip(ours.to_data_list(), expected.to_data_list(), strict=True):
        assert_same(own, other)


@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"shuffle": True, "drop_last": True}], ids=str)
@pytest.mark.parametrize("size", [1, 7, 100])
def test_batches_are_pygs_in_the_same_order(device, size, options):
    assert_loads_as_pyg(device, small_graphs(107 if size > 1 else 9, least=0), size, **options)


@pytest.mark.sanitized
def test_attributes_of_every_kind(device):
    graphs = small_graphs(20)
    for number, graph in enumerate(graphs):
        nodes = graph.num_nodes
        graph.update({f"wide{width}": torch.randn(nodes, width) for width in (0, 2, 4, 300)})
        graph.update({str(dtype): torch.randint(2, (nodes, 3)).to(dtype) for dtype in (torch.bool, torch.half)})
        graph.face, graph.many_index = torch.randint(nodes, (3, number)), torch.randint(nodes, (40, 2)).int()
        graph.root_index, graph.scalar, graph.cube = number % nodes, torch.tensor(0.5 * number), torch.randn(1, 2, 3)
        graph.smiles, graph.mass, graph.flag = f"C{number}", 1.5 * number, number % 2 == 0
        graph.cluster_batch, graph.num_nodes = torch.randint(3, (nodes,)), nodes
    assert_loads_as_pyg(device, graphs, 6, shuffle=True, follow_batch=["x", "face"], exclude_keys=["edge_attr"])


class Bipartite(Data):
    def __inc__(self, key, value, *args, **kwargs):
        return torch.tensor([[len(self.x)], [len(self.x_t)]]) if key == "edge_index" else 0

    def __cat_dim__(self, key, value, *args, **kwargs):
        return {"stacked": None, "sideways": 1}.get(key, super().__cat_dim__(key, value))


def test_a_subclass_says_how_its_attributes_join(device):
    graphs = [
        Bipartite(**graph.to_dict(), x_t=torch.randn(30, 2), stacked=torch.randn(4), sideways=graph.x.t()[..., None])
        for graph in small_graphs(9)
    ]
    assert_loads_as_pyg(device, graphs, 4, by_kernel=False)
    assert isinstance(next(iter(DataLoader(graphs))), Bipartite)


def test_heterogeneous_graphs(device):
    graphs = []
    for first, second in itertools.pairwise(small_graphs(10)):
        graph = HeteroData(a={"x": first.x}, b={"num_nodes": second.num_nodes + 20, "tag": second.y})
        graph["a", "to", "b"].edge_index, graph["b", "to", "b"].edge_index = first.edge_index, second.edge_index
        graph.y = first.y
        graphs.append(graph)
    assert_loads_as_pyg(device, graphs, 4, shuffle=True)


def test_samplers_and_transforms(device):
    graphs = small_graphs(12)
    assert_loads_as_pyg(device, graphs, 5, sampler=torch.utils.data.WeightedRandomSampler(torch.rand(12), 20))
    assert_loads_as_pyg(device, graphs, batch_sampler=[[3, 3, -1], [0]] * 130)
    endless = DataLoader(graphs, batch_sampler=itertools.repeat([1, 2]))
    assert next(iter(endless)).num_graphs == 2

    dataset = InMemoryDataset(transform=lambda graph: graph.update({"x": torch.rand_like(graph.x)}))
    dataset.data, dataset.slices = dataset.collate(graphs)
    loader = DataLoader(torch.utils.data.Subset(dataset[2:], [0, 1]), 2, device=device)
    assert not torch.equal(next(iter(loader)).x, next(iter(loader)).x)


def test_a_collection_of_gcnrts_and_a_selection_from_it(device):
    graphs = small_graphs(15)
    whole = torch_geometric.data.Batch.from_data_list(graphs)
    mixed = whole.batch[whole.edge_index[0]].neg().argsort(stable=True)  # The edges need not come graph by graph.
    tensors = {"x": whole.x, "y": whole.y, "graph_ptr": whole.ptr, "edge_attr": whole.edge_attr[mixed]}
    data = gcnrt.datasets.Dataset("small", whole.edge_index[:, mixed], whole.num_nodes, **tensors)
    assert_loads_as_pyg(device, data, 4, shuffle=True, theirs=graphs)
    assert_loads_as_pyg(device, data.select([9, 2, 2]), 2, theirs=[graphs[9], graphs[2], graphs[2]])
    assert_loads_as_pyg(device, data.select(torch.arange(15) < 3), 2, theirs=graphs[:3])
    assert list(DataLoader(data.select([]))) == []


def convolve(nn, batch, device):
    """Layers that between them read every array of a Graph, with the gradient of x."""
    torch.manual_seed(2)
    x, weight = batch.x.clone().requires_grad_(), batch.edge_attr[:, 0].abs()
    y = nn.GCNConv(WIDTH, WIDTH).to(device)(x, batch.edge_index)
    y = nn.GCNConv(WIDTH, WIDTH).to(device)(y, batch.edge_index, weight)
    y = nn.SAGEConv(WIDTH, WIDTH).to(device)(y, batch.edge_index)
    y = nn.GATConv(WIDTH, WIDTH, edge_dim=WIDTH).to(device)(y, batch.edge_index, batch.edge_attr)
    y = nn.GINEConv(torch.nn.Identity()).to(device)(y, batch.edge_index, batch.edge_attr)
    y = nn.global_mean_pool(y, batch.batch)
    return y, torch.autograd.grad(y.square().sum(), x)[0]


def assert_convolves_as_pyg(batch, device):
    """PyG runs on the CPU, because on a GPU chance decides which of a node's loops it keeps."""
    expected = convolve(torch_geometric.nn, copy.copy(batch).cpu(), "cpu")
    torch.testing.assert_close(convolve(gcnrt.nn, batch, device), expected, rtol=1e-4, atol=1e-4, check_device=False)


@pytest.mark.sanitized
@pytest.mark.parametrize("symmetric", [False, True])
def test_layers_find_a_graph_that_gives_pygs_results(device, symmetric):
    for batch in DataLoader(small_graphs(30, symmetric), 16, shuffle=True, device=device):
        misses = identity.tally.misses
        graph = graph_of(batch.edge_index, (batch.num_nodes, batch.num_nodes))
        assert identity.tally.misses == misses and torch.equal(graph.edges()[0], batch.edge_index)
        assert_convolves_as_pyg(batch, device)


def test_a_batch_is_the_users_to_change_copy_and_pickle(device):
    loader = DataLoader(small_graphs(6), 6, device=device)
    batch, untouched = next(iter(loader)), next(iter(loader)).cpu()
    for other in copy.deepcopy(batch), pickle.loads(pickle.dumps(batch)):
        assert_same(other[2], untouched[2])
    batch.edge_index[:] = batch.edge_index.flip(0)
    assert_convolves_as_pyg(batch, device)
    with torch.inference_mode():
        assert_same(next(iter(loader)), untouched)


def test_a_dropped_batch_is_freed_at_once(device):
    batch = next(iter(DataLoader(small_graphs(6), 6, device=device)))
    graph = graph_of(batch.edge_index, (batch.num_nodes, batch.num_nodes))
    convolve(gcnrt.nn, batch, device)
    parts = [weakref.ref(each) for each in (batch, batch.x, batch.batch, graph)]
    del batch, graph
    assert [part() for part in parts] == [None] * 4


def test_mistakes_are_named():
    graphs = small_graphs(3)
    for error, message, load in [
        (TypeError, "'fanout'", lambda: DataLoader(graphs, fanout=2)),
        (ValueError, "batch_size", lambda: DataLoader(graphs, 0)),
        (ValueError, "batch_size is None", lambda: DataLoader(packed(graphs), None)),
        (KeyError, "z", lambda: list(DataLoader([graphs[0].clone().update({"z": 1}), graphs[1]], 2))),
        (ValueError, "NeighborLoader", lambda: DataLoader(gcnrt.datasets.Dataset("one", graphs[0].edge_index, 20))),
        (IndexError, "out of range", lambda: list(DataLoader(graphs, sampler=[3]))),
        (IndexError, "the sampler gave 3", lambda: list(DataLoader(packed(graphs), sampler=[3]))),
    ]:
        with pytest.raises(error, match=message):
            load()


def test_an_edge_that_leaves_its_graph_is_served_and_not_followed(device):
    graphs = small_graphs(3)
    graphs[2].edge_index = torch.tensor([[0], [99]])
    assert_loads_as_pyg(device, graphs, 3, exclude_keys=["edge_attr"], by_kernel=False)
    batch = next(iter(DataLoader(graphs, 3, device=device)))
    with pytest.raises(IndexError, match="but there are"):
        gcnrt.nn.LGConv()(batch.x, batch.edge_index)


@pytest.mark.gpu
def test_making_batches_never_waits_for_the_gpu():
    loader = DataLoader(small_graphs(40), 8, device="cuda")
    for _ in range(3):  # The first rounds make the copy, and fill the pools of memory.
        torch.cuda.synchronize()
        torch.cuda._sleep(10**9)
        assert all(map(is_by_kernel, loader))
    assert not torch.cuda.current_stream().query()


def test_an_attribute_that_is_no_tensor_can_be_followed(device):
    graphs = [graph.update({"name": f"graph {number}"}) for number, graph in enumerate(small_graphs(9))]
    assert_loads_as_pyg(device, graphs, 4, follow_batch=["name"])


@pytest.mark.parametrize("copier", [copy.deepcopy, lambda loader: pickle.loads(pickle.dumps(loader))])
def test_a_loader_can_be_copied_or_sent_to_another_process(device, copier):
    loader = DataLoader(small_graphs(9), 4, device=device)
    for ours, expected in zip(copier(loader), loader, strict=True):
        assert ours.x.device == expected.x.device
        assert_same(ours, expected.cpu())
