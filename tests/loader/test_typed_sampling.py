"""Sampling with types, times, weights and disjoint samples."""

import copy
import itertools
import random
from collections import Counter

import pytest
import torch
from scipy.stats import chisquare
from torch_geometric import nn as pyg
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader import NodeLoader as PygNodeLoader
from torch_geometric.sampler import NodeSamplerInput
from torch_geometric.utils import trim_to_layer
from typed_sampling import assert_same_batches, assert_sampled, eligible, typed_graph

import gcnrt
from gcnrt._native import C
from gcnrt.loader import NeighborLoader
from gcnrt.sampler import NeighborSampler, population

LEAST_P_VALUE = 1e-3


def one_batch(data, fanouts, seeds, device, **options):
    count = len(seeds[1] if isinstance(seeds, tuple) else seeds)
    generator = torch.Generator().manual_seed(0)
    (batch,) = NeighborLoader(data.clone().to(device), fanouts, seeds, batch_size=count, generator=generator, **options)
    return batch


def random_request(seed, kind):
    rng, time_on = random.Random(seed), kind if kind in ("nodes", "edges") else None
    data, hops = typed_graph(seed, time_on), rng.randint(0, 3)
    fanouts = {each: [rng.randint(-1, 4) for _ in range(hops)] for each in data.edge_types}
    seeds = rng.choices(range(data["user"].num_nodes), k=rng.randint(1, 5))
    options, times = {"replace": rng.random() < 0.3, "disjoint": rng.random() < 0.5}, None
    if kind == "weights":
        options["weight_attr"] = "edge_weight"
    if time_on:
        options |= {"time_attr": "time", "temporal_strategy": rng.choice(["uniform", "last"]), "disjoint": True}
        if time_on == "edges" or rng.random() < 0.5:
            options["input_time"] = torch.tensor([rng.randint(-6, 6) for _ in seeds])
        times = options.get("input_time", data["user"].get("time", torch.zeros(99))[seeds]).tolist()
    return data, fanouts, seeds, times, options


@pytest.mark.sanitized
@pytest.mark.parametrize("most_uncounted", [0, 1 << 22])
@pytest.mark.parametrize("kind", ["plain", "weights", "nodes", "edges"])
def test_a_typed_sample_is_valid_and_the_same_on_any_device(device, monkeypatch, kind, most_uncounted):
    for seed in range(40):
        data, fanouts, seeds, times, options = random_request(seed, kind)
        with monkeypatch.context() as patch:
            patch.setitem(population.MOST_UNCOUNTED, device, most_uncounted)
            batch = one_batch(data, fanouts, ("user", seeds), device, **options).cpu()
        last = options.get("temporal_strategy") == "last"
        assert_sampled(batch, data, {"user": seeds}, fanouts, times, options["replace"], options["disjoint"], last)
        assert_same_batches([batch], [one_batch(data, fanouts, ("user", seeds), "cpu", **options)])


@pytest.mark.sanitized
@pytest.mark.parametrize("kind", ["plain", "edges"])
def test_an_induced_sample_has_every_edge_between_the_drawn_nodes(device, kind):
    for seed in range(30):
        data, fanouts, seeds, times, options = random_request(seed, kind)
        drawn = one_batch(data, fanouts, ("user", seeds), device, **options).cpu()
        batch = one_batch(data, fanouts, ("user", seeds), device, subgraph_type="induced", **options).cpu()
        nodes = {}
        for name, store in drawn.node_items():
            assert torch.equal(batch[name].n_id, store.n_id) and "num_sampled_nodes" not in batch[name]
            nodes[name] = list(zip(store.get("batch", 0 * store.n_id).tolist(), store.n_id.tolist(), strict=True))
        for relation, store in batch.edge_items():
            expected = [
                [nodes[relation[0]].index(source), place, edge]
                for place, (owner, node) in enumerate(nodes[relation[2]])
                for edge in eligible(data, relation, node, times and times[owner])
                if (source := (owner, int(data[relation].edge_index[0, edge]))) in nodes[relation[0]]
            ]
            assert torch.cat([store.edge_index, store.e_id[None]]).t().tolist() == expected


def test_a_bidirectional_sample_has_each_drawn_edge_once_each_way(device):
    data = Data(edge_index=torch.randint(30, (2, 200)), num_nodes=30)
    drawn = one_batch(data, [3, 2], [0, 1, 2], device).cpu()
    batch = one_batch(data, [3, 2], [0, 1, 2], device, subgraph_type="bidirectional").cpu()
    pairs = set(map(tuple, drawn.edge_index.t().tolist()))
    assert sorted(map(tuple, batch.edge_index.t().tolist())) == sorted(pairs | {pair[::-1] for pair in pairs})
    for pair, edge in zip(batch.edge_index.t().tolist(), batch.e_id.tolist(), strict=True):
        assert data.edge_index[:, edge].tolist() == batch.n_id[pair if tuple(pair) in pairs else pair[::-1]].tolist()


