"""Three-layer SAGE on sampled batches, PyG's layers beside gcnrt's, and the time that sampling takes.

python benchmarks/sampling.py [GRAPH] [--fanout 15 10 5] [--batch 1024] [--width 256] [--rounds 5]

The targets, on products~: a step on the same batches at twice PyG's speed, and a batch sampled in less time than it
takes to train on; from pinned host memory with a fifth of the rows cached, in under 3.5 ms. A step is forward, loss,
backward and Adam, in each of three ways of writing the model:

    whole    every layer on every node. It is timed under gcnrt.compile too, for which the target is 4 times PyG
    trimmed  with PyG's trim_to_layer
    cut      each layer computes only the rows that the next one reads

Every timed step gets a batch that no layer has seen. Both models start alike, rounds alternate between them, and the
median counts. Each result is one line of JSON. It fails if a sampled edge is not the graph's, or if the two models
disagree on the first loss or gradients. tests/loader/test_sampling.py has the statistical tests.
"""

import argparse
import copy
import itertools
import json
import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any

import torch
from agreement import gradient_error
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.nn import SAGEConv
from torch_geometric.utils import trim_to_layer

import gcnrt

TARGET_SPEED_UP = 2.0
WAYS = ("whole", "trimmed", "cut")
WIDTHS = (100, 47)  # Features and classes, for a graph that has no published ones.
BATCHES_PER_ROUND = 8
CACHED_SHARE = 0.2


class Sage(torch.nn.Module):
    def __init__(self, widths: list[int], way: str) -> None:
        super().__init__()
        self.convs, self.way = torch.nn.ModuleList(SAGEConv(*pair) for pair in itertools.pairwise(widths)), way

    def forward(self, batch: Data) -> Tensor:
        x, edge_index, nodes, edges = batch.x, batch.edge_index, batch.num_sampled_nodes, batch.num_sampled_edges
        for layer, conv in enumerate(self.convs):
            hops = len(self.convs) - layer
            if self.way == "cut":
                x = conv((x, x[: sum(nodes[:hops])]), edge_index[:, : sum(edges[:hops])])
            else:
                if self.way == "trimmed":
                    x, edge_index, _ = trim_to_layer(layer, nodes, edges, x, edge_index)
                x = conv(x, edge_index)
            x = x.relu() if hops > 1 else x
        return torch.nn.functional.cross_entropy(x[: batch.batch_size], batch.y[: batch.batch_size])


def training_step(model: Sage) -> Callable[[Data], None]:
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003, fused=True)

    def step(batch: Data) -> None:
        optimizer.zero_grad()
        model(batch).backward()
        optimizer.step()

    return step


def milliseconds_each(batches: Iterable[Data], step: Callable[[Data], Any], device: torch.device) -> float:
    wait = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    wait()
    start, count = time.perf_counter(), 0
    for batch in batches:
        step(batch)
        count += 1
    wait()
    return 1e3 * (time.perf_counter() - start) / count


def loader_of(
    data: Data, args: argparse.Namespace, batches: int, seed: int, cached_share: float = 0.0
) -> gcnrt.loader.NeighborLoader:
    generator = torch.Generator().manual_seed(seed)
    seeds = torch.randint(data.num_nodes, (2 * batches * args.batch,), generator=generator).unique()
    seeds = seeds[torch.randperm(len(seeds), generator=generator)][: batches * args.batch]
    return gcnrt.loader.NeighborLoader(
        data,
        args.fanout,
        seeds,
        batch_size=args.batch,
        generator=generator,
        device=args.device,
        cached_share=cached_share,
    )


def compare_steps(data: Data, widths: list[int], way: str, args: argparse.Namespace) -> dict[str, Any]:
    torch.manual_seed(0)
    theirs = Sage(widths, way).to(args.device)
    models = {"pyg": theirs, "gcnrt": gcnrt.accelerate(copy.deepcopy(theirs))}
    if way == "whole":
        models["compiled"] = gcnrt.compile(copy.deepcopy(theirs))
    batch = next(iter(loader_of(data, args, 1, 0)))
    error = max(gradient_error(ours, theirs, lambda model: model(batch)) for ours in [*models.values()][1:])
    steps, rounds = {name: training_step(model) for name, model in models.items()}, []
    for seed in range(args.rounds + 1):  # The first warms up.
        batches = list(loader_of(data, args, BATCHES_PER_ROUND, seed))
        rounds.append({name: milliseconds_each(batches, step, args.device) for name, step in steps.items()})
    pyg_ms, gcnrt_ms, *compiled = (statistics.median(each[name] for each in rounds[1:]) for name in steps)
    times = {"pyg_ms": round(pyg_ms, 2), "gcnrt_ms": round(gcnrt_ms, 2), "speed_up": round(pyg_ms / gcnrt_ms, 2)}
    for ms in compiled:
        times |= {"compiled_ms": round(ms, 2), "compiled_speed_up": round(pyg_ms / ms, 2)}
    kernels = [row.kernel for row in gcnrt.report(models["gcnrt"])]
    return {"way": way, **times, "target": TARGET_SPEED_UP, "gradient_error": error, "kernels": kernels}


def time_loading(data: Data, widths: list[int], args: argparse.Namespace, cached_share: float = 0.0) -> dict[str, Any]:
    """A batch with its features, alone and then with each way's step in one loop."""
    loader = loader_of(data, args, 12 * BATCHES_PER_ROUND, 0, cached_share)
    batch = next(iter(loader))
    if not torch.equal(batch.n_id[batch.edge_index], data.edge_index[:, batch.e_id]):
        raise SystemExit("a sampled edge is not the graph's")
    steps = {f"with_{way}_step_ms": training_step(gcnrt.accelerate(Sage(widths, way).to(args.device))) for way in WAYS}
    times = {
        name: round(statistics.median(milliseconds_each(loader, step, args.device) for _ in range(3)), 2)
        for name, step in {"sampling_ms": lambda batch: None, **steps}.items()
    }
    place = "pinned" if data.x.is_pinned() else data.x.device.type
    return {
        "features": place,
        "cached_share": cached_share,
        "nodes": batch.num_sampled_nodes,
        "edges": batch.num_sampled_edges,
        **times,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("graph", nargs="?", default="products~")
    parser.add_argument("--fanout", type=int, nargs="+", default=[15, 10, 5])
    parser.add_argument("--batch", type=int, default=1024)
    parser.add_argument("--width", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu")
    args = parser.parse_args()
    graph, on_gpu = gcnrt.datasets.load(args.graph, device=args.device), args.device.type == "cuda"
    features, classes = graph.published_widths or WIDTHS
    x = torch.randn(graph.num_nodes, features, device=args.device)
    data = Data(x, graph.edge_index, y=torch.randint(classes, (graph.num_nodes,), device=args.device))
    widths = [features, *[args.width] * (len(args.fanout) - 1), classes]

    def show(result: dict[str, Any]) -> None:
        head = {"version": 1, "device": torch.cuda.get_device_name(args.device) if on_gpu else "cpu"}
        print(json.dumps(head | {"graph": graph.name} | result), flush=True)

    for way in WAYS:
        show(compare_steps(data, widths, way, args))
    show(time_loading(data, widths, args))
    if on_gpu:
        data.x = torch.empty_like(x, device="cpu", pin_memory=True).copy_(x)
        for cached_share in (0.0, CACHED_SHARE):
            show(time_loading(data, widths, args, cached_share))


if __name__ == "__main__":
    main()
