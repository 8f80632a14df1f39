"""LinkNeighborLoader's batches, negatives and arguments."""

import math
from collections import Counter

import pytest
import torch
from scipy.stats import chisquare
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader import LinkLoader as PygLinkLoader
from torch_geometric.sampler import NegativeSampling
from typed_sampling import assert_same_batches, assert_sampled, typed_graph

from gcnrt.loader import LinkNeighborLoader
from gcnrt.sampler import NeighborSampler

LINK_TYPES = [("user", "buys", "item"), ("item", "sold to", "user"), ("user", "knows", "user")]
NEGATIVES = [None, ("binary", 1), ("binary", 0.4), ("binary", 2.5), ("triplet", 1), ("triplet", 3)]


def links_in(data, link_type, count=7):
    return torch.stack([torch.randint(data[name].num_nodes, (count,)) for name in link_type[::2]])


@pytest.mark.parametrize("link_type", LINK_TYPES)
@pytest.mark.parametrize("time_on", [None, "nodes", "edges"])
def test_both_ends_of_links_and_negatives_are_sampled(device, link_type, time_on):
    for seed in range(8):
        data = typed_graph(seed, time_on)
        links, times = links_in(data, link_type), torch.randint(-5, 6, (7,))
        options = {"time_attr": "time", "edge_label_time": times} if time_on else {}
        options |= {"neg_sampling": "binary", "batch_size": 7}
        batch, alone = (
            next(
                iter(
                    LinkNeighborLoader(
                        data.clone().to(each), [2, 2], (link_type, links), **options, generator=torch.Generator()
                    )
                )
            )
            for each in (device, "cpu")
        )
        assert_same_batches([batch], [alone])
        (source, _, target), own = link_type, alone[link_type]
        ends = [
            alone[name].n_id[row].tolist() for name, row in zip((source, target), own.edge_label_index, strict=True)
        ]
        assert [each[:7] for each in ends] == links.tolist() and own.edge_label.tolist() == [1] * 7 + [0] * 7
        seeds = {source: ends[0] + ends[1]} if source == target else {source: ends[0], target: ends[1]}
        seeds = seeds if time_on else {name: sorted(set(nodes)) for name, nodes in seeds.items()}
        fanouts, seed_times = dict.fromkeys(data.edge_types, [2, 2]), times.tolist() * 4 if time_on else None
        assert_sampled(alone, data, seeds, fanouts, seed_times, disjoint=bool(time_on), owners=7)


@pytest.mark.parametrize("link_type", [None, *LINK_TYPES])
@pytest.mark.parametrize("negatives", NEGATIVES)
@pytest.mark.parametrize("is_temporal", [False, True])
def test_a_batch_is_laid_out_as_in_pyg(link_type, negatives, is_temporal):
    data = typed_graph(5, "edges")
    links, sizes = links_in(data, link_type or LINK_TYPES[2]), [data[each].num_nodes for each in (link_type or "")[::2]]
    if link_type is None:
        data, sizes = Data(torch.randn(12, 3), torch.randint(12, (2, 40)), time=torch.randint(-5, 5, (40,))), [12, 12]
    options = {"edge_label_index": (link_type, links) if link_type else links, "batch_size": 4}
    if negatives:  # Only one node can be drawn, so both draw alike.
        options["neg_sampling"] = NegativeSampling(*negatives, *(torch.eye(size)[-1] for size in sizes))
    if not negatives or negatives[0] == "binary":
        options["edge_label"] = torch.arange(14).view(7, 2)
    time_attr = "time" if is_temporal else None
    options["edge_label_time"] = torch.randint(-5, 6, (7,)) if is_temporal else None
    theirs = PygLinkLoader(data, NeighborSampler(data, [-1], time_attr=time_attr), **options)
    assert_same_batches(list(LinkNeighborLoader(data, [-1], time_attr=time_attr, **options)), list(theirs))


@pytest.mark.parametrize("weights", [None, torch.tensor([2.0, 0.0, 1.0, 5.0, 3.0, 1.0])])
@pytest.mark.parametrize("limit", [None, 3])
def test_negatives_follow_their_weights_and_are_never_from_the_future(device, weights, limit):
    data = Data(edge_index=torch.tensor([[0], [1]]), time=torch.tensor([3, 1, 0, 9, 2, 4]), num_nodes=6).to(device)
    options = {} if limit is None else {"time_attr": "time", "edge_label_time": torch.tensor([limit])}
    wanted = {"mode": "triplet", "amount": 5000, "dst_weight": weights}
    (batch,) = LinkNeighborLoader(data, [], neg_sampling=wanted, **options)
    chances = (torch.ones(6) if weights is None else weights).double() * (data.time.cpu() <= (limit or math.inf))
    counts = Counter(batch.n_id[batch.dst_neg_index].flatten().tolist())
    assert sorted(counts) == chances.nonzero().flatten().tolist()
    assert (
        chisquare([counts[each] for each in sorted(counts)], 5000 * chances[chances > 0] / chances.sum()).pvalue > 1e-3
    )


