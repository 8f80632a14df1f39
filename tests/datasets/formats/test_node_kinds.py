"""User 1 and film 1 are two nodes; user 1 and friend 1 are one."""

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from gcnrt.datasets import DatasetError, load

PAIRS = [(1, 1), (1, 3), (2, 1), (2, 2), (3, 2), (3, 7)]
RATINGS = [(*pair, stars, 1_500_000_000) for pair, stars in zip(PAIRS, [4, 2, 5, 3, 1, 4], strict=True)]


def text(rows, header=None, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in ([[header]] if header else []) + rows)


def assert_has_two_kinds(data):
    assert data.node_type.tolist() == [0, 0, 0, 1, 1, 1, 1]
    assert data.node_ids.tolist() == [1, 2, 3, 1, 2, 3, 7]
    assert data.edge_index.tolist() == [[0, 0, 1, 1, 2, 2], [3, 5, 3, 4, 4, 6]]


@pytest.mark.parametrize(
    "header",
    ["user,item", "userId,movieId", "Customer ID,Product ID", "uid,iid", "u,i", "User-ID,ISBN", "author,paper"]
    + ["order_id,product_id", "user_id:token,item_id:token", "CustomerID,StockCode", "gene,disease"]
    + ["src_user,dst_item", "source_customer_id,target_product_id", "user,subreddit"],
)
def test_columns_that_name_different_things_are_two_kinds(read, header):
    data = read(text(PAIRS, header))
    assert_has_two_kinds(data)
    assert data.node_type_names == header.split(",")


@pytest.mark.parametrize(
    "header",
    ["source,target", "user,friend", "user1,user2", "from_user,to_user", "user_id,follower_id", "employee,manager"]
    + [
        "paper_id,cited_paper_id",
        "a,b",
        "home_team,away_team",
        "V1,V2",
        "winner,loser",
        "von_knoten,nach_knoten",
        "from_user,to_account",
        "item,related_item",
        "Source Airport,Destination Airport",
    ],
)
def test_columns_that_name_the_same_things_are_one_kind(read, edges_of, header):
    data = read(text(PAIRS, header))
    assert (data.num_nodes, data.node_type, edges_of(data)) == (4, None, PAIRS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ratings.csv", text(RATINGS, "userId,movieId,rating,timestamp")),
        ("table.csv", text([row[::-1] for row in RATINGS], "timestamp,rating,movieId,userId")),
        ("table.csv", text([(9, *row, "ok") for row in RATINGS], "review_id,user_id,business_id,stars,date,text")),
        ("table.csv", text([row[:3] for row in RATINGS], "customer,product,quantity")),
        ("u.data", text(RATINGS, separator="\t")),
        ("ratings.dat", text(RATINGS, separator="::")),
        ("films.dat", text([row[:3] for row in RATINGS], separator="::")),
        ("out.films", text([(*row[:3], 1999) for row in RATINGS], "% bip posweighted\n% 6 3 4", " ")),
    ],
)
def test_ratings_as_they_are_published(write, name, content):
    data = load(write(content, name))
    assert_has_two_kinds(data)
    assert data.edge_weight.tolist() == [4, 2, 5, 3, 1, 4]


def test_konects_other_graphs_have_one_kind(write):
    assert load(write(text(RATINGS, "% asym posweighted", " "), "out.ratings")).num_nodes == 4


def test_a_word_may_name_a_node_of_each_kind(read):
    data = read("user,tag\nrose,rose\nrose,tulip\n")
    assert (data.node_ids.tolist(), data.edge_index.tolist()) == (["rose", "rose", "tulip"], [[0, 0], [1, 2]])


def test_parquet_and_arrays_may_have_two_kinds(tmp_path):
    parquet.write_table(pa.table(list(np.array(PAIRS).T), ["user", "item"]), tmp_path / "edges.parquet")
    np.save(tmp_path / "edges.npy", PAIRS)
    assert_has_two_kinds(load(tmp_path / "edges.parquet"))
    assert_has_two_kinds(load(tmp_path / "edges.npy", bipartite=True))


def test_a_square_matrix_may_have_two_kinds(read):
    data = read("%%MatrixMarket matrix coordinate pattern general\n2 2 1\n2 2\n", bipartite=True)
    assert (data.edge_index.tolist(), data.node_ids.tolist()) == ([[1], [3]], [1, 2, 1, 2])


@pytest.mark.parametrize(
    ("content", "two", "one"),
    [
        (text(PAIRS, "wallet_id,token_id"), 7, 4),
        (text(PAIRS, "buyer,seller"), 7, 4),
        (text(PAIRS, "plant,bee"), 7, 4),
        (text(PAIRS[1:3] + PAIRS[4:], "plant,bee"), 7, 4),
        (text(PAIRS), 7, 4),
        (text(RATINGS), 7, 4),
        (text([row[:3] for row in RATINGS]), 7, 4),
        (text([(1, 2, 4, 881250949), (2, 3, 5, 881250950)]), 4, 3),
        (text([(user, item, 1 + user * item % 5) for user in range(6) for item in range(2, 6)]), 10, 6),
        (text([(user, item) for user in range(5) for item in range(user % 2, 9, 2)]), 14, 9),
    ],
)
def test_where_it_is_unclear_the_reader_asks_and_both_answers_work(read, content, two, one):
    with pytest.raises(DatasetError, match="both a source and a target.*bipartite=True.*bipartite=False"):
        read(content)
    assert (read(content, bipartite=True).num_nodes, read(content, bipartite=False).num_nodes) == (two, one)


def test_ids_that_the_columns_do_not_share_need_no_question(read):
    assert read("wallet_id,token_id\n1,5\n2,5\n").node_type.tolist() == [0, 0, 1]


def test_first_id_keeps_the_gaps_of_each_kind_and_num_nodes_means_one_kind(read):
    assert read("user,item\n2,1\n2,3\n", first_id=1).node_ids.tolist() == [1, 2, 1, 2, 3]
    assert read("user,item\n0,3\n", num_nodes=5).edge_index.tolist() == [[0], [3]]


def test_a_graph_that_cannot_have_two_kinds_says_so():
    with pytest.raises(DatasetError, match="of one kind. Leave out bipartite"):
        load("Cora~", bipartite=True)


def test_ratings_of_trust_may_be_between_users(write):
    path = write(text([(1, 2, 10), (2, 1, -3), (3, 1, 1)]), "ratings.csv")
    with pytest.raises(DatasetError, match="bipartite=False"):
        load(path)
    assert load(path, bipartite=False).num_nodes == 3


def test_a_headers_last_name_may_stand_for_many_features(read):
    header = "user_id,item_id,timestamp,state_label,comma_separated_list_of_features"
    data = read(text([(*pair, 36.0, 0, 0.5, -0.25, 0.125) for pair in PAIRS], header))
    assert_has_two_kinds(data)
    assert data.edge_weight is None and any("Not used" in note and "state_label" in note for note in data.notes)
