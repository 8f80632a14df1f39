"""Whether the ids of sources and those of targets name the same nodes, or two kinds, such as users and films."""

import re
from pathlib import Path

import numpy as np

from ..column_names import Kinds, kinds_named
from ..dataset import Dataset
from ..edits import ends_of, ids_of, is_symmetric, separate_ends
from ..errors import DatasetError, show
from ..options import Options
from .edge_columns import ENDS, holds_times, konect_kind
from .edge_rows import EdgeRows

_RATINGS_FILE = re.compile(r"(?<![a-z])ratings?(?![a-z])|user.?item|^u[\dab]?\.(data|base|test)\b", re.IGNORECASE)
_STARS = {halves / 2 for halves in range(1, 11)}
_UNLIKE = 1.25  # times as far as the other does one range of ids reach, for the two to look unrelated
_MIN_EDGES = 20  # for the ranges to say anything by themselves
ADVICE = "bipartite=True makes sources and targets two kinds of node."


def settle_for_edges(data: Dataset, rows: EdgeRows) -> None:
    """Give an edge list two kinds of node if it has them."""
    header = rows.table.names
    names = header and [header[rows.columns[end]] for end in ENDS]
    names = names if names and all(names) else None
    if stated := konect_kind(rows.table):
        kinds = Kinds.TWO if stated == "bip" else Kinds.ONE
    else:
        kinds = kinds_named(*names) if names else Kinds.UNNAMED
    if (has_two := stated_by(rows.options)) is None:
        has_two = kinds is Kinds.TWO or (kinds is not Kinds.ONE and _judge(data, rows, kinds))
    if has_two:
        separate(data, ends_of(data), rows.options, None if kinds is Kinds.UNNAMED else names)


def stated_by(options: Options) -> bool | None:
    """`num_nodes` speaks of one range of ids."""
    return False if options.bipartite is None and options.num_nodes is not None else options.bipartite


def separate(data: Dataset, ends: np.ndarray, options: Options, names: list[str] | None = None) -> None:
    if options.first_id is not None:  # each range keeps its gaps
        ends = np.logical_or.accumulate(ends[:, ::-1], axis=1)[:, ::-1]
    separate_ends(data, ends, names)


def question(path: Path, data: Dataset, ends: np.ndarray, reason: str) -> DatasetError:
    shared = ids_of(data)[ends.all(0).argmax()]
    return DatasetError(
        f"{path}: {show(shared)} is both a source and a target, and {reason}. Pass bipartite=True if those are two "
        "kinds of node, such as users and items, or bipartite=False if an id means the same node at both ends."
    )


def _judge(data: Dataset, rows: EdgeRows, kinds: Kinds) -> bool:
    """By the graph itself, where no name settles it."""
    if data.edge_type is not None and kinds is not Kinds.LIKELY_TWO:
        return False
    ends, ids, path = ends_of(data), ids_of(data), rows.table.path
    is_rated = data.edge_weight is not None and are_stars(set(data.edge_weight[: 1 << 16].unique().tolist()))
    is_named_ratings = bool(_RATINGS_FILE.search(path.name)) or (is_rated and rows.table.separator == "::")
    is_timed_ratings = is_rated and rows.table.width == 4 and holds_times(rows.table, 3)
    if not ends.all(0).any():  # the graph is the same either way
        is_sizeable = kinds is Kinds.UNFAMILIAR and data.num_edges >= _MIN_EDGES
        return kinds is Kinds.LIKELY_TWO or is_named_ratings or is_timed_ratings or is_sizeable
    if ids.dtype == object:  # two kinds seldom share a word
        return False
    # Where two kinds are each counted from 1, some rows have the same number twice. Few graphs have self-loops.
    sources, targets = data.edge_index.numpy()
    has_loops, is_triangle = (sources == targets).any(), (sources <= targets).all() or (sources >= targets).all()
    if is_named_ratings:
        if has_loops or data.edge_weight is None or data.edge_weight.min() >= 0:
            return True
        raise question(path, data, ends, "signed ratings may be those that users give each other")
    is_hinted = is_rated or kinds is Kinds.UNFAMILIAR or (not rows.table.names and (sources == targets).sum() > 1)
    is_telling = not is_triangle and (is_hinted or data.num_edges >= _MIN_EDGES)
    are_apart = is_telling and _are_counted_apart(*(ids[end] for end in ends))
    if kinds is Kinds.LIKELY_TWO or (kinds is Kinds.UNFAMILIAR and (has_loops or are_apart)):
        named = " and ".join(rows.table.describe(rows.columns[end]) for end in ENDS)
        raise question(path, data, ends, f"{named} may name different things")
    if data.num_edges < _MIN_EDGES:  # one self-loop says little, unless the ranges begin together and end apart
        is_unlike = sources.min() == targets.min() and sources.max() != targets.max()
        are_loops_telling = (sources == targets).sum() > 1 or is_unlike
    else:
        are_loops_telling = not is_triangle
    if is_timed_ratings or (is_rated and has_loops and are_loops_telling and not is_symmetric(data)):
        raise question(path, data, ends, "the rows look like ratings")
    if are_apart and (has_loops or (is_rated and data.num_edges >= _MIN_EDGES)):
        raise question(path, data, ends, "the two columns seem to be counted apart")
    if has_loops or is_rated or kinds is Kinds.UNFAMILIAR:
        data.notes.append(f"An id was taken for the same node in both columns. {ADVICE}")
    return False


def are_stars(values: set[float]) -> bool:
    """Whether they are whole or half stars out of five, some good and not all alike."""
    return values <= _STARS and len(values) > 1 and max(values) >= 4


def _are_counted_apart(sources: np.ndarray, targets: np.ndarray) -> bool:
    """Whether both sorted ranges begin at 0 or 1 and end far apart, and one has no gaps."""
    low, high = sorted((int(sources[-1]), int(targets[-1])))
    is_whole = any(len(ids) == int(ids[-1]) - int(ids[0]) + 1 for ids in (sources, targets))
    return {sources[0], targets[0]} <= {0, 1} and is_whole and high >= max(_UNLIKE * low, low + 2)
