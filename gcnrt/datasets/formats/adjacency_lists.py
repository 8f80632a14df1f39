"""Adjacency lists: a node and then its neighbours on each line. LightGCN's have a user and then that user's items."""

import re
from collections.abc import Iterator
from itertools import takewhile

import numpy as np
import pyarrow.compute as pc
import torch

from ..column_names import speaks_of_peers
from ..dataset import Dataset
from ..edits import ends_of, ids_of, is_symmetric, note_if_listed_once
from ..errors import DatasetError, show
from ..limits import check_count
from ..options import Options
from ..tables.delimited import Delimited
from ..tables.lines import NO_SEPARATOR, SPACE, Lines, Row, content_and_comments, read_blocks, split
from ..tables.table import Cells, is_number
from . import node_kinds
from .numbering import Numbering, as_id

_SUFFIX = re.compile(r"\.(adjlist|adj)\b", re.IGNORECASE)
_LIGHTGCN_FILE = re.compile(r"train|test|valid|lightgcn|user", re.IGNORECASE)
_NETWORKX = re.compile(r"# GMT \w{3} \w{3} ")  # among the comments that write_adjlist begins with
_PUNCTUATION = r"""[,;:\[\]"']|->"""
MAX_TITLES = 3


def is_one(text: Delimited) -> bool:
    """Whether its rows differ in length more than those of a spoilt edge list would."""
    if _is_marked(text) or _has_colons(text):
        return bool(text.rows)
    if not may_be_one(text):
        return False
    rows = _top(text)[1]
    cells = [row for _, row in rows]
    widths, heads = set(map(len, cells)), {row[0] for row in cells}
    is_ragged = len(widths) > 2 or (max(widths) > 2 and sum(len(row) == 1 for row in cells) > 1)
    if not _are_numbers(rows):
        neighbours = [cell in heads for row in cells for cell in row[1:]]
        return is_ragged and text.table.names is None and 2 * sum(neighbours) > len(neighbours)
    is_spaced = text.separator in (SPACE, "\t")  # Among commas, a fourth value may be a weight's decimals.
    is_named = is_spaced and bool(_LIGHTGCN_FILE.search(text.path.name)) and len(cells[0]) > 1
    has_repeats = any(len(set(row[1:])) < len(row) - 1 for row in cells)
    return not has_repeats and (is_ragged or is_named or max(widths) > (3 if is_spaced else 4))


def may_be_one(text: Delimited) -> bool:
    """Whether each node has one row, of ids alone, and the rows are not all of one length."""
    titles, rows = _top(text)
    cells = [row for _, row in rows]
    has_weights = any(is_number(cell) and not cell.isdecimal() for row in cells for cell in row)
    is_table = has_weights or any(len(row) > 2 for _, row in titles[-1:]) or len(set(map(len, cells))) < 2
    return not is_table and len({row[0] for row in cells}) == len(cells)


def read(text: Delimited, options: Options) -> Dataset:
    return read_several([text], options)[0]


def read_several(texts: list[Delimited], options: Options) -> tuple[Dataset, list[int]]:
    """(one graph, how many of its edges each file has)"""
    path, notes = texts[0].path, ["Read as adjacency lists: a node, and then those that its edges lead to."]
    numbering = Numbering(options, _are_numbers(_top(texts[0])[1]))
    chunks, lengths, counts = [], [], []
    for text in texts:
        titles = _top(text)[0]
        notes += [f"Line {n} of {text.path.name} was skipped as a title: {show(' '.join(row))}." for n, row in titles]
        counts.append(0)
        for cells, sizes in ragged_rows(text, after=titles[-1][0] if titles else 0):
            chunks.append(numbering.read(cells))
            lengths.append(sizes)
            counts[-1] = check_count(counts[-1] + int(sizes.sum()) - len(sizes), "edges", text.path)
    if not sum(counts):
        raise DatasetError(f"{path} has no edges: no row has a neighbour. Pass separator= if they were not told apart.")
    nodes, data = numbering.finish(chunks, path, notes)
    sizes = np.concatenate(lengths)
    starts = np.cumsum(sizes) - sizes
    data.edge_index = torch.from_numpy(np.stack([np.repeat(nodes[starts], sizes - 1), np.delete(nodes, starts)]))
    ends = ends_of(data)
    ends[0, nodes[starts]] = True  # a row may have no neighbours
    has_two = node_kinds.stated_by(options)
    if _has_two_kinds(data, ends, texts[0]) if has_two is None else has_two:
        node_kinds.separate(data, ends, options)
    else:
        note_if_listed_once(data, options)
    return data, counts


