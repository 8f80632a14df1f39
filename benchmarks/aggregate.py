"""Device time of one GCN aggregation with each kernel, beside cuSPARSE, in microseconds. One JSON line a cell.

python benchmarks/aggregate.py GRAPH... [--widths 16,64] [--kernels auto,spmm_tc] [--dtype bfloat16] [--tf32]

A GRAPH is whatever gcnrt.datasets.load takes. Plans are prepared beforehand, cuSPARSE's too, and cuSPARSE is the faster
of its two row-major algorithms.
"""

import argparse
import functools
import json
import statistics
import time

import torch

import gcnrt


def device_us(call, host_us=100):
    """The median of three bursts, each queued behind a pause so that the host's own time is not counted."""

    def burst(count):
        start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda._sleep(2000 * host_us * count)
        start.record()
        for _ in range(count):
            call()
        stop.record()
        stop.synchronize()
        return start.elapsed_time(stop) * 1e3 / count

    call()
    count = max(1, min(20, int(4000 / burst(1))))
    return statistics.median(burst(count) for _ in range(3))


def measure(graph, width, dtype, kernels):
    x = torch.randn(graph.num_sources, width, device="cuda", dtype=dtype)
    torch.cuda.synchronize()
    start = time.perf_counter()
    graph.optimize(width, dtype)
    torch.cuda.synchronize()
    row = {"optimize_ms": round((time.perf_counter() - start) * 1e3, 1)}
    row["choice"] = gcnrt.explain_kernel(graph, width, dtype).kernel
    for kernel in kernels:
        row[kernel] = round(device_us(functools.partial(gcnrt.aggregate, graph, x, kernel=kernel)), 1)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graphs", nargs="+")
    parser.add_argument("--widths", default="16,64,128,256")
    parser.add_argument("--kernels", default=",".join(gcnrt.choice.KERNELS))
    parser.add_argument("--dtype", default="float32", choices=["float32", "float64", "float16", "bfloat16"])
    parser.add_argument("--tf32", action="store_true")
    args = parser.parse_args()
    torch.backends.cuda.matmul.allow_tf32 = args.tf32
    print(torch.cuda.get_device_name())
    for name in args.graphs:
        data = gcnrt.datasets.load(name, device="cuda")
        for width in map(int, args.widths.split(",")):
            graph = gcnrt.Graph(data.edge_index, data.num_nodes).gcn_norm(add_self_loops=False)
            row = measure(graph, width, getattr(torch, args.dtype), args.kernels.split(","))
            print(json.dumps({"graph": data.name, "width": width} | row), flush=True)


if __name__ == "__main__":
    main()
