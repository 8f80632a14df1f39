import numpy as np
import pytest

from gcnrt.datasets import DatasetError, load

TRIPLES = [(0, 0, 4), (1, 0, 4), (2, 0, 5), (3, 0, 5), (4, 1, 6), (5, 1, 6), (0, 2, 7), (3, 2, 7)]
EDGES = [(head, tail, str(relation)) for head, relation, tail in TRIPLES]
OPENKE = {"train2id.txt": "3\n0 1 0\n1 2 0\n2 3 2\n", "valid2id.txt": "1\n1 3 0\n", "test2id.txt": "1\n2 0 2\n"}


def text(rows):
    return "".join(" ".join(map(str, row)) + "\n" for row in rows)


def folder(write, files):
    return [write(content, f"kg/{name}") for name, content in files.items()][0].parent


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("kg_final.txt", text(TRIPLES)),
        ("graph.txt", text(TRIPLES)),
        ("triples.txt", text(EDGES)),
        ("train2id.txt", "8\n" + text(EDGES)),
        ("train2id.csv", "8,,\n" + text(EDGES).replace(" ", ",")),
        ("graph.txt", "8\n" + text(EDGES)),
    ],
)
def test_numeric_triples(write, edges_of, name, content):
    assert edges_of(load(write(content, name))) == EDGES


def test_triples_that_could_be_weighted_edges_are_asked_about(read):
    content = text((head, head % 2, (head + 3) % 8) for head in range(8))
    with pytest.raises(DatasetError, match="relation=2 .* weight=3"):
        read(content)
    assert read(content, relation=2).edge_type.tolist() == [0, 1] * 4
    assert read(content, weight=3).edge_weight.tolist() == [3, 4, 5, 6, 7, 0, 1, 2]


@pytest.mark.parametrize("heaviest", [1, 5, 50, 5000])
def test_whole_weights_stay_weights(read, edges_of, heaviest):
    rng = np.random.default_rng(0)
    edges = [(*rng.choice(50, 2, replace=False), rng.integers(heaviest) + 1) for _ in range(300)]
    assert edges_of(read(text(edges))) == edges


def test_an_openke_folder(write, edges_of):
    data = load(folder(write, OPENKE))
    assert edges_of(data) == [(0, 1, "0"), (1, 2, "0"), (2, 3, "2"), (1, 3, "0"), (2, 0, "2")]
    assert data.edge_split.tolist() == [0, 0, 0, 1, 2]


def test_openkes_names_are_the_ids(write, edges_of):
    names = {"entity2id.txt": "5\nfox\t1\nowl\t0\nred hen\t2\ncat\t3\nelk\t4\n", "1-1.txt": "0\n"}
    data = load(folder(write, OPENKE | names | {"relation2id.txt": "3\nsees\t0\nhears\t1\neats\t2\n"}))
    assert (data.num_nodes, edges_of(data)[1:3]) == (5, [("fox", "red hen", "sees"), ("red hen", "cat", "eats")])
    assert "Not read in kg: '1-1.txt'." in data.notes


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"test2id.txt": "7\n2 0 2\n"}, "test2id.txt begins with the count 7, but has 1 edges.*cut short"),
        ({"entity2id.txt": "2\nfox\t0\nowl\t1\n"}, "entity2id.txt has no name for '2'"),
        ({"entity2id.txt": "2\nfox\t0\nowl\t0\n"}, "line 3: '0' is out of turn"),
    ],
)
def test_openke_files_that_disagree_are_refused(write, changes, message):
    with pytest.raises(DatasetError, match=message):
        load(folder(write, OPENKE | changes))


@pytest.mark.parametrize(("rows", "column"), [(EDGES, 3), ([(0, 0, 1), (1, 1, 2), (2, 0, 3), (3, 1, 0)], 2)])
def test_a_few_triples_under_any_name_are_not_taken_for_weights(read, rows, column):
    with pytest.raises(DatasetError, match=f"relation={column} .* weight=3"):
        read(text(rows))
    assert read(text(rows), relation=column).edge_type.tolist() == [int(row[column - 1]) for row in rows]
    assert read(text(rows), weight=3).edge_weight.tolist() == [int(row[2]) for row in rows]


def test_recboles_types_do_not_hide_the_names(read, edges_of):
    assert edges_of(read("head_id:token relation_id:token tail_id:token\n" + text(TRIPLES))) == EDGES


def test_ratings_in_a_file_for_each_split_are_no_relations(write):
    path = folder(write, {"train.txt": "1 7 5\n1 8 3\n2 7 4\n2 9 1\n", "test.txt": "2 8 5\n"})
    with pytest.raises(DatasetError, match="relation=3 .* weight=3"):
        load(path)
    assert load(path, weight=3).edge_weight.tolist() == [5, 3, 4, 1, 5]
    assert load(path, relation=3).edge_type_names == ["1", "3", "4", "5"]
    write("1 7 2.5\n", "kg/train.txt")
    assert (load(path).edge_weight.tolist(), load(path).edge_type) == ([2.5, 5], None)


def test_a_column_of_ones_is_no_relation_but_relations_may_count_from_1(write):
    assert load(folder(write, {"train.txt": "0 7 1\n0 8 1\n1 7 1\n", "test.txt": "1 8 1\n"})).edge_type is None
    files = {"train.txt": "1 1 2\n2 2 3\n3 1 4\n4 2 5\n", "test.txt": "2 1 4\n"}
    assert load(folder(write, files)).edge_type.tolist() == [0, 1, 0, 1, 0]
