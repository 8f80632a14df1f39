"""A LightGCN training step, PyG's beside gcnrt's. The target is four times PyG's speed at width 64 on artist.

python benchmarks/lightgcn.py GRAPH [--width 64] [--layers 3] [--batch 8192] [--rounds 7] [--device cuda]

A step propagates over the whole graph, scores a batch of edges and as many corrupted ones, and takes an Adam step on
the BPR loss. Both models start alike and see the same batches. Rounds alternate between them, and the median counts.
It prints one line of JSON, and fails if the two disagree on the first loss or gradient.
"""

import argparse
import itertools
import json
import statistics
import time
from collections.abc import Callable

import torch
import torch_geometric.nn
from torch import Tensor

import gcnrt

TARGET_SPEED_UP = 4.0
BATCHES = 4
ROUND_SECONDS, WARM_UP_SECONDS = 0.2, 1.0


def sample_pairs(edge_index: Tensor, nodes: int, size: int) -> Tensor:
    """[2, 2 size]: edges, then the same with random targets. A size of 0 means every edge."""
    edges = edge_index[:, torch.randint(edge_index.shape[1], (size,), device=edge_index.device)] if size else edge_index
    return torch.cat([edges, torch.stack([edges[0], torch.randint_like(edges[1], nodes)])], 1)


def training_step(model: torch.nn.Module, edge_index: Tensor, batches: list[Tensor]) -> Callable[[], Tensor]:
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    upcoming = itertools.cycle([(pairs, pairs.unique()) for pairs in batches])

    def step() -> Tensor:
        pairs, nodes = next(upcoming)
        optimizer.zero_grad()
        # A copy, because a loader's batches are new tensors, of which nothing can have been cached.
        loss = model.recommendation_loss(*model(edge_index, pairs.clone()).chunk(2), node_id=nodes)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def milliseconds_per_step(step: Callable[[], Tensor], steps: int) -> float:
    start = time.perf_counter()
    for _ in range(steps):
        loss = step()
    loss.item()  # Waits for the stream, and so for the optimiser too.
    return 1e3 * (time.perf_counter() - start) / steps


def steps_per_round(step: Callable[[], Tensor]) -> int:
    """Warms up, too."""
    end = time.perf_counter() + WARM_UP_SECONDS
    times = [milliseconds_per_step(step, 1)]
    while time.perf_counter() < end:
        times.append(milliseconds_per_step(step, 1))
    return max(1, round(1e3 * ROUND_SECONDS / statistics.median(times)))


def peak_mebibytes(step: Callable[[], Tensor]) -> float:
    """What a step allocates on the GPU, above what is held between steps."""
    torch.cuda.reset_peak_memory_stats()
    held = torch.cuda.memory_allocated()
    step()
    return round((torch.cuda.max_memory_allocated() - held) / 2**20, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("graph", help="a file or name that gcnrt.datasets.load reads")
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--layers", type=int, default=3)
    parser.add_argument("--batch", type=int, default=8192, help="edges scored in a step; 0 for all")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu")
    args = parser.parse_args()

    torch.manual_seed(0)
    data = gcnrt.datasets.load(args.graph)
    edge_index = data.edge_index.to(args.device)
    batches = [sample_pairs(edge_index, data.num_nodes, args.batch) for _ in range(BATCHES)]
    models = {
        name: library.LightGCN(data.num_nodes, args.width, args.layers).to(args.device)
        for name, library in (("pyg", torch_geometric.nn), ("gcnrt", gcnrt.nn))
    }
    models["gcnrt"].load_state_dict(models["pyg"].state_dict())
    steps = {name: training_step(model, edge_index, batches) for name, model in models.items()}

    torch.testing.assert_close(steps["gcnrt"](), steps["pyg"]())
    ours, theirs = (models[name].embedding.weight.grad for name in ("gcnrt", "pyg"))
    gradient_error = float((ours - theirs).norm() / theirs.norm())
    if not gradient_error < 1e-4:
        raise SystemExit(f"the first gradients differ by {gradient_error:.1e} of their norm")

    counts = {name: steps_per_round(step) for name, step in steps.items()}
    rounds = [{name: milliseconds_per_step(steps[name], counts[name]) for name in steps} for _ in range(args.rounds)]
    times = {name: statistics.median(each[name] for each in rounds) for name in steps}
    on_gpu = args.device.type == "cuda"
    result = {
        "version": 1,
        "graph": data.name,
        "nodes": data.num_nodes,
        "edges": data.num_edges,
        "width": args.width,
        "layers": args.layers,
        "batch": args.batch,
        "device": torch.cuda.get_device_name(args.device) if on_gpu else f"cpu, {torch.get_num_threads()} threads",
        **{f"{name}_ms": round(value, 3) for name, value in times.items()},
        "speed_up": round(times["pyg"] / times["gcnrt"], 2),
        "target": TARGET_SPEED_UP,
        **({f"{name}_peak_mib": peak_mebibytes(step) for name, step in steps.items()} if on_gpu else {}),
        "gradient_error": gradient_error,
        "kernels": [row.kernel for row in gcnrt.report(models["gcnrt"])],
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
