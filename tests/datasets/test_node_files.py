import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse
from pyarrow import parquet

from gcnrt.datasets import DatasetError, load

NUMBERS, WORDS = "10 20\n20 30\n", "ann bob\nbob cy\n"
X = [[0.5, 1], [2, 3], [4, 5]]


@pytest.mark.parametrize(
    ("edges", "features"),
    [
        (NUMBERS, "node_id,a,b\n30,4,5\n10,0.5,1\n20,2,3\n"),
        (NUMBERS, "a;b;ID\n4;5;30.0\n0,5;1;10.0\n2;3;20.0\n"),
        (NUMBERS, ",0,1\n30,4,5\n10,0.5,1\n20,2,3\n"),
        (NUMBERS, "30 4 5\n10 0.5 1\n20 2 3\n"),
        (NUMBERS, "0.5,1\n2,3\n4,5\n"),
        (NUMBERS, "age,height\n0.5,1\n2,3\n4,5\n"),
        (WORDS, "cy,4,5\nann,0.5,1\nbob,2,3\n"),
        (WORDS, "id,name,a,town,b\n1,cy,4,Rome,5\n2,ann,0.5,Oslo,1\n3,bob,2,Bern,3\n"),
    ],
)
def test_features_land_on_their_nodes(read, write, edges, features):
    assert read(edges, features=write(features, "f.csv")).x.tolist() == X


def test_a_lone_column_with_decimal_commas_needs_the_option(read, write):
    assert read(NUMBERS, features=write("0,5\n1,5\n2,5\n", "f.csv"), decimal=",").x.tolist() == [[0.5], [1.5], [2.5]]


def test_features_from_arrays_and_parquet(read, tmp_path):
    np.save(tmp_path / "x.npy", X)
    scipy.sparse.save_npz(tmp_path / "x.npz", scipy.sparse.csr_array(X))
    parquet.write_table(pa.table({"id": [30, 20, 10], "embedding": X[::-1]}), tmp_path / "x.parquet")
    for name in "x.npy", "x.npz", "x.parquet":
        assert read(NUMBERS, features=tmp_path / name).x.tolist() == X


@pytest.mark.parametrize(("edges", "expected"), [("0 2\n", [[0], [2]]), ("1 3\n", [[0], [2]])])
def test_rows_by_position_bring_back_the_nodes_in_gaps(read, write, edges, expected):
    data = read(edges, features=write("0.5,1\n2,3\n4,5\n", "f.csv"))
    assert (data.edge_index.tolist(), data.x.tolist()) == (expected, X)


def test_a_node_in_no_edge_is_added(read, write, edges_of):
    data = read("ann cy\n", labels=write("ann,x\nbob,y\ncy,x\n", "y.csv"))
    assert (data.num_nodes, edges_of(data), data.y.tolist()) == (3, [("ann", "cy")], [0, 1, 0])


@pytest.mark.parametrize(
    ("labels", "y", "names"),
    [
        ("label\n1\n0\n2\n", [1, 0, 2], None),
        ("7\n5\n7.0\n", [1, 0, 1], ["5", "7"]),
        ("1\n-1\n1\n", [1, 0, 1], ["-1", "1"]),
        ("1\n-1\n0\n", [1, -1, 0], None),
        ("id,sentiment\n10,1\n20,-1\n30,0\n", [2, 0, 1], ["-1", "0", "1"]),
        ("id,class\n10,01\n20,007\n30,01\n", [1, 0, 1], ["007", "01"]),
        ("30 red\n10 blue\n", [0, -1, 1], ["blue", "red"]),
        ("id,class\n10,0\n20,\n30,1\n", [0, -1, 1], None),
        ("id,name,target\n10,a,0\n20,b,1\n30,c,0\n", [0, 1, 0], None),
        ("Rule Learning\nCase Based\nTheory\n", [1, 0, 2], ["Case Based", "Rule Learning", "Theory"]),
        ("20000001\n20000000\n20000001\n", [1, 0, 1], ["20000000", "20000001"]),
        ("0.5\n1\n2\n", [0.5, 1, 2], None),
        ("0,1\n1,1\n0,0\n", [[0, 1], [1, 1], [0, 0]], None),
    ],
)
def test_labels(read, write, labels, y, names):
    data = read(NUMBERS, labels=write(labels, "y.csv"))
    assert (data.y.tolist(), data.class_names) == (y, names)


