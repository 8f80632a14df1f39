"""edge_dot is indexing in torch, without its memory."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from reference import (
    DTYPES,
    assert_as_accurate_over_draws,
    edges,
    laid_out,
    layouts,
    random_edges,
    widths,
    with_gradients,
)

import gcnrt


def by_indexing(a, b, pairs):
    return (a[pairs[0].long()] * b[pairs[1].long()]).sum(-1)


def scored(score, matrices, pairs):
    """Of one matrix on both sides, or of two."""
    return with_gradients(
        lambda *each: score(each[0], each[-1], pairs),
        *matrices,
        upstream=lambda y: torch.arange(len(y), device=y.device) % 7 - 2,
    )


def assert_matches_indexing(new_matrices, pairs):
    def draw():
        matrices = new_matrices()
        torchs = scored(by_indexing, [each.cpu() for each in matrices], pairs.cpu())
        exact = scored(by_indexing, [each.cpu().double() for each in matrices], pairs.cpu())
        return zip(scored(gcnrt.edge_dot, matrices, pairs), torchs, exact, strict=True)

    assert_as_accurate_over_draws(draw)


@pytest.mark.sanitized
@given(edges(), widths(), st.sampled_from(DTYPES), layouts())
def test_two_matrices(device, pairs, width, dtype, layout):
    rows = pairs.sources, pairs.targets
    assert_matches_indexing(
        lambda: [laid_out(torch.randn(count, width, device=device).to(dtype), layout) for count in rows],
        pairs.index.to(device),
    )


@given(edges(square=True), widths(), st.sampled_from(DTYPES))
def test_one_matrix_on_both_sides(device, pairs, width, dtype):
    columns = pairs.index.to(device).t().contiguous().t()
    assert_matches_indexing(lambda: [torch.randn(pairs.sources, width, device=device).to(dtype)], columns)


@pytest.mark.sanitized
def test_hubs_are_summed_accurately_and_repeatably(device):
    pairs, z = random_edges(50, 50, 40_000, "hubs").index.to(device), torch.randn(50, 8, device=device)
    assert_matches_indexing(lambda: [z], pairs)
    first, second = (scored(gcnrt.edge_dot, [z], pairs.clone()) for _ in range(2))
    assert all(map(torch.equal, first, second))


@pytest.mark.sanitized
@pytest.mark.parametrize("width", [16, 48])
def test_more_rows_than_pairs_with_a_hub_among_them(device, width):
    pairs = torch.randint(70_000, (2, 30_000), device=device)
    pairs[0, ::6] = 5
    assert_matches_indexing(lambda: [torch.randn(70_000, width, device=device) for _ in range(2)], pairs)


def test_pairs_written_in_place_are_noticed(device):
    z, pairs = torch.tensor([[1.0], [10], [100]], device=device), torch.tensor([[0], [1]], device=device)
    assert gcnrt.edge_dot(z, z, pairs).item() == 10
    pairs[0] = 2
    assert gcnrt.edge_dot(z, z, pairs).item() == 1000


def test_mixed_types_are_promoted_and_a_constant_side_is_fine(device):
    a, b = torch.randn(3, 4, device=device).half(), torch.randn(5, 4, device=device, requires_grad=True)
    pairs = torch.tensor([[0, 2, 2], [4, 4, 1]], device=device)
    ours, torchs = gcnrt.edge_dot(a, b, pairs), by_indexing(a, b, pairs)
    torch.testing.assert_close(ours, torchs)
    torch.testing.assert_close(torch.autograd.grad(ours.sum(), b), torch.autograd.grad(torchs.sum(), b))


@pytest.mark.parametrize("count", [1, 2])
def test_higher_derivatives_and_transforms(device, count):
    matrices = [torch.randn(3, 2, dtype=torch.float64, device=device, requires_grad=True) for _ in range(count)]
    pairs = torch.tensor([[0, 2, 2, 1], [1, 1, 2, 0]], device=device)

    def score(*given):
        return gcnrt.edge_dot(given[0], given[-1], pairs)

    assert torch.autograd.gradcheck(score, matrices, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(score, matrices)
    compiled = torch.compile(gcnrt.edge_dot, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(scored(compiled, matrices, pairs), scored(by_indexing, matrices, pairs))


@pytest.mark.parametrize(
    ("pair", "message"),
    [((3, 0), r"pairs\[0, 1\] is 3, but a has 3 rows"), ((0, -1), r"pairs\[1, 1\] is -1, but b has 5 rows")],
)
def test_a_bad_id_raises_and_the_next_call_works(device, pair, message):
    a, b = torch.ones(3, 2, device=device), torch.ones(5, 2, device=device)
    with pytest.raises(IndexError, match=message):
        gcnrt.edge_dot(a, b, torch.tensor([(0, 0), pair], device=device).t())
    assert gcnrt.edge_dot(a, b, torch.tensor([[2], [4]], device=device)).item() == 2


def test_mistakes_are_named():
    z, pairs = torch.ones(3, 2), torch.zeros(2, 4, dtype=torch.int64)
    for error, message, arguments in [
        (ValueError, "equal widths", (z, z[:, :1], pairs)),
        (ValueError, r"\[rows, width\]", (z[0], z, pairs)),
        (ValueError, "pairs has shape .* Transpose", (z, z, pairs.t())),
        (ValueError, "pairs holds torch.float32", (z, z, pairs.float())),
        (TypeError, "float32", (z.long(), z.long(), pairs)),
        (TypeError, "a is a Graph", (gcnrt.Graph(pairs), z, pairs)),
    ]:
        with pytest.raises(error, match=message):
            gcnrt.edge_dot(*arguments)


@pytest.mark.gpu
def test_no_pairs_by_width_tensor_is_made():
    z, pairs = torch.randn(1000, 256, device="cuda"), torch.randint(1000, (2, 200_000), device="cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    scored(gcnrt.edge_dot, [z], pairs)
    assert torch.cuda.max_memory_allocated() - before < pairs.shape[1] * z[0].nbytes / 8
