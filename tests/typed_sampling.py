"""Random graphs with types, times and weights, and a slow check in plain Python of what was sampled from them."""

import random

import torch
from torch_geometric.data import HeteroData

NODE_TYPES = ("user", "item", "shop")


def typed_graph(seed, time_on=None, most_nodes=12, most_edges=40):
    """Types and relations may be empty, and some have no times."""
    rng, data = random.Random(seed), HeteroData()
    generator = torch.Generator().manual_seed(seed)
    for name in NODE_TYPES:
        count = rng.randint(int(name != "shop"), most_nodes)
        data[name].x = torch.randn(count, 4, generator=generator)
        if time_on == "nodes" and (name == "user" or rng.random() < 0.7):
            data[name].time = torch.randint(-5, 5, (count,), generator=generator)
    for number in range(rng.randint(1, 7)):
        source, target = rng.choice(NODE_TYPES), rng.choice(NODE_TYPES)
        sizes = data[source].num_nodes, data[target].num_nodes
        count = rng.randint(0, most_edges) if all(sizes) else 0
        store = data[source, f"r{number}", target]
        store.edge_index = torch.stack([torch.randint(max(n, 1), (count,), generator=generator) for n in sizes])
        store.edge_weight = torch.rand(count, generator=generator).round(decimals=1)
        if time_on == "edges" and (number == 0 or rng.random() < 0.7):
            store.time = torch.randint(-5, 5, (count,), generator=generator)
    return data


def eligible(data, relation, target, time):
    """The edges into a node that are not from the future, the earliest first."""
    sources, targets = data[relation].edge_index.tolist()
    own = [edge for edge, each in enumerate(targets) if each == target]
    if time is None or not ("time" in data[relation] or "time" in data[relation[0]]):
        return own
    times = data[relation].time.tolist() if "time" in data[relation] else data[relation[0]].time[sources].tolist()
    return sorted((edge for edge in own if times[edge] <= time), key=times.__getitem__)


def assert_sampled(batch, data, seeds, fanouts, times=None, replace=False, disjoint=False, last=False, owners=None):
    """Walks the hops again as pyg-lib does, taking only the choice of edges from the batch.

    `seeds` are by type, and `times` follow them. `batch.batch` counts the seeds modulo `owners`.
    """
    listed = [(name, node) for name, nodes in seeds.items() for node in nodes]
    found = {name: [] for name in data.node_types}
    for owner, (name, node) in enumerate(listed):
        found[name].append((owner if disjoint else 0, node))
    counts = {name: [len(nodes)] for name, nodes in found.items()}
    expected, edge_counts = {each: [] for each in data.edge_types}, {each: [] for each in data.edge_types}
    for hop in range(len(next(iter(fanouts.values())))):
        known = {name: len(nodes) for name, nodes in found.items()}
        for relation in data.edge_types:
            source, _, target = relation
            ids, fanout, before = batch[relation].e_id.tolist(), fanouts[relation][hop], len(expected[relation])
            for place in range(known[target] - counts[target][-1], known[target]):
                owner, node = found[target][place]
                allowed = eligible(data, relation, node, times and times[owner])
                if last and fanout > 0 and ("time" in data[relation] or "time" in data[source]):
                    allowed = allowed[-fanout:]
                size = len(allowed)
                count = size if fanout == -1 else fanout if replace and size else min(size, fanout)
                own = ids[len(expected[relation]) :][:count]
                assert len(own) == count and set(own) <= set(allowed)
                assert len(set(own)) == count or (replace and fanout != -1)
                for edge in own:
                    neighbour = owner, int(data[relation].edge_index[0, edge])
                    if neighbour not in found[source]:
                        found[source].append(neighbour)
                    expected[relation].append([found[source].index(neighbour), place])
            edge_counts[relation].append(len(expected[relation]) - before)
        for name, nodes in found.items():
            counts[name].append(len(nodes) - known[name])
    for name, nodes in found.items():
        assert batch[name].n_id.tolist() == [node for _, node in nodes]
        assert batch[name].num_sampled_nodes == counts[name]
        assert torch.equal(batch[name].x, data[name].x[batch[name].n_id])
        if disjoint:
            assert batch[name].batch.tolist() == [owner % (owners or len(listed)) for owner, _ in nodes]
    for relation in data.edge_types:
        assert batch[relation].edge_index.t().tolist() == expected[relation]
        assert batch[relation].num_sampled_edges == edge_counts[relation]
        assert torch.equal(batch[relation].edge_weight, data[relation].edge_weight[batch[relation].e_id])


def assert_same_batches(first, second):
    assert len(first) == len(second) > 0
    for one, other in zip(first, second, strict=True):
        for mine, theirs in zip(one.stores, other.stores, strict=True):
            torch.testing.assert_close(dict(mine), dict(theirs), rtol=0, atol=0, check_device=False)