def test_one_table_may_hold_features_labels_and_the_split(read, write):
    data = read(WORDS, features=write("id,a,label,split\nann,1,x,Train\nbob,2,,train\ncy,3,y,test\n", "n.csv"))
    assert (data.x.tolist(), data.y.tolist()) == ([[1], [2], [3]], [0, -1, 1])
    assert (data.train_mask.tolist(), data.val_mask) == ([True, False, False], None)


def test_files_beside_an_edge_list_are_found_in_its_folder(write):
    for name, text in {"features.csv": "0.5,1\n2,3\n4,5\n", "labels.txt": "0\n1\n0\n", "split.csv": "20,val\n"}.items():
        write(text, f"mine/{name}")
    data = load(write(NUMBERS, "mine/edges.txt").parent)
    assert (data.name, data.x.tolist(), data.y.tolist()) == ("mine", X, [0, 1, 0])
    assert data.val_mask.tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("edges", "purpose", "content", "message"),
    [
        (NUMBERS, "features", "id,a\n10,1\n", "no row for 2 of the nodes, such as '20'"),
        (NUMBERS, "features", "id,a\n10,1\n20,2\n10,3\n", "line 4: the node '10' has a row already"),
        (NUMBERS, "features", "id,a\n10,1\n20,2O\n30,3\n", "line 3: column 'a' is '2O'"),
        (NUMBERS, "features", "id,a\n1,1\n2,2\n", "none of its ids"),
        (NUMBERS, "features", "0.5\n1.5\n", "has 2 rows, but the graph has 3 nodes"),
        ("1 2\n", "features", "0.5\n1.5\n2.5\n", "first_id=0 or first_id=1"),
        (WORDS, "features", "0.5\n1.5\n2.5\n", "no column of ids"),
        (WORDS, "features", "ann,1\nbob,1\ncy,1\nTotal,3\n", "line 4: 'Total' is no node"),
        (NUMBERS, "labels", "id,label\n10,0\n20,x\n30,1\n", "line 3: the label is 'x'"),
        (NUMBERS, "labels", "node\n10\n20\n30\n", "no column of labels"),
        (NUMBERS, "split", "10,train\n20,tarin\n30,test\n", "line 2: the split is 'tarin'"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(read, write, edges, purpose, content, message):
    with pytest.raises(DatasetError, match=message):
        read(edges, **{purpose: write(content, "more.csv")})


def test_a_feature_with_the_labels_name_is_left_out(read, write):
    features = write("id,x,Has Left,b\n10,0.5,1,1\n20,2,1,3\n30,4,0,5\n", "f.csv")
    data = read(NUMBERS, features=features, labels=write("id,has_left\n10,1\n20,0\n30,0\n", "y.csv"))
    assert (data.x.tolist(), data.feature_names) == (X, ["x", "b"]) and "label's name: 'Has Left'" in data.notes[-1]
    assert read(NUMBERS, features=features, labels=write("id,x\n10,1\n20,0\n30,0\n", "r.csv")).x.shape == (3, 3)


def test_of_a_file_given_for_both_the_last_column_is_the_label(read, write):
    both = write("id,a,b,churned\n10,0.5,1,1\n20,2,3,0\n30,4,5,1\n", "f.csv")
    data = read(NUMBERS, features=both, labels=both)
    assert (data.x.tolist(), data.y.tolist()) == (X, [1, 0, 1])


def test_recentring_keeps_the_differences_that_float32_would_lose(read, write, tmp_path):
    np.save(tmp_path / "x.npy", [[10**12, 50], [10**12 + 1, 60], [10**12 + 3, 70]])
    table = write("id,at,age\n10,1000000000000,50\n20,1000000000001,60\n30,1000000000003,70\n", "f.csv")
    for features in table, tmp_path / "x.npy":
        assert read(NUMBERS, features=features, recentre=True).x.tolist() == [[-1, 50], [0, 60], [2, 70]]
        assert read(NUMBERS, features=features).x[:, 0].min() > 9e11


def test_a_node_without_a_row_has_empty_cells(read, write):
    data = read("1 2\n2 3\n3 4\n", features=write("id,age,town,label\n1,20,a,x\n2,30,a,y\n4,70,b,x\n", "nodes.csv"))
    assert (data.x.tolist(), data.y.tolist()) == ([[20, 1, 0], [30, 1, 0], [30, 0, 0], [70, 0, 1]], [0, 1, -1, 0])
    assert any("no row for 1 of the nodes, such as '3'" in note for note in data.notes)
