"""Tables of nodes as people have them: with words, gaps, several ids, and for one of two kinds of node."""

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from gcnrt.datasets import DatasetError, load

PATH = "from,to\n0,1\n1,2\n2,3\n"
STREAMERS = (
    "id,days,mature,views,partner,new_id\n"
    "901,12,False,54,True,2\n455,3,True,87,False,0\n771,41,True,9,False,3\n129,7,False,23,False,1\n"
)
PEOPLE = "id,age,town\n0,30,Rome\n1,,Oslo\n2,50,Rome\n3,34,\n"
RATINGS = "userId,movieId,rating\n1,1,4\n1,3,2\n2,1,5\n2,2,3\n"


@pytest.fixture
def table(read, write):
    return lambda text, edges=PATH, **options: read(edges, features=write(text, "nodes.csv"), **options)


def column(*cells, name="a"):
    return f"id,{name}\n" + "".join(f"{node},{cell}\n" for node, cell in enumerate(cells))


@pytest.mark.parametrize("options", [{"label": "partner", "id": "new_id"}, {"label": 5, "id": 6}, {"label": "Partner"}])
def test_the_label_and_the_ids_are_named_columns(table, options):
    data = table(STREAMERS, **options)
    assert data.feature_names == ["days", "mature", "views"]
    assert data.x.tolist() == [[3, 1, 87], [7, 0, 23], [12, 0, 54], [41, 1, 9]]
    assert [data.class_names[label] for label in data.y] == ["False", "False", "True", "False"]


def test_the_label_is_looked_for_in_both_files_and_is_no_feature(read, write):
    path = write(STREAMERS, "nodes.csv")
    data = read(PATH, features=path, labels=path, label="mature")
    assert (data.feature_names, data.y.tolist()) == (["days", "views", "partner"], [1, 0, 0, 1])
    assert read(PATH, labels=path, label="mature").x is None


def test_the_label_may_be_in_a_folder_and_the_features_elsewhere(write):
    write(STREAMERS, "mine/labels.csv")
    data = load(write(PATH, "mine/edges.csv").parent, features=write(PEOPLE, "people.csv"), label="mature")
    assert (data.y.tolist(), data.feature_names[0]) == ([1, 0, 0, 1], "age")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "partners"}, "no column 'partners' for label=.*days, mature"),
        ({"id": "key"}, "no column 'key' for id="),
        ({"ignore": ["days", "dayz"]}, "no column 'dayz' for ignore="),
        ({"id": "id"}, "none of its ids.*pass id="),
        ({"label": "new_id", "id": "new_id"}, "both the id and the label"),
        ({"label": "partner", "label_type": "numbers"}, "line 2: the label is 'True'"),
    ],
)
def test_a_column_that_cannot_serve_is_refused(table, options, message):
    with pytest.raises(DatasetError, match=message):
        table(STREAMERS, **options)


def test_a_label_needs_a_table(read):
    with pytest.raises(DatasetError, match="no table of nodes with a column 'x'"):
        read(PATH, label="x")


def test_categories_are_encoded_and_empty_cells_filled_with_a_note(table):
    data = table(PEOPLE)
    assert data.feature_names == ["age", "town=Oslo", "town=Rome"]
    assert data.x.tolist() == [[30, 0, 1], [34, 1, 0], [50, 0, 1], [34, 0, 0]]
    assert any("filled" in note and "1 in column 'age', 1 in column 'town'" in note for note in data.notes)


def test_a_column_can_be_left_out_as_the_refusal_advises(table):
    spoiled = PEOPLE.replace("50", "5O")
    with pytest.raises(DatasetError, match="'5O'.*ignore="):
        table(spoiled)
    assert (
        table(spoiled, ignore="age").feature_names
        == table(PEOPLE, ignore=[2]).feature_names
        == ["town=Oslo", "town=Rome"]
    )


