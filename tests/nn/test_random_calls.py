"""Every layer and model, on random graphs, options, types and strides, against PyG's in float64."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import pytest
import torch
import torch_geometric.nn as pyg
from hypothesis import given
from hypothesis import strategies as st
from reference import DTYPES, assert_within_over_draws, edges, gcn_matrix, laid_out, random_edges
from sparse_reference import keep_largest
from torch_geometric import EdgeIndex

import gcnrt

# A layer is a few rounded steps, in another order than PyG's, so the two errors are alike and no more.
TIMES_PYGS_ERROR, ROUNDINGS = 4, 16

FLAG, WIDTH = st.booleans(), st.sampled_from([6, 1, 4, 17, 40])
LAYOUT = st.sampled_from(["contiguous", "unaligned", "padded", "transposed"])  # Equal rows would tie.
FLOWS = st.sampled_from(["source_to_target", "target_to_source"])
SUMS, REDUCTIONS = st.sampled_from(["sum", "mean"]), st.sampled_from(["sum", "mean", "max", "min"])
HEADS, STEPS, EDGE_DIM = st.integers(1, 3), st.integers(0, 3), st.sampled_from([None, 1, 3])
GAT = {"heads": HEADS, "concat": FLAG, "add_self_loops": FLAG, "edge_dim": EDGE_DIM, "bias": FLAG, "residual": FLAG}
GAT |= {"fill_value": st.sampled_from(["mean", "sum", 0.5]), "negative_slope": st.sampled_from([0.2, 0.0, 1.5])}
OPTIONS = {
    "GCNConv": {"improved": FLAG, "normalize": FLAG, "add_self_loops": st.just(False), "bias": FLAG, "cached": FLAG},
    "SAGEConv": {"normalize": FLAG, "root_weight": FLAG, "project": FLAG, "bias": FLAG},
    "GraphConv": {"bias": FLAG},
    "GINConv": {"eps": st.just(0.3), "train_eps": FLAG},
    "GINEConv": {"eps": st.just(0.3), "train_eps": FLAG, "edge_dim": EDGE_DIM},
    "LGConv": {"normalize": FLAG},
    "APPNP": {"add_self_loops": FLAG, "normalize": FLAG, "cached": FLAG},
    "SGConv": {"K": STEPS, "add_self_loops": FLAG, "bias": FLAG, "cached": FLAG},
    "TAGConv": {"K": STEPS, "normalize": FLAG, "bias": FLAG},
    "GCN2Conv": {"shared_weights": FLAG, "add_self_loops": FLAG, "normalize": FLAG},
    "GATConv": GAT,
    "GATv2Conv": GAT | {"share_weights": FLAG},
    "TransformerConv": {"heads": HEADS, "concat": FLAG, "beta": FLAG, "edge_dim": EDGE_DIM, "root_weight": FLAG},
}
ATTENDING = ("GATConv", "GATv2Conv", "TransformerConv")
BIPARTITE = ("SAGEConv", "GraphConv", "GINConv", "GINEConv", *ATTENDING)
WEIGHTED = ("GCNConv", "GraphConv", "LGConv", "APPNP", "SGConv", "TAGConv", "GCN2Conv")


@dataclass
class Problem:
    """`call(layer, *tensors)` gives a tensor. At a kink, rounding decides which side's gradient is taken."""

    make: Callable
    call: Callable
    tensors: list
    has_kinks: bool = False


def options_of(draw, strategies):
    return draw(st.fixed_dictionaries({}, optional=strategies), "options")


def is_ours(layer):
    return type(layer).__module__.startswith("gcnrt")


def edges_for(layer, given, form, device):
    """PyG gets plain int64: with int32, torch 2.11's gather gives it wrong gradients on the CPU."""
    if not is_ours(layer):
        return given.index.long()
    index = given.index.to(device)
    if form == "Graph":
        return given.graph(device)
    if form == "EdgeIndex":
        return EdgeIndex(index, sparse_size=(given.sources, given.targets))
    return index.t().contiguous().t() if form == "strided" else index


