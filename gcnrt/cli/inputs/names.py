"""Types of nodes and edges are known by name, since another file may number them otherwise."""

import torch
from torch import Tensor

from gcnrt.cli.output import Mistake, listed


def names_in(types: Tensor | None, names: list[str] | None) -> list[str]:
    """Of those that occur, so that no weights are made for the others."""
    return [] if types is None else [names[each] if names else str(each) for each in types.unique().tolist()]


def numbered(types: Tensor, names: list[str] | None, known: list[str], what: str) -> Tensor:
    """Each one's place in `known`. `what` starts the refusal, as in "Cora has the relations"."""
    places = {name: place for place, name in enumerate(known)}
    distinct, ranks = types.unique(return_inverse=True)
    found = names_in(distinct, names)
    if unknown := [name for name in found if name not in places]:
        raise Mistake(
            f"{what} {listed(unknown)}, but the model knows only {listed(known)}. Rename them or train again."
        )
    return torch.tensor([places[name] for name in found], dtype=torch.int64, device=types.device)[ranks]
