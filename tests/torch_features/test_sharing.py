"""One Graph serves several threads at once, and the workers that a DataLoader forks."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch_geometric.nn as pyg
from reference import random_edges
from torch_geometric.data import Data

import gcnrt

NODES, EDGES, WIDTH, THREADS = 600, 12_000, 32, 4  # Enough for the CPU kernels to start their own threads.


class Shared:
    """A graph that nothing has used yet, and layers on it. Those of one device are all alike."""

    def __init__(self, device):
        torch.manual_seed(0)
        self.index = random_edges(NODES, NODES, EDGES, "hubs").index.to(device)
        self.types, self.weight = torch.randint(3, (EDGES,)).to(device), torch.rand(EDGES).to(device).double()
        self.batch, self.x = torch.randint(9, (NODES,)).to(device), torch.randn(NODES, WIDTH).to(device).double()
        self.graph = gcnrt.Graph(self.index, NODES, edge_type=self.types)
        self.relations = {("n", name, "n"): self.index[:, at::2] for at, name in enumerate("ab")}
        layers = {
            "gcn": gcnrt.nn.GCNConv(WIDTH, 8, cached=True),
            "gat": gcnrt.nn.GATConv(WIDTH, 8, heads=2),
            "rgcn": gcnrt.nn.RGCNConv(WIDTH, 8, 3),
            "hgt": gcnrt.nn.HGTConv(WIDTH, 8, (["n"], list(self.relations)), 2),
            "hetero": gcnrt.nn.HeteroConv({kind: gcnrt.nn.SAGEConv(WIDTH, 8) for kind in self.relations}),
            "edge": gcnrt.accelerate(pyg.EdgeConv(torch.nn.Linear(2 * WIDTH, 8))),
        }
        self.layers = torch.nn.ModuleDict(layers).to(device).double()
        self.fused = gcnrt.fuse(
            lambda edges: {"m": edges.src["h"] * edges.data["w"].unsqueeze(1) - edges.dst["h"]},
            lambda nodes: {"h": nodes.mailbox["m"].mean(1)},
        )

    def __len__(self):
        return len(CALLS)

    def __getitem__(self, number):
        """A call's result, and the gradient of the features."""
        x = self.x.clone().requires_grad_()
        y = list(CALLS.values())[number](self, x)
        return y.detach(), torch.autograd.grad(y.sin().sum(), x)[0]


def by_heads(x):
    return x.view(NODES, 2, -1)


def sampled(shared, x):
    generator = torch.Generator().manual_seed(1)
    loader = gcnrt.loader.NeighborLoader(Data(x, shared.index), [4, 4], batch_size=64, generator=generator)
    batch = next(iter(loader))
    return gcnrt.nn.LGConv()(batch.x, batch.edge_index)


CALLS = {
    "sum": lambda it, x: gcnrt.aggregate(it.graph.gcn_norm(), x),
    "max": lambda it, x: gcnrt.aggregate(it.graph, x, it.weight, "max"),
    "optimize": lambda it, x: gcnrt.aggregate(it.graph.optimize(WIDTH, x.dtype), x),
    "maxk": lambda it, x: gcnrt.aggregate(it.graph, gcnrt.maxk(x, 4)),
    "attention": lambda it, x: gcnrt.attention(it.graph, *[by_heads(x)] * 3, self_loops=True),
    "edges": lambda it, x: gcnrt.edge_softmax(it.graph, gcnrt.edge_op(it.graph, "dot", x, x)),
    "edge_dot": lambda it, x: gcnrt.edge_dot(x, x, it.index),
    "pool": lambda it, x: gcnrt.nn.global_mean_pool(x, it.batch),
    "GCNConv": lambda it, x: it.layers["gcn"](x, it.index, it.weight),
    "GATConv": lambda it, x: it.layers["gat"](x, it.graph),
    "RGCNConv": lambda it, x: it.layers["rgcn"](x, it.graph),
    "HGTConv": lambda it, x: it.layers["hgt"]({"n": x}, it.relations)["n"],
    "HeteroConv": lambda it, x: it.layers["hetero"]({"n": x}, it.relations)["n"],
    "compiled message": lambda it, x: it.layers["edge"](x, it.index),
    "fuse": lambda it, x: it.fused(it.graph, {"h": x}, {"w": it.weight})["h"],
    "NeighborLoader": sampled,
}


@pytest.fixture
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


@pytest.mark.filterwarnings("error::gcnrt.compiler.InterpretedWarning")
@pytest.mark.parametrize("call", CALLS)
def test_threads_that_start_together_get_one_threads_results(device, call, frequent_switches):
    number, start = list(CALLS).index(call), threading.Barrier(THREADS)
    expected, shared = Shared(device)[number], Shared(device)

    def work(_):
        start.wait()
        return [shared[number] for _ in range(3)]

    with ThreadPoolExecutor(THREADS) as pool:
        torch.testing.assert_close(list(pool.map(work, range(THREADS))), [[expected] * 3] * THREADS)


def test_threads_that_call_a_fused_layer_leave_torch_compile_as_it_was(frequent_switches):
    layer = gcnrt.fuse(lambda edges: {"m": edges.src["h"]}, lambda nodes: {"h": nodes.mailbox["m"].sum(1)})
    graph, graphs = gcnrt.Graph(torch.tensor([[0, 1], [1, 0]])), []
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(lambda width: layer(graph, {"h": torch.ones(2, 1 + width % 3)}), range(600)))

    @torch.compile(backend=lambda module, _: graphs.append(module) or module)
    def broken(x):
        x = x + 1
        torch._dynamo.graph_break()
        return x * 2

    assert broken(torch.ones(1)) == 4 and len(graphs) == 2


def test_threads_may_do_different_things_at_once(device, frequent_switches):
    alone, shared = Shared(device), Shared(device)
    numbers = [*range(len(CALLS))] * 2
    with ThreadPoolExecutor(THREADS) as pool:
        torch.testing.assert_close(list(pool.map(shared.__getitem__, numbers)), [alone[each] for each in numbers])


@pytest.fixture
def two_kernel_threads():
    """A forked child has none of its parent's threads, and must not wait for them."""
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


class WithoutGradients(Shared):
    """torch refuses a backward pass in a forked child once its parent has started autograd's threads for a GPU."""

    def __getitem__(self, number):
        with torch.no_grad():
            return list(CALLS.values())[number](self, self.x)


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
@pytest.mark.parametrize("is_used", [False, True])
def test_forked_workers_use_their_parents_graph(device, is_used, two_kernel_threads):
    """On the CPU, whether or not the parent has worked on a GPU."""
    shared, elsewhere = WithoutGradients("cpu"), WithoutGradients(device)
    expected = [(shared if is_used else elsewhere)[number] for number in range(len(CALLS))]
    elsewhere[0]
    workers = torch.utils.data.DataLoader(shared, None, num_workers=2, timeout=120, multiprocessing_context="fork")
    found = list(workers)
    afterwards = [shared[number] for number in range(len(CALLS))]
    torch.testing.assert_close(found, afterwards)
    torch.testing.assert_close(found, expected, check_device=False)
