"""Which of two kinds of node a file describes. Each kind has ids of its own, so user 1 is not film 1."""

from typing import Any

import numpy as np

from .. import edits
from ..column_names import plain
from ..dataset import Dataset
from ..errors import DatasetError, show
from ..tables.table import Table

MOST_ISOLATED = 0.1  # share of a kind's nodes that may be in no edge, if its table is to be known by its ids


def ids_of(data: Dataset, node_type: int | None = None) -> np.ndarray:
    """Of all nodes, or of those of one kind."""
    return edits.ids_of(data)[nodes_of(data, node_type)]


def nodes_of(data: Dataset, node_type: int | None) -> slice:
    if node_type is None or data.node_type is None:
        return slice(0, data.num_nodes)
    sources = int((data.node_type == 0).sum())
    return slice(sources, data.num_nodes) if node_type else slice(0, sources)


def name(data: Dataset, node_type: int | None) -> str:
    """For a message."""
    if node_type is None:
        return "nodes"
    return (
        f"{show(data.node_type_names[node_type])} nodes" if data.node_type_names else ("sources", "targets")[node_type]
    )


def column_named_as_a_kind(table: Table, data: Dataset) -> int | None:
    """The first, such as "movie_id" where the edges have "movieId". A later "target" is a label."""
    titles = [title if not column or _stem(title) != "target" else "" for column, title in enumerate(table.names or [])]
    named = (column for column, title in enumerate(titles) if _named_by(title, data) is not None)
    return next(named, None) if table.width > 1 else None


def described_by(table: Table, key: int, ids: np.ndarray, data: Dataset) -> int | None:
    """By the name of the column of `ids`, by the file's name, or by the ids. None if it describes any node."""
    if not data.has_two_kinds:
        return None
    file = table.path.name.partition(".")[0]
    for title in table.names[key] if table.names else "", "" if _stem(file) == "target" else file:
        if (kind := _named_by(title, data)) is not None:
            return kind
    listed, (sources, targets) = set(ids.tolist()), (set(ids_of(data, kind).tolist()) for kind in (0, 1))
    for fits in set.__eq__, _nearly_is:
        if fits(listed, sources) != fits(listed, targets):
            return int(fits(listed, targets))
    if listed.isdisjoint(sources) != listed.isdisjoint(targets):
        return int(listed.isdisjoint(sources))
    if sources.isdisjoint(targets):
        return None
    one, other = data.node_type_names or ("source", "target")
    raise DatasetError(
        f"{table.path} may describe the {name(data, 0)} or the {name(data, 1)}, which share ids. "
        f"Call its column of ids {show(one)} or {show(other)}."
    )


def _nearly_is(listed: set[Any], own: set[Any]) -> bool:
    return listed >= own and len(listed) <= (1 + MOST_ISOLATED) * len(own)


def counted_by(rows: int, data: Dataset) -> int | None:
    """The only kind that has this many nodes."""
    fitting = [kind for kind in (0, 1) if data.has_two_kinds and len(ids_of(data, kind)) == rows]
    return fitting[0] if len(fitting) == 1 else None


def _named_by(title: str, data: Dataset) -> int | None:
    names = [_stem(each) for each in data.node_type_names or ("source", "target")]
    return names.index(_stem(title)) if data.has_two_kinds and _stem(title) and names.count(_stem(title)) == 1 else None


def _stem(title: str) -> str:
    """The same for "userId", "user_id" and "Users"."""
    return plain(title).removesuffix("s").removesuffix("id")
