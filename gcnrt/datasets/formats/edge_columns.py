"""Which column of an edge list holds what."""

import re
from itertools import combinations

from ..column_names import directed_pair, names_nodes, numbered_pair, pair_of_nouns, plain, role
from ..errors import DatasetError, show
from ..options import Options
from ..tables.table import Table

ROLES = ("source", "target", "weight", "relation")
ENDS = ROLES[:2]
MAX_UNNAMED_COLUMNS = 4  # source, target, weight, time; more is likely a matrix or an adjacency list
UNIX_TIMES = range(10**8, 10**19)  # in seconds since 1973, or finer
ASK_FOR_COLUMNS = (
    "If each row is an edge, pass source= and target= (names, or numbers from 1). Pass format='adjlist' if a row is "
    "a node and its neighbours, or format='matrix' if the table is an adjacency matrix."
)
_OPENKE_FILE = re.compile(r"(train|valid|test|triple)2id\b", re.IGNORECASE)


def choose_columns(table: Table, options: Options, triples: bool) -> dict[str, int]:
    """The column of each of `ROLES` that the table has: from the options, else by name, else by what it holds."""
    earlier = _as_earlier(table, options)
    asked = {what: name for what in ROLES if what not in earlier and (name := getattr(options, what)) is not None}
    declined = {what for what in ROLES[2:] if options.declines(what)}
    chosen = {what: _find(table, what, name) for what, name in asked.items() if what not in declined} | earlier
    if len(set(chosen.values())) < len(chosen):
        raise DatasetError(f"{table.path}: {' and '.join(chosen)} must be different columns.")
    named = _by_name(table) if table.names else _by_convention(table)
    for what, column in named.items():
        if what not in chosen and column not in chosen.values():
            chosen[what] = column
    if not {"source", "target"} <= chosen.keys():
        chosen = _by_content(table, chosen, triples) | chosen
    elif len(free := _free(table, chosen)) == 1:
        # Beside ends with unfamiliar names, a third column is known by what it holds, and so may have been renamed.
        expected = () if named.keys() >= set(ENDS) else options.columns.keys() - chosen.keys()
        if "relation" in expected or (triples and "relation" not in chosen):
            chosen["relation"] = free[0]
        elif "weight" in expected and table.is_numeric(free[0]) and not holds_times(table, free[0]):
            chosen["weight"] = free[0]
    return {what: chosen[what] for what in ROLES if what in chosen and what not in declined}


def _as_earlier(table: Table, options: Options) -> dict[str, int]:
    """By the names in another data set. One end alone says nothing: the target "friend" may now be the source."""
    found = {what: at[0] for what in ROLES if (at := table.called(options.columns.get(what, ())))}
    return found if found.keys() >= set(ENDS) else {what: at for what, at in found.items() if what not in ENDS}


def konect_kind(table: Table) -> str | None:
    """What KONECT's first comment calls the graph: "bip", "sym" or "asym"."""
    found = re.match(r"\W*(bip|a?sym)(artite)?\b", "".join(table.comments[:1]), re.IGNORECASE)
    return found and found[1].lower()


def _by_convention(table: Table) -> dict[str, int]:
    if _OPENKE_FILE.match(table.path.name) and table.width == 3:
        return {"source": 0, "target": 1, "relation": 2}
    return dict(zip(ROLES[:3], range(table.width), strict=False)) if konect_kind(table) else {}


def _find(table: Table, what: str, name: str | int) -> int:
    names = [plain(known) for known in table.names or []]
    if isinstance(name, str) and plain(name) in names:
        return names.index(plain(name))
    if str(name).isdecimal() and 1 <= int(name) <= table.width:
        return int(name) - 1
    known = f", or one of {show(', '.join(table.names), 200)}" if table.names else ""
    raise DatasetError(
        f"{table.path} has no column {name!r} for {what}=. Give a number from 1 to {table.width}{known}."
    )


