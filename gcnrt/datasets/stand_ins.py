"""Seeded graphs with exactly the nodes and edges of a named graph, and a model of its structure.

What is drawn per node is drawn on the CPU. What is drawn per edge comes from integer arithmetic on a counter, on
the device. So a seed gives the same graph on every device.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from .catalog import Communities, NamedGraph, SmallGraphs
from .dataset import Dataset

TICKETS_PER_NODE = 8  # on average; a node is drawn in proportion to its tickets
GRAPH_SIZE_SPREAD = 0.5  # standard deviation of the logarithm of a small graph's size
DRAWS_AT_ONCE = {"cpu": 1 << 18, "cuda": 1 << 25}  # within the cache; few launches


def stand_in(graph: NamedGraph, seed: int, device: torch.device | str) -> Dataset:
    rng = np.random.RandomState(seed % 2**32)  # NumPy promises that this generator's streams never change
    dice = _Dice(int(rng.randint(2**62, dtype=np.int64)), torch.device(device))
    note = (
        f"A stand-in generated from seed {seed}, with the size and type ({graph.graph_type}) of {graph.name}. "
        f"A time measured on it is not a time on {graph.name}."
    )
    if isinstance(graph.model, SmallGraphs):
        edges, graph_ptr = _small_graphs(graph, graph.model, rng, dice)
    else:
        edges, graph_ptr = _communities(graph, graph.model, rng, dice), None
    return Dataset(f"{graph.name}~", edges, graph.nodes, graph_ptr=graph_ptr, notes=[note], stand_in=True)


class _Dice:
    """Random integers, as a hash of a draw's number. How draws are batched therefore changes nothing."""

    def __init__(self, salt: int, device: torch.device) -> None:
        self.salt, self.device = salt, device

    def below(self, limit: Tensor | int, draws: Tensor, throw: int) -> Tensor:
        """For each of the numbered `draws`, its throw number `throw`: from 0 up to `limit`, which is under 2^31."""
        bits = draws + (self.salt + (throw << 40))
        for _ in range(3):
            bits.mul_(0x2545F4914F6CDD1D)  # wraps around
            bits ^= (bits >> 32).bitwise_and_(0xFFFFFFFF)
        return bits.bitwise_and_(2**31 - 1).mul_(limit).bitwise_right_shift_(31)

    def put(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, torch.int64)


def _distinct(draw: Callable[[Tensor], Tensor], count: int, device: torch.device) -> Tensor:
    """Exactly `count` different keys, in order, from a function that turns numbered draws into at most one each."""
    keys, success, done = torch.empty(0, dtype=torch.int64, device=device), 1.0, 0
    step = DRAWS_AT_ONCE.get(device.type, DRAWS_AT_ONCE["cuda"])
    while (missing := count - len(keys)) > 0:
        draws, before = int(1.25 * missing / success) + 16, len(keys)
        starts, done = range(done, done + draws, step), done + draws
        keys = torch.cat([keys, *(draw(torch.arange(at, min(at + step, done), device=device)) for at in starts)])
        if device.type == "cpu":
            keys.numpy().sort()  # several times faster than torch's
        keys = keys.unique_consecutive() if device.type == "cpu" else keys.unique()
        success = max((len(keys) - before) / draws, 0.05)
    return keys[torch.arange(count, device=device).mul_(len(keys)).floor_divide_(max(count, 1))]  # thinned evenly


def _both_ways(keys: Tensor, nodes: int, self_loops: int) -> Tensor:
    """Each key's edge and its reverse. An odd number of edges takes one self-loop, on node 0."""
    half = len(keys)
    edges = keys.new_zeros(2, 2 * half + self_loops)
    edges[0, :half] = edges[1, half : 2 * half] = keys // nodes
    edges[1, :half] = edges[0, half : 2 * half] = keys % nodes
    return edges


def _communities(graph: NamedGraph, model: Communities, rng: np.random.RandomState, dice: _Dice) -> Tensor:
    nodes = graph.nodes
    appeal = rng.lognormal(0, model.spread, nodes)
    tickets = np.ceil(appeal * (TICKETS_PER_NODE / appeal.mean())).astype(np.int64)
    # Tickets lie node by node and so group by group. Ids are shuffled, as a published graph's tell little.
    per_group = np.add.reduceat(tickets, np.arange(0, nodes, model.size))
    group_size, group_start = dice.put(per_group), dice.put(np.cumsum(per_group) - per_group)
    holder = dice.put(rng.permutation(nodes)).int().repeat_interleave(dice.put(tickets))
    group_of = torch.repeat_interleave(group_size).int()

    def draw(draws: Tensor) -> Tensor:
        first = dice.below(len(holder), draws, 0)
        group, inside = group_of[first], dice.below(1000, draws, 1) < round(1000 * model.inside)
        second = dice.below(torch.where(inside, group_size[group], len(holder)), draws, 2) + inside * group_start[group]
        u, v = holder[first].long(), holder[second].long()
        return (u * nodes + v if model.directed else torch.minimum(u, v) * nodes + torch.maximum(u, v))[u != v]

    if model.directed:
        keys = _distinct(draw, graph.edges, dice.device)
        return torch.stack([keys // nodes, keys % nodes])
    return _both_ways(_distinct(draw, graph.edges // 2, dice.device), nodes, graph.edges % 2)


def _small_graphs(
    graph: NamedGraph, model: SmallGraphs, rng: np.random.RandomState, dice: _Dice
) -> tuple[Tensor, Tensor]:
    """Each graph is a tree, in which a node hangs from one shortly before it, plus short edges that close rings."""
    nodes = graph.nodes
    shares = np.cumsum(rng.lognormal(0, GRAPH_SIZE_SPREAD, model.count))
    ends = np.rint(shares / shares[-1] * (nodes - 2 * model.count)) + 2 * np.arange(1, model.count + 1)
    graph_ptr = dice.put(np.concatenate([[0], ends]).astype(np.int64))
    node = torch.arange(nodes, device=dice.device)
    reach = (node - graph_ptr[:-1].repeat_interleave(graph_ptr.diff())).clamp_(max=model.reach)
    parent = node - 1 - dice.below(reach, node, 0)
    tree = (parent * nodes + node)[reach > 0]

    def draw(draws: Tensor) -> Tensor:
        v = dice.below(nodes, draws, 1)
        u = v - 1 - dice.below(reach[v], draws, 2)
        return (u * nodes + v)[(reach[v] > 0) & (u != parent[v])]

    keys = torch.cat([tree, _distinct(draw, graph.edges // 2 - len(tree), dice.device)]).sort().values
    return _both_ways(keys, nodes, graph.edges % 2), graph_ptr
