"""Device time of one aggregation beside cuSPARSE's fastest algorithm, in microseconds. One JSON line a cell.

    python benchmarks/aggregate.py [GRAPH ...] [--widths 16,64] [--kernels sag,spmm] [--dtype bfloat16] [--tf32]

    gcn          kernel="auto" with GCN's symmetric normalisation. No loops are added, so the edges are the same
    weighted     kernel="auto" with arbitrary edge weights
    forced       the first form with each of --kernels
    bytes_floor  the time to move the float32 operands once

Graphs are optimised beforehand, as cuSPARSE's preprocessing is: optimize_ms is what that took. Features come and go in
the caller's order of nodes, so any permutation is timed. cuSPARSE runs in float32, and every result is checked.
"""

import argparse
import json
import time
from typing import Any

import cusparse_ref
import graphs
import timing
import torch
from suite import SUITE
from torch import Tensor

import gcnrt


class Problem:
    """One weighted product, with cuSPARSE's time and result, and its first and last columns in float64."""

    def __init__(self, indptr: Tensor, indices: Tensor, values: Tensor, x: Tensor) -> None:
        self.x = x
        self.cusparse_us, self.cusparse = cusparse_ref.fastest(indptr, indices, values, x.float())
        terms = x[:, [0, -1]].double()[indices] * values[:, None]
        self.exact = terms.new_zeros(len(x), 2).index_add_(0, torch.repeat_interleave(indptr.diff()), terms)

    def error(self, y: Tensor) -> float:
        return float((y[:, [0, -1]] - self.exact).norm() / self.exact.norm())

    def allowed_rounding(self) -> float:
        """Beyond float32's. TF32 has the digits of float16."""
        if self.x.itemsize == 2:
            return torch.finfo(self.x.dtype).eps
        return torch.finfo(torch.float16).eps if torch.backends.cuda.matmul.allow_tf32 else 0

    def checked_us(self, graph: gcnrt.Graph, kernel: str = "auto") -> float:
        def run() -> Tensor:
            return gcnrt.aggregate(graph, self.x, kernel=kernel)

        took = timing.device_us(run)
        self.x.neg_()  # A result kept from the timed calls would now be wrong.
        y = run().neg_()
        self.x.neg_()
        rounding = self.allowed_rounding()
        assert (y - self.cusparse).norm() < (1e-5 + rounding) * self.cusparse.norm(), f"kernel {kernel} is wrong"
        limit = max(2 * self.error(self.cusparse), 6e-7) + rounding
        assert self.error(y) <= limit, f"kernel {kernel} is off by {self.error(y):.1e}, and may be by {limit:.1e}"
        return took


def measure(indptr: Tensor, indices: Tensor, width: int, dtype: torch.dtype, kernels: list[str]) -> dict[str, Any]:
    nodes, degree = len(indptr) - 1, indptr.diff()
    x = torch.randn(nodes, width, device=indptr.device).to(dtype)
    scale = degree.float().rsqrt().nan_to_num(posinf=0)
    problem = Problem(indptr, indices, scale.repeat_interleave(degree) * scale[indices], x)
    row = {"bytes_floor": (8 * x.numel() + 8 * len(indices) + 4 * nodes) / timing.copy_bytes_per_us()}
    row["cusparse"] = problem.cusparse_us
    graph = gcnrt.Graph.from_csr(indptr, indices).gcn_norm(add_self_loops=False)
    torch.cuda.synchronize()
    start = time.perf_counter()
    graph.optimize(width, dtype)
    torch.cuda.synchronize()
    row["optimize_ms"] = (time.perf_counter() - start) * 1e3
    row["choice"] = gcnrt.explain_kernel(graph, width, dtype).kernel
    row["gcn"] = problem.checked_us(graph)
    row["forced"] = {kernel: round(problem.checked_us(graph, kernel), 1) for kernel in kernels}
    weights = torch.rand(len(indices), device=indptr.device) + 0.5
    graph = gcnrt.Graph.from_csr(indptr, indices, weights).optimize(width, dtype)
    row["weighted"] = Problem(indptr, indices, weights, x).checked_us(graph)
    return {key: round(value, 1) if isinstance(value, float) else value for key, value in row.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graphs", nargs="*", default=SUITE)
    parser.add_argument("--widths", default="16,64,128,256")
    parser.add_argument("--kernels", default="sag,spmm")
    parser.add_argument("--dtype", default="float32", choices=["float32", "float64", "float16", "bfloat16"])
    parser.add_argument("--tf32", action="store_true")
    args = parser.parse_args()
    if args.tf32:
        torch.set_float32_matmul_precision("high")
    print(torch.cuda.get_device_name())
    for name in args.graphs:
        matrix = graphs.csr(name, "cuda")
        for width in map(int, args.widths.split(",")):
            row = measure(*matrix, width, getattr(torch, args.dtype), args.kernels.replace(",", " ").split())
            print(json.dumps({"graph": name, "width": width} | row), flush=True)
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
