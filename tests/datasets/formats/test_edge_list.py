import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from gcnrt.datasets import DatasetError, load

PATH = "".join(f"n{at},n{at + 1}\n" for at in range(9))


def test_ids_from_0_without_gaps_stay(read):
    data = read("2 0\n0 1\n")
    assert (data.edge_index.tolist(), data.num_nodes, data.node_ids) == ([[2, 0], [0, 1]], 3, None)


def test_ids_with_gaps_are_renumbered_in_order_and_kept(read):
    data = read("90 -5\n-5 9007199254740993\n")
    assert data.edge_index.tolist() == [[1, 0], [0, 2]]
    assert data.node_ids.tolist() == [-5, 90, 9007199254740993]
    assert "renumbered" in data.notes[-1]


@pytest.mark.parametrize(("options", "nodes", "first"), [({"num_nodes": 9}, 9, 2), ({"first_id": 1}, 5, 1)])
def test_gaps_can_be_kept_as_isolated_nodes(read, options, nodes, first):
    data = read("2 5\n", **options)
    assert (data.num_nodes, data.edge_index[0, 0]) == (nodes, first)


def test_an_id_past_num_nodes_is_refused(read):
    with pytest.raises(DatasetError, match="line 2: the id '4' is outside 0 to 3"):
        read("0 1\n1 4\n", num_nodes=4)


@pytest.mark.parametrize(
    ("content", "edges"),
    [
        ("New York,San Jose\nSan Jose,Rome\n", [("New York", "San Jose"), ("San Jose", "Rome")]),
        ("Doe, A;Roe, B\n", [("Doe, A", "Roe, B")]),
        ("u,v\nv,w\n", [("u", "v"), ("v", "w")]),
        ("u,v\na,b\nb,c\n", [("a", "b"), ("b", "c")]),
        ("node1,node2\nnode2,node3\n", [("node1", "node2"), ("node2", "node3")]),
        ("gene1,gene2\nTP53,EGFR\nEGFR,KRAS\n", [("TP53", "EGFR"), ("EGFR", "KRAS")]),
        ("My friends\n\nann bob\nbob cy\n", [("ann", "bob"), ("bob", "cy")]),
        ("116374117927631468606 1\n", [("116374117927631468606", "1")]),
        ("1 2 1082040961\n2 3 1082040962\n", [(1, 2), (2, 3)]),
        ("1 2 5 1082040961\n", [(1, 2, 5)]),
        ("id,user,item\n0,5,6\n", [(5, 6)]),
        ("id,friend_id,since\n1,2,1999\n", [(1, 2, 1999)]),
        ("shopper,brand\nann,acme\n", [("ann", "acme")]),
        ("3 2\n0 1 5\n1 2 7\n", [(0, 1, 5), (1, 2, 7)]),
        ("from,to,year\n1,2,1999\n", [(1, 2)]),
        ("Source,Target,Type,Id,Weight\n1,2,Undirected,0,3\n", [(1, 2, 3)]),
        ("1 2\n1 2\n2 2\n", [(1, 2), (1, 2), (2, 2)]),
    ],
)
def test_columns_and_headers_are_told_from_names_and_content(read, edges_of, content, edges):
    assert edges_of(read(content)) == edges


@pytest.mark.parametrize(
    "content",
    [
        "cat\teats\tfish\nfish\tfears\tcat\n",
        "cat,fish,eats\nfish,cat,fears\n",
        "tail,head,relation\nfish,cat,eats\ncat,fish,fears\n",
        "cat eats fish sure\nfish fears cat unsure\n",
    ],
)
def test_triples_give_edge_types(read, edges_of, content):
    assert edges_of(read(content)) == [("cat", "fish", "eats"), ("fish", "cat", "fears")]


def test_a_folder_of_triples_is_one_graph_that_remembers_the_split(write, edges_of):
    write("2\t10\t0\n", "kg/test.txt")
    data = load(write("0\t2\t1\n1\t2\t2\n", "kg/train.txt").parent)
    assert edges_of(data) == [(0, 1, "2"), (1, 2, "2"), (2, 0, "10")]
    assert (data.edge_type.tolist(), data.edge_split.tolist()) == ([0, 0, 1], [0, 0, 2])


