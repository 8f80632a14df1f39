import copy
import pickle

import pytest
import torch
import torch_geometric.nn
from nn.layer_cases import Case, assert_same, assert_values, column, each, edge_list, results, with_unit_weights
from torch_geometric import EdgeIndex

import gcnrt
from gcnrt.nn.conv.rgcn_conv import FastRGCNConv, RGCNConv

NODES, RELATIONS = 12, 4
PLAIN, FAST = Case("RGCNConv", (6, 4, RELATIONS)), Case("FastRGCNConv", (6, 4, RELATIONS))
SHAPES = [{}, {"num_bases": 3}, {"num_blocks": 2}]
WITH_FEATURES = [
    *(PLAIN.using(**shape, aggr=aggr) for shape in SHAPES for aggr in ("mean", "add", "max")),
    *(FAST.using(**shape) for shape in SHAPES),
    Case("RGCNConv", (6, 40, RELATIONS)),
    PLAIN.using(aggr="min", root_weight=False, bias=False),
    PLAIN.using(flow="target_to_source"),
    FAST.using(aggr="add", flow="target_to_source"),
]
FEATURELESS = [
    Case(name, (NODES, 4, RELATIONS), {"aggr": aggr, "num_bases": bases})
    for name, aggr in (("RGCNConv", "mean"), ("RGCNConv", "add"), ("RGCNConv", "max"), ("FastRGCNConv", "mean"))
    for bases in (None, 3)
]


def inputs(device, sources=NODES, targets=NODES, count=60, dtype=torch.float64):
    """(x, edge_index, edge_type). Relation 2 has no edge, and nor has the last node."""
    edge_index = torch.stack([torch.randint(sources - 1, (count,)), torch.randint(targets - 1, (count,))])
    edge_type = torch.tensor([0, 1, 3])[torch.randint(3, (count,))]
    return torch.randn(sources, 6).to(device, dtype).requires_grad_(), edge_index.to(device), edge_type.to(device)


def unit_layer(device, **options):
    return with_unit_weights(RGCNConv(1, 1, 2, **options), device)


@each(WITH_FEATURES)
def test_matches_pyg(case, device):
    x, *edges = inputs(device)
    assert_same(*case.pair(device), lambda layer: layer(x, *edges), x)


@each(FEATURELESS)
@pytest.mark.parametrize("given", ["none", "ids", "fewer ids", "pair"])
def test_matches_pyg_without_features(case, given, device):
    sources, targets = {"fewer ids": (7, 7), "pair": (NODES, 5)}.get(given, (NODES, NODES))
    _, *edges = inputs(device, sources, targets)
    ids = torch.randint(NODES, (targets,), device=device)
    x = {"none": None, "pair": (None, ids)}.get(given, ids)
    assert_same(*case.pair(device), lambda layer: layer(x, *edges))


@each([Case(name, ((6, 3), 4, RELATIONS), shape) for name in ("RGCNConv", "FastRGCNConv") for shape in SHAPES])
def test_matches_pyg_between_two_sets_of_nodes(case, device):
    (x, *edges), root = inputs(device, targets=5), torch.randn(5, 3, device=device).double().requires_grad_()
    assert_same(*case.pair(device), lambda layer: layer((x, root), *edges), x, root)


def test_matches_pyg_where_torch_multiplies_by_the_root_and_the_bases(device):
    nodes, width = (200, 64) if device == "cpu" else (600, 520)
    x, edges = torch.randn(nodes, width, device=device).double().requires_grad_(), inputs(device, nodes, nodes)[1:]
    case = Case("RGCNConv", (width, width, RELATIONS), {"num_bases": 3})
    assert_same(*case.pair(device), lambda layer: layer(x, *edges), x)


def test_takes_the_mean_of_each_relation_and_then_their_sum(device):
    edges, types = edge_list([(0, 2), (1, 2), (1, 2)], device), torch.tensor([0, 0, 1], device=device)
    assert_values(unit_layer(device, root_weight=False)(column(device=device), edges, types), [0, 0, 15.5])


