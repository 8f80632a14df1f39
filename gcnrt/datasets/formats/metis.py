"""METIS graphs: "nodes edges [fmt [ncon]]", and then a line for each node, with its neighbours counted from 1.

The three digits of fmt say whether a line begins with the node's size, whether ncon weights of the node follow, and
whether each neighbour is followed by the edge's weight. A blank line is a node without neighbours.
"""

import re
from dataclasses import dataclass

import numpy as np
import torch

from .. import arrays
from ..dataset import Dataset
from ..edits import is_symmetric
from ..errors import DatasetError
from ..limits import check_count, check_memory
from ..options import Options
from ..tables.delimited import Delimited
from ..tables.lines import content_and_comments, read_blocks
from ..tables.numbers import RealNumbers, whole_numbers
from ..tables.table import Cells
from .adjacency_lists import first_rows, ragged_rows

_SUFFIX = re.compile(r"\.(graph|mgraph|metis|chaco)\b", re.IGNORECASE)
_HEADER = re.compile(r"(\d{1,18}) (\d{1,18})(?: ([01]{1,3})(?: (\d{1,6}))?)?")
_WAY_OUT = "Is it cut short? If it is an edge list, pass format='edges'."


@dataclass
class _Header:
    line: int
    nodes: int
    edges: int  # each of them is listed from both ends
    node_values: list[str]  # their names
    stride: int  # values for each neighbour


def _header(text: Delimited) -> _Header | None:
    if not (rows := first_rows(text)) or not (found := _HEADER.fullmatch(" ".join(rows[0][1]))):
        return None
    has_size, has_weights, has_edge_weights = map(int, (found[3] or "").zfill(3))
    weights = [f"weight {number + 1}" for number in range(has_weights * (int(found[4] or 0) or 1))]
    return _Header(rows[0][0], int(found[1]), int(found[2]), ["size"] * has_size + weights, 1 + has_edge_weights)


def read_if_one(text: Delimited, options: Options) -> Dataset | None:
    """A ring's lines look like an edge list's, so only the whole file can tell, by agreeing with its first line."""
    if (header := _header(text)) is None or header.nodes == 0:
        return None
    rows = [row for _, row in first_rows(text)[1:]]
    lists = [row[len(header.node_values) :: header.stride] for row in rows]
    if not all(cell.isdecimal() and 1 <= int(cell[:20]) <= header.nodes for row in lists for cell in row):
        is_ragged = len(set(map(len, rows))) > 1
        return read(text, options) if is_ragged and _SUFFIX.search(text.path.name) else None
    if _SUFFIX.search(text.path.name):
        return read(text, options)
    if len(degrees := set(map(len, lists))) < 2 and header.nodes * sum(degrees) != 2 * header.edges:
        return None
    try:
        data = read(text, options)
    except DatasetError:
        return None
    return data if data.num_edges == 2 * header.edges > 0 and is_symmetric(data) else None


def read(text: Delimited, options: Options) -> Dataset:
    path, notes = text.path, ["Read as a METIS graph."]
    if (header := _header(text)) is None:
        raise DatasetError(f"{path} must begin with the numbers of nodes and edges, to be a METIS graph.")
    where, first = f"{path}, line {header.line}", len(header.node_values)
    check_memory(4 * check_count(header.nodes, "nodes", where) * (2 + first), f"{header.nodes:,} nodes", where)
    blocks = read_blocks(path, text.encoding)
    comments = np.concatenate([content_and_comments(*block, options)[1].numbers for block in blocks])
    comments = comments[comments > header.line]
    numbers, x = RealNumbers(options.decimal, notes), np.zeros((header.nodes, first), np.float32)
    ends, weights = [np.empty((2, 0), np.int64)], [np.empty(0, np.float32)]
    for cells, sizes in ragged_rows(text, after=header.line):
        node = cells.lines - header.line - 1 - np.searchsorted(comments, cells.lines)
        cells.refuse(node >= header.nodes, f"this is past the {header.nodes:,} nodes of the first line. {_WAY_OUT}")
        is_odd = (sizes < first) | ((sizes - first) % header.stride > 0)
        cells.refuse(np.repeat(is_odd, sizes), f"the values do not fit the fmt on line {header.line}. {_WAY_OUT}")
        place = np.arange(len(node)) - np.repeat(np.cumsum(sizes) - sizes, sizes) - first
        is_neighbour = (place >= 0) & (place % header.stride == 0)
        neighbours = whole_numbers(listed := _some(cells, is_neighbour), "a neighbour") - 1
        outside = (neighbours < 0) | (neighbours >= header.nodes)
        listed.refuse(outside, f"the neighbour {{}} is outside 1 to {header.nodes}. {_WAY_OUT}")
        ends.append(np.stack([node[is_neighbour], neighbours]))
        weights.append(numbers.read(_some(cells, (place >= 0) & ~is_neighbour), "an edge's weight"))
        x[node[place < 0], place[place < 0]] = numbers.read(_some(cells, place < 0), "a node's weight")

    data = Dataset(path.name, torch.from_numpy(np.concatenate(ends, axis=1)), header.nodes, notes=notes)
    data.node_ids = np.arange(1, header.nodes + 1)
    loops = int((data.edge_index[0] == data.edge_index[1]).sum())  # are listed once
    is_as_stated = 2 * header.edges in (data.num_edges, data.num_edges + loops, data.num_edges - loops)
    if not is_as_stated and header.edges != data.num_edges:  # some programs count both directions
        raise DatasetError(f"{where} claims {header.edges:,} edges, but {data.num_edges:,} ends are listed. {_WAY_OUT}")
    if not is_as_stated and not is_symmetric(data):
        raise DatasetError(f"{path} does not list each edge from both of its ends, as METIS does. {_WAY_OUT}")
    if header.stride == 2:
        data.edge_weight = torch.from_numpy(np.concatenate(weights))
    if first:
        data.x, data.feature_names = arrays.tensor(x, np.float32), header.node_values
        notes.append("The nodes' own sizes and weights are their features.")
    return data


def _some(cells: Cells, chosen: np.ndarray) -> Cells:
    return Cells(cells.values.filter(chosen), cells.lines[chosen], cells.place)
