"""The time of a batch of links, of 20 relations and of a temporal graph, beside that of a training step on it.

python benchmarks/samplers.py [--edges 100000000] [--kinds link typed temporal] [--devices cuda cpu]

The target on an H100, with 1,024 seeds and fan-outs 15, 10: a batch, with its features, in under 1.5 ms and in less
time than a step on it. A link has two ends and one negative, so a batch of 1,024 seeds has 256 links; `--links 1024`
makes it four times as large. A step is forward, loss, backward and Adam on two SAGE layers of width 256.

The graphs are generated, with 25 edges for each node and a few nodes that have very many. The typed one has 5 node
types. Each result is one line of JSON, with the median of three rounds. It fails if a sampled edge is not the graph's.
"""

import argparse
import itertools
import json
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from sampling import milliseconds_each
from torch import Tensor
from torch_geometric.data import Data, HeteroData

import gcnrt
from gcnrt.loader import LinkNeighborLoader, NeighborLoader

TARGET_MS, FANOUTS, SEEDS = 1.5, [15, 10], 1024
DEGREE, FEATURES, WIDTH, NODE_TYPES = 25, 64, 256, "abcde"
KINDS = ("link", "typed", "temporal")


def skewed_edges(nodes: int, edges: int, device: torch.device) -> Tensor:
    ranks = torch.rand(2, edges, device=device).square_().mul_(nodes).long().clamp_(max=nodes - 1)
    return ranks.mul_(1_000_003).remainder_(nodes)  # So that the hubs are not side by side.


def graph(kind: str, edges: int, device: torch.device) -> Data | HeteroData:
    torch.manual_seed(0)
    nodes = edges // DEGREE
    if kind != "typed":
        data = Data(torch.randn(nodes, FEATURES, device=device), skewed_edges(nodes, edges, device))
        if kind == "temporal":
            data.time = torch.randint(1 << 30, (edges,), device=device)
        return data
    nodes, pairs = nodes // len(NODE_TYPES), list(itertools.permutations(NODE_TYPES, 2))
    data = HeteroData({name: {"x": torch.randn(nodes, FEATURES, device=device)} for name in NODE_TYPES})
    for pair in pairs:
        data[pair].edge_index = skewed_edges(nodes, edges // len(pairs), device)
    return data


def loader_of(kind: str, data: Any, args: argparse.Namespace) -> Any:
    if kind == "link":
        links = data.edge_index[:, : args.batches * args.links]
        return LinkNeighborLoader(data, FANOUTS, links, neg_sampling="binary", batch_size=args.links)
    seeds = torch.randint(data.node_stores[0].num_nodes, (args.batches * SEEDS,))
    if kind == "typed":
        return NeighborLoader(data, FANOUTS, (NODE_TYPES[0], seeds), batch_size=SEEDS)
    times = torch.randint(1 << 29, 1 << 30, seeds.shape)
    return NeighborLoader(data, FANOUTS, seeds, times, time_attr="time", batch_size=SEEDS)


def training_step(kind: str, data: Any, device: torch.device) -> Callable[[Any], None]:
    def layer(width: int) -> torch.nn.Module:
        if kind != "typed":
            return gcnrt.nn.SAGEConv(width, WIDTH)
        return gcnrt.nn.HeteroConv({each: gcnrt.nn.SAGEConv(width, WIDTH) for each in data.edge_types})

    layers = torch.nn.ModuleList([layer(FEATURES), layer(WIDTH)]).to(device)
    optimizer = torch.optim.Adam(layers.parameters(), fused=True)

    def loss(batch: Any) -> Tensor:
        if kind == "typed":
            hidden = {name: x.relu() for name, x in layers[0](batch.x_dict, batch.edge_index_dict).items()}
            return layers[1](hidden, batch.edge_index_dict)[NODE_TYPES[0]][:SEEDS].square().mean()
        out = layers[1](layers[0](batch.x, batch.edge_index).relu(), batch.edge_index)
        if kind == "link":
            return F.binary_cross_entropy_with_logits(out[batch.edge_label_index].prod(0).sum(1), batch.edge_label)
        return out[:SEEDS].square().mean()

    def step(batch: Any) -> None:
        optimizer.zero_grad()
        loss(batch).backward()
        optimizer.step()

    return step


def check(batch: Any, data: Any) -> None:
    for store, whole in zip(batch.edge_stores, data.edge_stores, strict=True):
        ends = [batch, batch] if isinstance(data, Data) else [batch[name] for name in store._key[::2]]
        found = torch.stack([nodes.n_id[row] for nodes, row in zip(ends, store.edge_index, strict=True)])
        if not torch.equal(found, whole.edge_index[:, store.e_id]):
            raise SystemExit("a sampled edge is not the graph's")


def measure(kind: str, device: torch.device, args: argparse.Namespace) -> dict[str, Any]:
    data, start = graph(kind, args.edges, device), time.perf_counter()
    loader = loader_of(kind, data, args)
    preparation, batch = time.perf_counter() - start, next(iter(loader))
    check(batch, data)
    # An epoch begins with a checksum of the whole graph, which `iter` takes before the clock starts.
    batch_ms = statistics.median(milliseconds_each(iter(loader), lambda _: None, device) for _ in range(3))
    result = {"nodes": batch.num_nodes, "edges": batch.num_edges, "preparation_s": round(preparation, 2)}
    result |= {"batch_ms": round(batch_ms, 2), "target_ms": TARGET_MS}
    if device.type == "cuda":
        step = training_step(kind, data, device)
        rounds = [milliseconds_each(list(itertools.islice(loader, 4)), step, device) for _ in range(4)]
        result["step_ms"] = round(statistics.median(rounds[1:]), 2)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--edges", type=int, default=100_000_000)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--devices", type=torch.device, nargs="+")
    parser.add_argument("--links", type=int, default=SEEDS // 4)
    parser.add_argument("--batches", type=int, default=20)
    args = parser.parse_args()
    devices = args.devices or [torch.device(each) for each in ("cuda", "cpu")[not torch.cuda.is_available() :]]
    for kind, device in itertools.product(args.kinds, devices):
        name = (
            torch.cuda.get_device_name(device) if device.type == "cuda" else f"cpu, {torch.get_num_threads()} threads"
        )
        print(json.dumps({"version": 1, "device": name, "kind": kind} | measure(kind, device, args)), flush=True)


if __name__ == "__main__":
    main()
