"""Device time of a perceptron and its gradients in one generated kernel and apart, in microseconds. A JSON line each.

python benchmarks/edge_networks.py 128-128-128-128,norm 256-256-256,bfloat16 64-64-64,silu,edges,20000 ...

A case is the widths, and then any of: `silu` in place of ReLU, `norm` for a layer norm and a residual, `edges` for
messages that are summed onto nodes, `tf32`, `bfloat16` for autocast, and the number of rows. Each line ends with what
the analyzer says, whose constants these figures set.
"""

import argparse
import itertools
import json
from unittest import mock

import torch
from timing import device_us
from torch import nn

import gcnrt
from gcnrt._native import C
from gcnrt.compiler.generation import network_choice
from gcnrt.compiler.passes import generation

ROWS, DEGREE = 300_000, 8


class Perceptron(nn.Module):
    def __init__(self, widths, words):
        super().__init__()
        activation = nn.SiLU if "silu" in words else nn.ReLU
        layers = [each for pair in itertools.pairwise(widths) for each in (nn.Linear(*pair), activation())]
        self.has_norm = "norm" in words
        self.layers = nn.Sequential(*layers[:-1], nn.LayerNorm(widths[-1]) if self.has_norm else layers[-1])

    def forward(self, rows, x, edge_index):
        y = self.layers(rows) + rows if self.has_norm else self.layers(rows)
        return y if x is None else torch.zeros_like(x).index_add(0, edge_index[1], y * x[edge_index[0]])


def inputs_of(widths, words):
    rows = next((int(each) for each in words if each.isdigit()), ROWS)
    features = nn.Parameter(torch.randn(rows, widths[0], device="cuda"))
    if "edges" not in words:
        return features, None, None
    x = nn.Parameter(torch.randn(rows // DEGREE, widths[-1], device="cuda"))
    return features, x, torch.randint(len(x), (2, rows), device="cuda")


def measure(case):
    sizes, *words = case.split(",")
    widths, row, verdicts = [int(each) for each in sizes.split("-")], {"case": case}, []
    inputs, torch.backends.cuda.matmul.allow_tf32 = inputs_of(widths, words), "tf32" in words
    for name, runner in ("generated", network_choice.NETWORK), ("apart", network_choice.APART):

        def forced(*args, runner=runner):
            verdicts.append(network_choice.verdict_on_network(*args))
            return verdicts[-1]._replace(runner=runner)

        model = gcnrt.compile(Perceptron(widths, words).cuda(), replay=False)
        leaves = [each for each in (*inputs[:2], *model.parameters()) if each is not None]

        def forward(model=model):
            with torch.autocast("cuda", torch.bfloat16, enabled="bfloat16" in words):
                return model(*inputs)

        with mock.patch.object(generation, "verdict_on_network", forced):
            gradient = torch.randn_like(forward())

        def step(forward=forward, leaves=leaves, gradient=gradient):
            return torch.autograd.grad(forward(), leaves, gradient)

        step()
        row[name] = round(device_us(step))
        torch.compiler.reset()
    return row | {"analyzer": f"{verdicts[0].runner}, because {verdicts[0].reason}" if verdicts else None}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="+")
    args = parser.parse_args()
    print(torch.cuda.get_device_name())
    C.set_warming_up(True)  # Autotunes at once, as gcnrt.capture does.
    for case in args.cases:
        print(json.dumps(measure(case)), flush=True)


if __name__ == "__main__":
    main()
