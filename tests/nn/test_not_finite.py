"""NaN and infinities reach no further than in PyG, although gcnrt takes a layer's steps in another order."""

import copy

import pytest
import torch
import torch_geometric.nn as pyg
from nn.layer_cases import (
    APPNP,
    EDGEWISE,
    GAT,
    GATV2,
    GCN,
    GCN2,
    GRAPH,
    LAYERS,
    NODES,
    SAGE,
    SG,
    TAG,
    WIDENING,
    WIDTH,
    Case,
    column,
    each,
    edge_list,
    random_inputs,
    results,
    sparse_tensor,
    unit_gcn,
)
from reference import KERNELS, skip_if_impossible
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves
from torch_geometric.data import Data

import gcnrt
from gcnrt._native import C
from gcnrt.loader import NeighborLoader

NAN, INF = float("nan"), float("inf")
WITHOUT_LOOPS = [case.using(add_self_loops=False) for case in (GCN, WIDENING[0], SG, APPNP, GAT, GATV2)]
SPOILERS = pytest.mark.parametrize("spoiler", [NAN, INF])


def assert_no_worse(got, wanted, **tolerances):
    """Equal wherever PyG's value is finite, and some is."""
    pairs = [pair for pair in zip(tree_leaves(got), tree_leaves(wanted), strict=True) if pair[1] is not None]
    assert any(theirs.isfinite().any() for _, theirs in pairs)
    for ours, theirs in pairs:
        assert_close(ours[theirs.isfinite()], theirs[theirs.isfinite()], **tolerances)


def with_unused_nodes(device, spoiler, dtype=torch.float64):
    """The last node has no edge, the one before it only receives, and a third sends to that one alone."""
    x, edges, weight = random_inputs(device, dtype)
    kept = (edges[0] < NODES - 3) & (edges[1] != NODES - 3)
    edges = torch.cat([edges[:, kept], edge_list([(NODES - 3, NODES - 2)], device)], 1)
    x[-1, 0] = x[-2, 1] = x[-3, 2] = spoiler
    return x, edges, torch.cat([weight[kept], weight[:1]])


def bipartite(device, spoiler, dtype=torch.float64, width=WIDTH):
    sources, targets = (torch.randn(count, width, dtype=dtype, device=device) for count in (20, 5))
    sources[19] = spoiler
    return sources, targets, torch.stack([torch.randint(19, (40,)), torch.randint(5, (40,))]).to(device)


@SPOILERS
@each(LAYERS + EDGEWISE + WIDENING + WITHOUT_LOOPS)
def test_features_of_unused_nodes(device, case, spoiler):
    x, edges, weight = with_unused_nodes(device, spoiler)
    x.requires_grad_()
    for given in (None, weight, weight.clone().requires_grad_())[: 3 if case.takes_weights else 1]:
        run = lambda layer: case.call(layer, x, edges, given)  # noqa: B023, E731
        assert_no_worse(*(results(layer, run, x, given) for layer in case.pair(device)))


@each(LAYERS + EDGEWISE + WIDENING + WITHOUT_LOOPS)
@pytest.mark.parametrize("mode", ["plain", "twice", "autocast"])
def test_the_gradient_of_a_target_without_edges(device, case, mode):
    x, edges, _ = random_inputs(device, torch.float32 if mode == "autocast" else torch.float64)

    def gradients(layer):
        with torch.autocast(device, torch.bfloat16, enabled=mode == "autocast"):
            y = case.call(layer, x.requires_grad_(), edges)
        upstream = torch.ones_like(y).index_fill(0, torch.tensor(NODES - 1, device=device), NAN)
        found = torch.autograd.grad(y, [x, *layer.parameters()], upstream, None, mode == "twice", allow_unused=True)
        return [each.isfinite() if mode == "autocast" else each for each in found if each is not None]

    ours, theirs = map(gradients, case.pair(device, x.dtype))
    if mode == "autocast":
        assert all((mine >= wanted).all() for mine, wanted in zip(ours, theirs, strict=True))
    else:
        assert_no_worse(ours, theirs)


def by_backward(layer, call, **options):
    return torch.autograd.grad(call(layer).square().sum(), [*layer.parameters()], **options)


def by_transform(layer, call):
    def loss(parameters):
        return call(lambda *args: torch.func.functional_call(layer, parameters, args)).square().sum()

    return tuple(torch.func.grad(loss)(dict(layer.named_parameters())).values())


def by_compiler(layer, call):
    torch.compiler.reset()
    return by_backward(torch.compile(layer, backend="aot_eager", fullgraph=True), call)


MODES = {
    "plain": by_backward,
    "twice": lambda layer, call: by_backward(layer, call, create_graph=True),
    "func": by_transform,
    "compiled": by_compiler,
}


