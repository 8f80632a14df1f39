"""A text file as people save it reads like a clean one, or is refused with its line."""

import bz2
import gzip
import lzma
import random

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gcnrt.datasets import DatasetError
from gcnrt.datasets.tables import lines

CLEAN = "source,target,weight\n3,7,0.5\n7,1200,1234.25\n1200,3,2\n"
BODY = CLEAN.partition("\n")[2]
EDGES = [(3, 7, 0.5), (7, 1200, 1234.25), (1200, 3, 2.0)]

SAVED = {
    "clean": CLEAN,
    "no header": BODY,
    "capitals": CLEAN.upper(),
    "other names": "FromNodeId,ToNodeId,Cost\n" + BODY,
    "unknown names": "uno,dos,tres\n" + BODY,
    "header in a comment": "# A graph\n# weight\tto\tfrom\n0.5\t7\t3\n1234.25\t1200\t7\n2\t3\t1200\n",
    "columns reordered": "weight,target,source\n0.5,7,3\n1234.25,1200,7\n2,3,1200\n",
    "extra column": 'source,note,target,weight\n3,"two\nlines",7,0.5\n7,,1200,1234.25\n1200,"a, b",3,2\n',
    "pandas index": ",source,target,weight\n0,3,7,0.5\n1,7,1200,1234.25\n2,1200,3,2\n",
    "pandas without names": ",0,1,2\n0,3,7,0.5\n1,7,1200,1234.25\n2,1200,3,2\n",
    "R row names": '"from" "to" "weight"\n"1" 3 7 0.5\n"2" 7 1200 1234.25\n"3" 1200 3 2\n',
    "NetworkX": "3 7 {'weight': 0.5}\n7 1200 {'weight': 1234.25, 'tag': 'x'}\n1200 3 {'weight': 2}\n",
    "printed tuples": "(3, 7, 0.5)\n(7, 1200, 1234.25)\n(1200, 3, 2)\n",
    "savetxt": "".join(" ".join(f"{value:.18e}" for value in edge) + "\n" for edge in EDGES),
    "ids with decimals": "".join(",".join(f"{value:.3f}" for value in edge) + "\n" for edge in EDGES),
    **{f"separator {s!r}": CLEAN.replace(",", s) for s in ["\t", ";", "|", " ", ", ", "   ", "\t\t", " ; "]},
    **{f"separator {s!r}": BODY.replace(",", s) for s in ["::", ":", " -> ", "\u00a0"]},
    "spaces among tabs": "3\t7\t0.5\n7 1200 1234.25\n1200\t3\t2\n",
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and blanks": BODY.replace(",", " ").replace(".", ","),
    "quoted decimal commas": '3,7,"0,5"\n7,1200,"1234,25"\n1200,3,2\n',
    "thousands commas": '3,7,0.5\n7,"1,200","1,234.25"\n"1,200",3,2\n',
    "thousands points": "3;7;0,5\n7;1.200;1.234,25\n1.200;3;2\n",
    "thousands gaps": "3;7;0,5\n7;1\u00a0200;1\u00a0234,25\n1'200;3;2\n",
    "quotes": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.split()),
    "single quotes": "".join("'" + line.replace(",", "','") + "'\n" for line in CLEAN.split()),
    "trailing separators": CLEAN.replace("\n", ",\n") + ",,,\n",
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n  \n"),
    "comments": "% made by hand\n3,7,0.5 # first\n# second\n7,1200,1234.25\n// third\n1200,3,2\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "titles": "Links report,,\nRows:,3\n,,\n" + CLEAN,
    "title and no header": "Links in 2024\n\n" + BODY.replace(",", " "),
    "row of units": "source,target,weight\n-,-,(km)\n" + BODY,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "files joined": CLEAN.replace("1200,3,2", "\ufeffsource,target,weight\n1200,3,2"),
    **{encoding: CLEAN.encode(encoding) for encoding in ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]},
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
}


