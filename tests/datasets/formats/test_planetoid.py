import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import torch

from gcnrt.datasets import DatasetError, load


def write_folder(write, protocol=2):
    """Nodes 0 and 1 are known, 4 and 2 are for testing, and 3 is in no file."""
    parts = {
        "allx": scipy.sparse.csr_matrix([[1.0, 0], [0, 2]]),
        "tx": scipy.sparse.csr_matrix([[4.0, 0], [0, 3]]),
        "ally": np.eye(2),
        "ty": np.eye(2)[::-1].copy(),
        "y": np.eye(2)[:1],
        "graph": {0: [1, 1, 0], 1: [0], 4: [3]},
    }
    for name, value in parts.items():
        write(pickle.dumps(value, protocol), f"Tiny/raw/ind.tiny.{name}")
    return write("4\n2\n", "Tiny/raw/ind.tiny.test.index").parents[1]


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_test_nodes_go_where_the_index_says(write, protocol):
    data = load(write_folder(write, protocol))
    assert data.x.tolist() == [[1, 0], [0, 2], [0, 3], [0, 0], [4, 0]]
    assert data.y.tolist() == [0, 1, 0, 0, 1]
    assert data.edge_index.tolist() == [[1, 0, 4], [0, 1, 3]]
    assert [m.nonzero().ravel().tolist() for m in (data.train_mask, data.val_mask, data.test_mask)] == [
        [0],
        [1],
        [2, 4],
    ]


def test_a_pickle_that_calls_a_function_is_refused_without_running(write, tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    folder = write_folder(write)
    write(pickle.dumps(Touches()), "Tiny/raw/ind.tiny.graph")
    with pytest.raises(DatasetError, match="asks to run 'pathlib"):
        load(folder)
    assert not (tmp_path / "ran").exists()


def test_an_array_of_objects_is_not_built(write):
    folder = write_folder(write)
    write(pickle.dumps(np.array([[1, None]])), "Tiny/raw/ind.tiny.y")
    with pytest.raises(DatasetError, match="ind.tiny.y cannot be read"):
        load(folder)


def test_a_missing_or_damaged_file_is_named(write):
    folder = write_folder(write)
    write(b"\x80\x02(", "Tiny/raw/ind.tiny.tx")
    with pytest.raises(DatasetError, match="ind.tiny.tx cannot be read"):
        load(folder)
    (folder / "raw/ind.tiny.ty").unlink()
    with pytest.raises(DatasetError, match="lacks ind.tiny.ty"):
        load(folder)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["cora", "citeseer"])
def test_the_tensors_are_pygs(test_data, name):
    expected = pytest.importorskip("torch_geometric.io").read_planetoid_data(str(test_data / "files" / name), name)
    data = load(test_data / "files" / name)
    for key in "x", "edge_index", "y", "train_mask", "val_mask", "test_mask":
        torch.testing.assert_close(getattr(data, key), expected[key], rtol=0, atol=0)
