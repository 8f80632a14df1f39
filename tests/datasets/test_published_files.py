"""Files as their publishers saved them."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import torch

from gcnrt.datasets import load


@pytest.mark.parametrize(
    ("path", "nodes", "edges"),
    [
        ("files/snap_txt/Wiki-Vote.txt", 7_115, 103_689),
        ("files/snap_gz/email-Enron.txt.gz", 36_692, 367_662),
        ("files/csv/PTBR_edges.csv", 1_912, 31_299),
        ("files/mtx/karate.mtx", 34, 156),
        ("files/mtx/ca-netscience.mtx", 379, 1_828),
        ("files/mtx/soc-epinions.mtx", 26_588, 200_240),
        ("files/mtx/socfb-Caltech36.mtx", 769, 33_312),
        ("files/mtx/west0067.mtx", 67, 294),
        ("files/tu/MUTAG", 3_371, 7_442),
        ("files/cora", 2_708, 10_556),
        ("files/citeseer", 3_327, 9_104),
        ("files/ogb/ogbg_molesol", 14_991, 30_856),
        ("files/gnnadvisor_npz/cora.npz", 2_708, 10_556),
        ("files/gnnadvisor_npz/citeseer.npz", 3_327, 9_228),
        ("files/scipy_npz", 11_616, 34_212),
        ("files/kg_umls", 135, 6_529),
        ("graphs/pubmed.npz", 19_717, 88_651),
        ("graphs/PROTEINS_full.npz", 43_471, 162_088),
        ("graphs/AIFB.npz", 8_285, 29_043),
        ("graphs/DBLP-hetero.npz", 26_128, 239_566),
    ],
)
def test_nodes_and_edges(test_data, path, nodes, edges):
    data = load(test_data / path)
    assert (data.num_nodes, data.edge_index.shape, data.edge_index.dtype) == (nodes, (2, edges), torch.int64)


def test_wiki_votes_own_ids_come_back(test_data):
    data = load(path := test_data / "files/snap_txt/Wiki-Vote.txt")
    assert (data.node_ids[data.edge_index.numpy()].T == np.loadtxt(path, np.int64)).all()


def test_west0067_is_scipys_matrix(test_data):
    data = load(path := test_data / "files/mtx/west0067.mtx")
    found = scipy.sparse.coo_array((data.edge_weight.numpy(), data.edge_index.numpy()))
    assert (found.toarray() == scipy.io.mmread(path, spmatrix=False).toarray().astype(np.float32)).all()


def test_umls_triples_come_back(test_data, edges_of):
    folder = test_data / "files/kg_umls"
    lines = [line for part in ("train", "valid", "test") for line in (folder / f"{part}.txt").read_text().splitlines()]
    assert [f"{head}\t{relation}\t{tail}" for head, tail, relation in edges_of(load(folder))] == lines


def test_mutags_features_and_labels_are_pygs(test_data):
    folder = test_data / "files/tu/MUTAG"
    expected = pytest.importorskip("torch_geometric.io").read_tu_data(str(folder), "MUTAG")[0]
    data = load(folder)
    assert torch.equal(data.x, expected.x) and torch.equal(data.y, expected.y)


def test_packed_cora_is_planetoids(test_data):
    packed, pickled = load("Cora", data_dir=test_data / "graphs"), load(test_data / "files/cora")
    for key in "x", "edge_index", "y", "train_mask", "val_mask", "test_mask":
        assert torch.equal(getattr(packed, key), getattr(pickled, key))
