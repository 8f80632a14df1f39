"""Seeded graphs, and references that share no code with gcnrt."""

from dataclasses import dataclass

import pytest
import torch
from hypothesis import strategies as st

import gcnrt

KERNELS = gcnrt.choice.KERNELS
DTYPES = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
DRAWS = 64


@dataclass
class Edges:
    index: torch.Tensor
    sources: int
    targets: int

    def __repr__(self):
        return f"Edges({self.count} from {self.sources} sources to {self.targets} targets)"

    @property
    def count(self):
        return self.index.shape[1]

    def graph(self, device, weight=None):
        return gcnrt.Graph(
            self.index.to(device), (self.sources, self.targets), None if weight is None else weight.to(device)
        )

    def dense(self, weight=None):
        weight = torch.ones(self.count) if weight is None else weight
        matrix = torch.zeros(self.targets, self.sources, dtype=torch.float64)
        return matrix.index_put((self.index[1].long(), self.index[0].long()), weight.double().cpu(), accumulate=True)

    def scatter(self, x, weight=None, reduce="sum"):
        """What PyG does, in x's type."""
        source, target = self.index.long()
        messages = x[source] if weight is None else x[source] * weight.to(x.dtype).unsqueeze(1)
        reduce = {"max": "amax", "min": "amin"}.get(reduce, reduce)
        places = target.unsqueeze(1).expand_as(messages)
        return x.new_zeros(self.targets, x.shape[1]).scatter_reduce(0, places, messages, reduce, include_self=False)