def test_parquet_gives_the_same(read, table, tmp_path):
    columns = {"id": [0, 1, 2, 3], "age": [30, None, 50, 34], "town": ["Rome", "Oslo", "Rome", None]}
    parquet.write_table(pa.table(columns), tmp_path / "nodes.parquet")
    assert read(PATH, features=tmp_path / "nodes.parquet").x.tolist() == table(PEOPLE).x.tolist()


@pytest.mark.parametrize(
    ("text", "x"),
    [
        (column("yes", "No", "", "YES"), [[1], [0], [1], [1]]),
        (column("NA", "n/a", "-", 2), [[2]] * 4),
        (column("$5", "$7.50", "", "$9"), [[5], [7.5], [7.5], [9]]),
        (column("1970-01-03", "1970-02-01 09:30", "", "1970-01-01"), [[2], [31], [2], [0]]),
        (column("03/01/1970", "13/01/1970", "", "1/2/1970"), [[2], [12], [12], [31]]),
        (column("3 Jan 1970", "13 Jan 1970", "", "1 Feb 1970"), [[2], [12], [12], [31]]),
        (column("1/3/70", "12/26/18 9:30", "12/31/69", "1/1/68"), [[2], [17891], [-1], [35794]]),
        (column("03.01.70", "13.01.70", "", "01.02.1970"), [[2], [12], [12], [31]]),
        (column("3-Jan-70", "13-Jan-70", "", "1-Feb-70"), [[2], [12], [12], [31]]),
        (column("1.2.10", "1.2.11", "1.2.10", "1.2.10"), [[1, 0], [0, 1], [1, 0], [1, 0]]),
        (column("(5.00)", "3.00", '"($1,200.50)"', "$ (7)", "(2%)", "-$4"), [[-5], [3], [-1200.5], [-7], [-2], [-4]]),
        (column("a|b", "b", "c | a", "b"), [[1, 1, 0], [0, 1, 0], [1, 0, 1], [0, 1, 0]]),
        (column(1, "3+", 1, 1, "3+"), [[1, 0], [0, 1], [1, 0], [1, 0], [0, 1]]),
        (column(70, 9, 70, 70, name="shopId"), [[1, 0], [0, 1], [1, 0], [1, 0]]),
    ],
)
def test_what_a_column_becomes(table, text, x):
    assert table(text).x.tolist() == x


@pytest.mark.parametrize(
    "text",
    [column(*"pqrs"), column(*"pqrs", name="Label"), column(0, 1, 2, 3, name="Label"), column("", "", "", "")]
    + [column(7, 8, 5, 6, name="tax_id")],
)
def test_names_are_neither_features_nor_classes(table, text):
    data = table(text)
    assert data.x is None and data.y is None and any(note.startswith("Not used") for note in data.notes)


@pytest.mark.parametrize(
    ("name", "values", "options", "classes"),
    [
        ("views", [5400, 870, 91, 2300], {}, None),
        ("views", [5400, 870, 91, 2300], {"label_type": "classes"}, 4),
        ("age", list(range(18, 60)) * 4, {}, None),
        ("label", list(range(1000, 9000, 100)), {}, None),
        ("team", list(range(42)) * 4, {}, 42),
        ("class", list(range(101, 140)) * 4, {}, 39),
        ("stars", [1, 2, 3, 4, 5] * 2, {}, 5),
        ("stars", [1, 2, 3, 4, 5] * 2, {"label_type": "numbers"}, None),
    ],
)
def test_whole_numbers_are_classes_or_amounts(table, name, values, options, classes):
    data = table(column(*values, name=name), label=name, **options)
    assert data.num_classes == classes and (classes or data.y.tolist() == values)


def test_another_table_is_read_with_the_encodings_of_the_first(table):
    other = "Town,churned,id,age\nBern,,0,\nRome,x,1,20\nRome,y,2,22\nRome,,3,24\n"
    data = table(other, encodings=table(PEOPLE).encodings)
    assert data.x.tolist() == [[34, 0, 0], [20, 0, 1], [22, 0, 1], [24, 0, 1]] and data.y is None
    assert any("such as 'Bern'" in note for note in data.notes)