@SPOILERS
@pytest.mark.parametrize("mode", MODES)
@each([SAGE, GRAPH])
def test_an_unused_source_leaves_every_gradient_finite(device, case, mode, spoiler):
    (sources, targets, edges), (ours, theirs) = bipartite(device, spoiler), case.pair(device)
    call = lambda layer: layer((sources, targets), edges)  # noqa: E731
    assert_close(MODES[mode](ours, call), by_backward(theirs, call))


@each([SG.using(add_self_loops=False), TAG])
def test_a_node_that_no_long_walk_starts_from_under_a_transform(device, case):
    (x, edges, _), (ours, theirs) = with_unused_nodes(device, NAN), case.pair(device)
    call = lambda layer: layer(x, edges)[: NODES - 3]  # noqa: E731
    assert_no_worse(by_transform(ours, call), by_backward(theirs, call))


@pytest.mark.parametrize("how", ["int8", "fp8", "bf16", "autocast", "float16", "bfloat16", "batched", "strided"])
def test_an_unused_source_in_other_types_and_shapes(device, how):
    dtype = getattr(torch, how) if how.endswith("float16") else torch.float32
    (sources, targets, edges), layer = bipartite(device, NAN, dtype, 32), gcnrt.nn.SAGEConv(32, 16).to(device, dtype)
    shaped = {"batched": lambda x: x.expand(2, -1, -1), "strided": lambda x: x.t().contiguous().t()}.get(
        how, torch.clone
    )

    def gradients(sources):
        with (
            gcnrt.options(precision=how if how in ("int8", "fp8", "bf16") else "auto"),
            torch.autocast(device, torch.bfloat16, enabled=how == "autocast"),
        ):
            y = layer((shaped(sources), shaped(targets)), edges)
        return torch.autograd.grad(y.float().mean(), [*layer.parameters()])

    assert_close(gradients(sources), gradients(sources.nan_to_num(0)))


def test_a_nan_in_a_used_source_still_shows_in_the_gradient(device):
    sources, targets, edges = bipartite(device, NAN)
    sources[edges[0, 0], 3] = NAN
    run = lambda layer: layer((sources, targets), edges)  # noqa: E731
    assert_close(*(results(layer, run) for layer in SAGE.pair(device)), equal_nan=True)


def test_nothing_is_masked_in_a_graph_whose_nodes_are_all_used(device):
    cycle, path = (gcnrt.Graph(edge_list(pairs, device), 2)._native() for pairs in ([(0, 1), (1, 0)], [(0, 1)]))
    assert C.unused_rows(cycle, True) is None and C.unused_rows(cycle, False) is None
    assert C.unused_rows(path, True).tolist() == [[False], [True]] == C.unused_rows(path, False).flip(0).tolist()


@pytest.mark.filterwarnings("ignore:There exist node types")
@pytest.mark.parametrize("mode", ["plain", "twice"])
def test_unused_sources_of_relations_that_run_together(device, mode):
    """The last user is a source in one relation alone, and the last item in none."""
    kinds = [("user", "buys", "shop"), ("user", "likes", "shop"), ("item", "in", "shop")]
    theirs = pyg.HeteroConv({kind: pyg.SAGEConv(WIDTH, 4) for kind in kinds}).to(device, torch.float64)
    ours, (users, shops, edges) = gcnrt.accelerate(copy.deepcopy(theirs)), bipartite(device, NAN)
    inputs = (
        {"user": users, "item": users * 2, "shop": shops},
        dict(zip(kinds, [edges, torch.cat([edges, edge_list([(19, 0)], device)], 1), edges.flip(1)], strict=True)),
    )

    def gradients(layer):
        return torch.autograd.grad(layer(*inputs)["shop"].sum(), [*layer.parameters()], create_graph=mode == "twice")

    assert_close(gradients(ours), gradients(theirs), equal_nan=True)
    assert "one of 3 relations" in gcnrt.report(ours)[0].reason


@pytest.mark.parametrize("name", ["RGCNConv", "FastRGCNConv"])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("widths", [(WIDTH, 2), (WIDTH, 16)], ids=str)
def test_an_unused_source_of_a_typed_graph(device, name, mode, widths):
    sources, targets, edges = bipartite(device, NAN)
    sources, edges[0] = sources.flip(0), 19 - edges[0]  # The first node is the one that padding would stand for.
    ours, theirs = Case(name, (*widths, 3), {"num_bases": 2}).pair(device)
    call = lambda layer: layer((sources, targets), edges, edges[0] % 3)  # noqa: E731
    assert_close(MODES[mode](ours, call), by_backward(theirs, call))