@pytest.mark.parametrize("options", [{}, {"disjoint": True}, {"weight_attr": "edge_weight"}])
def test_threads_do_not_change_a_large_typed_sample(device, options):
    data, threads = typed_graph(5, most_nodes=8000, most_edges=100_000), torch.get_num_threads()
    seeds = "user", torch.randint(data["user"].num_nodes, (2000,))
    try:
        torch.set_num_threads(3)
        batch = one_batch(data, [8, 3], seeds, device, **options)
        torch.set_num_threads(1)
        alone = one_batch(data, [8, 3], seeds, "cpu", **options)
    finally:
        torch.set_num_threads(threads)
    assert batch.num_edges > 30_000
    assert_same_batches([batch], [alone])


def star_draws(values, fanout, device, rows=6000, **options):
    """[rows, fanout]: which edges one node drew, time after time. Its edges have these times or weights."""
    edge_index = torch.stack([torch.arange(len(values)) + 1, torch.zeros(len(values), dtype=torch.int64)])
    data = Data(edge_index=edge_index, edge_value=values, num_nodes=len(values) + 1)
    return one_batch(data, [fanout], [0] * rows, device, **options).e_id.view(rows, fanout).tolist()


def assert_follows(outcomes, chances):
    counts, chances = Counter(outcomes), {each: chance for each, chance in chances.items() if chance > 1e-9}
    assert set(counts) == set(chances)
    scale = counts.total() / sum(chances.values())
    expected = [scale * each for each in chances.values()]
    assert len(chances) == 1 or chisquare([counts[each] for each in chances], expected).pvalue > LEAST_P_VALUE


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("weights", [[3, 1, 0, 2, 5], [1e-30, 1e30, 2e-30, 4e-30], [0, 7, 0, 0], [0, 0, 0]])
def test_neighbours_are_drawn_one_after_another_by_weight(device, weights, replace):
    chances = Counter()
    for first, second in itertools.product(range(len(weights)), repeat=2):
        chance = 1.0
        for drawn, taken in ((first, None), (second, None if replace else first)):
            left = {edge: weight for edge, weight in enumerate(weights) if edge != taken}
            chance *= left.get(drawn, 0) / sum(left.values()) if any(left.values()) else (drawn in left) / len(left)
        chances[frozenset((first, second))] += chance
    draws = star_draws(torch.tensor(weights), 2, device, weight_attr="edge_value", replace=replace)
    assert_follows(map(frozenset, draws), chances)


def test_every_set_of_earlier_edges_is_equally_likely(device):
    times = torch.tensor([9, 2, 4, 7, 4, 1, 0, 5])
    draws = star_draws(times, 2, device, time_attr="edge_value", input_time=torch.full((6000,), 4))
    assert_follows(map(frozenset, draws), dict.fromkeys(map(frozenset, itertools.combinations([1, 2, 4, 5, 6], 2)), 1))


def test_relations_draw_independently(device):
    data = HeteroData({"a": {"num_nodes": 4}})
    data["a", "r", "a"].edge_index = data["a", "s", "a"].edge_index = torch.tensor([[1, 2, 3], [0, 0, 0]])
    pairs = zip(
        *(each.e_id.tolist() for each in one_batch(data, [1], ("a", [0] * 3000), device).edge_stores), strict=True
    )
    assert_follows(pairs, dict.fromkeys(itertools.product(range(3), repeat=2), 1))


@pytest.mark.parametrize(
    ("times", "asked"),
    [
        (torch.tensor([2**62 + 1, -(2**63), 2**63 - 1, 2**62]), torch.tensor([2**62, 2**63 - 1, -(2**63)])),
        (torch.tensor([-1.5, 0.0, -0.0, torch.inf, 2.5]), torch.tensor([-0.0, -1.5, -2.0, torch.inf])),
        (torch.tensor([-1.5, 0.5, 2.0]).half(), torch.tensor([-2, 0, 2])),
        (torch.tensor([-2, -1, 3], dtype=torch.int32), torch.tensor([-1.5, 2.9, torch.inf, -torch.inf])),
    ],
)
def test_times_of_any_type_are_compared_exactly(device, times, asked):
    data = Data(edge_index=torch.zeros(2, len(times), dtype=torch.int64), edge_time=times, num_nodes=1)
    batch = one_batch(data, [-1], [0] * len(asked), device, time_attr="edge_time", input_time=asked)
    for seed, limit in enumerate(asked.tolist()):
        found = batch.e_id[batch.edge_index[1] == seed].tolist()
        assert sorted(found) == [edge for edge, time in enumerate(times.tolist()) if time <= limit]