@pytest.mark.parametrize(
    ("other", "message"),
    [(column(1, 2, 3, 4, name="age"), "no column 'town'"), (PEOPLE.replace("50", "old"), "line 4: column 'age' is")],
)
def test_a_table_that_does_not_fit_the_encodings_is_refused_by_name(table, other, message):
    with pytest.raises(DatasetError, match=message):
        table(other, encodings=table(PEOPLE).encodings)


def test_dates_whose_order_is_unclear_are_not_guessed(table):
    unclear, clear = column(*(f"0{day}/01/1970" for day in "2345")), column(*(f"1970-01-0{day}" for day in "2345"))
    assert table(unclear).x is None
    with pytest.raises(DatasetError, match="line 2: in column 'a' '02/01/1970' the day or the month may come first"):
        table(unclear, encodings=table(clear).encodings)


def test_without_a_header_encodings_go_by_position_and_the_label_may_be_absent(table):
    first = table("0,x,1.5\n1,y,2\n2,x,3\n3,y,4\n", label=2)
    for other in "0,,5.5\n1,y,6\n2,x,7\n3,,8\n", "0,5.5\n1,6\n2,7\n3,8\n":
        assert table(other, encodings=first.encodings).x.tolist() == [[5.5], [6], [7], [8]]
    with pytest.raises(DatasetError, match="3 columns beside the ids, but the model reads 1"):
        table("0,1,1,1.5\n1,1,1,2\n2,1,1,3\n3,1,1,4\n", encodings=first.encodings)


def test_each_of_two_kinds_of_node_has_its_own_table(read, write):
    users = write("user_id,age,churned\n2,40,no\n1,30,yes\n5,20,no\n", "people.csv")
    films = write("id,year\n3,1990\n2,2000\n1,2010\n", "movies.csv")
    data = read(RATINGS, features=[users, films], label="churned", bipartite=True)
    assert (data.node_ids.tolist(), data.node_type.tolist()) == ([1, 2, 5, 1, 2, 3], [0, 0, 0, 1, 1, 1])
    assert data.node_ids[data.edge_index].tolist() == [[1, 1, 2, 2], [1, 3, 1, 2]]
    assert data.x.T.tolist() == [[30, 40, 20, 30, 30, 30], [2000, 2000, 2000, 2010, 2000, 1990]]
    assert data.y.tolist() == [1, 0, 0, -1, -1, -1]
    np.testing.assert_array_equal(data.node_type[data.edge_index], [[0] * 4, [1] * 4])


def test_movielens_tables_without_headers(read, write):
    users = write("1::F::25\n2::M::50\n", "users.dat")
    films = write("1::Heat (1995)::Crime|Drama\n2::Up, Up (2009)::Drama\n3::Big (1988)::Drama\n", "movies.dat")
    data = read(RATINGS, features=[users, films], labels=users, label=2)
    assert data.x[:2, 0].tolist() == [25, 50] and data.encodings[0].kind == "unused"
    assert data.y.tolist() == [0, 1, -1, -1, -1] and data.x[2:, -2:].tolist() == [[1, 1], [0, 1], [0, 1]]
    with pytest.raises(DatasetError, match="label=2 may be a column of any table"):
        read(RATINGS, features=[users, films], label=2)


def test_a_column_or_file_called_target_is_no_kind_of_node(read, write):
    data = read("1 1\n2 1\n2 2\n2 3\n", labels=write("id,target\n1,0\n2,1\n", "target.csv"), bipartite=True)
    assert data.y.tolist() == [0, 1, -1, -1, -1]


def test_a_table_that_may_be_of_either_kind_is_refused(read, write):
    with pytest.raises(DatasetError, match="Call its column of ids 'userId' or 'movieId'"):
        read(RATINGS, labels=write("id,label\n1,a\n", "y.csv"), bipartite=True)


