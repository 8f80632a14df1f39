"""Measures a graph: its shape, each kernel's time on it, and how SAG's time varies with its two settings."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from gcnrt.choice import KERNELS, choose, native_choice
from gcnrt.graph import Graph, analyze, explain_kernel, native_graph
from gcnrt.ops import aggregate
from gcnrt.profiling.hardware import BURST_US, device_us
from gcnrt.profiling.trace import Json

PICTURE_CELLS = 96  # Along each side.
GROUP_SIZES = (4, 8, 16, 32, 64, 256)
THREADS_PER_BLOCK = (64, 128, 256, 512, 1024)


def study(graph: Graph, width: int) -> Json:
    """The "graph", "kernels" and "tuning" sections of a document. Times are for ``[N, width]`` float32 features."""
    sections = {"graph": describe(graph)}
    if graph.num_edges == 0:
        return sections
    # Every kernel gets the same matrix as the library it is compared with: GCN's, with a value stored for each edge.
    edge_index, weight = (graph.gcn_norm() if graph.num_sources == graph.num_targets else graph).edges()
    matrix = Graph(edge_index, graph.num_nodes, weight).optimize(width)
    generator = torch.Generator(graph.device).manual_seed(0)
    x = torch.randn(graph.num_sources, width, generator=generator, device=graph.device, dtype=torch.float32)
    return sections | {"kernels": _compare_kernels(matrix, x), "tuning": _sweep_sag(matrix, x)}


def describe(graph: Graph) -> Json:
    """The statistics, and the edges counted in a grid whose rows are targets."""
    sources, targets = graph.edges()[0]
    rows, columns = (max(1, min(count, PICTURE_CELLS)) for count in (graph.num_targets, graph.num_sources))
    cells = targets * rows // max(graph.num_targets, 1) * columns + sources * columns // max(graph.num_sources, 1)
    adjacency = torch.bincount(cells, minlength=rows * columns).view(rows, columns).tolist()
    return {**asdict(analyze(graph)), "adjacency": adjacency}


def _timed(call: Callable[[], object], device: torch.device) -> Json:
    """A kernel that cannot serve this graph, does not fit or fails says so in place of a time."""
    try:
        return {"us": device_us(call, device), "obstacle": None}
    except torch.OutOfMemoryError:
        return {"us": None, "obstacle": "out of memory"}
    except (ValueError, RuntimeError) as error:
        return {"us": None, "obstacle": str(error)}


def _timed_kernel(matrix: Graph, x: Tensor, **choice: Any) -> Json:
    return _timed(lambda: aggregate(matrix, x, **choice), x.device)


def _compare_kernels(matrix: Graph, x: Tensor) -> Json:
    decision = explain_kernel(matrix, x.shape[1])
    left_out = ("auto",) if x.is_cuda else ("auto", "spmm_tc", "cusparse")
    rows = {kernel: _timed_kernel(matrix, x, kernel=kernel) for kernel in KERNELS if kernel not in left_out}
    if x.is_cuda:
        baseline = "cusparse"
        if rows[baseline]["us"] is not None:
            rows[baseline]["us"] = min(rows[baseline]["us"], _best_cusparse_us(matrix, x))
    else:
        baseline = "torch.sparse"
        rows[baseline] = _timed(_torch_spmm(matrix, x), x.device)
    return {
        "width": x.shape[1],
        "chosen": decision.kernel,
        "reason": decision.reason,
        "baseline": baseline,
        "times": rows,
    }


def _best_cusparse_us(matrix: Graph, x: Tensor) -> float:
    """A forced kernel may take its algorithm from an estimate, but a baseline deserves the fastest."""
    native, y = native_graph(matrix), x.new_empty(matrix.num_targets, x.shape[1])
    candidates = native.explain(x.shape[1], x.dtype, False, native_choice(choose("cusparse"))).candidates
    return min(native.time_us(x, y, candidate.settings, BURST_US["cuda"]) for candidate in candidates)


def _torch_spmm(matrix: Graph, x: Tensor) -> Callable[[], Tensor]:
    edge_index, weight = matrix.edges()
    values = x.new_ones(matrix.num_edges) if weight is None else weight
    shape = matrix.num_targets, matrix.num_sources
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
        csr = torch.sparse_coo_tensor(edge_index.flip(0), values, shape, check_invariants=False).to_sparse_csr()
    return lambda: csr @ x


def _sweep_sag(matrix: Graph, x: Tensor) -> Json:
    """A row of times for each block size. The analyzer's own settings are among them. The CPU has one row."""
    chosen = explain_kernel(matrix, x.shape[1], kernel="sag").candidates[0]
    group_sizes = sorted({*GROUP_SIZES, chosen.group_size or GROUP_SIZES[0]})
    block_sizes: Sequence[int | None] = [None]
    if x.is_cuda:
        block_sizes = sorted({*THREADS_PER_BLOCK, chosen.threads_per_block or THREADS_PER_BLOCK[0]})
    return {
        "group_sizes": group_sizes,
        "threads_per_block": block_sizes,
        "us": [
            [
                _timed_kernel(matrix, x, kernel="sag", group_size=size, threads_per_block=threads)["us"]
                for size in group_sizes
            ]
            for threads in block_sizes
        ],
        "chosen": {"group_size": chosen.group_size, "threads_per_block": chosen.threads_per_block},
    }