@pytest.mark.parametrize("argument", ["time_attr", "weight_attr"])
def test_an_epoch_follows_times_and_weights_that_are_rewritten(device, argument):
    data = Data(edge_index=torch.tensor([[1, 2], [0, 0]]), edge_value=torch.tensor([0.0, 1.0]), num_nodes=3).to(device)
    options = {"input_time": torch.ones(1), "temporal_strategy": "last"} if argument == "time_attr" else {}
    loader = NeighborLoader(data, [1], [0], **{argument: "edge_value"}, **options)
    assert next(iter(loader)).e_id.tolist() == [1]
    data.edge_value.data[:] = data.edge_value.flip(0)
    assert next(iter(loader)).e_id.tolist() == [0]


def test_typed_batches_follow_edges_that_are_rewritten(device):
    data = typed_graph(5).to(device)
    for batch in NeighborLoader(data, [-1], "user"):
        for (source, _, target), store, whole in zip(data.edge_types, batch.edge_stores, data.edge_stores, strict=True):
            ends = torch.stack([batch[source].n_id[store.edge_index[0]], batch[target].n_id[store.edge_index[1]]])
            assert torch.equal(ends, whole.edge_index[:, store.e_id])
            whole.edge_index.data[:] = whole.edge_index.roll(1, 1)


@pytest.mark.parametrize("subgraph_type", ["directional", "induced", "bidirectional"])
def test_layers_find_each_relations_graph_ready(device, monkeypatch, subgraph_type):
    data = HeteroData({"a": {"x": torch.randn(40, 4)}, "b": {"x": torch.randn(30, 4)}})
    data["a", "to", "b"].edge_index = torch.stack([torch.randint(40, (200,)), torch.randint(30, (200,))])
    data["b", "rev_to", "a"].edge_index = data["a", "to", "b"].edge_index.flip(0)
    data["a", "near", "a"].edge_index = torch.randint(40, (2, 150))
    batch = one_batch(data, [3, 3, 2], ("a", [1, 2, 3]), device, subgraph_type=subgraph_type)
    versions = [(batch.x_dict, batch.edge_index_dict)]
    if subgraph_type == "directional":
        versions.append(trim_to_layer(1, batch.num_sampled_nodes_dict, batch.num_sampled_edges_dict, *versions[0])[:2])
    monkeypatch.setattr(C, "shared_structure", None)
    theirs, ours = pyg.GraphConv(4, 4).to(device), gcnrt.nn.GraphConv(4, 4).to(device)
    ours.load_state_dict(theirs.state_dict())
    for x, edges in versions:
        for (source, _, target), edge_index in edges.items():
            pair = x[source].clone().requires_grad_(), x[target]
            found, expected = (layer(pair, edge_index) for layer in (ours, theirs))
            torch.testing.assert_close(found, expected)
            torch.testing.assert_close(
                *(torch.autograd.grad(each.square().sum(), pair[0]) for each in (found, expected)), rtol=1e-4, atol=1e-4
            )


def test_pygs_own_loader_makes_the_same_batches_with_the_sampler(device):
    data = typed_graph(5, "nodes").to(device)
    sampler = NeighborSampler(data, [-1, -1], time_attr="time")
    loaders = [each(data, sampler, "user", batch_size=3) for each in (gcnrt.loader.NodeLoader, PygNodeLoader)]
    assert_same_batches(*map(list, loaders))


def test_a_scripts_own_part_in_sampling_is_run():
    data, seen = Data(torch.randn(9, 2), torch.randint(9, (2, 30))), []

    class Logging(NeighborLoader):
        def filter_fn(self, out):
            seen.append("filter")
            return super().filter_fn(out)

    assert len(list(Logging(data, [2], batch_size=9))) == 1
    batch = NeighborLoader(data, [2], transform_sampler_output=lambda out: seen.append("transform") or out)([4])
    assert seen == ["filter", "transform"] and torch.equal(batch.x, data.x[batch.n_id]) and batch.n_id[0] == 4


def test_backward_sampling_follows_outgoing_edges(device):
    data = Data(edge_index=torch.tensor([[0, 1, 3], [1, 2, 0]]), num_nodes=4).to(device)
    batch = gcnrt.loader.NodeLoader(data, NeighborSampler(data, [-1, -1], sample_direction="backward"))([0])
    assert batch.n_id.tolist() == [0, 1, 2] and batch.edge_index.tolist() == [[0, 1], [1, 2]]


def test_a_seed_that_is_no_node_is_never_followed(device):
    sampler = NeighborSampler(typed_graph(5).to(device), [2])
    for node in (-1, 99, 2**40):
        with pytest.raises(IndexError, match=f"seed number 1 is node {node}"):
            sampler.sample_from_nodes(NodeSamplerInput(None, torch.tensor([0, node]), input_type="item"))