@pytest.mark.parametrize("way", SAVED)
def test_reads_like_the_clean_file(read, edges_of, way):
    assert edges_of(read(SAVED[way])) == EDGES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,2\n\n3\n4,5\n", "line 3: a node's id is missing"),
        ("1,2\n2,3\n#N/A,4\n4,5\n", "line 3: a node's id is '#N/A'"),
        ("x,2\n2,3\n3,4\n", "line 1: a node's id is 'x'"),
        ("from,to\n1,2\n2,3\n3,4\nTotal,9\n", "line 5: a node's id is 'Total'.*ids='words'"),
        ("1,2\n2.5,3\n", "line 2: a node's id is '2.5'"),
        ("1,2\n1.23457E+11,3\n", "line 2: .*lost its last digits"),
        ("1;2\n1.000;3\n", "line 2: .*decimals or thousands"),
        ("1 2\n2 3 4\n4 5\n5 6\n", "line 2: .*3 values, but most rows have 2"),
        ("from,to,weight\n0,1,0,5\n", "line 2: .*4 values, but the header on line 1 has 3"),
        ("1,2,0.5\n2,3,nan\n3,4,1\n", "line 2: the weight is 'nan'"),
        ("1,2,0.5\n2,3,1e40\n3,4,1\n", "line 2: the weight is '1e40'"),
        ("1,2,0.5\n2,3\n3,4,1\n", "line 2: the weight is empty"),
        ("a,b,n/a\nc,d,1\nd,e,2\n", "line 1: the weight is 'n/a'"),
        ("1;2;1,234\n2;3;2,345\n", "line 1: .*decimal=','"),
        ("1;2;812\n2;3;1.800\n", "line 2: .*decimals or thousands"),
        ("1;2;0,5\n2;3;0,25\n3;4;0.5\n", "line 3: .*decimal mark is ','"),
        ('a,b\nb,"c\nc,d\n', "line 2: a quote is never closed"),
        ('a,b\n"b,c\nc",d\nd,e\n', "line 2: .*runs over several lines"),
        ("a,b\n#c,d\nb,d\n", "line 2: '#c' could begin a comment"),
        (bytes(range(256)) * 3, "is not text"),
        (gzip.compress(b"1 2\n" * 999)[:-9], "cut short"),
        ("", "has no edges"),
        ("from,to\n", "has no edges"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_what_is_broken_or_ambiguous_is_refused_with_its_line(read, content, message):
    with pytest.raises(DatasetError, match=message) as refusal:
        read(content)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "options", "edges"),
    [
        ("1;2;1,250\n", {"decimal": ","}, [(1, 2, 1.25)]),
        ("1;2;1,250\n", {"decimal": "."}, [(1, 2, 1250)]),
        ("1;2\n1.000;3\n", {"decimal": ","}, [(1, 2), (1000, 3)]),
        ("a,b\n#c,d\n", {"comments": ""}, [("a", "b"), ("#c", "d")]),
        ("a,b\n#c,d\n", {"comments": "#"}, [("a", "b")]),
        ("0,1\n5,6\n", {"header": True}, [(5, 6)]),
        ("from,to\na,b\n", {"header": False}, [("from", "to"), ("a", "b")]),
        ("2\n5 6\n6 7\n", {"skip_rows": 1}, [(5, 6), (6, 7)]),
        ("a b/c d\n", {"separator": "/"}, [("a b", "c d")]),
        ("東,京\n".encode("shift_jis"), {"encoding": "shift_jis"}, [("東", "京")]),
    ],
)
def test_an_option_settles_it(read, edges_of, content, options, edges):
    assert edges_of(read(content, **options)) == edges


def test_a_row_typed_with_spaces_may_end_a_long_file_of_tabs(read, edges_of):
    assert edges_of(read("1\t2\n" * 600 + "3 4\n"))[-1] == (3, 4)


def test_every_skipped_line_is_in_the_notes(read):
    notes = " ".join(read("My report\nfrom,to\n1,2\n# hello\n,\nfrom,to\n2,3\n").notes)
    for part in "title: 'My report'", "header on line 2", "comment lines: 1", "empty rows: 1", "of the header: 1":
        assert part in notes


def test_a_spreadsheets_own_encoding_is_read_and_noted(read):
    data = read("café,thé\n".encode("cp1252"))
    assert data.node_ids.tolist() == ["café", "thé"]
    assert "Windows-1252" in " ".join(data.notes)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le"])
@pytest.mark.parametrize("name", ["Peña", "O’Brien", "Århus", "5 €"])
def test_one_accent_far_down_decides_the_encoding(read, encoding, name):
    assert name in read(("ann,bob\n" * 30_000 + f"bob,{name}\n").encode(encoding)).node_ids


def test_a_byte_past_those_that_showed_the_encoding_is_refused_with_advice_that_works(read, monkeypatch):
    monkeypatch.setattr(lines, "DETECTED_BYTES", 16)
    content = ("ann,bob\n" * 3 + "bob,Zoë\n").encode("cp1252")
    with pytest.raises(DatasetError, match="encoding= names another, such as 'cp1252'.*byte 0xeb"):
        read(content)
    assert "Zoë" in read(content, encoding="cp1252").node_ids


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_CHARACTERS", 256)


@given(
    st.sampled_from([",", ";", "\t", " ", ", "]),
    st.sampled_from(["\n", "\r\n", "\r", " \n"]),
    st.sampled_from(["utf-8", "utf-16"]),
    st.sampled_from(["{}", '"{}"', "{}.0", "né{}"]),
    st.integers(0, 99),
)
def test_block_boundaries_change_nothing(read, edges_of, small_blocks, separator, end, encoding, spelling, seed):
    rng = random.Random(seed)
    edges = [(rng.randrange(50), rng.randrange(5000), rng.randrange(9) / 4) for _ in range(120)]
    lines = [separator.join([spelling.format(u), spelling.format(v), str(w)]) for u, v, w in edges]
    for extra in "", "# remark":
        lines.insert(rng.randrange(len(lines)), extra)
    expected = [(f"né{u}", f"né{v}", w) for u, v, w in edges] if "n" in spelling else edges
    assert edges_of(read(end.join(lines).encode(encoding))) == expected


def test_a_quoted_line_break_may_fall_on_a_block_boundary(read, edges_of, small_blocks):
    rows = "".join(f'{n},{n + 1},"one\ntwo"\n' for n in range(100))
    assert edges_of(read("from,to,note\n" + rows)) == [(n, n + 1) for n in range(100)]


def test_lines_are_counted_across_blocks(read, small_blocks):
    with pytest.raises(DatasetError, match="line 402: a node's id is 'x'"):
        read("# top\r\n" + "1 2\r\n\r\n" * 100 + "1 2\r\n" * 200 + "x 3\r\n")


def test_data_may_begin_after_the_first_block(read, edges_of, small_blocks):
    assert edges_of(read("# a long preamble\n" * 50 + "1 2\n2 3\n")) == [(1, 2), (2, 3)]
