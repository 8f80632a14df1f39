"""How a column of a table of nodes became features, so that another table can be read in the same way."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Encoding:
    """One column of a table of nodes.

    Attributes:
        name: From the header, or "" without one.
        kind: A "number" is one feature, and so are a "flag" (0 or 1) and a "date" (days since 1970). A "category" is
            a feature of 0 or 1 for each of `categories`. An "unused" column is none.
        categories: In the order of their features.
        fill: What stands for an empty cell of a number, flag or date.
        node_type: The one kind of node that the table describes, if the graph has two.
        is_optional: Whether another table may lack the column, which then counts as empty.
        empty_nodes: The nodes that had no value, if there were any.
        form: A number's decimal mark or a date's format, if the table showed it. It settles an ambiguous later table.
    """

    name: str
    kind: Literal["number", "flag", "date", "category", "unused"]
    categories: tuple[str, ...] = ()
    fill: float = 0.0
    node_type: int | None = None
    is_optional: bool = False
    empty_nodes: np.ndarray | None = field(default=None, compare=False, repr=False)
    form: str | None = None

    @property
    def feature_names(self) -> list[str]:
        """One for each of its columns of ``x``."""
        if self.kind == "category":
            return [f"{self.name}={category}" for category in self.categories]
        return [] if self.kind == "unused" else [self.name]


def spans(encodings: list[Encoding]) -> list[range]:
    """The columns of ``x`` that each became."""
    ends = np.cumsum([0, *(len(each.feature_names) for each in encodings)]).tolist()
    return list(map(range, ends, ends[1:]))