FORM = st.sampled_from(["tensor", "strided", "EdgeIndex", "Graph"])


def outcome(problem, layer, device, dtype, layout="contiguous"):
    """The result, and all gradients end to end."""
    layer = copy.deepcopy(layer).to(device, dtype)
    leaves = [each.to(device, dtype, copy=True).requires_grad_() for each in problem.tensors]
    y = problem.call(layer, *(laid_out(each, layout) if each.dim() == 2 else each for each in leaves))
    assert not is_ours(layer) or not any(row.falls_back for row in gcnrt.report(layer))
    upstream = torch.randint(-4, 5, y.shape, generator=torch.Generator().manual_seed(1)).div(4).to(y)
    gradients = torch.autograd.grad(y, [*leaves, *layer.parameters()], upstream, materialize_grads=True)
    return y.detach().cpu(), torch.cat([each.flatten() for each in gradients]).cpu()


def redrawn(tensor):
    """Features are normal, and edge weights positive."""
    return torch.randn_like(tensor) if tensor.dim() == 2 else torch.rand_like(tensor) + 0.25


def outcomes(problem, device, dtype, layout):
    """Lists (ours, PyG's, exact) for the result and for the gradients, with new parameters on each call."""
    ours, theirs = problem.make(gcnrt.nn), problem.make(pyg)
    for parameter in theirs.parameters():  # Biases, gates and priors start at zero or one.
        parameter.data.add_(0.1 * torch.randn_like(parameter))
    ours.load_state_dict(theirs.to(dtype).state_dict())
    problem = replace(problem, tensors=[each.to(dtype) for each in problem.tensors])
    exact = outcome(problem, theirs, "cpu", torch.float64)
    pygs = exact if dtype == torch.float64 else outcome(problem, theirs, "cpu", dtype)
    return list(zip(outcome(problem, ours, device, dtype, layout), pygs, exact, strict=True))


def error_and_bounds(mine, pygs, right, dtype):
    assert (mine.shape, mine.dtype) == (pygs.shape, pygs.dtype)
    error, their_error = (float((each - right).norm()) for each in (mine, pygs))
    if not math.isfinite(their_error):  # Sums of sums over a hub outgrow float16.
        return 0, 0, 0
    return error, TIMES_PYGS_ERROR * their_error, ROUNDINGS * torch.finfo(dtype).eps * float(right.norm())


def assert_as_accurate_as_pyg(problem, draw, device):
    dtype, layout = draw(st.sampled_from([torch.float64, *DTYPES]), "dtype"), draw(LAYOUT, "layout")
    if dtype == torch.float64:
        for mine, _, right in outcomes(problem, device, dtype, layout):
            assert mine.shape == right.shape and (mine - right).norm() <= 1e-9 * (1 + right.norm())
        return

    def errors():
        compared = outcomes(problem, device, dtype, layout)[: 1 if problem.has_kinks else 2]
        problem.tensors = [redrawn(each) for each in problem.tensors]
        return [error_and_bounds(*three, dtype) for three in compared]

    assert_within_over_draws(errors)


def first_arguments(name, widths, width_out):
    if name.startswith("GIN"):
        return (torch.nn.Linear(widths, width_out),)
    return {"LGConv": (), "APPNP": (2, 0.2), "GCN2Conv": (widths, 0.2, 0.5, 2)}.get(name, (widths, width_out))


