"""Geom-GCN's and LINQS's folders: a file of edges, and a file with each node's id, features and class."""

import re
from collections.abc import Container
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import torch

from .. import arrays
from ..column_names import plain
from ..dataset import MASKS, Dataset
from ..edits import ids_of
from ..errors import DatasetError, listed, show
from ..limits import check_memory
from ..nodes.labels import set_labels
from ..options import Options
from ..tables import open_table
from ..tables.ids import number_words, words
from ..tables.numbers import RealNumbers, whole_numbers
from ..tables.table import Cells, Table, is_number
from .numbering import Numbering
from .numpy_files import read_npz


def read_geom_gcn(edge_file: Path, options: Options) -> Dataset:
    """A node's features are one cell: all their values, or in the graph "film", the positions of its ones."""
    node_file, notes = edge_file.with_name("out1_node_feature_label.txt"), ["Read as a Geom-GCN folder."]
    table = open_table(node_file, replace(options.for_further_files(), separator="tab", decimal="."))
    if table.width < 3:
        raise DatasetError(f"{node_file} has {table.width} values in a row, but must have an id, features and a label.")
    names = [plain(name) for name in table.names or ()]
    key, features, label = columns = [
        next((column for column, name in enumerate(names) if name.startswith(start)), default)
        for default, start in enumerate(("node", "feature", "label"))
    ]
    batch = table.whole()
    notes += _passed_over(table, columns)
    lists = pc.split_pattern(batch.columns[features], ",")
    is_filled = pc.not_equal(values := pc.utf8_trim_whitespace(lists.flatten()), "")
    rows = np.asarray(pc.list_parent_indices(lists).filter(is_filled))
    cells, lengths = Cells(values.filter(is_filled), batch.lines[rows], batch.place), np.bincount(rows)
    x = RealNumbers(".", notes).read(cells, "a feature")
    stated = re.search(r"feature_amount:(\d{1,9})", " ".join(table.names or ()))
    if stated or (len(set(lengths)) > 1 and x.max() > 1):
        positions = whole_numbers(cells, "a feature's position")
        cells.refuse(positions < 0, "the position {} of a feature is below 0.")
        width = max(int(positions.max(initial=0)) + 1, int(stated[1]) if stated else 0)
        check_memory(4 * width * len(batch.lines), f"{width:,} features", node_file)
        x = np.zeros((len(batch.lines), width), np.float32)
        x[rows, positions] = 1
        notes.append("Each node lists the positions of its features that are 1.")
    else:
        lengths = np.bincount(rows, minlength=len(batch.lines))
        batch.cells(key).refuse(lengths != lengths[0], f"node {{}} does not have {lengths[0]} features like the first.")
    labels = whole_numbers(batch.cells(label), "the label").astype(float)
    data = _graph(edge_file, node_file, batch.cells(key), x.reshape(len(labels), -1), labels, options, notes)
    folder = edge_file.resolve().parent
    data.name = (folder.parent if folder.name == "raw" else folder).name
    if splits := sorted(folder.glob("*_split_*.npz")):
        stored = read_npz(splits[0], notes)
        for name in stored.keys() & MASKS:
            setattr(data, name, arrays.tensor(arrays.with_rows(stored[name], data.num_nodes, name, splits[0]), bool))
        notes.append(f"The split is that of {splits[0].name}, the first of {len(splits)}.")
    return data


def read_linqs(edge_file: Path, options: Options) -> Dataset:
    """``NAME.cites`` has the cited paper first, and ``NAME.content`` the class last."""
    node_file = edge_file.with_suffix(".content")
    notes = ["Read as a LINQS folder. An edge goes from the citing paper, in column 2, to the cited one."]
    table = open_table(node_file, replace(options.for_further_files(), header=False))
    if table.width < 3:
        raise DatasetError(f"{node_file} has {table.width} values in a row, but must have an id, features and a class.")
    batch, numbers = table.whole(), RealNumbers(options.decimal, notes)
    x = np.stack([numbers.read(batch.cells(column), "a feature") for column in range(1, table.width - 1)], axis=1)
    codes, classes = number_words([words(batch.cells(table.width - 1), "the class")])
    notes += _passed_over(table, range(table.width))
    data = _graph(edge_file, node_file, batch.cells(0), x, classes[codes], options, notes)
    data.name, data.edge_index = edge_file.stem, data.edge_index.flip(0)
    return data


def _graph(
    edge_file: Path, node_file: Path, ids: Cells, x: np.ndarray, y: np.ndarray, options: Options, notes: list[str]
) -> Dataset:
    """The graph of the nodes that have these `ids`, features and labels. Citeseer also cites papers that it lacks."""
    table = open_table(edge_file, options.for_further_files())
    if table.width < 2:
        raise DatasetError(f"{edge_file} has {table.width} values in a row, but must have the two ends of an edge.")
    cells = [ids, table.whole().cells(0, 1)]
    notes += _passed_over(table, (0, 1))
    distinct = (cell for each in cells for cell in each.values.unique().to_pylist())
    are_numbers = all(is_number(cell) and (len(cell) < 19 or not cell.isdecimal()) for cell in distinct)
    numbering = Numbering(Options(ids=options.ids), are_numbers)
    numbers, data = numbering.finish(list(map(numbering.read, cells)), edge_file, notes)
    rows, edges = numbers[: len(x)], numbers[len(x) :].reshape(2, -1)
    counts = np.bincount(rows, minlength=data.num_nodes)
    ids.refuse(counts[rows] > 1, "the node {} has more than one row. Keep one.")
    is_known = (counts > 0)[edges].all(0)
    if not is_known.any():
        raise DatasetError(f"{edge_file} has no edge between nodes of {node_file.name}. Do the files belong together?")
    if not is_known.all():
        lacking = f"{node_file.name} lacks a node of each, such as {show(ids_of(data)[counts == 0][0])}"
        notes.append(f"{int((~is_known).sum()):,} edges were left out, as {lacking}.")
        data.node_ids = ids_of(data)[counts > 0]
    data.edge_index, data.num_nodes = torch.from_numpy((np.cumsum(counts) - 1)[edges[:, is_known]]).contiguous(), len(x)
    data.x = torch.from_numpy(x[order := np.argsort(rows)])
    set_labels(data, y[order], node_file, options)
    return data


def _passed_over(table: Table, used: Container[int]) -> list[str]:
    unused = [table.describe(column) for column in range(table.width) if column not in used]
    notes = [f"Not used in {table.path.name}: {listed(unused)}."] if unused else []
    return notes + [note for note in table.notes if "skipped" in note]