@pytest.mark.parametrize("width_in", [WIDTH, 600])
def test_a_seed_that_no_sampled_edge_starts_from(device, width_in):
    edges = torch.stack([torch.randint(4, 8, (200,)), torch.randint(4, (200,))])
    x = torch.randn(8, width_in, dtype=torch.float64).index_fill(0, torch.tensor(0), NAN)
    batch = next(iter(NeighborLoader(Data(x, edges).to(device), [30], batch_size=4)))
    run = lambda layer: layer(batch.x, batch.edge_index)  # noqa: E731
    assert_close(*(results(layer, run) for layer in Case("SAGEConv", (width_in, 2)).pair(device)), equal_nan=True)


def repeated_loops(device):
    """The repeated loops have one weight, since on a GPU PyG keeps any of them."""
    edges = edge_list([(0, 0), (0, 1), (0, 0), (1, 2), (0, 0), (2, 2), (3, 1)], device)
    return column([INF, 1, 2, 3], device), edges, torch.tensor([2.0, 1, 2, 3, 2, 4, 5], device=device)


@pytest.mark.parametrize("weights", ["none", "constant", "learned"])
@each([Case("GCNConv", (1, 1)), Case("GCNConv", (1, 2)), Case("SGConv", (1, 1, 2)), APPNP, Case("GCN2Conv", (1, 0.2))])
def test_an_infinity_on_repeated_loops_stays_an_infinity(device, case, weights):
    x, edges, weight = repeated_loops(device)
    weight = None if weights == "none" else weight.requires_grad_(weights == "learned")
    run = lambda layer: case.call(layer, x, edges, weight)  # noqa: E731
    ours, theirs = (results(layer, run, x, weight) for layer in case.pair(device, torch.float32))
    assert_close(ours[0], theirs[0], equal_nan=case.name == GCN2.name)
    assert_no_worse(ours, theirs)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize("weighted", [False, True])
def test_every_kernel_keeps_the_infinity_in_both_directions(device, kernel, dtype, weighted):
    skip_if_impossible(kernel, device, dtype)
    x, edges, weight = repeated_loops(device)
    first = int(kernel == "cusparse")  # It spreads node 0's infinity to every row, and so is never picked.
    x, edges = x.roll(first, 0), (edges + first) % 4
    x, graph = x.to(dtype).repeat(1, 16), gcnrt.Graph(edges, 4, weight if weighted else None).gcn_norm()
    y = gcnrt.aggregate(graph, x, kernel=kernel)
    (of_x,) = torch.autograd.grad(y, x, x.detach())
    assert y[first].isposinf().all() and of_x[first].isposinf().all() and not (y.isnan() | of_x.isnan()).any()


@pytest.mark.gpu
def test_autotuning_never_times_cusparse():
    graph = gcnrt.Graph(torch.randint(500, (2, 20_000), device="cuda"), 500).optimize(64)
    assert "cusparse" not in [each.kernel for each in gcnrt.explain_kernel(graph, 64).candidates]


def test_a_negative_loop_and_a_replaced_one_keep_their_signs(device):
    x, edges = column([INF, 1], device), edge_list([(0, 0), (0, 0), (1, 0)], device)
    assert unit_gcn(device)(x, edges, torch.tensor([3.0, -1, 5], device=device))[0] == -INF
    assert unit_gcn(device)(x, sparse_tensor(edges, sizes=(2, 2)))[0] == INF


@each([GAT.using(edge_dim=3), GAT.using(edge_dim=3, fill_value="max"), GATV2.using(edge_dim=3, fill_value=1.0)])
@SPOILERS
def test_the_features_of_a_replaced_loop_reach_nothing(device, case, spoiler):
    x, edges, _ = random_inputs(device)
    features = torch.randn(edges.shape[1], 3, dtype=x.dtype, device=device)
    features = features.masked_fill((edges[0] == edges[1]).unsqueeze(1), spoiler).requires_grad_()
    assert_close(*(results(layer, lambda layer: layer(x, edges, features), features) for layer in case.pair(device)))


@pytest.mark.gpu
def test_both_hold_in_a_recorded_cuda_graph():
    (sources, targets, edges), (ours, theirs) = bipartite("cuda", NAN), SAGE.pair("cuda")
    (x, loops, weight), gcn = repeated_loops("cuda"), unit_gcn("cuda")

    def step(sage):
        with torch.no_grad():
            infinite = gcn(x, loops), gcn(x, loops, weight)
        plain = by_backward(sage, lambda layer: layer((sources, targets), edges))
        return plain, by_backward(sage, lambda layer: layer((sources[None], targets[None]), edges)), infinite

    recording, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step(ours)
    with torch.cuda.graph(recording, stream=stream):
        replayed = step(ours)
    recording.replay()
    assert_close(replayed, step(theirs))
    assert replayed[2][0][0] == INF