def test_negatives_follow_weights_that_are_rewritten():
    weights = torch.eye(5)[0]
    wanted = NegativeSampling("triplet", dst_weight=weights)
    loader = LinkNeighborLoader(Data(edge_index=torch.randint(5, (2, 5)), num_nodes=5), [], neg_sampling=wanted)
    for number, batch in enumerate(loader):
        assert batch.n_id[batch.dst_neg_index].tolist() == [number]
        weights.copy_(weights.roll(1))
    weights.data[:] = torch.eye(5)[3]
    assert {int(batch.n_id[batch.dst_neg_index]) for batch in loader} == {3}


@pytest.mark.parametrize("named", [["user", "buys", "item"], ("buys",), ("user", "item")])
def test_an_edge_type_may_be_named_in_any_of_pygs_ways(named):
    data = HeteroData({"user": {"num_nodes": 3}, "item": {"num_nodes": 3}})
    data[LINK_TYPES[0]].edge_index = links = torch.tensor([[0, 2], [1, 1]])
    for given in (named, (named, None), (named, links)):
        assert LinkNeighborLoader(data, [1], given)([1])["user"].n_id[0] == 2


def test_lightning_can_give_each_rank_its_share():
    utilities = pytest.importorskip("lightning.pytorch.utilities.data")
    data, times = Data(torch.randn(9, 2), torch.randint(9, (2, 4)), time=torch.arange(9)), torch.arange(4) + 3
    options = {"edge_label": torch.arange(4), "edge_label_time": times, "time_attr": "time", "neg_sampling_ratio": 1}
    loader = LinkNeighborLoader(data, [2], batch_size=8, shuffle=True, **options)
    (batch,) = utilities._update_dataloader(loader, torch.utils.data.DistributedSampler(loader.dataset, 2, 1, False))
    assert batch.edge_label.tolist() == [2, 4, 0, 0] and batch.edge_label_time.tolist() == [4, 6, 4, 6]


def test_pygs_data_module_takes_the_sampler():
    pytest.importorskip("lightning")
    from torch_geometric.data.lightning import LightningLinkData

    data = Data(torch.randn(9, 2), torch.randint(9, (2, 60)))
    options = {"link_sampler": NeighborSampler(data, [1]), "eval_loader_kwargs": {"num_neighbors": [0]}}
    module = LightningLinkData(data, data.edge_index, input_val_edges=data.edge_index, batch_size=60, **options)
    assert [next(iter(each)).num_edges for each in (module.train_dataloader(), module.val_dataloader())] == [9, 0]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"edge_label_index": torch.tensor([[0], [9]])}, IndexError, r"edge_label_index\[1, 0\] is 9"),
        ({"edge_label_index": torch.zeros(5, 2).long()}, ValueError, "edge_label_index has shape"),
        ({"edge_label_index": ("a", "to", "a")}, ValueError, "names an edge type, but the graph has none"),
        ({"edge_label": torch.ones(3)}, ValueError, r"edge_label has shape \[3\], but there are 20 links"),
        ({"edge_label_time": torch.ones(20)}, ValueError, "'time_attr' is not set"),
        ({"time_attr": "time"}, ValueError, "'edge_label_time' is not set"),
        ({"neg_sampling": "triplet", "edge_label": torch.ones(20)}, ValueError, "'edge_label' needs to be undefined"),
        ({"neg_sampling": {"mode": "binary", "src_weight": torch.ones(3)}}, ValueError, "neg_sampling.src_weight"),
        ({"neg_sampling": {"mode": "binary", "dst_weight": torch.zeros(9)}}, ValueError, "no weight above 0"),
        ({"data": typed_graph(5)}, ValueError, "must be an edge type"),
        ({"data": typed_graph(5), "edge_label_index": LINK_TYPES[0]}, ValueError, "the graph's edge types are"),
    ],
)
def test_a_bad_argument_is_named(arguments, error, message):
    data = Data(torch.randn(9, 2), torch.randint(9, (2, 20)), time=torch.arange(9))
    with pytest.raises(error, match=message):
        LinkNeighborLoader(**{"data": data, "num_neighbors": [2]} | arguments)
