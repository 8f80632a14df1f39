"""knn_graph and radius_graph beside `cdist` with `topk`, and beside SciPy's KD-tree.

python benchmarks/geometry.py [--device cuda] [--points 1000000] [--threads 1] [--methods]

The targets on an H100: for 32 clouds of 1,024 points and k = 20, 5 times `cdist` with `topk` in 3 dimensions and 2.5
times in 64; and under 10 ms for a million points with about 30 neighbours each. On the CPU: the KD-tree's speed in 3
dimensions, with as many threads. The tree is built in each call, and its results are left as SciPy gives them, which
for a radius is each pair once. Times are medians of wall time, and on the CPU of the process's CPU time too.
`--methods` times cell lists beside tiled distances instead. It prints a line of JSON for each case, and fails if the
results disagree.
"""

import argparse
import itertools
import json
import math
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from scipy.spatial import KDTree
from torch import Tensor

import gcnrt
from gcnrt._native import C

K, NEIGHBOURS, CLOUDS, CLOUD_POINTS = 20, 30, 32, 1024
TARGET_SPEED_UPS, TARGET_RADIUS_MS = {3: 5.0, 64: 2.5}, 10.0
LEAST_ROUNDS, LEAST_SECONDS = 3, 0.5
SHAPES: dict[str, Callable[[int], Tensor]] = {
    "cube": lambda points: torch.rand(points, 3),
    "sphere": lambda points: torch.nn.functional.normalize(torch.randn(points, 3)),
    "clumps and outliers": lambda points: (
        torch.randn(points, 3) * torch.randn(points, 1).mul(2).exp()
        + 100 * torch.randn(20, 3)[torch.randint(20, (points,))]
    ),
}
Row = dict[str, Any]


def timed(ways: dict[str, Callable[[], Any]], device: torch.device) -> Row:
    """The ways take turns. The speed-up is that of the first over the second."""
    clocks = {"ms": time.perf_counter} | ({"cpu_ms": time.process_time} if device.type == "cpu" else {})
    wait = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    times: dict[str, list[float]] = {f"{way}_{clock}": [] for way in ways for clock in clocks}
    rounds, end = 0, time.perf_counter() + LEAST_SECONDS
    while (rounds := rounds + 1) <= LEAST_ROUNDS or time.perf_counter() < end:
        for way, call in ways.items():
            wait()
            starts = {name: clock() for name, clock in clocks.items()}
            call(), wait()
            for name, clock in clocks.items():
                times[f"{way}_{name}"].append(1000 * (clock() - starts[name]))
    row = {name: round(statistics.median(each), 3) for name, each in times.items()}
    for (ours, theirs), clock in itertools.product(itertools.pairwise(ways), clocks):
        row[clock.replace("ms", "speed_up")] = round(row[f"{theirs}_{clock}"] / row[f"{ours}_{clock}"], 2)
    return row


def lengths(x: Tensor, edge_index: Tensor) -> Tensor:
    return (x[edge_index[0]] - x[edge_index[1]]).norm(dim=1).view(-1, K)


def beside_cdist(dimensions: int, device: torch.device) -> Row:
    clouds = torch.rand(CLOUDS, CLOUD_POINTS, dimensions, device=device)
    x, batch = clouds.flatten(0, 1), torch.arange(CLOUDS, device=device).repeat_interleave(CLOUD_POINTS)
    ways = {
        "gcnrt": lambda: gcnrt.nn.knn_graph(x, K, batch),
        "cdist": lambda: torch.cdist(clouds, clouds).topk(K + 1, largest=False),
    }
    expected = ways["cdist"]().values[..., 1:].flatten(0, 1)
    torch.testing.assert_close(lengths(x, ways["gcnrt"]()), expected, rtol=1e-3, atol=1e-3)  # cdist's own error.
    target = {"target_speed_up": TARGET_SPEED_UPS[dimensions]} if device.type == "cuda" else {}
    return {"case": "knn_graph", "clouds": CLOUDS, "dimensions": dimensions} | timed(ways, device) | target


def beside_tree(shape: str, clouds: int, points: int) -> Row:
    x = torch.cat([SHAPES[shape](points) for _ in range(clouds)])
    batch = torch.arange(clouds).repeat_interleave(points) if clouds > 1 else None
    arrays, workers = [each.double().numpy() for each in x.split(points)], torch.get_num_threads()
    ways: dict[str, Any] = {
        "gcnrt": lambda: gcnrt.nn.knn_graph(x, K, batch),
        "scipy": lambda: [KDTree(each).query(each, K + 1, workers=workers)[0] for each in arrays],
    }
    expected = torch.cat([torch.from_numpy(each[:, 1:]) for each in ways["scipy"]()])
    torch.testing.assert_close(lengths(x, ways["gcnrt"]()), expected.float())
    return {"case": "knn_graph", "shape": shape, "clouds": clouds, "points": points} | timed(ways, x.device)


def within_radius(points: int, device: torch.device) -> Row:
    x, r = torch.rand(points, 3, device=device), (NEIGHBOURS / points / (4 / 3 * math.pi)) ** (1 / 3)
    array = x.cpu().double().numpy()
    ways: dict[str, Any] = {
        "gcnrt": lambda: gcnrt.nn.radius_graph(x, r, max_num_neighbors=None),
        "scipy": lambda: KDTree(array).query_pairs(r, output_type="ndarray"),
    }
    edges = ways["gcnrt"]().shape[1]
    assert math.isclose(edges, 2 * len(ways["scipy"]()), rel_tol=1e-5), "the numbers of edges differ"
    row = {"case": "radius_graph", "points": points, "edges": edges}
    if device.type == "cuda":
        return row | timed({"gcnrt": ways["gcnrt"]}, device) | {"target_ms": TARGET_RADIUS_MS}
    return row | timed(ways, device)


def methods(device: torch.device) -> Iterator[Row]:
    total = 1 << (18 if device.type == "cuda" else 14)
    for dimensions, points in itertools.product((3, 4, 6, 8), (16, 128, 1024, 4096, 16384)):
        x, batch = torch.rand(total, dimensions, device=device), torch.arange(total, device=device) // points
        search = partial(C.neighbours, x, None, batch, None, K, None, True, None, False, False)
        ways = {method: partial(search, method) for method in ("cells", "tiles")}
        assert torch.equal(ways["cells"]()[0], ways["tiles"]()[0]), "the methods disagree"
        yield {"case": "methods", "dimensions": dimensions, "points": points} | timed(ways, device)


def targets(points: int, device: torch.device) -> Iterator[Row]:
    yield from (beside_cdist(dimensions, device) for dimensions in TARGET_SPEED_UPS)
    yield within_radius(points, device)
    if device.type == "cpu":
        yield beside_tree("cube", CLOUDS, CLOUD_POINTS)
        yield from (beside_tree(shape, 1, points) for shape in SHAPES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--points", type=int, default=1_000_000)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--methods", action="store_true")
    parser.add_argument("--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu")
    args = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(args.threads)
    name = torch.cuda.get_device_name(args.device) if args.device.type == "cuda" else f"cpu, {args.threads} threads"
    for row in methods(args.device) if args.methods else targets(args.points, args.device):
        print(json.dumps({"version": 1, "device": name} | row), flush=True)


if __name__ == "__main__":
    main()
