import numpy as np
import pytest

from gcnrt.datasets import DatasetError, load


def matrix(size):
    rng = np.random.default_rng(size)
    return rng.integers(1, 9, (size, size)) / 2 * (rng.random((size, size)) < 0.6) * (1 - np.eye(size))


def text(values, columns=None, rows=None, corner="", separator=","):
    body = [[*rows[at : at + 1], *row] for at, row in enumerate(values.tolist())] if rows else values.tolist()
    top = [[corner] * (corner is not None and rows is not None) + columns] if columns else []
    return "".join(separator.join(map(str, row)) + "\n" for row in top + body)


def dense(data):
    found = np.zeros((data.num_nodes, data.num_nodes))
    found[tuple(data.edge_index.numpy())] = 1 if data.edge_weight is None else data.edge_weight.numpy()
    return found


FORMS = {
    "savetxt": lambda m, words, numbers: text(m, separator=" "),
    "pandas": lambda m, words, numbers: text(m, numbers, numbers),
    "pandas without the index": lambda m, words, numbers: text(m, numbers),
    "labels": lambda m, words, numbers: text(m, words, words),
    "labels on top": lambda m, words, numbers: text(m, words),
    "a named corner": lambda m, words, numbers: text(m, words, words, "name", "\t"),
    "R": lambda m, words, numbers: text(m, *[[f'"{word}"' for word in words]] * 2, None, " "),
    "columns in another order": lambda m, words, numbers: text(m[:, ::-1], words[::-1], words),
    "a spreadsheet": lambda m, words, numbers: (
        "Ties;\n\n" + text(m, words, words, separator=";").replace("0.0", "").replace(".", ",")
    ),
    "respelled columns": lambda m, words, numbers: text(m, [word.upper() for word in words], words),
    "labels last": lambda m, words, numbers: text(np.c_[m, words], [*words, "name"]),
    "remarks": lambda m, words, numbers: text(np.c_[m, ["ok"] * len(m)], [*words, "remarks"], words),
    "R without names": lambda m, words, numbers: text(m, [f"V{number}" for number in numbers], numbers, '""'),
    "margins": lambda m, words, numbers: text(np.pad(m, (0, 1), constant_values=9), *[[*words, "Total"]] * 2),
}


@pytest.mark.parametrize("size", [3, 4, 7, 150])
@pytest.mark.parametrize("form", FORMS)
def test_a_matrix_comes_back(read, form, size):
    values, words = matrix(size), [f"n{at:03}" for at in range(size)]
    data = read(FORMS[form](values, words, list(range(size))))
    assert np.array_equal(dense(data), values) and data.node_type is None
    assert data.node_ids is None or data.node_ids.tolist() == words


@pytest.mark.parametrize("kind", [int, bool])
def test_ones_are_no_weights_and_a_node_without_edges_stays(read, kind):
    data = read(text(np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]], kind), list("abc"), list("abc")))
    assert (data.num_nodes, data.edge_index.tolist(), data.edge_weight) == (3, [[0, 1], [1, 0]], None)


def test_a_square_array_is_a_matrix(tmp_path):
    np.save(tmp_path / "a.npy", matrix(4))
    assert np.array_equal(dense(load(tmp_path / "a.npy")), matrix(4))


@pytest.mark.parametrize(
    ("content", "ids"),
    [(",x,y,z\nann,4,,0\nbo,,2,5\n", ["ann", "bo", "x", "y", "z"]), ("userId,1,2,7\n1,4,,\n2,,2,5\n", [1, 2, 1, 2, 7])],
)
def test_rows_and_columns_of_different_things_are_two_kinds(read, content, ids):
    data = read(content)
    assert (data.node_ids.tolist(), data.node_type.tolist()) == (ids, [0, 0, 1, 1, 1])
    assert (data.edge_index.tolist(), data.edge_weight.tolist()) == ([[0, 1, 1], [2, 3, 4]], [4, 2, 5])


@pytest.mark.parametrize("labels", [(None, None), (list("abcde"), ["ann", "bo"], "name")])
def test_an_oblong_table_is_refused_with_advice_that_works(read, labels):
    content = text(np.eye(2, 5), *labels)
    with pytest.raises(DatasetError, match="format='matrix'"):
        read(content)
    assert read(content, format="matrix").edge_index.tolist() == [[0, 1], [2, 3]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (",a,b,c\na,0,1,0\nb,x,0,1\nc,0,1,0\n", "line 3: an entry is 'x'"),
        (",a,b,b\na,0,1,0\nb,1,0,1\nc,0,1,0\n", "line 1: the label 'b' is there twice"),
        (text(np.eye(5, 6), list(range(6)), list(range(5))), "not square, or is cut short"),
    ],
)
def test_a_broken_matrix_is_refused(read, content, message):
    with pytest.raises(DatasetError, match=message):
        read(content)
