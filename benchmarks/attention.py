"""Device time of attention, forward and with its gradient, in microseconds. One JSON line for each graph and score.

python benchmarks/attention.py GRAPH... [--scores additive,dot] [--heads 8] [--width 8] [--dtype bfloat16]

Beside the fused kernels stand the same attention in gcnrt's separate primitives, and in PyG's gather, softmax and
scatter. A GRAPH is whatever gcnrt.datasets.load takes.
"""

import argparse
import functools
import json

import torch
from aggregate import device_us
from torch.nn.functional import leaky_relu
from torch_geometric.utils import scatter, softmax

import gcnrt
from gcnrt._native import C


def in_pyg(edge_index, score, query, key, value, vector=None):
    source, target = edge_index
    q, k = query.index_select(0, target), key.index_select(0, source)
    if score == "dot":
        logits = (q * k).sum(2) * key.shape[2] ** -0.5
    else:
        logits = leaky_relu(q + k, 0.2) if vector is None else (leaky_relu(q + k, 0.2) * vector).sum(2)
    weights = softmax(logits, target, num_nodes=len(query))
    return scatter(weights.unsqueeze(2) * value.index_select(0, source), target, dim_size=len(query))


def times(function, tensors):
    gradient = torch.randn_like(tensors[2])
    both = device_us(lambda: torch.autograd.grad(function(*tensors), tensors, gradient), host_us=3000)
    with torch.no_grad():
        return [round(device_us(lambda: function(*tensors), host_us=1000), 1), round(both, 1)]


def measure(data, score, heads, width, dtype, with_pyg):
    nodes = data.num_nodes
    keys = (nodes, heads) if score == "additive" else (nodes, heads, width)
    shapes = [keys, keys, (nodes, heads, width), *[(heads, width)] * (score == "gatv2")]
    tensors = [torch.randn(shape, device="cuda", dtype=dtype, requires_grad=True) for shape in shapes]
    graph = gcnrt.Graph(data.edge_index, nodes)

    def ours(query, key, value, vector=None, separate=False):
        y = gcnrt.attention(graph, query, key, value, score, vector=vector, return_weights=separate)
        return y[0] if separate else y

    row = {"estimated": times(ours, tensors)}
    C.set_warming_up(True)  # Autotunes at once, as gcnrt.capture does.
    row["fused"] = times(ours, tensors)
    row["choice"] = C.last_decision().candidates[0].settings.describe(C.last_decision().problem.device)
    try:
        row["separate"] = times(functools.partial(ours, separate=True), tensors)
        if with_pyg:
            row["pyg"] = times(functools.partial(in_pyg, data.edge_index, score), tensors)
    except torch.OutOfMemoryError:
        row["out_of_memory"] = True
    C.set_warming_up(False)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graphs", nargs="+")
    parser.add_argument("--scores", default="additive,gatv2,dot")
    parser.add_argument("--heads", type=int, default=8)
    parser.add_argument("--width", type=int, default=8)
    parser.add_argument("--dtype", default="float32", choices=["float32", "float64", "float16", "bfloat16"])
    parser.add_argument("--without-pyg", action="store_true")
    args = parser.parse_args()
    print(torch.cuda.get_device_name())
    for name in args.graphs:
        data = gcnrt.datasets.load(name, device="cuda")
        for score in args.scores.split(","):
            row = measure(data, score, args.heads, args.width, getattr(torch, args.dtype), not args.without_pyg)
            print(json.dumps({"graph": data.name, "score": score} | row), flush=True)


if __name__ == "__main__":
    main()
