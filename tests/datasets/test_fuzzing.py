"""A file spoilt at random is refused in one line, or else read into a data set that agrees with itself."""

import gzip
import io
import pickle
import random
import zipfile

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import scipy.sparse
from hypothesis import settings

from gcnrt.datasets import DatasetError, limits, load

WORDS = b'-1 0 7 1.5 nan inf 1e99 4294967296 99999999999999999999 x # % , ; " \xff \x00'.split() + [b"\n", b"\r", b" "]
SOURCES, TARGETS = np.array([0, 1, 1, 2, 3]), np.array([1, 0, 2, 3, 0])
MATRIX = scipy.sparse.csr_matrix((np.arange(1.0, 6), (SOURCES, TARGETS)))
CSR = {"data": MATRIX.data, "indices": MATRIX.indices, "indptr": MATRIX.indptr, "shape": np.array(MATRIX.shape)}
EDGES = b"source,target,weight\n0,1,0.5\n1,0,2\n1,2,1\n2,3,4\n3,0,1\n"
NODE_ARRAYS = {
    "x": np.eye(4),
    "y": np.array([0, 1, 1, 0]),
    "train_idx": np.array([0, 2]),
    "test_mask": np.arange(4) > 2,
}


def parquet():
    pyarrow.parquet.write_table(pyarrow.table({"source": SOURCES, "target": TARGETS}), file := io.BytesIO())
    return file.getvalue()


def zipped():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("graph/edges.csv"), EDGES)
    return file.getvalue()


def planetoid():
    parts = {"allx": MATRIX[:2], "tx": MATRIX[2:], "ally": np.eye(2), "ty": np.eye(2), "y": np.eye(2)[:1]}
    parts["graph"] = {0: [1], 1: [0, 2], 3: [2]}
    return {f"ind.a.{name}": pickle.dumps(part, 2) for name, part in parts.items()} | {"ind.a.test.index": b"3\n2\n"}


def ogb():
    files = {"edge": b"0,1\n0,1\n", "num-node-list": b"2\n2\n", "num-edge-list": b"1\n1\n", "graph-label": b"0\n1\n"}
    files |= {"node-feat": b"1,2\n3,4\n5,6\n7,8\n", "edge-feat": b"1\n2\n"}
    splits = {f"split/scaffold/{name}.csv.gz": b"0\n" for name in ("train", "valid")}
    return (
        {f"raw/{name}.csv.gz": text for name, text in files.items()} | splits | {"split/scaffold/test.csv.gz": b"1\n"}
    )


# Each format's files: bytes, or the arrays of an .npz.
SAMPLES = {
    "csv": {"edges.csv": EDGES},
    "snap": {"graph.txt.gz": b"# Nodes: 3 Edges: 3\n# FromNodeId\tToNodeId\n10\t20\n20\t30\n30\t10\n"},
    "folder": {"edges.csv": EDGES, "nodes.csv": b"id,a,label,split\n0,1,x,train\n1,2,y,val\n2,3,x,test\n3,4,y,test\n"},
    "triples": {"train.txt": b"ann\tknows\tbo\nbo\tknows\tcy\ncy\tlikes\tann\n", "test.txt": b"ann\tlikes\tcy\n"},
    "ratings": {"a.csv": b"user,item,rating\n1,1,4\n1,2,5\n2,1,3\n"},
    "lists": {"a.txt": b"0 1 2 3\n1 0\n2 0 3\n3 0 2\n"},
    "metis": {"a.graph": b"3 2 11\n4 2 7\n5 1 7 3 8\n6 2 8\n"},
    "matrix": {"a.csv": b",a,b,c\na,0,2,0\nb,2,0,1\nc,0,1,0\n"},
    "openke": {"train2id.txt": b"2\n0 1 0\n1 0 0\n", "entity2id.txt": b"2\na\t0\nb\t1\n"},
    "linqs": {"a.cites": b"1 2\n2 3\n", "a.content": b"1 0 1 x\n2 1 0 y\n3 1 1 x\n"},
    "geom": {"out1_graph_edges.txt": b"0\t1\n", "out1_node_feature_label.txt": b"0\t0,1\t0\n1\t1,1\t1\n"},
    "coordinates": {"a.mtx": b"%%MatrixMarket matrix coordinate real symmetric\n3 3 3\n2 1 0.5\n3 1 2\n3 3 1\n"},
    "array": {"a.mtx": b"%%MatrixMarket matrix array integer general\n2 2\n0\n1\n2\n0\n"},
    "parquet": {"edges.parquet": parquet()},
    "zip": {"graph.zip": zipped()},
    "plain": {"a.npz": {"edge_index": np.stack([SOURCES, TARGETS]), "edge_type": SOURCES % 2, **NODE_ARRAYS}},
    "collection": {
        "a.npz": {"edge_index": np.array([[0, 2], [1, 3]]), "graph_ptr": np.array([0, 2, 4]), "y": np.arange(2)}
    },
    "scipy": {"a.npz": {"format": np.array(b"csr"), **CSR}},
    "attributed": {"a.npz": {f"{of}_{name}": array for of in ("adj", "attr") for name, array in CSR.items()}},
    "advisor": {"a.npz": {"src_li": SOURCES, "dst_li": TARGETS, "num_nodes": np.array(4)}},
    "packed": {"a.npz": {"degree": np.array([1, 2, 1, 1]), "index_step": np.diff(TARGETS, prepend=0), **NODE_ARRAYS}},
    "planetoid": planetoid(),
    "ogb": ogb(),
    "tu": {
        "A_A.txt": b"1, 2\n2, 1\n3, 4\n",
        "A_graph_indicator.txt": b"1\n1\n2\n2\n",
        "A_graph_labels.txt": b"1\n-1\n",
        "A_node_labels.txt": b"0\n1\n2\n0\n",
        "A_edge_labels.txt": b"0\n0\n1\n",
    },
}


