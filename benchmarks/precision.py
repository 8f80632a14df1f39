"""What low precision gains and loses. One JSON line a cell; times are the device's, in microseconds.

python benchmarks/precision.py matmul [--shapes 334925x256x256,...]
    mx.matmul with a quantised result, beside torch._scaled_mm followed by a compiled quantisation. Target: 1.33x.
python benchmarks/precision.py aggregate GRAPH... [--width 256]
    One GCN aggregation of low-precision rows, beside gcnrt's float32. Target for 8 bits on large graphs: 2.5x.
python benchmarks/precision.py accuracy GRAPH... [--precisions float32,int8] [--seeds 5] [--device cpu]
    The test accuracy of `gcnrt train`'s GCN. Target: within one point of float32.

A shape is rows x inputs x outputs. A GRAPH is whatever gcnrt.datasets.load takes.
"""

import argparse
import functools
import json
import statistics

import torch
from timing import device_us

import gcnrt
from gcnrt import mx
from gcnrt._native import C
from gcnrt.cli.fitting import fit
from gcnrt.cli.models import make_network
from gcnrt.cli.recipes import ModelName, recipe_for
from gcnrt.cli.task import make_task
from gcnrt.cli.training import Trainer

LAYERS = (
    "2708x1433x16,19717x500x64,19717x256x256,43471x29x256,50515x100x256,50515x256x256,232965x602x256,334925x89x16,"
    "334925x256x256,2449029x100x256"
)
ELEMENTS = {"int8": "int8", "fp8": "e4m3"}


def quantize_rows(y):
    y = y.float()
    scales = (y.abs().amax(1, keepdim=True) / 448).clamp(min=2.0**-126)
    return (y * scales.reciprocal()).to(torch.float8_e4m3fn), scales


def measure_matmul(shape):
    """Both sides get sizes padded to multiples of 16, and torch the faster of its two ways of summing."""
    rows, depth, columns = (int(size) for size in shape.split("x"))
    depth, columns = -(-depth // 16) * 16, -(-columns // 16) * 16
    x, weight = torch.randn(rows, depth, device="cuda"), torch.randn(columns, depth, device="cuda")
    times = {"quantize": device_us(lambda: mx.quantize(x))}
    for element in "int8", "e4m3":
        a, b = mx.quantize(x, element), mx.quantize(weight, element).t()
        times[element] = device_us(functools.partial(mx.matmul, a, b, out_element=element))
    torch.compiler.reset()
    compiled = torch.compile(quantize_rows, dynamic=False)

    def scaled_mm(fast):
        return torch._scaled_mm(a.data, b.data, a.scales, b.scales, out_dtype=torch.bfloat16, use_fast_accum=fast)

    times["scaled_mm"] = min(device_us(lambda fast=fast: scaled_mm(fast)) for fast in (False, True))
    times["torch"] = min(device_us(lambda fast=fast: compiled(scaled_mm(fast))) for fast in (False, True))
    speedup = round(times["torch"] / times["e4m3"], 2)
    return {"shape": shape} | {name: round(time, 1) for name, time in times.items()} | {"speedup": speedup}


def tuned_us(call):
    """After the autotuning that a long run amortises."""
    C.set_warming_up(True)
    call()
    C.set_warming_up(False)
    return round(device_us(call), 1)


def measure_aggregation(graph, width):
    """A layer's product emits rows that are quantised already. Elsewhere the call must round them first."""
    x = torch.randn(graph.num_sources, width, device="cuda")
    row = {"float32": tuned_us(lambda: gcnrt.aggregate(graph, x))}
    for precision, element in ELEMENTS.items():
        row[precision] = tuned_us(functools.partial(gcnrt.aggregate, graph, mx.quantize(x, element)))
        row[f"{precision} speedup"] = round(row["float32"] / row[precision], 2)
    for precision in *ELEMENTS, "bf16":
        with gcnrt.options(precision=precision):
            row[f"{precision} with rounding"] = tuned_us(lambda: gcnrt.aggregate(graph, x))
    return row


def accuracy(data, precision, seed, args):
    recipe = recipe_for(ModelName.gcn, hidden=args.hidden, layers=2, epochs=args.epochs)
    task = make_task(data, seed, torch.device(args.device), ModelName.gcn)
    torch.manual_seed(seed)
    trainer = Trainer(make_network(recipe, task), task, recipe)
    with gcnrt.options(precision=precision):
        return 100 * fit(trainer, args.epochs, shows_progress=False).scores["test"]["accuracy"]


def cells(args):
    if args.what == "matmul":
        yield from map(measure_matmul, args.shapes.split(","))
    for name in args.graphs if args.what == "aggregate" else ():
        data = gcnrt.datasets.load(name, device="cuda")
        graph = gcnrt.Graph(data.edge_index, data.num_nodes).gcn_norm(add_self_loops=False)
        yield {"graph": data.name, "width": args.width} | measure_aggregation(graph, args.width)
    for name in args.graphs if args.what == "accuracy" else ():
        data = gcnrt.datasets.load(name)
        for precision in args.precisions.split(","):
            scores = [round(accuracy(data, precision, seed, args), 2) for seed in range(args.seeds)]
            yield {"graph": data.name, "precision": precision, "mean": round(statistics.mean(scores), 2), "all": scores}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["matmul", "aggregate", "accuracy"])
    parser.add_argument("graphs", nargs="*")
    parser.add_argument("--shapes", default=LAYERS)
    parser.add_argument("--width", type=int, default=256)
    parser.add_argument("--precisions", default="float32,bf16,fp8,int8")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--hidden", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--device", default="cuda")
    args = parser.parse_args()
    print(torch.cuda.get_device_name() if args.device == "cuda" else args.device)
    for cell in cells(args):
        print(json.dumps(cell), flush=True)


if __name__ == "__main__":
    main()
