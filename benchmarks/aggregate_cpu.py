"""Times GCN aggregation on the CPU beside torch's CSR product and SciPy's, in float32.

    python benchmarks/aggregate_cpu.py cora.npz pubmed.npz DD.npz artist.npz com-dblp.npz

Every contender allocates its result. They take turns, and each keeps its best time, which is the one least disturbed
by other programs. gcnrt and torch use torch's threads; SciPy has only one. Exits with 1 if the target is missed.
"""

import argparse
import math
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import scipy.sparse
import torch
from torch import Tensor

import gcnrt

TARGET_SPEEDUP = 1.5  # Over the fastest rival, in the geometric mean.
TURN_SECONDS = 0.02  # A contender repeats for this long in its turn, so that quick calls are timed warm.


def gcn_matrix(edge_index: Tensor, nodes: int) -> scipy.sparse.csr_matrix:
    """D^-1/2 (A + I) D^-1/2, a row for each target. A node that has a loop gets no second one."""
    loops = torch.arange(nodes).expand(2, -1)
    sources, targets = torch.cat([edge_index[:, edge_index[0] != edge_index[1]], loops], dim=1)
    scale = torch.bincount(targets).float().rsqrt()
    weights = scale[sources] * scale[targets]
    return scipy.sparse.csr_matrix((weights.numpy(), (targets.numpy(), sources.numpy())), shape=(nodes, nodes))


def torch_csr(matrix: scipy.sparse.csr_matrix, index_type: torch.dtype) -> Tensor:
    indptr, indices = (torch.from_numpy(array).to(index_type) for array in (matrix.indptr, matrix.indices))
    with warnings.catch_warnings(action="ignore"):  # Sparse tensors warn that they are in beta.
        return torch.sparse_csr_tensor(indptr, indices, torch.from_numpy(matrix.data), matrix.shape)


def best_seconds(contenders: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    best = dict.fromkeys(contenders, math.inf)
    for _ in range(rounds):
        for name, call in contenders.items():
            turn_end = time.perf_counter() + TURN_SECONDS
            while (start := time.perf_counter()) < turn_end:
                call()
                best[name] = min(best[name], time.perf_counter() - start)
    return best


def measure(graph: gcnrt.Graph, matrix: scipy.sparse.csr_matrix, width: int, rounds: int) -> dict[str, float]:
    x = torch.randn(matrix.shape[1], width)
    array, int32, int64 = x.numpy(), torch_csr(matrix, torch.int32), torch_csr(matrix, torch.int64)
    torch.testing.assert_close(gcnrt.aggregate(graph, x), int32 @ x, rtol=1e-4, atol=1e-4)
    contenders: dict[str, Callable[[], object]] = {
        "gcnrt": lambda: gcnrt.aggregate(graph, x),
        "torch int32": lambda: int32 @ x,
        "torch int64": lambda: int64 @ x,
        "scipy": lambda: matrix @ array,
    }
    return best_seconds(contenders, rounds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("graphs", nargs="+", type=Path, help="files that gcnrt.datasets.load reads")
    parser.add_argument("--widths", nargs="+", type=int, default=[16, 64, 256])
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    print(f"Milliseconds, with {torch.get_num_threads()} threads.\n")
    print("| graph | width | gcnrt | torch int32 | torch int64 | scipy | speedup |\n|---|" + "---:|" * 6)
    speedups = []
    for path in arguments.graphs:
        data = gcnrt.datasets.load(path)
        graph = gcnrt.Graph(data.edge_index, data.num_nodes).gcn_norm()
        matrix = gcn_matrix(data.edge_index, data.num_nodes)
        for width in arguments.widths:
            ours, *rivals = measure(graph, matrix, width, arguments.rounds).values()
            speedups.append(min(rivals) / ours)
            times = " | ".join(f"{seconds * 1e3:.3f}" for seconds in (ours, *rivals))
            print(f"| {path.stem} | {width} | {times} | {speedups[-1]:.2f} |", flush=True)
    mean = statistics.geometric_mean(speedups)
    print(f"\nOver the fastest rival: {mean:.2f}x in the geometric mean (target {TARGET_SPEEDUP}x).")
    return int(mean < TARGET_SPEEDUP)


if __name__ == "__main__":
    sys.exit(main())
