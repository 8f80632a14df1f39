"""A plain training script under `gcnrt run`, beside the same script with `gcnrt.compile`, and under plain PyG.

python benchmarks/run.py [MODEL...] [--seconds 120] [--device cpu] [--small] [--cpu-time] [--jobs MODULE]

Each run is a process of its own, and the first starts with an empty cache of Inductor's. A step's time is the median
over the run's last seconds. It prints one JSON line a model, then the target: `gcnrt run` ends within 10% of
`gcnrt.compile`. `--cpu-time` leaves other processes' work out of a step's time. `--jobs` names a module whose JOBS, of
the form below, replace these.
"""

import argparse
import importlib
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import nn
from torch_geometric.data import Data

LAST_SECONDS = 5


class Residual(nn.Module):
    def __init__(self, layer, dropout, width=64, depth=4):
        super().__init__()
        self.convs = nn.ModuleList(layer(width) for _ in range(depth))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(depth))
        self.head, self.dropout = nn.Linear(width, 8), dropout

    def forward(self, data):
        x = data.x
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = x + F.dropout(norm(conv(x, data.edge_index)).relu(), self.dropout, self.training)
        return F.cross_entropy(self.head(x), data.y)


def job(layer):
    """A function from (dropout, whether it suits a CPU) to (a model whose result is its loss, its batches)."""

    def build(dropout, is_small):
        nodes = 3000 if is_small else 200_000
        data = Data(torch.randn(nodes, 64), torch.randint(nodes, (2, 8 * nodes)), y=torch.randint(8, (nodes,)))
        return Residual(layer, dropout), [data]

    return build


JOBS = {
    "sage": job(lambda width: pyg.SAGEConv(width, width)),
    "gen": job(lambda width: pyg.GENConv(width, width, learn_t=True)),
    "gated": job(lambda width: pyg.ResGatedGraphConv(width, width)),
}


def train(name, args):
    torch.manual_seed(0)
    model, batches = (importlib.import_module(args.jobs).JOBS if args.jobs else JOBS)[name](0.2, args.small)
    model.to(args.device)
    if args.train == "compile":
        importlib.import_module("gcnrt").compile(model)
    optimizer, steps = torch.optim.Adam(model.parameters(), lr=1e-4), []
    clock, began = time.process_time if args.cpu_time else time.perf_counter, time.perf_counter()
    for batch in itertools.cycle(batches):
        start = clock()
        optimizer.zero_grad()
        loss = model(batch.to(args.device))
        loss.backward()
        optimizer.step()
        loss.item()
        steps.append(clock() - start)
        if args.train != "run" and len(steps) <= 2 * len(batches):
            began = time.perf_counter()
        if time.perf_counter() - began > args.seconds:
            break
    spent = itertools.accumulate(reversed(steps))
    last = [step for step, later in zip(reversed(steps), spent, strict=True) if later - step < LAST_SECONDS]
    print(json.dumps({"ms": round(statistics.median(last) * 1e3, 2), "longest_s": round(max(steps), 1)}))


def measure(name, args):
    """The other two run just long enough to be timed."""
    line = [__file__, name, "--device", args.device, "--jobs", args.jobs, *["--small"] * args.small]
    line += ["--cpu-time"] * args.cpu_time
    row = {"model": name}
    with tempfile.TemporaryDirectory() as cache:
        for way in "run", "compile", "pyg":
            start, seconds = (["-m", "gcnrt", "run"], args.seconds) if way == "run" else ([], 2 * LAST_SECONDS)
            command = [sys.executable, *start, *line, "--train", way, "--seconds", str(seconds)]
            printed = subprocess.check_output(command, env=os.environ | {"TORCHINDUCTOR_CACHE_DIR": cache})
            row |= {f"{way}_{key}": value for key, value in json.loads(printed).items()}
    return row | {"ratio": round(row["run_ms"] / row["compile_ms"], 3)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", default=list(JOBS))
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--cpu-time", action="store_true")
    parser.add_argument("--jobs", default="")
    parser.add_argument("--train", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.train:
        return train(args.models[0], args)
    ratios = []
    for name in args.models:
        print(json.dumps(row := measure(name, args)), flush=True)
        ratios.append(row["ratio"])
    print(json.dumps({"worst_ratio": max(ratios), "target": 1.1}))


if __name__ == "__main__":
    main()