def random_edges(sources, targets, count, shape="uniform", order="shuffled", seed=0):
    rng = torch.Generator().manual_seed(seed)
    source, target = (torch.randint(max(nodes, 1), (count,), generator=rng) for nodes in (sources, targets))
    if shape == "hubs":  # One row and one column hold a third of the edges each.
        target[: count // 3] = targets // 2
        source[count // 3 : 2 * count // 3] = 0
    elif shape == "gaps":  # Most rows are empty.
        target = target // 5 * 5
    elif shape == "blocks":
        source = (target // 40 * 40 + source % 40).clamp(max=sources - 1)
    elif shape == "symmetric" and sources == targets:
        source, target = torch.cat([source, target]), torch.cat([target, source])
    keys = {"by_target": target, "by_source": source, "shuffled": torch.rand(len(source), generator=rng)}[order]
    return Edges(torch.stack([source, target])[:, keys.argsort(stable=True)], sources, targets)


def clustered_edges(nodes=150):
    """Dense communities, with sparse edges and hubs between them."""
    dense, sparse = random_edges(nodes, nodes, 10 * nodes, "blocks"), random_edges(nodes, nodes, 2 * nodes, "hubs")
    return Edges(torch.cat([dense.index, sparse.index], 1), nodes, nodes)


@st.composite
def edges(draw, square=False):
    """Graphs with empty rows, hubs, repeated edges and loops, in any order."""
    targets = draw(st.sampled_from([70, 1, 5, 64, 200, 333]))
    sources = targets if square else draw(st.sampled_from([targets, targets, 1, 37, 300]))
    count = draw(st.sampled_from([400, 0, 1, 30, 4000]))
    shape = draw(st.sampled_from(["hubs", "uniform", "gaps", "blocks", "symmetric"]))
    order = draw(st.sampled_from(["shuffled", "by_target", "by_source"]))
    result = random_edges(sources, targets, count, shape, order, draw(st.integers(0, 99)))
    result.index = result.index.to(draw(st.sampled_from([torch.int64, torch.int32])))
    return result


def widths():
    return st.sampled_from([16, 1, 2, 3, 7, 8, 24, 33, 41, 64, 100, 128, 130, 264])


def layouts():
    return st.sampled_from(["contiguous", "unaligned", "padded", "transposed", "broadcast"])


def laid_out(x, layout):
    """A view with x's shape. Its values are x's, except that "broadcast" repeats the first row."""
    if layout == "unaligned":
        return torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape)
    if layout == "padded":
        return torch.cat([x, x.new_full((len(x), 8), float("nan"))], 1)[:, : x.shape[1]]
    if layout == "transposed":
        return x.t().contiguous().t()
    return x[:1].expand_as(x) if layout == "broadcast" else x


def refusal(kernel, device, dtype):
    """Why a kernel sums no such features, or None. tests/analyzer/test_families.py holds the list of refusals."""
    try:
        gcnrt.explain_kernel(gcnrt.Graph(torch.tensor([[0], [1]], device=device)), 8, dtype, kernel=kernel)
    except ValueError as error:
        return str(error)


def skip_if_impossible(kernel, device, dtype=torch.float32):
    if reason := refusal(kernel, device, dtype):
        pytest.skip(reason)


def seeded_like(y, seed=1):
    """Random values that bfloat16 holds exactly, so that results of all types get the same gradient."""
    return torch.randn(y.shape, generator=torch.Generator().manual_seed(seed)).bfloat16()


def and_gradients(y, leaves, upstream=seeded_like):
    """The result, and then the gradient of each leaf that wants one, given that `upstream(y)` is the result's."""
    learned = [leaf for leaf in leaves if leaf.requires_grad]
    return y.detach(), *torch.autograd.grad(y, learned, upstream(y.detach()).to(y), materialize_grads=True)


def with_gradients(function, *tensors, device=None, dtype=None, upstream=seeded_like):
    """The same for a function of tensors, which are first moved to this device and type."""
    leaves = [each.detach().to(device, dtype).requires_grad_() for each in tensors]
    return and_gradients(function(*leaves), leaves, upstream)


def assert_near(ours, exact, share=None):
    """For a tensor or a list of them. The error is at most a share of the whole: by default, eight roundings."""
    for mine, right in [(ours, exact)] if isinstance(ours, torch.Tensor) else zip(ours, exact, strict=True):
        limit = 8 * max(torch.finfo(mine.dtype).eps, 1e-7) if share is None else share
        right = right.to(torch.promote_types(right.dtype, torch.float32))
        assert (mine.to(right) - right).norm() <= limit * right.norm()


def assert_as_accurate_as_torch(ours, torchs, exact):
    """No more than twice torch's error, or than the rounding of a few operations where torch's happens to be nil."""
    error, *bounds = _errors(ours, torchs, exact)
    assert error <= max(bounds)


def assert_as_accurate_over_draws(draw):
    """The same for each (ours, torch's, exact) that `draw()` lists, from new random values on each call."""
    assert_within_over_draws(lambda: [_errors(*three) for three in draw()])


def assert_within_over_draws(draw):
    """`draw()` lists rows of an error and its bounds, of which the largest counts.

    Where a few numbers cancel, torch's error and the result may both be near zero by luck, and the bound with them. So
    a miss is judged with further draws. The pooled error must be within the pooled bound. As that alone would let one
    draw be sqrt(DRAWS) times over, no draw's error may exceed the largest bound either. On many numbers the bounds
    hardly vary, so that holds each draw to its own.
    """
    draws = [draw()]
    if all(error <= max(bounds) for error, *bounds in draws[0]):
        return
    draws = torch.tensor(draws + [draw() for _ in range(DRAWS - 1)], dtype=torch.float64)
    assert draws.isfinite().all(), "an error or a bound is not finite, and an infinite bound would excuse every draw"
    for how, rows in ("pooled", draws.norm(dim=0)), ("largest", draws.amax(0)):
        assert (rows[:, 0] <= rows[:, 1:].amax(1)).all(), f"{how} errors, then their bounds: {rows.tolist()}"


def _errors(ours, torchs, exact):
    assert ours.shape == exact.shape
    assert ours.dtype == torchs.dtype
    exact = exact.detach()
    error, their_error = (float((result.detach().cpu().double() - exact).norm()) for result in (ours, torchs))
    roundings = 2 if ours.dtype == torch.float32 else 1 if ours.element_size() == 2 else 64
    return error, 2 * their_error, roundings * torch.finfo(ours.dtype).eps * float(exact.norm())


def gcn_matrix(given, weight=None, loops=True, fill=1.0):
    """D^-1/2 A D^-1/2 as a dense matrix. With `loops`, each node's last loop counts, or else one of weight `fill`."""
    weight = torch.ones(given.count, dtype=torch.float64) if weight is None else weight.double().cpu()
    matrix = given.dense(weight)
    if loops:
        diagonal = torch.full((given.targets,), fill, dtype=torch.float64)
        for edge in (given.index[0] == given.index[1]).nonzero().flatten().tolist():
            diagonal[given.index[0, edge]] = weight[edge]
        matrix.diagonal().copy_(diagonal)
    scale = matrix.sum(1).pow(-0.5).nan_to_num(posinf=0)
    return scale.unsqueeze(1) * matrix * scale