@pytest.mark.parametrize("name", OPTIONS)
@given(st.data())
def test_a_layer(device, name, data):
    draw = data.draw
    is_pair = name in BIPARTITE and draw(FLAG, "a pair")
    given, form, width, width_out = draw(edges(square=not is_pair)), draw(FORM), draw(WIDTH), draw(WIDTH)
    options = options_of(
        draw, OPTIONS[name] | {"aggr": SUMS if name in ATTENDING else REDUCTIONS} | ({} if is_pair else {"flow": FLOWS})
    )
    if name in ATTENDING[:2] and options.get("edge_dim") and given.sources != given.targets:
        options["add_self_loops"] = False  # PyG cannot fill the loops' features.
    if name == "GCN2Conv" and options.get("aggr") in ("max", "min"):
        options["aggr"] = "mean"  # PyG overwrites the extremes that their gradient needs.
    nodes = [given.sources, given.targets][: 1 + (is_pair or name == "GCN2Conv")]
    tensors = [torch.randn(count, width) for count in nodes]
    if name in WEIGHTED and draw(FLAG, "weighted"):
        tensors.append(torch.rand(given.count) + 0.25)
    elif options.get("edge_dim") or name == "GINEConv":
        tensors.append(torch.randn(given.count, options.get("edge_dim") or width))

    def call(layer, *tensors):
        features, of_edges = tensors[: len(nodes)], tensors[len(nodes) :]
        return layer(*([features] if is_pair else features), edges_for(layer, given, form, device), *of_edges)

    def make(library):
        return getattr(library, name)(*first_arguments(name, width, width_out), **options)

    is_rectified = name in ("GATConv", "GATv2Conv", "GINEConv") or options.get("project") or options.get("normalize")
    has_kinks = is_rectified or options.get("aggr") in ("max", "min")
    assert_as_accurate_as_pyg(Problem(make, call, tensors, has_kinks), draw, device)


@pytest.mark.parametrize("name", ["RGCNConv", "FastRGCNConv"])
@given(st.data())
def test_a_relational_layer(device, name, data):
    draw = data.draw
    features = draw(st.sampled_from(["one", "pair", "none", "ids"]), "features")
    given, form, relations = draw(edges(square=features != "pair")), draw(FORM), draw(st.sampled_from([5, 1, 30]))
    shapes = [{}, {"num_bases": 3}, *([{"num_blocks": 2}] if features in ("one", "pair") else [])]
    options = options_of(draw, {"aggr": REDUCTIONS if name == "RGCNConv" else SUMS, "root_weight": FLAG, "bias": FLAG})
    options |= draw(st.sampled_from(shapes))
    width, width_out = (draw(st.sampled_from([6, 2, 18])) for _ in range(2))
    types, ids = torch.randint(relations, (given.count,)), torch.randint(given.sources, (given.sources,))
    tensors = [torch.randn(n, width) for n in (given.sources, given.targets)][: {"one": 1, "pair": 2}.get(features, 0)]

    def call(layer, *tensors):
        place = layer.weight.device
        x = tensors if features == "pair" else tensors[0] if tensors else ids.to(place) if features == "ids" else None
        return layer(x, edges_for(layer, given, form, device), types.to(place))

    def make(library):
        return getattr(library, name)(width if tensors else given.sources, width_out, relations, **options)

    assert_as_accurate_as_pyg(Problem(make, call, tensors, options.get("aggr") in ("max", "min")), draw, device)


@st.composite
def typed_graphs(draw):
    """(nodes by type, edges by relation)"""
    counts = dict(zip("abc", draw(st.lists(st.sampled_from([20, 1, 5, 90]), min_size=1, max_size=3)), strict=False))
    ends = draw(st.lists(st.tuples(*[st.sampled_from(list(counts))] * 2), min_size=1, max_size=5))
    sizes, shapes = st.sampled_from([60, 1, 900]), st.sampled_from(["uniform", "hubs", "gaps"])
    return counts, {
        (source, f"r{at}", target): random_edges(counts[source], counts[target], draw(sizes), draw(shapes), seed=at)
        for at, (source, target) in enumerate(ends)
    }


