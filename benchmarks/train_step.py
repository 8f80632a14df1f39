"""Time and peak memory of one full-graph training step: PyG at its best beside gcnrt.

    python benchmarks/train_step.py [--models gcn2x16,gcn3x256,gat] [--ways eager,cusparse,swap] [GRAPH ...]

Every way runs the same model, loss and fused Adam in float32 with TF32 off.

    eager      PyG on an edge_index, as its tutorials are written
    cached     the same with cached=True, which normalises once (GCN only)
    cusparse   cuSPARSE as torch.sparse calls it, on a normalised matrix and its transpose made beforehand (GCN only)
    compiled   torch.compile of PyG, with self-loops and normalisation made beforehand
    replayed   the compiled way replayed as a CUDA graph: no host cost at all
    no_graph   the same step with every aggregation removed: Amdahl's limit for sparse kernels alone
    swap       gcnrt's layers in the eager script: only the import differs
    captured   gcnrt's layers under gcnrt.capture
"""

import argparse
import gc
import json
import warnings
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import graphs
import timing
import torch
import torch_geometric.nn as pyg
from suite import SUITE
from torch import Tensor, nn
from torch_geometric.nn.conv.gcn_conv import gcn_norm

import gcnrt

warnings.filterwarnings("ignore")
HIDDEN = {"gcn2x16": [16], "gcn3x256": [256, 256], "gat": [64]}
COMPILED = ("compiled", "replayed")


class Dense(nn.Linear):
    def forward(self, x: Tensor, *_: Tensor) -> Tensor:
        return super().forward(x)


class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: Tensor, transpose: Tensor) -> Tensor:
        ctx.transpose = transpose
        return matrix @ x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return ctx.transpose @ grad.contiguous(), None, None


class SparseConv(nn.Linear):
    def forward(self, x: Tensor, matrix: Tensor, transpose: Tensor) -> Tensor:
        return Product.apply(x @ self.weight.T, matrix, transpose) + self.bias


class Net(nn.Module):
    def __init__(self, layers: list[nn.Module]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)

    def forward(self, x: Tensor, *graph: Tensor) -> Tensor:
        for layer in self.layers[:-1]:
            x = layer(x, *graph).relu()
        return self.layers[-1](x, *graph)


def network(model: str, way: str, widths: list[int]) -> Net:
    pairs, package = list(pairwise(widths)), gcnrt.nn if way in ("swap", "captured") else pyg
    if way in ("no_graph", "cusparse"):
        return Net([(Dense if way == "no_graph" else SparseConv)(a, b) for a, b in pairs])
    raw = way not in COMPILED
    if model == "gat":
        (a, b), (_, c) = pairs
        return Net([package.GATConv(a, b // 8, heads=8, add_self_loops=raw), package.GATConv(b, c, add_self_loops=raw)])
    return Net([package.GCNConv(a, b, normalize=raw, cached=way == "cached") for a, b in pairs])


def csr_matrix(rows: Tensor, columns: Tensor, values: Tensor, n: int) -> Tensor:
    m = torch.sparse_coo_tensor(torch.stack([rows, columns]), values, (n, n)).coalesce().to_sparse_csr()
    return torch.sparse_csr_tensor(m.crow_indices().int(), m.col_indices().int(), m.values(), (n, n))


def replay(step: Callable[[], object]) -> Callable[[], None]:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(side)
    recording = torch.cuda.CUDAGraph()
    with torch.cuda.graph(recording):
        step()
    return recording.replay


def measure(name: str, model: str, way: str) -> tuple[int, int]:
    """(microseconds a step, peak MiB above the inputs)"""
    edge_index, n = graphs.edge_index(name, "cuda")
    features, classes = graphs.WIDTHS[name]
    x, y = torch.randn(n, features, device="cuda"), torch.randint(classes, (n, 1), device="cuda")
    graph = (edge_index,)
    if way in COMPILED:
        graph = gcn_norm(edge_index, num_nodes=n)[: 1 if model == "gat" else 2]
    if way == "cusparse":
        (source, target), weight = gcn_norm(edge_index, num_nodes=n)
        graph = csr_matrix(target, source, weight, n), csr_matrix(source, target, weight, n)
    held = timing.held_bytes()
    net = network(model, way, [features, *HIDDEN[model], classes]).cuda()
    adam = torch.optim.Adam(net.parameters(), lr=1e-3, fused=True, capturable=True)
    forward = torch.compile(net, dynamic=False) if way in COMPILED else net

    def step() -> Tensor:
        adam.zero_grad()
        # Spelled out, because nll_loss reduces in one thread block and would dominate large graphs.
        loss = -forward(x, *graph).log_softmax(1).gather(1, y).mean()
        loss.backward()
        adam.step()
        return loss

    if way == "replayed":
        step = replay(step)
    if way == "captured":
        step = gcnrt.capture(step)
    step(), step()
    return round(timing.wall_us(step, rounds=3)), round((torch.cuda.max_memory_allocated() - held) / 2**20)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graphs", nargs="*", default=SUITE)
    parser.add_argument("--models", default=",".join(HIDDEN))
    parser.add_argument("--ways", default="eager,cusparse,no_graph,swap,captured")
    args = parser.parse_args()
    print(torch.cuda.get_device_name())
    for name in args.graphs:
        for model in args.models.split(","):
            row = {"graph": name, "model": model}
            for way in args.ways.split(","):
                if model == "gat" and way in ("cached", "cusparse"):
                    continue
                try:
                    row[way], row[way + "_mib"] = measure(name, model, way)
                except (RuntimeError, AttributeError, ImportError) as error:
                    row[way + "_failed"] = str(error).splitlines()[0][:40]
                torch.compiler.reset()
                gc.collect()
                torch.cuda.empty_cache()
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
