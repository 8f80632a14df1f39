"""A graph's picture, and its kernels' times."""

import numpy as np
import torch

import gcnrt
from gcnrt.profiling import study


def test_the_picture_counts_edges_with_targets_as_rows(device):
    edge_index = torch.randint(960, (2, 5000))
    expected = np.histogram2d(edge_index[1], edge_index[0], bins=96, range=[(0, 960)] * 2)[0]
    assert study.describe(gcnrt.Graph(edge_index.to(device), 960))["adjacency"] == expected.tolist()


def test_every_kernel_has_a_time_or_a_reason(device):
    found = study.study(gcnrt.Graph(torch.randint(200, (2, 1000), device=device), 200), 16)
    kernels, tuning = found["kernels"], found["tuning"]
    assert kernels["baseline"] == ("cusparse" if device == "cuda" else "torch.sparse")
    assert all(kernels["times"][name]["us"] > 0 for name in ("sag", "spmm", kernels["chosen"], kernels["baseline"]))
    assert all(row["us"] or row["obstacle"] for row in kernels["times"].values())
    assert np.shape(tuning["us"]) == (len(tuning["threads_per_block"]), len(tuning["group_sizes"]))
    assert tuning["chosen"]["group_size"] in tuning["group_sizes"]
    assert (len(tuning["threads_per_block"]) > 1) == (device == "cuda")
    assert all(us > 0 for row in tuning["us"] for us in row)


def test_a_bipartite_graph_is_timed_and_one_without_edges_is_only_described():
    assert "kernels" in study.study(gcnrt.Graph(torch.tensor([[0, 4], [1, 2]]), (5, 3)), 4)
    assert list(study.study(gcnrt.Graph(torch.empty(2, 0, dtype=torch.int64), 0), 4)) == ["graph"]
