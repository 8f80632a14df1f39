"""A plain training script under `gcnrt run`, beside the same script with `gcnrt.compile`, and under plain PyG.

python benchmarks/run.py [MODEL...] [--seconds 120] [--device cpu] [--small] [--cpu-time]

Each run is a process of its own, and the first starts with an empty cache of Inductor's. A step's time is the median
over the run's last seconds. It prints one JSON line a model, then the target: `gcnrt run` ends within 10% of
`gcnrt.compile`. `--cpu-time` leaves other processes' work out of a step's time. A MODEL is one of zoo/.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

import torch
from zoo import JOBS

import gcnrt

LAST_SECONDS = 5


def train(name, args):
    torch.manual_seed(0)
    model, batches = JOBS[name](0.2, args.small)
    model.to(args.device)
    if args.train == "compile":
        gcnrt.compile(model)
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
    line = [__file__, name, "--device", args.device, *["--small"] * args.small]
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
    parser.add_argument("models", nargs="*", default=["sage-residual", "gatedgcn", "deepergcn"])
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--cpu-time", action="store_true")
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
