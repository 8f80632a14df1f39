"""Device time of gcnrt.attention, forward and with its backward pass, in microseconds. One JSON line a cell.

    python benchmarks/attention.py [GRAPH ...] [--forms gatv2:f32,additive:bf16] [--heads 8x32,2x128] [--compare]

--compare adds the time before autotuning and the plan after it, and the same attention in gcnrt's separate primitives
and in PyG's gather, softmax and scatter. results/peers has Turbo-GNN's times for the default cells on an H100.
"""

import argparse
import contextlib
import functools
import json
from collections.abc import Callable
from typing import Any

import graphs
import torch
from timing import device_us
from torch import Tensor
from torch.nn.functional import leaky_relu
from torch_geometric.utils import scatter, softmax

import gcnrt
from gcnrt._native import C

GRAPHS = "pubmed", "artist", "ogbl-ddi", "DD", "com-dblp", "COLLAB"
DTYPES = {"f32": torch.float32, "f64": torch.float64, "f16": torch.float16, "bf16": torch.bfloat16}

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]  # Of the query, the key, and the value or GATv2's vector.


def in_gcnrt(graph: gcnrt.Graph, score: str, query: Tensor, key: Tensor, third: Tensor, **options: bool) -> Any:
    if score == "gatv2":
        return gcnrt.attention(graph, query, key, key, score, vector=third, **options)
    return gcnrt.attention(graph, query, key, third, score, **options)


def in_pyg(edge_index: Tensor, score: str, query: Tensor, key: Tensor, third: Tensor) -> Tensor:
    source, target = edge_index
    q, k = query.index_select(0, target), key.index_select(0, source)
    if score == "dot":
        logits = (q * k).sum(2) * key.shape[2] ** -0.5
    else:
        logits = (leaky_relu(q + k, 0.2) * third).sum(2) if score == "gatv2" else leaky_relu(q + k, 0.2)
    weights = softmax(logits, target, num_nodes=len(query))
    values = k if score == "gatv2" else third.index_select(0, source)
    return scatter(weights.unsqueeze(2) * values, target, dim_size=len(query))


class Problem:
    def __init__(self, graph: gcnrt.Graph, score: str, dtype: torch.dtype, heads: int, width: int) -> None:
        noise = torch.randn(4, graph.num_nodes, heads, width, device=graph.device, dtype=dtype) / 2
        query, key, value, self.gradient = noise
        if score == "additive":
            query, key = query[..., 0].contiguous(), key[..., 0].contiguous()
        self.operands = query, key, torch.randn_like(value[0]) / width**0.5 if score == "gatv2" else value
        self.leaves = [each.clone().requires_grad_() for each in self.operands]

    def with_backward(self, attend: Attend) -> tuple[Tensor, ...]:
        return torch.autograd.grad(attend(*self.leaves), self.leaves, self.gradient)

    def times(self, attend: Attend) -> dict[str, float]:
        forward = device_us(lambda: attend(*self.operands))
        return {"forward": round(forward, 1), "both": round(device_us(lambda: self.with_backward(attend)), 1)}

    def check(self, attend: Attend) -> None:
        exact, y = attend(*(each.double() for each in self.operands)), attend(*self.operands)
        assert (y - exact).norm() < 8 * torch.finfo(y.dtype).eps * exact.norm(), "the result is wrong"


def measure(graph: gcnrt.Graph, score: str, problem: Problem, to_compare: bool) -> dict[str, Any]:
    attend = functools.partial(in_gcnrt, graph, score)
    row: dict[str, Any] = {"estimated": problem.times(attend)} if to_compare else {}
    for _ in range(200 if graph.num_edges < 1e7 else 40):  # Enough calls to amortise autotuning.
        problem.with_backward(attend)
    row |= problem.times(attend)
    if to_compare:
        row["choice"] = C.last_decision().candidates[0].settings.describe(C.last_decision().problem.device)
        with contextlib.suppress(torch.OutOfMemoryError):
            row["separate"] = problem.times(lambda *operands: attend(*operands, return_weights=True)[0])
            row["pyg"] = problem.times(functools.partial(in_pyg, graph.edges()[0], score))
    problem.check(attend)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graphs", nargs="*", default=GRAPHS)
    parser.add_argument("--forms", default="gatv2:f32,dot:f32,dot:f16", help=f"SCORE:{'|'.join(DTYPES)}")
    parser.add_argument("--heads", default="8x32,2x128", help="how many, and the width of each")
    parser.add_argument("--compare", action="store_true")
    args = parser.parse_args()
    print(torch.cuda.get_device_name())
    for name in args.graphs:
        graph = gcnrt.Graph.from_csr(*graphs.csr(name, "cuda")).optimize(256)
        for score, form in (each.split(":") for each in args.forms.split(",")):
            for heads, width in (map(int, each.split("x")) for each in args.heads.split(",")):
                row = measure(graph, score, Problem(graph, score, DTYPES[form], heads, width), args.compare)
                print(json.dumps({"graph": name, "score": score, "form": form, "heads": heads} | row), flush=True)


if __name__ == "__main__":
    main()
