"""Geom-GCN, LINQS, and the folders that other programs and collections publish."""

import numpy as np
import pytest

from gcnrt.datasets import DatasetError, load

EDGES = {"out1_graph_edges.txt": "node_id\tnode_id\n0\t1\n1\t2\n"}
NODES = "out1_node_feature_label.txt"
LINQS = {"toy.cites": "11\t27\n27\t48\n", "toy.content": "27\t0\t1\tAlpha\n11\t1\t0\tBeta\n48\t1\t1\tAlpha\n"}


@pytest.fixture
def folder(write):
    return lambda files: [write(content, f"mine/{name}") for name, content in files.items()][0].parent


@pytest.mark.parametrize(
    "nodes",
    [
        "node_id\tfeature\tlabel\n2\t0,0,1\t0\n0\t1,0,1\t0\n1\t0,1,0\t1\n",
        "node_id\tfeature(feature_amount:2)\tlabel\n2\t2\t0\n0\t0,2\t0\n1\t1\t1\n",
        "label\tnote\tfeature\tnode_id\n0\tx\t0,0,1\t2\n0\tx\t1,0,1\t0\n1\tx\t0,1,0\t1\n",
    ],
    ids=["values", "positions", "other columns"],
)
def test_geom_gcn(folder, nodes):
    path = folder(EDGES | {NODES: nodes})
    np.savez(path / "mine_split_0.6_0.2_0.npz", train_mask=np.uint8([1, 0, 0]), test_mask=np.uint8([0, 0, 1]))
    data = load(path)
    assert (data.name, data.edge_index.tolist(), data.y.tolist()) == ("mine", [[0, 1], [1, 2]], [0, 1, 0])
    assert (data.x.tolist(), data.test_mask.tolist()) == ([[1, 0, 1], [0, 1, 0], [0, 0, 1]], [False, False, True])


@pytest.mark.parametrize("given", ["", "toy.cites", "toy.content"])
def test_a_linqs_edge_goes_from_the_citing_paper(folder, edges_of, given):
    data = load(folder(LINQS) / given)
    assert (data.name, edges_of(data), data.x.tolist()) == ("toy", [(27, 11), (48, 27)], [[1, 0], [0, 1], [1, 1]])
    assert (data.y.tolist(), data.class_names) == ([1, 0, 0], ["Alpha", "Beta"])


def test_citations_of_papers_that_linqs_lacks_are_left_out_with_a_note(folder, edges_of):
    data = load(folder(LINQS | {"toy.cites": "11\t27\nlost99\t48\n48\t11\n"}))
    assert (data.num_nodes, edges_of(data)) == (3, [("27", "11"), ("11", "48")])
    assert "1 edges were left out, as toy.content lacks a node of each, such as 'lost99'." in data.notes


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (EDGES | {NODES: "0\t1,0,1\t0\n1\t0,1\t1\n2\t0,0,1\t0\n"}, "line 2: node '1' does not have 3 features"),
        (LINQS | {"toy.content": "27\t0\tA\n27\t1\tB\n"}, "the node '27' has more than one row"),
        (LINQS | {"toy.cites": "1\t2\n"}, "Do the files belong together"),
        (LINQS | {"toy.cites": " "}, "toy.cites has 0 values in a row"),
        (LINQS | {"b.cites": "", "b.content": ""}, "holds 'b.cites, toy.cites'. Give the path of one"),
    ],
)
def test_files_that_disagree_are_refused(folder, files, message):
    with pytest.raises(DatasetError, match=message):
        load(folder(files))


@pytest.mark.parametrize(
    ("files", "nodes"),
    [
        ({"ratings.csv": "userId,movieId\n1,1\n", "movies.csv": "movieId,title\n1,Up\n"}, 2),
        ({"u.data": "1\t1\t5\t881250949\n", "u.item": "1|Up\n"}, 2),
        ({"out.films": "% bip\n1 1\n1 2\n", "meta.films": "name: Films\n"}, 3),
        ({"train.txt": "a r b\n", "entities.dict": "0 a\n"}, 2),
        (LINQS | {"words.txt": "a\n"}, 3),
    ],
)
def test_a_folders_other_files_are_named_in_a_note(folder, files, nodes):
    data = load(folder(files))
    assert (data.num_nodes, data.notes[-1]) == (nodes, f"Not read in mine: {list(files)[-1]!r}.")


def test_gephis_exports_have_names_and_no_classes(folder):
    edges, nodes = "Source,Target,Type,Id,Label,Weight\na,b,Directed,0,,2\n", "Id,Label\na,Ash\nb,Box\nc,Elm\n"
    data = load(folder({"trees [Edges].csv": edges, "trees [Nodes].csv": nodes}))
    assert (data.num_nodes, data.edge_weight.tolist(), data.edge_type, data.y) == (3, [2], None, None)


def test_musaes_target_file_is_the_table_of_nodes(folder):
    files = {"DE_edges.csv": "from,to\n0,1\n", "DE_target.csv": "id,days,mature,new_id\n90,5,True,1\n45,7,False,0\n"}
    data = load(folder(files), label="mature", id="new_id")
    assert (data.y.tolist(), data.x.tolist()) == ([0, 1], [[7], [5]])