def _by_name(table: Table) -> dict[str, int]:
    names = table.names or []
    found: dict[str, int] = {}
    if pair := numbered_pair(names):
        found = {"source": pair[0], "target": pair[1]}
    for what in ROLES:
        columns = [column for column, name in enumerate(names) if role(name) == what]
        # "source" beats "start", and any word beats a single letter such as the "t" of "u,v,t".
        columns.sort(key=lambda c: (what not in plain(names[c]), plain(names[c]) == "t", len(plain(names[c])) == 1))
        if columns and (what not in found or what in plain(names[columns[0]])):
            found[what] = columns[0]
    if not found.keys() >= set(ENDS):
        found = _with_ends_by_noun(table, found)
    if "weight" in found and "weight" not in plain(names[found["weight"]]) and not table.is_numeric(found["weight"]):
        del found["weight"]
    types = table.sampled(found["relation"]) if "relation" in found else []
    if 2 * sum(plain(value) in ("directed", "undirected") for value in types) >= len(types):
        found.pop("relation", None)  # Gephi's column "Type"
    return found


def _with_ends_by_noun(table: Table, found: dict[str, int]) -> dict[str, int]:
    """For names such as "user" and "item". A lone column of numbers is the weight, and one of words the relation."""
    names = table.names or []
    if not (pair := directed_pair(names) or pair_of_nouns(names)):
        return found
    found = {what: column for what, column in found.items() if what not in ENDS and column not in pair}
    found |= dict(zip(ENDS, pair, strict=True))
    are_ids = [not name or plain(name).endswith("id") or names_nodes(name) for name in names]
    free = [column for column in _free(table, found) if not are_ids[column]]
    numbers = [column for column in free if table.is_numeric(column) and not holds_times(table, column)]
    if len(numbers) == 1:
        return {"weight": numbers[0]} | found
    if len(free) == 1 and not table.is_numeric(free[0]) and "weight" not in found:
        values = table.sampled(free[0])
        return ({"relation": free[0]} if 1 < len(set(values)) < len(values) else {}) | found
    return found


def _free(table: Table, chosen: dict[str, int]) -> list[int]:
    free = [column for column in range(table.width) if column not in chosen.values() and table.sampled(column)]
    if names := table.names:
        free = [column for column in free if role(names[column]) != "time"]
        others = [column for column in free if role(names[column]) != "id"]
        if len(others) >= len({"source", "target"} - chosen.keys()):  # then an "id" numbers the edges
            return others
    return free


def _by_content(table: Table, chosen: dict[str, int], triples: bool) -> dict[str, int]:
    free = _free(table, chosen)
    ends = [what for what in ROLES[:2] if what not in chosen]
    if len(free) < len(ends):
        row = show(" ".join(table.sample[0]).strip())
        raise DatasetError(
            f"{table.path} has no column for the {ends[-1]} of an edge: its first row is {row}. "
            "An edge list has two ids in a row; pass separator= if they were not told apart."
        )
    if len(free) > (3 if table.names else MAX_UNNAMED_COLUMNS) or _is_grid_of_integers(table, free):
        raise DatasetError(
            f"{table.path} has {table.width} columns, and nothing says which are the ends of an edge. {ASK_FOR_COLUMNS}"
        )
    if len(ends) == 2 and len(free) >= 3 and (relation := _relation(table, free[:3], triples)) is not None:
        return dict(zip(ends, [column for column in free if column != relation], strict=False), relation=relation)
    found = dict(zip(ends, free, strict=False))
    if len(ends) == 2 and len(free) > 2 and table.is_numeric(free[2]) and not holds_times(table, free[2]):
        found["weight"] = free[2]
    return found


def holds_times(table: Table, column: int) -> bool:
    return all(cell.isdecimal() and int(cell[:20]) in UNIX_TIMES for cell in table.sampled(column))


def _is_grid_of_integers(table: Table, columns: list[int]) -> bool:
    """Four columns are what decimal commas make of a comma-separated weight."""
    values = {cell for column in columns for cell in table.sampled(column)}
    return len(columns) == 4 and all(map(str.isdecimal, values)) and not holds_times(table, columns[3])


def _relation(table: Table, columns: list[int], triples: bool) -> int | None:
    """Of three columns, the one that holds relations, if they are a knowledge graph's."""
    values = {column: set(table.sampled(column)) for column in columns}
    _, middle, last = columns
    if all(map(table.is_numeric, columns)):
        return min((middle, last), key=lambda column: len(values[column])) if triples else None
    if table.is_numeric(last):
        return middle if table.is_numeric(columns[0]) else None
    if table.is_numeric(middle):
        return last
    # Heads and tails share names; relations have their own.
    shared = {(set(columns) - {a, b}).pop(): len(values[a] & values[b]) for a, b in combinations(columns, 2)}
    return max((middle, last, columns[0]), key=shared.__getitem__)