@pytest.mark.filterwarnings("ignore:There exist node types")
@pytest.mark.parametrize("name", ["HGTConv", "HeteroConv"])
@given(st.data())
def test_a_heterogeneous_layer(device, name, data):
    draw = data.draw
    (counts, relations), form, heads = draw(typed_graphs()), draw(FORM), draw(HEADS)
    widths = {kind: draw(st.sampled_from([6, 6, 1, 17])) for kind in counts}
    combine = draw(st.sampled_from(["sum", "mean", "cat", None]))
    options = {relation: {"aggr": draw(SUMS), "bias": draw(FLAG)} for relation in relations}

    def call(layer, *tensors):
        given = {relation: edges_for(layer, each, form, device) for relation, each in relations.items()}
        results = layer(dict(zip(counts, tensors, strict=True)), given)
        return torch.cat([results[kind].flatten() for kind in sorted(results)])

    def make(library):
        if name == "HGTConv":
            return library.HGTConv(widths, 6, (list(counts), list(relations)), heads)
        convs = {each: library.SAGEConv((widths[each[0]], widths[each[2]]), 5, **options[each]) for each in relations}
        return library.HeteroConv(convs, combine)

    tensors = [torch.randn(counts[kind], widths[kind]) for kind in counts]
    assert_as_accurate_as_pyg(Problem(make, call, tensors), draw, device)


@pytest.mark.parametrize("name", ["GCN", "GraphSAGE", "GIN", "GAT", "LightGCN"])
@given(st.data())
def test_a_model(device, name, data):
    draw = data.draw
    given, form, width, depth = draw(edges(square=True)), draw(FORM), draw(WIDTH), draw(st.integers(1, 3))
    of_gat = {"v2": FLAG, "heads": st.just(2)} if name == "GAT" else {}
    options = options_of(draw, {"jk": st.just("cat"), "out_channels": WIDTH} | of_gat)
    is_weighted = name in ("GCN", "LightGCN") and draw(FLAG, "weighted")
    pairs = torch.randint(given.targets, (2, 50))

    def call(layer, *tensors):
        index, weight = edges_for(layer, given, form, device), tensors[-1] if is_weighted else None
        if name == "LightGCN":
            return layer(index, pairs.to(layer.alpha.device), weight)
        return layer(tensors[0], index, weight)

    def make(library):
        if name == "LightGCN":
            return library.LightGCN(given.targets, width, depth)
        return getattr(library, name)(width, 8, depth, act="tanh", **options)

    tensors = [torch.randn(given.targets, width), *[torch.rand(given.count) + 0.25] * is_weighted]
    assert_as_accurate_as_pyg(Problem(make, call, tensors, name in ("GAT", "GIN")), draw, device)


@pytest.mark.parametrize("name", ["MaxKGCNConv", "MaxKSAGEConv", "MaxKGINConv"])
@given(st.data())
def test_a_maxk_layer_follows_its_formula(device, name, data):
    """In float64 alone, because rounding decides which features are kept."""
    draw = data.draw
    given, form, width, width_out = draw(edges(square=True)), draw(FORM), draw(WIDTH), draw(WIDTH)
    own = {"MaxKGCNConv": {"add_self_loops": FLAG}, "MaxKSAGEConv": {"aggr": SUMS, "root_weight": FLAG}}
    options = options_of(draw, own.get(name, {"eps": st.just(0.5), "train_eps": FLAG}))
    layer = getattr(gcnrt.nn, name)(width, width_out, draw(st.integers(1, width_out)), **options)
    torch.nn.init.normal_(layer.bias)

    def formula(layer, x):
        h, matrix = keep_largest(layer.lin(x), layer.k), given.dense()
        if name == "MaxKGCNConv":
            return gcn_matrix(given, loops=layer.add_self_loops) @ h + layer.bias
        if name == "MaxKGINConv":
            return matrix @ h + (1 + layer.eps) * h + layer.bias
        y = matrix @ h / (matrix.sum(1, keepdim=True).clamp(min=1) if layer.aggr == "mean" else 1)
        return y + layer.bias + (0 if layer.lin_root is None else layer.lin_root(x))

    tensors = [torch.randn(given.targets, width)]
    problem = Problem(None, lambda layer, x: layer(x, edges_for(layer, given, form, device)), tensors)
    torch.testing.assert_close(
        outcome(problem, layer, device, torch.float64, draw(LAYOUT)),
        outcome(Problem(None, formula, tensors), layer, "cpu", torch.float64),
    )
