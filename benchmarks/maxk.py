"""MaxK on the GPU, at width 256 unless told. One JSON line a cell; times are microseconds.

python benchmarks/maxk.py kernels GRAPH...    selection beside torch.topk; both products beside the dense ones
python benchmarks/maxk.py forms GRAPH...      each form's time beside its estimate, to set analyzer/maxk_cost.cpp
python benchmarks/maxk.py step GRAPH...       a three-layer training step, beside ReLU on gcnrt and on torch.sparse
python benchmarks/maxk.py accuracy DATASET... the test accuracy of that model at its best validation epoch

A GRAPH is whatever gcnrt.datasets.load takes. A DATASET also has features and labels, and is split 60/20/20 by the seed
if it has no split of its own.
"""

import argparse
import functools
import json
import statistics
import time

import torch
import torch.nn.functional as F
from timing import device_us

import gcnrt
from gcnrt._native import C
from gcnrt.choice import Choice
from gcnrt.graph import native_graph
from gcnrt.nn import MaxKGCNConv


def kernels(data, args):
    graph = gcnrt.Graph(data.edge_index, data.num_nodes).gcn_norm(add_self_loops=False).optimize(args.width, args.dtype)
    x = torch.randn(data.num_nodes, args.width, device="cuda", dtype=args.dtype)
    yield {
        kernel: device_us(functools.partial(gcnrt.aggregate, graph, x, kernel=kernel))
        for kernel in ("cusparse", "auto")
    }
    for k in args.k:
        kept = gcnrt.maxk(x, k)
        y = gcnrt.aggregate(graph, kept.with_values(kept.values.requires_grad_()))
        calls = {
            "topk": functools.partial(torch.topk, x, k, sorted=False),
            "select": functools.partial(gcnrt.maxk, x, k),
            "forward": functools.partial(gcnrt.aggregate, graph, kept),
            "backward": functools.partial(torch.autograd.grad, y, kept.values, x, retain_graph=True),
        }
        row = {"k": k} | {name: device_us(call) for name, call in calls.items()}
        decisions = (gcnrt.explain_maxk(graph, args.width, k, args.dtype, backward=way) for way in (False, True))
        yield row | {"kernels": [decision.kernel for decision in decisions]}


def forms(data, args):
    graph = gcnrt.Graph(data.edge_index, data.num_nodes).gcn_norm(add_self_loops=False).optimize(args.width, args.dtype)
    native, choice = native_graph(graph), C.Choice(*Choice())
    x = torch.randn(data.num_nodes, args.width, device="cuda", dtype=args.dtype)
    for k in args.k:
        kept = gcnrt.maxk(x, k)
        forward = functools.partial(C.spgemm, native, kept.values, kept.indices, args.width, None, choice)
        for backward, call in enumerate((forward, functools.partial(C.sspmm, native, x, kept.indices, choice))):
            for candidate in C.maxk_problem(native, args.width, k, args.dtype, bool(backward), choice).rank():
                settings = candidate.settings
                row = {"k": k, "backward": backward, "form": settings.form, "by_community": settings.by_community}
                yield row | {"estimated": candidate.estimated_us, "us": device_us(functools.partial(call, settings))}


class Net(torch.nn.Module):
    """Three GCN layers. With a k, MaxK takes the place of ReLU."""

    def __init__(self, features, width, classes, k=None, dropout=0.0, conv=gcnrt.nn.GCNConv):
        super().__init__()
        hidden = conv if k is None else functools.partial(MaxKGCNConv, k=k, dropout=dropout)
        self.hidden = torch.nn.ModuleList([hidden(features, width), hidden(width, width)])
        self.last, self.k, self.dropout = conv(width, classes), k, dropout

    def forward(self, x, graph):
        for layer in self.hidden:
            x = layer(x, graph)
            x = x if self.k else F.dropout(x.relu(), self.dropout, self.training)
        return self.last(x, graph)


class SymmetricProduct(torch.autograd.Function):
    """torch.sparse without the transposition that its own backward pass would make."""

    @staticmethod
    def forward(ctx, x, matrix):
        ctx.matrix = matrix
        return matrix @ x

    @staticmethod
    def backward(ctx, gradient):
        return ctx.matrix @ gradient.contiguous(), None


