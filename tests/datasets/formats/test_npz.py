import zipfile

import numpy as np
import pytest
import scipy.sparse
from numpy.lib import format as npy

from gcnrt.datasets import DatasetError, load

MATRIX = np.array([[0, 2, 0], [0, 0, 3], [0, 0, 0.0]])


@pytest.fixture
def read_arrays(tmp_path):
    def read_arrays(**arrays):
        np.savez(tmp_path / "graph.npz", **arrays)
        return load(tmp_path / "graph.npz")

    return read_arrays


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
def test_a_scipy_matrix_has_an_edge_from_row_to_column(tmp_path, edges_of, layout):
    scipy.sparse.save_npz(tmp_path / "m.npz", scipy.sparse.coo_array(MATRIX).asformat(layout))
    assert edges_of(load(tmp_path / "m.npz")) == [(0, 1, 2), (1, 2, 3)]


def test_gnnadvisors_file_keeps_its_isolated_nodes(read_arrays, edges_of):
    data = read_arrays(src_li=[0, 1], dst_li=[1, 2], num_nodes=5)
    assert (data.num_nodes, edges_of(data)) == (5, [(0, 1), (1, 2)])


def test_packed_csr_lists_the_sources_of_each_target(read_arrays):
    features = {"x_indptr": [0, 1, 2, 2], "x_indices": [1, 2], "x_data": [2.0, 3.0], "x_shape": [3, 3]}
    data = read_arrays(degree=[2, 0, 1], index_step=[1, 1, -2], y=np.int8([0, -1, 1]), train_idx=[2], **features)
    assert data.edge_index.tolist() == [[1, 2, 0], [0, 0, 2]]
    assert (data.x.numpy() == MATRIX).all()
    assert (data.y.tolist(), data.train_mask.tolist(), data.val_mask) == ([0, -1, 1], [False, False, True], None)


def test_types_and_edge_features_stay_beside_their_edges(read_arrays):
    edges = {"edge_index": [[2, 0, 1], [0, 1, 2]], "edge_type": np.int16([4, 0, 1])}
    data = read_arrays(**edges, node_type=np.int8([1, 0, 1]), edge_attr=[0.5, 2, 3])
    assert (data.edge_type.tolist(), data.node_type.tolist()) == ([4, 0, 1], [1, 0, 1])
    assert data.edge_attr.tolist() == [[0.5], [2], [3]]
    with pytest.raises(DatasetError, match="edge_attr must have 3 rows"):
        read_arrays(**edges, edge_attr=np.ones((2, 3)))


def test_a_collections_labels_are_its_graphs(read_arrays):
    data = read_arrays(edge_index=[[0, 2], [1, 3]], graph_ptr=[0, 2, 4], y=[1, -1])
    assert (data.labels_graphs, data.y.tolist(), data.batch.tolist()) == (True, [1, 0], [0, 0, 1, 1])


def test_an_array_of_edges_may_lie_either_way(tmp_path, edges_of):
    np.save(tmp_path / "e.npy", [[0, 1], [1, 2], [2, 0]])
    assert edges_of(load(tmp_path / "e.npy")) == [(0, 1), (1, 2), (2, 0)]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"src_li": [1, 2], "dst_li": [2, 3], "num_nodes": 3}, "is 3, outside 0 to 2. Are they counted from 1"),
        ({"src_li": [0], "dst_li": [1], "num_nodes": 10**12}, "claims 1,000,000,000,000 nodes"),
        ({"src_li": [0, 1], "dst_li": [1]}, "dst_li must have 2 rows"),
        ({"edge_index": [[0.5], [1]]}, "whole numbers"),
        ({"edge_index": [[0], [1]], "x": [[1], [np.nan]]}, r"x must be finite.*\[1, 0\]"),
        ({"degree": [1, 0], "index_step": [1, 0]}, "degree must add up to 2"),
        ({"format": "csr", "shape": [2, 2], "data": [1], "indices": [7], "indptr": [0, 1, 1]}, "sparse matrix"),
        ({"other": [1]}, "has the arrays 'other'"),
        ({"edge_index": np.array([print], object)}, "pickled objects, which are never run"),
    ],
)
def test_bad_arrays_are_refused(read_arrays, arrays, message):
    with pytest.raises(DatasetError, match=message):
        read_arrays(**arrays)


def test_an_impossible_shape_is_refused_before_it_is_allocated(tmp_path):
    with zipfile.ZipFile(tmp_path / "g.npz", "w") as archive, archive.open("edge_index.npy", "w") as member:
        npy.write_array_header_1_0(member, {"descr": "<i8", "fortran_order": False, "shape": (2, 10**13)})
    with pytest.raises(DatasetError, match=r"claims the shape \[2, 10000000000000\]"):
        load(tmp_path / "g.npz")


def test_the_heterophilous_benchmarks_names_and_first_split(read_arrays, edges_of):
    masks = np.array([[True, False, False], [False, True, True]])
    data = read_arrays(edges=[[0, 1], [0, 2]], node_features=np.eye(3), node_labels=[1, 0, 1], train_masks=masks)
    assert (edges_of(data), data.x.shape, data.y.tolist()) == ([(0, 1), (0, 2)], (3, 3), [1, 0, 1])
    assert data.train_mask.tolist() == [True, False, False] and "undirected=True" in " ".join(data.notes)