def spoil_bytes(content, dice):
    start = dice.randrange(len(content) + 1)
    end = start + dice.choice([0, 1, 1, 2, 8, len(content)])
    return (
        content[:start] + dice.choice([b"", dice.randbytes(1), dice.choice(WORDS), dice.choice(WORDS)]) + content[end:]
    )


def spoil_arrays(arrays, dice):
    name = dice.choice(sorted(arrays))
    array = arrays[name]
    changed = (
        np.array(array, float if dice.random() < 0.3 or array.dtype.kind == "f" else np.int64)
        if name != "format"
        else np.zeros(1)
    )
    changed.flat[dice.randrange(changed.size)] = dice.choice(
        [-1, 4, 5, 2**31, 2**62, *([np.nan, 0.5] if changed.dtype == float else [])]
    )
    reshaped = [array.T, array[None], array.ravel()[1:], array.ravel()[:0], array.ravel()[0], np.tile(array, 2)]
    others = [
        None,
        array.astype(str),
        *([array.astype(dtype) for dtype in (bool, np.uint64, complex)] if name != "format" else []),
    ]
    spoilt = arrays | {name: dice.choice(dice.choice([[changed], reshaped, others]))}
    return {name: array for name, array in spoilt.items() if array is not None}


def encode(name, content):
    if isinstance(content, dict):
        np.savez(file := io.BytesIO(), **content)
        return file.getvalue()
    return gzip.compress(content, mtime=0) if name.endswith(".gz") else content


def spoil(files, dice):
    """The bytes of each file. One is changed, before or after it is encoded."""
    victim, encoded = dice.choice(sorted(files)), {name: encode(name, content) for name, content in files.items()}
    if dice.random() < 0.2:
        return encoded | {victim: spoil_bytes(encoded[victim], dice)}
    change = spoil_arrays if isinstance(files[victim], dict) else spoil_bytes
    return encoded | {victim: encode(victim, change(files[victim], dice))}


def assert_agrees_with_itself(data):
    def has_rows(count, *tensors):
        return all(tensor is None or len(tensor) == count for tensor in tensors)

    assert data.edge_index.shape == (2, data.num_edges)
    assert ((data.edge_index >= 0) & (data.edge_index < data.num_nodes)).all()
    assert has_rows(data.num_edges, data.edge_weight, data.edge_attr, data.edge_type, data.edge_split)
    assert has_rows(data.num_nodes, data.x, data.node_type, data.node_ids)
    labelled = data.num_graphs if data.labels_graphs else data.num_nodes
    assert has_rows(labelled, data.y, data.train_mask, data.val_mask, data.test_mask)
    if data.graph_ptr is not None:
        assert data.graph_ptr[0] == 0 and data.graph_ptr[-1] == data.num_nodes and (data.graph_ptr.diff() >= 0).all()


@pytest.fixture
def read_files(write, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "memory_bytes", lambda: 2**27)  # A spoilt size must not take the machine's memory.

    def read_files(files):
        paths = [write(content, f"data/{name}") for name, content in files.items()]
        return load(paths[0] if len(paths) == 1 else tmp_path / "data")

    return read_files


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", SAMPLES)
def test_a_spoilt_file_is_refused_or_read_consistently(kind, read_files):
    assert_agrees_with_itself(read_files({name: encode(name, content) for name, content in SAMPLES[kind].items()}))
    for seed in range(4 * settings.default.max_examples):
        files = spoil(SAMPLES[kind], random.Random(seed))
        try:
            assert_agrees_with_itself(read_files(files))
        except DatasetError as error:
            assert "\n" not in str(error)
        except Exception as error:
            error.add_note(f"with the seed {seed}")
            raise


def test_complex_features_are_refused_and_not_cut_to_their_real_parts(read_files):
    arrays = SAMPLES["plain"]["a.npz"] | {"x": np.eye(4) * 1j}
    with pytest.raises(DatasetError, match="array 'x' holds complex numbers"):
        read_files({"a.npz": encode("a.npz", arrays)})


@pytest.mark.parametrize("last", [0, -1])
def test_row_pointers_that_fall_back_to_nothing_are_refused(read_files, last):
    indptr = np.array([0, 1, 3, 4, last])
    with pytest.raises(DatasetError, match="indptr"):
        read_files({"a.npz": encode("a.npz", SAMPLES["scipy"]["a.npz"] | {"indptr": indptr})})


def test_pickled_row_pointers_that_fall_back_to_nothing_are_refused(read_files):
    matrix = MATRIX[:2]
    matrix.indptr[-1] = 0
    with pytest.raises(DatasetError, match="indptr"):
        read_files(SAMPLES["planetoid"] | {"ind.a.allx": pickle.dumps(matrix, 2)})


@pytest.mark.parametrize(("kind", "name"), [("scipy", "indices"), ("scipy", "indptr"), ("collection", "graph_ptr")])
def test_a_fractional_index_is_refused_and_not_rounded(read_files, kind, name):
    arrays = SAMPLES[kind]["a.npz"]
    with pytest.raises(DatasetError, match=name):
        read_files({"a.npz": encode("a.npz", arrays | {name: arrays[name] + 0.5})})
