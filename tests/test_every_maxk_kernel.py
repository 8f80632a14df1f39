"""A small run of every GPU kernel for sparse features, quick enough for compute-sanitizer: see `make sanitize`."""

import pytest
import torch
from reference import assert_near, clustered_edges, gcn_matrix
from sparse_reference import every_form, keep_largest

import gcnrt
from gcnrt._native import C

pytestmark = [pytest.mark.gpu, pytest.mark.sanitized]
SHAPES = [
    (torch.float32, 256, 32),
    (torch.float32, 41, 7),
    (torch.float32, 1100, 44),
    (torch.float64, 20, 6),
    (torch.float16, 100, 12),
    (torch.bfloat16, 300, 132),
]


@pytest.mark.parametrize(("dtype", "width", "k"), SHAPES, ids=str)
@pytest.mark.parametrize("weighted", [False, True])
def test_each_form(dtype, width, k, weighted):
    given = clustered_edges(70)
    given.index = given.index[:, given.index[0] != given.index[1]]
    weight = torch.rand(given.count) + 0.5 if weighted else None
    native, matrix = given.graph("cuda", weight).gcn_norm()._native(), gcn_matrix(given, weight)
    x = torch.randn(70, width).to(dtype)
    kept = gcnrt.maxk(x.cuda(), k)
    for form in every_form(native, width, k, dtype, False, group_size=21):
        y = C.spgemm(native, kept.values, kept.indices, width, None, *form)
        assert_near(y, matrix @ keep_largest(x, k).double())
    for form in every_form(native, width, k, dtype, True, group_size=0 if weighted else 21):
        gradient = C.sspmm(native, x.cuda(), kept.indices, *form)
        assert_near(gradient, (matrix.t() @ x.double()).gather(1, kept.indices.cpu().long()))


@pytest.mark.parametrize(("width", "spoilt"), [(20, 255), (300, -1)])
def test_an_index_out_of_range_counts_as_the_last_column(width, spoilt):
    given, x = clustered_edges(70), torch.randn(70, width)
    x[:, -1] = 9
    native, kept = given.graph("cuda")._native(), gcnrt.maxk(x.cuda(), 4)
    columns = kept.indices.cpu().long()
    kept.indices[:, -1] = spoilt
    for form in every_form(native, width, 4, torch.float32, False):
        y = C.spgemm(native, kept.values, kept.indices, width, None, *form)
        assert_near(y, given.dense() @ keep_largest(x, 4).double())
    for form in every_form(native, width, 4, torch.float32, True):
        assert_near(C.sspmm(native, x.cuda(), kept.indices, *form), (given.dense().t() @ x.double()).gather(1, columns))
