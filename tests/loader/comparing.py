"""Compares a loader's batches with PyG's."""

from collections.abc import Mapping

import numpy as np
import torch
from torch_geometric.data import Batch
from torch_geometric.data.data import BaseData

import gcnrt


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, BaseData):
        assert_same(*([(storage._key, storage._mapping) for storage in each.stores] for each in (ours, theirs)))
    elif isinstance(theirs, torch.Tensor):
        torch.testing.assert_close(ours.cpu(), theirs.cpu(), rtol=0, atol=0)
    elif isinstance(theirs, Mapping):
        assert_same([*ours.items()], [*theirs.items()])
    elif isinstance(theirs, (list, tuple)):
        for own, other in zip(ours, theirs, strict=True):
            assert_same(own, other)
    else:
        assert np.array_equal(ours, theirs)


def is_by_kernel(batch):
    return type(batch._slice_dict) is not dict


def packed(graphs):
    whole = Batch.from_data_list(graphs)
    tensors = {"x": whole.x, "y": whole.y, "graph_ptr": whole.ptr, "edge_attr": whole.edge_attr}
    return gcnrt.datasets.Dataset("small", whole.edge_index, whole.num_nodes, **tensors)
