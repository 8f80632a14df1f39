"""From the ids in a file's cells to nodes numbered from 0."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..dataset import Dataset
from ..limits import MAX_COUNT
from ..options import Options
from ..tables.ids import note_lookalikes, number_integers, number_words, words
from ..tables.numbers import whole_numbers
from ..tables.table import Cells, is_number


class Numbering:
    """Reads ids chunk by chunk, as numbers or as words, and then numbers them all in sorted order."""

    def __init__(self, options: Options, look_like_numbers: bool) -> None:
        self.options = options
        self.keeps_gaps = options.num_nodes is not None or options.first_id is not None
        self.are_words = options.ids == "words" if options.ids else not (look_like_numbers or self.keeps_gaps)

    def read(self, cells: Cells) -> Any:
        """A chunk: an array of int64 or of strings."""
        if self.are_words:
            return words(cells, "a node's id")
        way_out = "Correct or remove the row, or pass ids='words' if this is a node's name."
        ids = whole_numbers(cells, "a node's id", way_out, self.options.decimal)
        if self.keeps_gaps:
            first = self.options.first_id or 0
            last = first - 1 + (MAX_COUNT if self.options.num_nodes is None else self.options.num_nodes)
            complaint = f"the id {{}} is outside {first} to {last}. Check num_nodes= and first_id=."
            cells.refuse((ids < first) | (ids > last), complaint)
        return ids

    def finish(self, chunks: list[Any], path: Path, notes: list[str]) -> tuple[np.ndarray, Dataset]:
        """(the node of each id in the `chunks`, a graph of those nodes without edges). The list is emptied."""
        node_ids: np.ndarray | None
        if self.are_words:
            nodes, node_ids = number_words(chunks)
            count = len(node_ids)
            notes.append("Ids are words. Nodes are numbered in their sorted order; node_ids has the words.")
            notes += note_lookalikes(node_ids, "ids")
        else:
            nodes = np.concatenate(chunks)
            chunks.clear()
            count, node_ids = self._number(nodes, notes)
        return nodes, Dataset(path.name, torch.empty((2, 0), dtype=torch.int64), count, node_ids=node_ids, notes=notes)

    def _number(self, nodes: np.ndarray, notes: list[str]) -> tuple[int, np.ndarray | None]:
        if self.keeps_gaps:
            nodes -= self.options.first_id or 0
            count = self.options.num_nodes or int(nodes.max()) + 1
            return count, np.arange(1, count + 1) if self.options.first_id else None
        ids = number_integers(nodes)
        if ids[0] == 0 and ids[-1] == len(ids) - 1:
            return len(ids), None
        gaps = " with gaps" if int(ids[-1]) - int(ids[0]) >= len(ids) else ""
        notes.append(f"Ids run from {ids[0]} to {ids[-1]}{gaps}, and were renumbered from 0; node_ids has them.")
        return len(ids), ids


def as_id(cell: str) -> str:
    """A whole number in any spelling, such as 3.0 or 3e0, as its digits. Any other cell as it is."""
    with suppress(ValueError, OverflowError):
        if is_number(cell) and (value := float(cell)) == int(value) and abs(value) < 2**53:
            return str(int(value))
    return cell