def spoil(name, change):
    def spoiled(data):
        change(data[data.edge_types[0]][name])

    return spoiled


@pytest.mark.parametrize(
    ("spoiled", "arguments", "error", "message"),
    [
        (id, {"input_nodes": None}, ValueError, "input_nodes must name a node type"),
        (id, {"input_nodes": "film"}, ValueError, "'film', but the graph has only"),
        (id, {"num_neighbors": {}}, ValueError, "Missing number of neighbors"),
        (id, {"time_attr": "time"}, ValueError, "'input_time' is not set"),
        (lambda data: data["user"].update({"time": data["user"].x}), {"time_attr": "time"}, ValueError, "both nodes"),
        (lambda data: data["film", "user"], {}, ValueError, r"Set data\['film'\].num_nodes"),
        (spoil("edge_weight", torch.neg_), {"weight_attr": "edge_weight"}, ValueError, r"edge_weight\[\d\] is -"),
        (spoil("edge_index", lambda each: each.add_(50)), {}, IndexError, r"in \(.*r0.*edge_index\[0, 0\]"),
    ],
)
def test_a_bad_argument_is_named(spoiled, arguments, error, message):
    data = typed_graph(5, "edges")
    spoiled(data)
    with pytest.raises(error, match=message):
        NeighborLoader(**{"data": data, "num_neighbors": [2], "input_nodes": "user"} | arguments)


def test_a_compiled_model_finds_each_relations_graph_ready(device, monkeypatch):
    data = HeteroData({"a": {"x": torch.randn(40, 4)}, "b": {"x": torch.randn(30, 4)}})
    data["b", "a"].edge_index = torch.stack([torch.randint(30, (200,)), torch.randint(40, (200,))])
    data["a", "b"].edge_index = data["b", "a"].edge_index.flip(0)
    theirs = pyg.HeteroConv({each: pyg.GraphConv(4, 4) for each in data.edge_types}).to(device)
    ours = gcnrt.compile(copy.deepcopy(theirs), strict=True, inductor=False)
    loader = NeighborLoader(data.to(device), [3, 2], "a", batch_size=14)
    monkeypatch.setattr(C, "shared_structure", None)
    for batch in loader:
        torch.testing.assert_close(*(model(batch.x_dict, batch.edge_index_dict) for model in (ours, theirs)))


def test_a_subclass_has_its_say_in_what_is_sampled():
    class Embargo(NeighborSampler):
        def _sample(self, seed, seed_time=None):
            return super()._sample(seed, seed_time - 10)

    data = Data(edge_index=torch.stack([torch.arange(30), torch.full((30,), 30)]), time=torch.arange(31), num_nodes=31)
    sampler, last = Embargo(data, [-1], time_attr="time"), torch.tensor([30])
    assert gcnrt.loader.NodeLoader(data, sampler, last, last)([0]).time[1:].max() == 20
    links = gcnrt.loader.LinkLoader(data, sampler, last.repeat(2, 1), None, last, "triplet")
    assert links([0]).time[3:].max() == 20


def test_pygs_way_of_making_batches_also_follows_rewritten_data():
    data = Data(edge_index=torch.randint(9, (2, 40)), time=torch.zeros(9), num_nodes=9)
    loader = NeighborLoader(data, [-1], input_time=torch.zeros(9), time_attr="time")
    loader.transform_sampler_output = copy.copy
    for batch in loader:
        assert torch.equal(batch.n_id[batch.edge_index], data.edge_index[:, batch.e_id])
        data.edge_index.data[:] = data.edge_index.roll(1, 1)
    data.time.data += 1
    assert sum(batch.num_edges for batch in loader) == 0


def test_integer_times_are_never_rounded_to_meet_real_ones():
    now, data = 1_700_000_000_000_000_000, HeteroData({"user": {"num_nodes": 1}, "shop": {"num_nodes": 0}})
    data["item"].update({"num_nodes": 1, "time": torch.tensor([now + 100])})
    data["item", "user"].edge_index, data["shop"].time = torch.zeros(2, 1).long(), torch.tensor([])
    arguments = data, [5], "user", torch.tensor([now])
    assert NeighborLoader(*arguments, time_attr="time")([0]).num_edges == 0
    data["user"].time = torch.tensor([-torch.inf])
    with pytest.raises(ValueError, match="float64 would round"):
        NeighborLoader(*arguments, time_attr="time")


def test_a_sampler_may_give_whole_batches():
    loader = NeighborLoader(typed_graph(5), [2], "user", batch_size=None, sampler=[[1, 0], [2]])
    assert [batch["user"].input_id.tolist() for batch in loader] == [[1, 0], [2]]
