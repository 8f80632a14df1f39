"""Time and peak memory of a training step of whole PyG models (zoo/), as written and under gcnrt.

    python benchmarks/whole_models.py [--ways eager,compiled,gcnrt] [--together] [--check] [--busy] [--small] [JOB ...]

Every way runs the same module with dropout, torch's default Adam and `float(loss)`, in float32 with TF32 off.

    eager        PyG, as written
    compiled     torch.compile of it, with dynamic shapes where batches differ
    accelerated  gcnrt.accelerate(model)
    gcnrt        gcnrt.compile(model): the one line that a user adds
    captured     the same, with the step under gcnrt.capture

A row has microseconds a step and WAY_start, the seconds of the first 20 steps. In MiB above the inputs, WAY_mib is the
peak of the tensors, WAY_later that of a later step together with WAY_pool, which replays keep, and WAY_reserved the
most that torch's allocator held, as it does while a second recording is made beside the pool.

    --together    takes the first 20 steps of all jobs at once, which inflates WAY_start, and then times one at a time.
                  All sixteen need 16 cores, 128 GiB of memory and a GPU with 80 GB
    --start-only  stops after those steps
    --check       adds WAY_error, the gradient's distance from float64's without dropout, and PyG's own as eager_error
    --busy        adds the GPU's working time by kind of kernel, and their number
    --small       only checks the numbers, on the CPU
"""

import argparse
import collections
import copy
import functools
import gc
import itertools
import json
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import timing
import torch
import turns
from figures import Row
from torch import Tensor, nn
from torch_geometric.data import Data
from zoo import JOBS, Job

import gcnrt

warnings.filterwarnings("ignore")
OURS = ("accelerated", "gcnrt", "captured")
CHECK = "_check"
UNCOMPILABLE = ("schnet-forces", "autoencoder")  # torch.compile raises on the first, and takes minutes on the second.
KINDS = {
    "gcnrt": ("gcnrt",),
    "gemm": ("gemm", "cutlass", "nvjet", "gemv", "splitK"),
    "scatter": ("scatter", "index_add", "index_put", "indexing_backward", "indexFunc", "embedding_dense", "RadixSort"),
    "gather": ("gather", "index_select", "indexSelect", "index_elementwise"),
}


def prepared(model: nn.Module, way: str, batches: list[Data]) -> Any:
    if way not in OURS:
        return torch.compile(model, dynamic=len(batches) > 1) if way == "compiled" else model
    return gcnrt.accelerate(model) if way == "accelerated" else gcnrt.compile(model)


def made(job: Job, dropout: float, device: str) -> tuple[nn.Module, list[Data]]:
    torch.manual_seed(0)
    model, batches = job(dropout, device == "cpu")
    return model.to(device), [batch.to(device) for batch in batches]


def fresh(batches: list[Data]) -> Iterator[Data]:
    """One graph is the same object every time. Mini-batches are new tensors, as a loader hands them over."""
    return itertools.repeat(batches[0]) if len(batches) == 1 else (batch.clone() for batch in itertools.cycle(batches))


def gradient(model: nn.Module, batches: list[Data], calls: int) -> Tensor:
    """That of the first batch, after calls on others that let a library warm up."""
    for batch in [*itertools.islice(fresh(batches), calls - 1), batches[0]]:
        model.zero_grad()
        model(batch).backward()
    return torch.cat(
        [(p.grad if p.grad is not None else torch.zeros_like(p)).double().flatten() for p in model.parameters()]
    )


def release() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def errors(job: Job, way: str, device: str) -> Iterator[Row]:
    model, batches = made(job, 0.0, device)
    found = {way: gradient(prepared(copy.deepcopy(model), way, batches), batches, 8)}
    release()
    yield {}
    wide = batches[0].clone().apply(lambda t: t.double() if t.is_floating_point() else t)
    exact = gradient(copy.deepcopy(model).double(), [wide], 1)
    found["eager"] = gradient(model, batches, 1)
    yield {f"{key}_error": float(f"{(g - exact).norm() / exact.norm():.2g}") for key, g in found.items()}


def busy(train: Callable[[], object]) -> dict[str, int]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as trace:
        for _ in range(2):
            train()
    split = collections.Counter()
    for event in trace.events():
        if event.device_type == torch.autograd.DeviceType.CUDA:
            kind = next((kind for kind, words in KINDS.items() if any(word in event.name for word in words)), "other")
            split.update({"all": event.device_time / 2, kind: event.device_time / 2, "kernels": 0.5})
    return {kind: round(value) for kind, value in split.items()}


def measure(job: Job, way: str, args: argparse.Namespace) -> Iterator[Row]:
    model, batches = made(job, 0.2, "cuda")
    if way == "eager":  # It has nothing to compile, and all of PyG's models would not fit in memory at once.
        yield {}
    held, reserved, pooled = timing.held_bytes(), torch.cuda.memory_reserved(), timing.pool_bytes()
    start = time.perf_counter()
    adam, stream = torch.optim.Adam(model.parameters(), lr=1e-4), fresh(batches)
    model = prepared(model, way, batches)

    def step(batch: Data) -> Tensor:
        adam.zero_grad()
        loss = model(batch)
        loss.backward()
        adam.step()
        return loss.detach()

    if way == "captured":
        step = gcnrt.capture(step)

    def train() -> float:
        return float(step(next(stream)))

    for _ in range(20):
        train()
    row = {f"{way}_start": round(time.perf_counter() - start, 1)}
    if way != "eager":
        release()
        yield row
    if not args.start_only:
        row |= {way: round(timing.wall_us(train)), f"{way}_mib": (torch.cuda.max_memory_allocated() - held) >> 20}
        row[f"{way}_reserved"] = (torch.cuda.max_memory_reserved() - reserved) >> 20
        if (pool := timing.pool_bytes() - pooled) > 0:
            later = statistics.median_low(timing.peak_bytes(train) for _ in range(3)) + pool - held
            row |= {f"{way}_pool": pool >> 20, f"{way}_later": later >> 20}
    yield row | ({f"{way}_busy": busy(train)} if args.busy else {})


def stages(args: argparse.Namespace, name: str, task: str) -> Iterator[Row]:
    """A task is a way, or its check. It leaves nothing in the GPU's memory."""
    way, job = task.removesuffix(CHECK), JOBS[name]
    if way == "compiled" and name in UNCOMPILABLE:
        return
    running = measure(job, way, args) if task == way else errors(job, way, "cpu" if args.small else "cuda")
    try:
        yield next(running)
        (row,) = running
    except Exception as error:
        row = {f"{task}_failed": f"{type(error).__name__}: {str(error).strip()[:100]}"}
    torch.compiler.reset()
    release()
    yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="*")
    parser.add_argument("--ways", default="eager,gcnrt")
    for flag in ("--together", "--start-only", "--check", "--busy", "--small"):
        parser.add_argument(flag, action="store_true")
    args = parser.parse_args()
    ways = args.ways.split(",")
    checks = [way + CHECK for way in ways if way in OURS[:2] and (args.check or args.small)]
    print("CPU" if args.small else torch.cuda.get_device_name(), flush=True)
    run = turns.together if args.together else turns.one_by_one
    for row in run(functools.partial(stages, args), args.jobs or list(JOBS), checks if args.small else ways + checks):
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