def test_columns_can_be_chosen_by_name_or_number(read, edges_of):
    assert edges_of(read("a,b,c,d,e\n1,2,3,4,5\n", source="D", target=2, weight="5", relation="a")) == [(4, 2, 5, "1")]
    assert edges_of(read("1,2,3\n", weight="none")) == [(1, 2)]
    assert edges_of(read("07,7\n", ids="words")) == [("07", "7")]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("1\n2\n", {}, "no column for the target"),
        ("0,1,0,5\n1,2,1,5\n", {}, "4 columns, and nothing says which"),
        ("a,b\n1,2\n", {"source": "c"}, "no column 'c' for source=.*'a, b'"),
        ("1,2\n", {"source": 1, "target": 1}, "must be different columns"),
        ("this,that\n" + PATH, {}, "line 1: 'this that' could be a header"),
        ("10 9\n" + PATH.replace("n", "").replace(",", " ").replace("8 9", "8 10"), {}, "numbers of nodes and edges"),
    ],
)
def test_doubt_about_columns_is_refused(read, content, options, message):
    with pytest.raises(DatasetError, match=message):
        read(content, **options)


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("# Nodes: 3 Edges: 5\n1 2\n", "states 5 edges, but there are 1"),
        ("# Undirected graph\n1 2\n", "undirected=True"),
        ("Ann,Bob\nann,Bob\n", "look alike"),
        ("from,to,year\n1,2,1999\n", "Not used: column 'year'"),
    ],
)
def test_what_may_be_a_mistake_is_noted(read, content, note):
    assert note in " ".join(read(content).notes)


@pytest.mark.parametrize(
    ("sources", "targets", "expected"),
    [
        (pa.array([5, 6], pa.int32()), pa.array([6.0, 9.0]), [(5, 6), (6, 9)]),
        (pa.array(["a", "b"]).dictionary_encode(), pa.array(["b", "c"], pa.large_string()), [("a", "b"), ("b", "c")]),
    ],
)
def test_parquet_is_known_by_its_content(tmp_path, edges_of, sources, targets, expected):
    parquet.write_table(pa.table({"w": np.float32([0.5, 2]), "dst": targets, "src": sources}), tmp_path / "edges")
    assert edges_of(load(tmp_path / "edges")) == [(*ends, w) for ends, w in zip(expected, [0.5, 2], strict=True)]


@pytest.mark.parametrize("column", ["src", "w"])
def test_a_null_in_parquet_is_refused_with_its_row(tmp_path, column):
    table = {"src": [1, 2, 3], "dst": [2, 3, 4], "w": [1, 1, 1]} | {column: [1, None, 3]}
    parquet.write_table(pa.table(table), tmp_path / "edges")
    with pytest.raises(DatasetError, match="row 2: .* is (missing|empty)"):
        load(tmp_path / "edges")


@pytest.mark.parametrize(
    "content",
    [
        "#node1\tnode2\tnode1_string_id\tnode2_string_id\thomology\tcombined_score\nA\tB\t9.a\t9.b\t0\t150\n",
        "protein1 protein2 combined_score\nA B 150\n",
        "stringId_A\tstringId_B\tncbiTaxonId\tscore\tnscore\nA\tB\t9606\t150\t0\n",
    ],
)
def test_strings_combined_score_is_the_weight(read, edges_of, content):
    assert edges_of(read(content)) == [("A", "B", 150)]


def test_the_names_of_another_data_set_mark_a_header_among_words(read, edges_of):
    first = read("alpha,beta\nann,bob\n", header=True)
    assert edges_of(read("beta,alpha\nbob,ann\nann,cy\n", columns=first.columns)) == [("ann", "bob"), ("cy", "ann")]


def test_a_name_that_two_columns_share_picks_neither(read, edges_of):
    text = "user,user\n1,2\n2,3\n"
    assert edges_of(read(text, columns=read(text).columns)) == [(1, 2), (2, 3)]
