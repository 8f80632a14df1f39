"""Device time of generated kernels, forward and with their gradients, in microseconds. A JSON line for each message.

python benchmarks/edge_programs.py GRAPH... [--widths 64,75] [--messages gine,softmax] [--dtype bfloat16]

Beside each stands the same layer in gcnrt's primitives, which for GINE is the hand-written pass. `bytes_us` is the time
that the device's memory needs for one read of the operands and one write of the result. A GRAPH is whatever
gcnrt.datasets.load takes.
"""

import argparse
import json
from unittest import mock

import torch
from timing import device_us

import gcnrt
from gcnrt._native import C
from gcnrt.compiler import target

MESSAGES = {
    "gine": (lambda s, d, e: (s + e).relu(), lambda m: m.sum(1)),
    "gate": (lambda s, d, e: (s + d + e).sigmoid() * s, lambda m: m.sum(1)),
    "softmax": (lambda s, d, e: (s + e).relu() + 1e-7, lambda m: (m.softmax(1) * m).sum(1)),
    "several": (lambda s, d, e: s + d + e, lambda m: m.mean(1) + m.amax(1) + m.amin(1) + (m * m).mean(1)),
}


def times(name, graph, x, e, generates):
    message, reduce = MESSAGES[name]
    layer = gcnrt.fuse(
        lambda edges: {"m": message(edges.src["h"], edges.dst["h"], edges.data["e"])},
        lambda nodes: {"y": reduce(nodes.mailbox["m"])},
    )

    def run():
        return layer(graph, {"h": x}, {"e": e})["y"]

    with mock.patch.object(target, "can_generate", lambda device: generates):
        gradient = torch.randn_like(run())
    both = device_us(lambda: torch.autograd.grad(run(), (x, e), gradient))
    return [round(device_us(run), 1), round(both, 1)]


def measure(name, graph, width, dtype):
    x, e = (torch.randn(rows, width, device="cuda", dtype=dtype) for rows in (graph.num_nodes, graph.num_edges))
    copy = torch.empty_like(e)
    bytes_per_us = 2 * e.nbytes / device_us(lambda: copy.copy_(e))
    row = {"bytes_us": round((2 * x.nbytes + e.nbytes) / bytes_per_us, 1)}
    for key in ("generated", "primitives"):
        row[key] = times(name, graph, x.requires_grad_(), e.requires_grad_(), key == "generated")
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graphs", nargs="+")
    parser.add_argument("--messages", default=",".join(MESSAGES))
    parser.add_argument("--widths", default="64,75")
    parser.add_argument("--dtype", default="float32", choices=["float32", "float64", "float16", "bfloat16"])
    args = parser.parse_args()
    print(torch.cuda.get_device_name())
    C.set_warming_up(True)  # Autotunes at once, as gcnrt.capture does.
    for data in (gcnrt.datasets.load(each, device="cuda") for each in args.graphs):
        for width in map(int, args.widths.split(",")):
            for name in args.messages.split(","):
                graph = gcnrt.Graph(data.edge_index, data.num_nodes)  # Each message is tuned by itself.
                row = measure(name, graph, width, getattr(torch, args.dtype))
                print(json.dumps({"graph": data.name, "width": width, "message": name} | row), flush=True)


if __name__ == "__main__":
    main()
