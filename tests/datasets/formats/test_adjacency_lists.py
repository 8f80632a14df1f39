"""Adjacency lists, LightGCN's files and METIS graphs."""

import pytest

from gcnrt.datasets import DatasetError, load
from gcnrt.datasets.tables import lines

LISTS = {0: [1, 2, 3, 4], 1: [0, 2], 2: [0, 1, 3], 3: [0, 2], 4: [0], 5: []}
EDGES = [(node, other) for node, others in LISTS.items() for other in others]
COMPLETE = "0 1 2 3 4\n1 0 2 3 4\n2 0 1 3 4\n3 0 1 2 4\n4 0 1 2 3\n"
LIGHTGCN = "0 0 1\n1 1 2 3 \n2 0 4 5 6\n"


def text(after_node=" ", between=" ", shift=0, around="{}"):
    lists = {node: around.format(between.join(str(n + shift) for n in others)) for node, others in LISTS.items()}
    return "".join((f"{node}{after_node}" * bool(after_node) + others + "\n") for node, others in lists.items())


@pytest.mark.parametrize(
    "content",
    [
        text(),
        text("\t", "\t"),
        text(",", ","),
        text(" -> ", ","),
        text("\t", ","),
        text(": "),
        text(": ", ", ", around="[{}]"),
    ]
    + [text(",", ", ", around='"[{}]"'), "node neighbours\n" + text(), "# lists\n" + text().replace("\n", "\r\n")],
)
def test_adjacency_lists_are_known_by_their_content(read, edges_of, content):
    data = read(content)
    assert (data.num_nodes, data.node_type, edges_of(data)) == (6, None, EDGES)


@pytest.mark.parametrize("name", [str, "v{}".format])
@pytest.mark.parametrize("kind", ["path_graph", "complete_graph", "cycle_graph", "star_graph"])
def test_what_networkx_writes_comes_back(tmp_path, edges_of, kind, name):
    networkx = pytest.importorskip("networkx")
    graph = networkx.relabel_nodes(getattr(networkx, kind)(5), name)
    networkx.write_adjlist(graph, tmp_path / "graph.txt")
    data = load(tmp_path / "graph.txt")
    assert (data.num_nodes, [tuple(map(str, edge)) for edge in edges_of(data)]) == (len(graph), list(graph.edges))
    assert "undirected=True" in data.notes[-1]


def test_lists_of_words(read, edges_of):
    assert edges_of(read("ann bo cy\nbo cy\ncy\n")) == [("ann", "bo"), ("ann", "cy"), ("bo", "cy")]


@pytest.mark.parametrize("content", ["0 1 2 3 4\n1 0 2 3 4\n", "0 1\n1 0 2\n2 1\n3 1\n", "0 1\n1 2\n2\n", COMPLETE])
def test_lists_that_could_be_a_table_are_refused_with_advice_that_works(read, content):
    with pytest.raises(DatasetError, match="format='adjlist'"):
        read(content)
    assert read(content, format="adjlist").num_edges == len(content.split()) - content.count("\n")


def test_lightgcns_users_and_items_are_counted_apart(write, edges_of):
    write("0 2\n1\n2 1 7\n", "gowalla/test.txt")
    write("org_id remap_id\nx 0\n", "gowalla/user_list.txt")
    train = write(LIGHTGCN, "gowalla/train.txt")
    assert load(train).node_type.tolist() == [0] * 3 + [1] * 7
    data = load(train.parent)
    assert (data.name, data.num_nodes, edges_of(data)[-4:]) == ("gowalla", 11, [(2, 6), (0, 2), (2, 1), (2, 7)])
    assert data.edge_split.tolist() == [0] * 9 + [2] * 3 and "user_list.txt" in data.notes[-1]


def test_under_another_name_the_reader_asks(read):
    with pytest.raises(DatasetError, match="bipartite=True"):
        read(LIGHTGCN)
    assert (read(LIGHTGCN, bipartite=True).num_nodes, read(LIGHTGCN, bipartite=False).num_nodes) == (10, 7)


@pytest.mark.parametrize("name", ["a.graph", "a.txt"])
def test_metis_counts_from_1_and_a_blank_line_is_a_node(write, edges_of, name):
    assert load(write("% mine\n6 6\n" + text("", shift=1), name)).edge_index.T.tolist() == list(map(list, EDGES))
    assert load(write("5 4\n2 3 4 5\n1\n1\n1\n1\n", name)).num_edges == 8
    data = load(write("4 2\n\n3\n% a remark\n2 4\n3\n\n", name))
    assert (data.num_nodes, edges_of(data)) == (4, [(2, 3), (3, 2), (3, 4), (4, 3)])


@pytest.mark.parametrize("name", ["ring.graph", "ring.txt"])
def test_a_metis_ring_is_no_edge_list(write, name):
    data = load(write("5 5\n2 5\n1 3\n2 4\n3 5\n4 1\n", name))
    assert (data.num_nodes, data.num_edges) == (5, 10)


@pytest.mark.parametrize("name", ["a.graph", "a.txt"])
@pytest.mark.parametrize(
    ("content", "x", "weights"),
    [
        ("3 2 1\n2 7\n1 7 3 8\n2 8\n", None, [7, 7, 8, 8]),
        ("3 2 010\n4 2\n5 1 3\n6 2\n", [[4], [5], [6]], None),
        ("3 2 11 2\n4 0 2 7\n5 0 1 7 3 8\n6 9 2 8\n", [[4, 0], [5, 0], [6, 9]], [7, 7, 8, 8]),
        ("3 2 110\n1 4 2\n2 5 1 3\n3 6 2\n", [[1, 4], [2, 5], [3, 6]], None),
    ],
)
def test_metis_fmt_codes(write, name, content, x, weights):
    data = load(write(content, name))
    assert data.edge_index.tolist() == [[0, 1, 1, 2], [1, 0, 2, 1]]
    assert [None if part is None else part.tolist() for part in (data.x, data.edge_weight)] == [x, weights]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("5 5\n2 5\n1 3\n2 4\n", "claims 5 edges, but 6 ends are listed. Is it cut short"),
        ("3 2\n2\n1 4\n2\n", "line 3: the neighbour '4' is outside 1 to 3"),
        ("3 2 1\n2 7\n1 7 3\n2 8\n", "line 3: the values do not fit the fmt"),
        ("2 1\n2\n1\n1 2\n", "line 4: this is past the 2 nodes"),
        ("99999999999 1\n2\n1\n", "claims 99,999,999,999 nodes"),
    ],
)
def test_a_broken_metis_graph_is_refused(write, content, message):
    with pytest.raises(DatasetError, match=message):
        load(write(content, "a.graph"))


def test_an_edge_list_may_be_called_graph(write, edges_of):
    assert edges_of(load(write("1 2\n2 3\n", "a.graph"))) == [(1, 2), (2, 3)]
    assert edges_of(load(write("3 2\n2 1\n", "a.graph"), format="edges")) == [(3, 2), (2, 1)]


def test_block_boundaries_change_nothing(read, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_CHARACTERS", 7)
    for content in text(), "6 6\n" + text("", shift=1).replace("\n", "\n% remark\n"):
        assert read(content).edge_index.T.tolist() == list(map(list, EDGES))


def test_users_who_list_users_are_not_split_for_the_files_name(write, edges_of):
    content = "0 1 2 3\n1 2\n2 0 3\n3\n"
    assert load(write(content, "user_follows.txt")).num_nodes == 4
    with pytest.raises(DatasetError, match="bipartite=True.*bipartite=False"):
        load(write(content, "test_graph.txt"))