@pytest.mark.parametrize("form", ["sorted", "int32", "EdgeIndex", "strided", "Graph", "typed Graph", "no edges"])
@each([PLAIN, PLAIN.using(flow="target_to_source")])
def test_every_form_of_edges(case, form, device):
    x, edge_index, edge_type = inputs(device, count=0 if form == "no edges" else 60)
    order = edge_type.argsort()
    given = {
        "sorted": lambda: (edge_index[:, order], edge_type[order]),
        "int32": lambda: (edge_index.int(), edge_type.int()),
        "EdgeIndex": lambda: (EdgeIndex(edge_index, sparse_size=(NODES, NODES)), edge_type),
        "strided": lambda: (edge_index.t().contiguous().t(), edge_type.repeat_interleave(2)[::2]),
        "Graph": lambda: (gcnrt.Graph(edge_index, NODES), edge_type),
        "typed Graph": lambda: (gcnrt.Graph(edge_index, NODES, edge_type=edge_type),),
        "no edges": lambda: (edge_index, edge_type),
    }[form]()
    ours, theirs = case.using(is_sorted=form == "sorted").pair(device)
    assert_same(ours, theirs, lambda layer: layer(x, *(given if layer is ours else (edge_index, edge_type))), x)


@each([PLAIN, FAST, FAST.using(bias=False)])
@pytest.mark.parametrize("autocast", [False, True])
def test_bfloat16_gives_pygs_result_type(case, autocast, device):
    dtype = torch.float32 if autocast else torch.bfloat16
    given = inputs(device, dtype=dtype)
    with torch.autocast(device, torch.bfloat16, enabled=autocast):
        ours, theirs = (layer(*given) for layer in case.pair(device, dtype))
    torch.testing.assert_close(ours, theirs, atol=0.08, rtol=0.02)


@pytest.mark.parametrize("changed", ["edge_index", "edge_type", "ids"])
def test_a_write_in_place_is_seen(changed, device):
    ours, theirs = FEATURELESS[0].pair(device)
    given = dict(
        zip(("ids", "edge_index", "edge_type"), (torch.arange(NODES, device=device), *inputs(device)[1:]), strict=True)
    )
    ours(*given.values())
    given[changed][..., :5] = 2
    assert_same(ours, theirs, lambda layer: layer(*given.values()))


@each([PLAIN, PLAIN.using(aggr="max"), *FEATURELESS[:2]])
@pytest.mark.parametrize("bad", [RELATIONS, -1])
def test_a_bad_relation_is_named(case, bad, device):
    x, edge_index, edge_type = inputs(device)
    edge_type[7] = bad
    with pytest.raises(IndexError, match=rf"edge_type\[7\] is {bad}, but there are 4 relations"):
        case.build(device=device)(x if case.args[0] == 6 else None, edge_index, edge_type)


def test_other_bad_input_is_named(device):
    (x, edge_index, edge_type), layer = inputs(device), PLAIN.build(device=device)
    with pytest.raises(IndexError, match="but there are 5 nodes"):
        layer(x[:5], edge_index, edge_type)
    with pytest.raises(RuntimeError, match=r"needs shape \[rows, 6\]"):
        layer(x[:, :5], edge_index, edge_type)
    with pytest.raises(ValueError, match="edge_type is None"):
        layer(x, edge_index)
    with pytest.raises(ValueError, match="60 edges"):
        layer(x, edge_index, edge_type[1:])
    with pytest.raises(IndexError, match=r"x\[11\] is 12"):
        FEATURELESS[0].build(device=device)(torch.arange(1, 13, device=device), edge_index, edge_type)
    with pytest.raises(ValueError, match="Block-diagonal"):
        PLAIN.using(num_blocks=2).build(device=device)(None, edge_index % 6, edge_type)


