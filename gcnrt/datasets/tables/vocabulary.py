"""What column names mean, and what a number looks like."""

import re

_NAMES = {
    "source": "source src from head subject origin start sender citing follower parent row u i h s quelle von origen",
    "target": "target dst dest destination tgt trg to tail object end receiver recipient cited followee child col "
    "column v j t o ziel nach destino cible",
    "weight": "weight weights w wt value val score cost distance length strength count rating capacity similarity "
    "gewicht poids peso",
    "relation": "relation relationship rel predicate type etype r p",
    "time": "time timestamp ts date datetime year",
    "label": "label labels class category y",
    "split": "split set subset partition",
    "id": "unnamed0",  # pandas' name for a saved index; and any name that is all filler
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
_FILLER = "(?:node|vertex|entity|edge|index|idx|name|id)*"
_CORE = re.compile(f"{_FILLER}(.*?){_FILLER}")

_NUMBER = re.compile(r"[-+\u2212]?(\d{1,3}([.,'\u00a0\u202f]\d{3})+|\d+|(?=[.,]\d))(\.\d*|,\d+)?([eE][-+]?\d+)?")
MISSING = ("", "nan", "na", "n/a", "#n/a", "null", "none", "?")


def is_number(cell: str) -> bool:
    """Whether `cell` is a number in any common spelling."""
    return _NUMBER.fullmatch(cell) is not None


def plain(name: str) -> str:
    """A column name without case, spaces or punctuation."""
    return "".join(filter(str.isalnum, name.casefold()))


def role(name: str) -> str | None:
    """What a column of this name holds: "FromNodeId" gives "source", and "node_id" or no name gives "id"."""
    letters = plain(name)
    if not letters:
        return None if name else "id"
    core = _CORE.fullmatch(letters)
    return _ROLES.get(core[1]) if core and core[1] else "id"


def numbered_pair(names: list[str]) -> tuple[int, int] | None:
    """The positions of two names like "gene1" and "gene2", or "user_a" and "user_b"."""
    plains = [plain(name) for name in names]
    for first, name in enumerate(plains):
        partner = name[:-1] + {"1": "2", "a": "b"}.get(name[-1:], "?")
        if name[:-1].isalpha() and partner in plains:
            return first, plains.index(partner)
    return None


def names_columns(cells: list[str], ends: bool = False, every: bool = False) -> bool:
    if not ends and role(cells[0]) == "id" and cells[1:] == [str(number) for number in range(len(cells) - 1)]:
        return True  # pandas numbers the columns that have no name
    if any(map(is_number, cells)):
        return False
    both = {"source", "target"} <= set(map(role, cells)) or numbered_pair(cells) is not None
    return both if ends else all(map(role, cells)) or (not every and (both or role(cells[0]) == "id"))
