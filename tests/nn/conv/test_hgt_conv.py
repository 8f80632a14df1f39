import pytest
import torch
import torch_geometric.nn
from nn.layer_cases import Case, adjacency, assert_same, each, results
from torch_geometric import EdgeIndex

import gcnrt
from gcnrt.nn.conv.hgt_conv import HGTConv

COUNTS = {"a": 7, "b": 5, "c": 4}  # No relation targets c.
RELATIONS = [("a", "to", "b"), ("b", "to", "a"), ("a", "to", "a"), ("c", "near", "a"), ("a", "likes", "b")]
METADATA = list(COUNTS), RELATIONS


class Hgt(Case):
    def build(self, library=gcnrt.nn, device="cpu", dtype=torch.float64):
        """The priors and the gates are drawn too."""
        layer = super().build(library, device, dtype)
        for parameter in (*layer.p_rel.values(), *layer.skip.values()):
            parameter.data.copy_(torch.randn(parameter.shape))
        return layer

    def __str__(self):
        return "-".join(map(str, (*self.args[:2], *self.options.values())))


HGT = Hgt("HGTConv", (6, 6, METADATA), {"heads": 2})
MIXED_WIDTHS = {"a": 6, "b": 3, "c": 9}


def inputs(device, widths=6, dtype=torch.float64, more=0):
    """The last node of each type has no edge."""
    widths = widths if isinstance(widths, dict) else dict.fromkeys(COUNTS, widths)
    x = {
        name: torch.randn(count + more, widths[name]).to(device, dtype).requires_grad_()
        for name, count in COUNTS.items()
    }
    edges = {
        name: torch.stack([torch.randint(COUNTS[end] - 1, (11 + index + more,)) for end in name[::2]]).to(device)
        for index, name in enumerate(RELATIONS)
    }
    return x, edges


def joined(y):
    return torch.cat([*y.values()])


@each([HGT, HGT.using(heads=1), HGT.using(heads=6), Hgt("HGTConv", (4, 15, METADATA), {"heads": 3})])
def test_matches_pyg(case, device):
    x, edges = inputs(device, case.args[0])
    assert_same(*case.pair(device), lambda layer: joined(layer(x, edges)), *x.values())


@pytest.mark.parametrize("lazy", [False, True])
def test_each_type_may_have_its_own_width(lazy, device):
    (x, edges), case = inputs(device, MIXED_WIDTHS), Hgt("HGTConv", (-1 if lazy else MIXED_WIDTHS, 6, METADATA))
    ours, theirs = (
        getattr(library, case.name)(*case.args).to(device).double() for library in (gcnrt.nn, torch_geometric.nn)
    )
    ours(x, edges)
    theirs.load_state_dict(ours.state_dict())
    assert_same(ours, theirs, lambda layer: joined(layer(x, edges)), *x.values())


@pytest.mark.parametrize("module", ["kqv_lin", "out_lin", "kqv_lin.lins.b", "out_lin.lins.a"])
def test_a_hook_on_a_linear_map_is_honoured(module, device):
    (x, edges), layers = inputs(device), HGT.pair(device)
    for layer in layers:
        layer.get_submodule(module).register_forward_hook(
            lambda _, given, y: {name: -rows for name, rows in y.items()} if isinstance(y, dict) else -y
        )
    assert_same(*layers, lambda layer: joined(layer(x, edges)), *x.values())


def test_results_may_be_written_in_place(device):
    x, edges = inputs(device)
    assert_same(*HGT.pair(device), lambda layer: torch.cat([y.relu_() for y in layer(x, edges).values()]), *x.values())


def test_types_that_no_relation_targets_are_absent(device):
    assert list(HGT.build(device=device)(*inputs(device))) == ["a", "b"]


def test_what_does_not_reach_the_loss_has_no_gradient_as_in_pyg(device):
    x, edges = inputs(device)
    del edges["b", "to", "a"]
    edges["a", "to", "a"] = edges["a", "to", "a"][:, :0]
    assert_same(*HGT.pair(device), lambda layer: layer(x, edges)["a"], *x.values())


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("width", [4, 6])
def test_each_backward_pass_reaches_only_its_own_types_parameters(width, create_graph, device):
    def gradients(layer):
        ys, parameters = layer(x, edges), [*layer.out_lin.parameters(), *layer.skip.values()]
        options = {"allow_unused": True, "retain_graph": True, "create_graph": create_graph}
        return [torch.autograd.grad(y.sin().sum(), parameters, **options) for _, y in sorted(ys.items())]

    x, edges = inputs(device, width)
    torch.testing.assert_close(*map(gradients, Hgt("HGTConv", (width, 6, METADATA)).pair(device)))