def ragged_rows(text: Delimited, after: int) -> Iterator[tuple[Cells, np.ndarray]]:
    """For each block of the lines past `after`: (their values end to end, how many each line has that has any)."""
    for block in read_blocks(text.path, text.encoding, text.options.progress):
        content, _ = content_and_comments(*block, text.options)
        rows, lines = _split(text, content.where(content.numbers > after), strict=True)
        is_filled = pc.not_equal(values := rows.flatten(), "")
        if len(lines := lines[np.asarray(pc.list_parent_indices(rows).filter(is_filled))]):
            yield Cells(values.filter(is_filled), lines, text.place), np.unique(lines, return_counts=True)[1]


def _split(text: Delimited, lines: Lines, strict: bool = False) -> Lines:
    """Lists such as "0: [1, 2]" have more than one separator, and a star's rows mostly have none."""
    sample = text.lines.text.to_pylist()[-MAX_TITLES:]
    is_punctuated = all(re.fullmatch(rf"(\d|\s|{_PUNCTUATION})+", line) for line in sample)
    has_lists = not all(is_number(cell) for _, row in text.rows if row[0][:1].isdecimal() for cell in row if cell)
    is_loose = text.separator == NO_SEPARATOR or _has_colons(text) or (is_punctuated and has_lists)
    if text.options.separator is None and is_loose:
        return split(Lines(pc.replace_substring_regex(lines.text, _PUNCTUATION, " "), lines.numbers), SPACE)
    return split(lines, text.separator, text.path if strict else None)


def first_rows(text: Delimited) -> list[Row]:
    return [(line, [as_id(cell) for cell in row if cell]) for line, row in _split(text, text.lines).rows()]


def _top(text: Delimited) -> tuple[list[Row], list[Row]]:
    """(titles, the first lists). Only above numbers can a title be told."""
    rows = first_rows(text)
    titles = list(takewhile(lambda row: not is_number(row[1][0]), rows[:MAX_TITLES]))
    count = len(titles) if _are_numbers(rows[len(titles) :]) else int(bool(text.options.header))
    return rows[:count], rows[count:]


def _are_numbers(rows: list[Row]) -> bool:
    """Whether nearly all cells are ids; a spoiled one is then refused with its line."""
    votes = [cell.isdecimal() and len(cell) < 19 for _, row in rows for cell in row]
    return sum(votes) > 0.9 * len(votes)


def _is_marked(text: Delimited) -> bool:
    return bool(_SUFFIX.search(text.path.name)) or any(map(_NETWORKX.match, text.table.comments))


def _has_colons(text: Delimited) -> bool:
    return all(re.fullmatch(r"[^\s:,;]+ ?:( [^:]*)?", line.strip()) for line in text.lines.text.to_pylist())


def _has_two_kinds(data: Dataset, ends: np.ndarray, text: Delimited) -> bool:
    sources, targets = data.edge_index.numpy()
    if _is_marked(text) or is_symmetric(data):
        return False
    is_words = ids_of(data).dtype == object
    is_named = _LIGHTGCN_FILE.search(text.path.name) and not speaks_of_peers(text.path.name)
    if not ends.all(0).any():
        return True
    # The nodes of one kind mostly have a row each, and few are their own neighbours.
    reached = np.flatnonzero(ends[1])[-1] + 1
    all_have_rows = not (ends[1] & ~ends[0]).any() and reached > 0.8 * data.num_nodes
    signs = [all_have_rows, (sources != targets).all(), text.options.format is not None]
    if is_named and not is_words:
        if signs[1] and not (ends[1] & ~ends[0]).any():
            raise node_kinds.question(text.path, data, ends, "the rows may list users' items, or other users")
        return True
    is_one_kind = sum(map(bool, signs)) > 1
    if not (is_words or is_one_kind or (sources < targets).all() or (sources > targets).all()):
        raise node_kinds.question(text.path, data, ends, "the rows may be users, each with a list of items")
    data.notes.append(f"A neighbour was taken for the node whose row begins with its id. {node_kinds.ADVICE}")
    return False
