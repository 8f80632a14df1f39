"""The typed primitives under higher derivatives, torch.func, torch.compile and export."""

import pytest
import torch
from typed_reference import assert_all_close, per_edge, per_row, skewed_types, typed_graph, with_gradients

import gcnrt
from gcnrt.ops.typed import aggregate_typed, typed_linear


@pytest.fixture(params=["linear", "source", "target"])
def case(request, device):
    """(our function, its reference, the inputs)."""
    given, types, graph = typed_graph(device, 6, 5, 14, 3)
    inputs = torch.randn(6, 4).double(), torch.randn(3, 2, 2, 3).double()
    if request.param == "linear":
        rows = skewed_types(6, 3)
        on_device = rows.to(device)
        return (
            lambda x, w, b: typed_linear(x, w, on_device, b),
            lambda x, w, b: per_row(x, w, rows, b),
            (*inputs, torch.randn(3, 6).double()),
        )
    return (
        lambda x, w: aggregate_typed(graph, x, w, None, "mean", per_relation=True, side=request.param),
        lambda x, w: per_edge(given, types, x, w, None, "mean", True),
        inputs,
    )


def test_first_and_second_derivatives_in_both_modes(case, device):
    ours, _, inputs = case
    inputs = [each.to(device).requires_grad_() for each in inputs]
    checks = {"fast_mode": True, "nondet_tol": 1e-12, "check_batched_grad": True}
    assert torch.autograd.gradcheck(ours, inputs, check_forward_ad=True, **checks)
    assert torch.autograd.gradgradcheck(ours, inputs, check_fwd_over_rev=True, **checks)


def test_gradients_for_each_member_of_a_batch(case, device):
    ours, reference, (x, *others) = case
    batch = torch.randn(3, *x.shape).double()

    def gradients(function, *inputs):
        gradient = torch.func.grad(lambda *each: function(*each).square().sum(), (0, 1))
        return torch.vmap(gradient, (0, *[None] * len(others)))(*inputs)

    on_device = [each.to(device) for each in (batch, *others)]
    assert_all_close(gradients(ours, *on_device), gradients(reference, batch, *others))


def test_compiles_whole(case, device):
    ours, reference, inputs = case
    torch.compiler.reset()
    compiled = torch.compile(ours, fullgraph=True, backend="aot_eager")
    assert_all_close(with_gradients(compiled, *inputs, device=device), with_gradients(reference, *inputs))


class Relational(torch.nn.Module):
    def forward(self, x, weight, edge_index, edge_type):
        return aggregate_typed(gcnrt.Graph(edge_index, x.shape[0], edge_type=edge_type), x, weight)


def test_an_exported_program_takes_other_edges_and_still_checks_their_types(device):
    x, weight = torch.randn(9, 3), torch.randn(5, 3, 2)
    given, types, _ = typed_graph(device, 9, 9, 30)
    inputs = [each.to(device) for each in (x, weight, given.index, types)]
    program = torch.export.export(Relational(), tuple(inputs)).run_decompositions({}).module()
    given.index, types = given.index.flip(0), types.roll(3)
    y = program(*inputs[:2], given.index.to(device), types.to(device))
    torch.testing.assert_close(y.cpu(), per_edge(given, types, x, weight))
    with pytest.raises(IndexError, match="5 relations"):
        program(*inputs[:3], inputs[3] + 4)


def test_an_exported_program_has_second_derivatives(device):
    x, weight = (torch.randn(shape).to(device, torch.float64).requires_grad_() for shape in ((9, 3), (5, 3, 2)))
    given, types, _ = typed_graph(device, 9, 9, 30)
    edges = given.index.to(device), types.to(device)
    program = torch.export.export(Relational(), (x, weight, *edges)).module()
    assert torch.autograd.gradgradcheck(lambda *each: program(*each, *edges), (x, weight), fast_mode=True)


def test_weights_of_the_edges_compile_too(device):
    given, types, graph = typed_graph(device, 6, 5, 14, 3)
    inputs = torch.randn(6, 4).double(), torch.randn(3, 4, 3).double(), torch.randn(14).double()
    torch.compiler.reset()
    compiled = torch.compile(lambda *each: aggregate_typed(graph, *each), fullgraph=True, backend="aot_eager")
    expected = with_gradients(lambda *each: per_edge(given, types, *each), *inputs)
    assert_all_close(with_gradients(compiled, *inputs, device=device), expected)


def test_the_operators_keep_torchs_rules(device):
    x, weight, bias, other = (
        torch.randn(s, device=device).requires_grad_() for s in ((5, 3), (2, 3, 4), (2, 4), (5, 4))
    )
    offsets, order = (torch.tensor(each, dtype=torch.int32, device=device) for each in ([0, 2, 5], [3, 1, 0, 2, 4]))
    tests = ("test_schema", "test_autograd_registration", "test_faketensor")
    for operator, arguments in (
        (torch.ops.gcnrt.typed_product, (x, weight, bias, offsets, order)),
        (torch.ops.gcnrt.typed_outer, (x, other, [2, 3, 4], offsets, order)),
        (torch.ops.gcnrt.padded_pairs, (order % 2, order.long() // 3, 2)),
        (torch.ops.gcnrt.checked_types, (order, 5, "types", "types")),
    ):
        assert set(torch.library.opcheck(operator, arguments, test_utils=tests).values()) == {"SUCCESS"}