@pytest.mark.parametrize("floats", [("10.0", "0.0", "10.00"), ('"10,0"', '"0,0"', "10"), ("1e+01", "0", "1.0E+1")])
def test_a_category_is_the_same_whether_written_as_an_integer_or_a_float(table, floats):
    texts = [column(*cells, "", name="shop_id") for cells in (floats, (10, 0, 10))]
    for first, other in texts, texts[::-1]:
        data = table(other, encodings=table(first).encodings)
        assert data.feature_names == ["shop_id=0", "shop_id=10"]
        assert data.x.tolist() == [[0, 1], [1, 0], [0, 1], [0, 0]]


def test_codes_that_only_resemble_a_number_stay_apart_from_it(table):
    data = table(column(*["007", "7", "7.0", "7.000", "7.5", "7E0"] * 2, name="shop_id"))
    assert data.encodings[0].categories == ("007", "7", "7.000", "7.5", "7E0")


def test_a_column_without_any_known_category_is_refused_unless_ignored(table):
    encodings, other = table(PEOPLE).encodings, "id,age,town\n0,1,\n1,2,ROM\n2,3,OSL\n3,4,ROM\n"
    with pytest.raises(DatasetError, match="line 3: column 'town' is 'ROM', and none .* such as 'Oslo'.*ignore="):
        table(other, encodings=encodings)
    assert table(other, encodings=encodings, ignore="town").x.tolist() == [[age, 0, 0] for age in (1, 2, 3, 4)]
    assert table(PEOPLE, encodings=encodings, ignore="age").x[:, 0].tolist() == [34] * 4


def test_a_first_row_with_a_negative_in_parentheses_is_no_header(table):
    data = table("name,profit\nann,(5.00)\nbob,3.00\ncy,4.50\ndi,1.00\n", "from,to\nann,bob\ncy,di\n")
    assert (data.feature_names, data.x.tolist()) == (["profit"], [[-5], [3], [4.5], [1]])


def test_labels_in_parentheses_are_negative_amounts_unless_they_number_classes(table):
    assert table(column("(5.50)", "3.00", "(1.00)", 2), label="a").y.tolist() == [-5.5, 3, -1, 2]
    assert table(column("(1)", "(2)", "(1)", "(3)"), label="a").class_names == ["(1)", "(2)", "(3)"]


@pytest.mark.parametrize(
    ("first", "other", "values"),
    [
        ("25/03/1970", "02/01/1970 01/02/70", [1, 31]),
        ("03/25/1970", "02/01/1970 01/02/70", [31, 1]),
        ("25/03/1970", "02/01/1970 01/13/1970", [31, 12]),
        ("7,25", "1.200 950", [1200, 950]),
        ("7,25", "1.200 2.000", [1200, 2000]),
        ("7,25", "1,200 950", [1.2, 950]),
        ("7,25", "1.200 0.5", [1.2, 0.5]),
        ("7.25", "1,200 $950", [1200, 950]),
        ("7.25", "1.200 950", [1.2, 950]),
    ],
)
def test_the_first_table_settles_only_what_another_leaves_ambiguous(table, first, other, values):
    first, other = (column(*(f'"{cell}"' for cell in cells)) for cells in ([first] * 4, other.split() * 2))
    assert table(other, encodings=table(first).encodings).x[:2, 0].tolist() == pytest.approx(values)


def test_a_tables_own_decimal_mark_wins_over_that_of_the_first(table):
    first, other = ("id;a;b\n" + "".join(f"{node};{row}\n" for node in range(4)) for row in ("1,5;2,5", "1.200;2.5"))
    assert table(other, encodings=table(first).encodings).x[0].tolist() == pytest.approx([1.2, 2.5])


def test_each_table_keeps_its_id_where_that_is_a_feature_of_another(read, write):
    own, other = write("acct,a\n0,5\n1,6\n2,7\n3,8\n", "a.csv"), write("key,acct\n0,3\n1,2\n2,1\n3,0\n", "b.csv")
    first = read(PATH, features=[own, other])
    write("acct,key\n3,0\n2,1\n1,2\n0,3\n", "b.csv")
    assert read(PATH, features=[own, other], encodings=first.encodings, columns=first.columns).x.equal(first.x)