@pytest.mark.parametrize("hooked", [False, True])
def test_the_order_of_the_dictionaries_does_not_matter(hooked, device):
    (x, edges), (ours, theirs) = inputs(device), HGT.pair(device)
    if hooked:
        ours.k_rel.register_forward_hook(lambda module, given, y: None)
    backwards = [dict(reversed(each.items())) for each in (x, edges)]
    assert_same(
        ours, theirs, lambda layer: joined(layer(*(backwards if layer is ours else (x, edges)))), falls_back=hooked
    )


@pytest.mark.parametrize("form", ["int32", "EdgeIndex", "Graph", "csr", "coo", "sparse x"])
def test_every_form_of_input(form, device):
    (x, edges), (ours, theirs) = inputs(device, 4), Hgt("HGTConv", (4, 6, METADATA)).pair(device)
    edges = {name: each.unique(dim=1) for name, each in edges.items()}
    convert = {
        "int32": lambda each, counts: each.int(),
        "EdgeIndex": lambda each, counts: EdgeIndex(each.contiguous(), sparse_size=counts),
        "Graph": gcnrt.Graph,
        "csr": lambda each, counts: adjacency(each, None, counts),
        "coo": lambda each, counts: adjacency(each, None, counts, torch.sparse_coo),
        "sparse x": lambda each, counts: each,
    }[form]
    given = {name: convert(each, (COUNTS[name[0]], COUNTS[name[2]])) for name, each in edges.items()}
    features = {name: each.detach().to_sparse() for name, each in x.items()} if form == "sparse x" else x
    assert_same(ours, theirs, lambda layer: joined(layer(features, given) if layer is ours else layer(x, edges)))


@pytest.mark.parametrize("how", ["in place", "replaced"])
def test_a_change_to_one_relation_is_seen(how, device):
    (x, edges), (ours, theirs) = inputs(device), HGT.pair(device)
    ours(x, edges)
    if how == "replaced":
        edges[RELATIONS[2]] = edges[RELATIONS[2]].clone()
    edges[RELATIONS[2]][0] = 0
    assert_same(ours, theirs, lambda layer: joined(layer(x, edges)))


def test_autocast_gives_pygs_result_type(device):
    given = inputs(device, dtype=torch.float32)
    with torch.autocast(device, torch.bfloat16):
        ours, theirs = (layer(*given) for layer in HGT.pair(device, torch.float32))
    torch.testing.assert_close(ours, theirs, atol=0.03, rtol=0.02)


def test_bad_input_is_named(device):
    (x, edges), layer = inputs(device), HGT.build(device=device)
    with pytest.raises(KeyError, match="metadata has only"):
        layer(x, edges | {("b", "to", "b"): edges[RELATIONS[0]]})
    with pytest.raises(KeyError, match=r"features only for \['a', 'b'\]"):
        layer({name: x[name] for name in "ab"}, edges)
    edges[RELATIONS[0]][0, 3] = COUNTS["a"]  # Among all nodes, it would be the first of type b.
    with pytest.raises(IndexError, match=r"edge_index\[0, 3\] is 7, but there are 7 source nodes"):
        layer(x, edges)


def test_accelerate_swaps_it(device):
    layer, given = HGT.build(torch_geometric.nn, device), inputs(device)
    expected = layer(*given)
    assert type(gcnrt.accelerate(layer, strict=True)) is HGTConv
    torch.testing.assert_close(layer(*given), expected)
    assert gcnrt.report(layer)[0].kernel is not None


def test_second_derivatives_match_pyg(device):
    x, edges = inputs(device)

    def penalty(layer):
        return torch.autograd.grad(joined(layer(x, edges)).sin().sum(), x["a"], create_graph=True)[0]

    assert_same(*HGT.pair(device), penalty, *x.values())


def test_one_compiled_graph_serves_graphs_of_any_size(device):
    torch.compiler.reset()
    ours, theirs = Hgt("HGTConv", (6, 6, (["a", "b"], RELATIONS[:1])), {"heads": 2}).pair(device)
    compiled = torch.compile(ours, fullgraph=True, dynamic=True, backend="aot_eager")
    for more in (10, 20):
        x, edges = inputs(device, more=more)
        x, edges = {name: x[name] for name in "ab"}, {RELATIONS[0]: edges[RELATIONS[0]]}
        with torch.compiler.set_stance("default" if more == 10 else "fail_on_recompile"):
            found = [results(layer, lambda layer: joined(layer(x, edges))) for layer in (compiled, theirs)]  # noqa: B023
        torch.testing.assert_close(*found)