class TorchSparseConv(torch.nn.Linear):
    def forward(self, x, matrix):
        return SymmetricProduct.apply(x @ self.weight.T, matrix) + self.bias


def step_us(net, x, graph, labels):
    optimizer = torch.optim.Adam(net.cuda().parameters(), lr=1e-3, fused=True)

    def steps(count):
        start = time.perf_counter()
        for _ in range(count):
            optimizer.zero_grad()
            (-net(x, graph).log_softmax(1).gather(1, labels).mean()).backward()
            optimizer.step()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e6 / count

    steps(3)
    return statistics.median(steps(3) for _ in range(3))


def step(data, args):
    nodes, sizes = data.num_nodes, (args.features, args.width, args.classes)
    x, labels = torch.randn(nodes, args.features, device="cuda"), torch.randint(args.classes, (nodes, 1), device="cuda")
    graph = gcnrt.Graph(data.edge_index, nodes)
    normalized = graph.gcn_norm().optimize(args.width).optimize(args.classes)
    edge_index, weight = normalized.edges()
    matrix = torch.sparse_coo_tensor(edge_index.flip(0), weight, (nodes, nodes)).coalesce().to_sparse_csr()
    matrix = torch.sparse_csr_tensor(
        matrix.crow_indices().int(), matrix.col_indices().int(), matrix.values(), matrix.shape
    )
    row = {"torch_sparse": step_us(Net(*sizes, conv=TorchSparseConv), x, matrix, labels)}
    yield row | {f"k={k}" if k else "relu": step_us(Net(*sizes, k), x, graph, labels) for k in (None, *args.k)}


def masks_of(data, seed):
    if data.train_mask is not None:
        return data.train_mask, data.val_mask, data.test_mask
    place = torch.randperm(data.num_nodes, generator=torch.Generator().manual_seed(seed)).cuda() / data.num_nodes
    return place < 0.6, (place >= 0.6) & (place < 0.8), place >= 0.8


def trained_accuracy(data, k, seed, args):
    torch.manual_seed(seed)
    train, *held_out = (mask.nonzero().flatten() for mask in masks_of(data, seed))
    net = Net(data.x.shape[1], args.width, int(data.y.max()) + 1, k, args.dropout).cuda()
    optimizer = torch.optim.Adam(net.parameters(), lr=args.lr, weight_decay=args.weight_decay, fused=True)
    scores = []
    for _ in range(args.epochs):
        optimizer.zero_grad()
        F.cross_entropy(net.train()(data.x, data.edge_index)[train], data.y[train]).backward()
        optimizer.step()
        with torch.no_grad():
            right = (net.eval()(data.x, data.edge_index).argmax(1) == data.y).float()
            scores.append(torch.stack([right[nodes].mean() for nodes in held_out]))
    validation, test = torch.stack(scores).t()
    return 100 * float(test[validation.argmax()])


def accuracy(data, args):
    for k in (None, *args.k):
        runs = [trained_accuracy(data, k, seed, args) for seed in range(5)]
        yield {"k": k, "accuracy": statistics.mean(runs), "deviation": statistics.stdev(runs)}


def main():
    measures = {measure.__name__: measure for measure in (kernels, forms, step, accuracy)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("graphs", nargs="+")
    parser.add_argument("--k", type=lambda text: [int(k) for k in text.split(",")], default="8,16,32,64")
    parser.add_argument("--dtype", type=functools.partial(getattr, torch), default="float32", help="kernels and forms")
    for name, default in {"width": 256, "features": 602, "classes": 41, "epochs": 200}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    for name, default in {"lr": 0.01, "dropout": 0.5, "weight-decay": 5e-4}.items():
        parser.add_argument(f"--{name}", type=float, default=default)
    args = parser.parse_args()
    print(torch.cuda.get_device_name())
    for name in args.graphs:
        data = gcnrt.datasets.load(name, device="cuda")
        for row in measures[args.measure](data, args):
            rounded = {key: round(value, 1) if isinstance(value, float) else value for key, value in row.items()}
            print(json.dumps({"graph": data.name} | rounded), flush=True)


if __name__ == "__main__":
    main()
