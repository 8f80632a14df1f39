"""Times many settings of every kernel, as data for fit.py. One JSON line for each graph, width and type.

python benchmarks/cost_model/measure.py --generated 48 [GRAPH ...] > measured.jsonl
"""

import argparse
import copy
import json
import random
import time

import generated
import torch
from records import to_json

import gcnrt
from gcnrt._native import C
from gcnrt.graph import native_graph

NARROW, WIDTHS = [4, 7, 8, 12, 16, 16, 16], [16, 32, 32, 41, 64, 64, 100, 128, 128, 256, 256, 512]
VARIATIONS = {
    "threads_per_block": [64, 128, 256, 512],
    "group_size": [8, 16, 32, 64, 128, 256, 512, 1024],
    "by_length": [False, True],
    "prefetch": [False, True],
    "rounds": [1, 2, 4, 8],
}


def varied(settings, rng):
    """With one field changed, perhaps to a value that the analyzer never proposes."""
    settings, name = copy.copy(settings), rng.choice(list(VARIATIONS))
    is_spmm = settings.kernel.name == "spmm"
    applies = {"threads_per_block": True, "prefetch": is_spmm, "rounds": is_spmm}
    if settings.kernel.name != "cusparse" and applies.get(name, settings.group_size > 0):
        setattr(settings, name, rng.choice(VARIATIONS[name]))
    return settings


def sweep(graph, width, dtype, seconds, rng):
    """The analyzer's best of each kind, and then in turn: its next best, any proposal, and a change to the fastest."""
    native = native_graph(graph)
    problem = native.problem(width, dtype, True)
    ranked = C.rank(problem, True)
    plausible = [each.settings for each in ranked if each.estimated_us < 4 * ranked[0].estimated_us]
    x = torch.randn(graph.num_sources, width, device="cuda", dtype=dtype)
    y, times = torch.empty_like(x), {}

    def measure(settings):
        key = json.dumps(to_json(settings))
        if key not in times and (settings.group_size or 1024) * 2**31 > graph.num_edges * width * 4:
            times[key] = native.time_us(x, y, settings, 100), settings

    kinds = {}
    for each in ranked:
        kind = each.settings.kernel, each.settings.by_community, each.settings.min_column_edges, each.settings.algorithm
        kinds.setdefault((*kind, each.settings.tma), each.settings)
    for settings in kinds.values():
        measure(settings)
    deadline = time.perf_counter() + seconds + 20e-6 * min(us for us, _ in times.values())
    for settings in plausible:
        fastest = rng.choice(sorted(times.values(), key=lambda pair: pair[0])[:3])[1]
        other = copy.copy(fastest)
        other.row_group = rng.choice(
            [each for each in plausible if each.kernel == fastest.kernel] or [fastest]
        ).row_group
        for candidate in (settings, rng.choice(plausible), varied(fastest, rng), other):
            measure(candidate)
        if time.perf_counter() > deadline:
            break
    return {"problem": to_json(problem), "times": [[json.loads(key), round(us, 2)] for key, (us, _) in times.items()]}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graphs", nargs="*", help="real graphs, which fit.py checks the model on")
    parser.add_argument("--generated", type=int, default=48, help="the number of generated graphs")
    parser.add_argument("--widths", default="16,64,128,256", help="for the real graphs")
    parser.add_argument("--seconds", type=float, default=0.15, help="for each line")
    args, rng = parser.parse_args(), random.Random(0)

    def emit(name, graph, width, dtype):
        print(json.dumps({"graph": name} | sweep(graph, width, dtype, args.seconds, rng)), flush=True)

    for name in args.graphs:
        data = gcnrt.datasets.load(name)
        graph = gcnrt.Graph(data.edge_index.cuda(), data.num_nodes).gcn_norm(add_self_loops=False)
        for width in args.widths.split(","):
            emit(data.name, graph, int(width), torch.float32)
    for seed in range(args.generated):
        shape = generated.shape(seed)
        index = generated.edge_index(seed, **shape)
        weights = torch.rand(index.shape[1], device="cuda") if seed % 5 >= 3 else None
        graph = gcnrt.Graph(index, shape["nodes"], weights).gcn_norm(add_self_loops=False)
        for width, dtype in zip(
            [rng.choice(NARROW), *rng.sample(WIDTHS, 3)], [torch.float32] * 3 + [torch.bfloat16], strict=True
        ):
            emit("generated", graph, width, dtype)


if __name__ == "__main__":
    main()