@pytest.mark.parametrize("cause", ["aggr", "hook"])
def test_yields_to_pyg_where_the_kernels_would_differ(cause, device):
    x, edge_index, edge_type = inputs(device)
    ours, theirs = PLAIN.using(aggr="std" if cause == "aggr" else "mean").pair(device)
    for layer in (ours, theirs) if cause == "hook" else ():
        layer.register_message_forward_hook(lambda module, given, messages: 2 * messages)
    graph = gcnrt.Graph(edge_index, NODES, edge_type=edge_type)
    assert_same(
        ours,
        theirs,
        lambda layer: layer(x, graph) if layer is ours else layer(x, edge_index, edge_type),
        x,
        falls_back=True,
    )


@each([PLAIN, FAST])
def test_accelerate_swaps_it_and_report_names_the_side(case, device):
    layer, given = case.build(torch_geometric.nn, device), inputs(device)
    expected = layer(*given)
    assert type(gcnrt.accelerate(layer, strict=True)) is (RGCNConv if case is PLAIN else FastRGCNConv)
    for twin in (layer, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        torch.testing.assert_close(twin(*given), expected)
    assert gcnrt.report(layer)[0].kernel in ("source_pairs", "target_pairs")


@each([PLAIN, FAST])
@pytest.mark.filterwarnings("ignore:.*torch.jit:DeprecationWarning")
def test_can_be_scripted(case):
    (ours, theirs), given = case.pair(), inputs("cpu")
    torch.testing.assert_close(torch.jit.script(ours)(*given), theirs(*given))


@each([PLAIN.using(num_bases=2), FEATURELESS[1]])
def test_second_derivatives_match_pyg(case, device):
    x, *edges = inputs(device)

    def penalty(layer):
        loss = layer(x if case.args[0] == 6 else None, *edges).sin().sum()
        return sum(each.square().sum() for each in torch.autograd.grad(loss, [*layer.parameters()], create_graph=True))

    assert_same(*case.pair(device), penalty, x)


def test_a_differentiable_gradient_is_as_precise_as_the_call(device):
    x, edges = torch.randn(NODES, 64, device=device).requires_grad_(), inputs(device)[1:]
    loss = RGCNConv(64, 64, RELATIONS).to(device)(x, *edges).sin().sum()
    expected = torch.autograd.grad(loss, x, retain_graph=True)
    with gcnrt.options(precision="fp8"):
        torch.testing.assert_close(torch.autograd.grad(loss, x, create_graph=True), expected)


def test_compiles_without_a_graph_break(device):
    torch.compiler.reset()
    compiled, types = (
        torch.compile(unit_layer(device), fullgraph=True, backend="aot_eager"),
        torch.arange(2, device=device),
    )
    assert_values(compiled(column(device=device), edge_list(device=device), types), [1, 11, 110])
    for bad in (4, -1):
        with pytest.raises(IndexError, match=f"is {bad}"):
            compiled(column(device=device), edge_list([(0, 1), (bad, 2)], device), types)


@each([PLAIN.using(num_bases=2), FEATURELESS[1]])
def test_one_compiled_graph_serves_graphs_of_any_size(case, device):
    torch.compiler.reset()
    (ours, theirs), has_features = case.pair(device), case.args[0] == 6
    compiled = torch.compile(ours, fullgraph=True, dynamic=True, backend="aot_eager")
    for more in range(3):
        x, *edges = inputs(device, 9 + more, 9 + more, 30 + 3 * more)
        x = x if has_features else torch.randint(NODES, (9 + more,), device=device)
        with torch.compiler.set_stance("fail_on_recompile" if more else "default"):
            found = [results(layer, lambda layer: layer(x, *edges), x) for layer in (compiled, theirs)]  # noqa: B023
        torch.testing.assert_close(*found)


@each([case for case in FEATURELESS if case.name == "RGCNConv"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_float32_sum_of_16_bit_rows_is_not_rounded_to_16_bits(case, dtype, device):
    (_, *edges), layer = inputs(device), case.pair(device)[0].to(dtype)
    found = layer(None, *edges)
    torch.testing.assert_close(found, layer.double()(None, *edges).float())
