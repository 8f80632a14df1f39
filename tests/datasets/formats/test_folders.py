"""TUDataset, OGB, Reddit and PPI."""

import gzip
import json

import numpy as np
import pytest
import scipy.sparse
import torch

from gcnrt.datasets import DatasetError, load

TU = {
    "A": "1, 2\n2, 1\n3, 4\n",
    "graph_indicator": "1\n1\n2\n2\n2\n",
    "graph_labels": "1\n-1\n",
    "node_labels": "3\n4\n3\n3\n4\n",
    "node_attributes": "0.5\n1\n2\n3\n4\n",
    "edge_labels": "7\n7\n2\n",
}
OGB = {
    "raw/num-node-list": "2\n3\n",
    "raw/num-edge-list": "1\n1\n",
    "raw/edge": "0,1\n2,0\n",
    "raw/edge-feat": "5\n6\n",
    "raw/graph-label": ",0,1\n1,1,0\n",
    "split/scaffold/train": "1\n",
    "split/scaffold/valid": "0\n",
    "split/scaffold/test": "0\n",
}


def tu(write, **changes):
    return [write(text, f"T/T_{part}.txt") for part, text in (TU | changes).items()][0].parent


def ogb(write, name, files):
    return [write(gzip.compress(text.encode()), f"{name}/{part}.csv.gz") for part, text in files.items()][0].parents[1]


def test_tudataset(write):
    data = load(tu(write))
    assert (data.edge_index.tolist(), data.graph_ptr.tolist()) == ([[0, 1, 2], [1, 0, 3]], [0, 2, 5])
    assert data.x.tolist() == [[0.5, 1, 0], [1, 0, 1], [2, 1, 0], [3, 1, 0], [4, 0, 1]]
    assert (data.y.tolist(), data.class_names, data.edge_type.tolist()) == ([1, 0], ["-1", "1"], [1, 1, 0])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"A": "1, 2\n2, 6\n3, 4\n"}, "T_A.txt, line 2: '6' is outside 1 to 5"),
        ({"A": "1, 2\n2, 3\n3, 4\n"}, "row 2: the edge joins two graphs"),
        ({"graph_indicator": "1\n2\n1\n2\n2\n"}, "row 3: graph 1 is out of order"),
        ({"node_labels": "1\n2\n"}, "T_node_labels.txt: the file must have 5 rows"),
        ({"node_labels": "1\n2\n3\n4\n99999999999999\n"}, "one-hot columns would take"),
    ],
)
def test_tudataset_files_that_disagree_are_refused(write, changes, message):
    with pytest.raises(DatasetError, match=message):
        load(tu(write, **changes))


def test_an_ogb_collection_is_offset_and_made_undirected(write):
    data = load(ogb(write, "mine", OGB))
    assert data.edge_index.tolist() == [[0, 1, 4, 2], [1, 0, 2, 4]]
    assert (data.edge_attr.ravel().tolist(), data.train_mask.tolist()) == ([5, 5, 6, 6], [False, True])
    np.testing.assert_array_equal(data.y, [[np.nan, 0, 1], [1, 1, 0]])


@pytest.mark.parametrize(
    ("name", "options", "edges"),
    [("products", {}, 2), ("arxiv", {}, 1), ("products", {"undirected": False}, 1), ("mine", {"undirected": True}, 2)],
)
def test_one_ogb_graph_is_undirected_if_its_name_or_the_option_says_so(write, name, options, edges):
    files = {
        "raw/num-node-list": "3\n",
        "raw/num-edge-list": "1\n",
        "raw/edge": "0,1\n",
        "raw/node-label": "1\nnan\n0\n",
    }
    data = load(ogb(write, name, files), **options)
    assert (data.num_edges, data.y.tolist(), data.graph_ptr) == (edges, [1, -1, 0], None)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"raw/edge": "0,2\n2,0\n"}, "row 1: the edge leaves its graph"),
        ({"raw/num-edge-list": "1\n2\n"}, "must add up to 2, not 3"),
        ({"raw/num-node-list": "2\n99999999999\n"}, "line 2: '99999999999' is outside"),
    ],
)
def test_ogb_files_that_disagree_are_refused(write, changes, message):
    with pytest.raises(DatasetError, match=message):
        load(ogb(write, "mine", OGB | changes))


def test_graph_attributes_come_before_graph_labels_as_in_pyg(write):
    folder = tu(write, graph_attributes="0.5\n2\n")
    data = load(folder)
    assert data.y.tolist() == [0.5, 2] and "Not read: T_graph_labels.txt" in " ".join(data.notes)
    assert data.y.tolist() == pytest.importorskip("torch_geometric.io").read_tu_data(str(folder), "T")[0].y.tolist()


def test_ogbs_relations_are_edge_types_and_its_other_files_are_noted(write):
    files = {"raw/num-node-list": "3\n", "raw/num-edge-list": "2\n", "raw/edge": "0,1\n1,2\n"}
    files |= {"raw/edge_reltype": "4\n0\n", "raw/node_year": "1\n2\n3\n", "split/time/train": "0\n"}
    data = load(ogb(write, "ogbl_wikikg2", files))
    assert data.edge_type.tolist() == [4, 0]
    assert {"Not read in raw: 'node_year.csv.gz'.", "Not read in split: 'time'."} <= set(data.notes)


@pytest.mark.parametrize(("atoms", "dtype"), [("5,0\n" * 5, torch.int64), ("5.0,0.0\n" * 5, torch.float32)])
def test_to_pyg_has_integers_where_ogb_does(write, atoms, dtype):
    pytest.importorskip("torch_geometric")
    data = load(ogb(write, "ogbg_molhiv", OGB | {"raw/node-feat": atoms}))
    converted = data.select([1]).to_pyg()
    assert (data.x.dtype, converted.x.dtype, converted.edge_attr.dtype) == (torch.float32, dtype, torch.int64)
    assert converted.x.tolist() == [[5, 0]] * 3


def test_reddit(tmp_path):
    scipy.sparse.save_npz(tmp_path / "reddit_graph.npz", scipy.sparse.coo_matrix(np.eye(3, k=1)))
    np.savez(tmp_path / "reddit_data.npz", feature=np.eye(3), label=[2, 0, 1], node_types=[3, 1, 2])
    data = load(tmp_path)
    assert (data.edge_index.tolist(), data.y.tolist()) == ([[0, 1], [1, 2]], [2, 0, 1])
    assert [int(mask.nonzero()) for mask in (data.train_mask, data.val_mask, data.test_mask)] == [1, 2, 0]


def test_ppis_three_splits_become_one_collection(tmp_path):
    for number, part in enumerate(["train", "valid", "test"]):
        links = [{"source": 0, "target": 1}, {"source": 1, "target": 1}]
        (tmp_path / f"{part}_graph.json").write_text(json.dumps({"links": links}))
        for kind, array in ("feats", np.eye(2)), ("labels", np.ones((2, 4))), ("graph_id", [number, number]):
            np.save(tmp_path / f"{part}_{kind}.npy", array)
    data = load(tmp_path)
    assert (data.edge_index.tolist(), data.graph_ptr.tolist()) == ([[0, 2, 4], [1, 3, 5]], [0, 2, 4, 6])
    assert (data.y.shape, data.val_mask.nonzero().ravel().tolist(), data.labels_graphs) == ((6, 4), [2, 3], False)
