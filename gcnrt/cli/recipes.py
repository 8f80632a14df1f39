"""The models that the commands know, and the settings that each is trained with."""

import enum
import math
from dataclasses import dataclass, field
from typing import Any

from gcnrt.cli.output import Mistake

MAXK_HIDDEN = 256  # As in the MaxK-GNN paper.


class ModelName(enum.StrEnum):
    gcn = "gcn"
    sage = "sage"
    gin = "gin"
    graphconv = "graphconv"
    gat = "gat"
    gatv2 = "gatv2"
    transformer = "transformer"
    gine = "gine"
    rgcn = "rgcn"
    hgt = "hgt"


ATTENTION = (ModelName.gat, ModelName.gatv2, ModelName.transformer)
WEIGHTED = (ModelName.gcn, ModelName.graphconv)
TYPED = (ModelName.rgcn, ModelName.hgt)

# The options that only some models take.
_TAKERS = {
    "heads": (*ATTENTION, ModelName.hgt),
    "bases": (ModelName.rgcn,),
    "maxk": (ModelName.gcn, ModelName.sage, ModelName.gin),
}


@dataclass(frozen=True)
class Recipe:
    """A model's size and training. The defaults are those of Kipf and Welling's GCN."""

    model: ModelName
    hidden: int = 16  # Of all heads together.
    layers: int = 2
    heads: int | None = None
    bases: int | None = None
    maxk: int | None = None
    fanout: tuple[int, ...] | None = None  # Of each layer, if it trains on samples.
    batch_size: int | None = None  # Of samples, or of graphs.
    dropout: float = 0.5
    lr: float = 0.01
    weight_decay: float = 5e-4
    epochs: int = 200
    seed: int = 0
    kernel_options: dict[str, Any] = field(default_factory=dict)  # For every graph layer, such as `kernel`.

    def describe(self, widths: list[int]) -> str:
        extras: dict[str, Any] = {"heads": self.heads, "bases": self.bases, "MaxK": self.maxk}
        extras["fan-out"] = self.fanout and ", ".join(map(str, self.fanout))
        named = "".join(f", {name} {value}" for name, value in extras.items() if value is not None)
        return f"{self.model}, widths {' > '.join(map(str, widths))}{named}"


_DEFAULTS: dict[ModelName, dict[str, Any]] = {
    # The GAT paper's, for Cora.
    **dict.fromkeys(ATTENTION, {"hidden": 64, "heads": 8, "dropout": 0.6, "lr": 0.005}),
    # Those of PyG's examples, for AIFB and for DBLP. HGT's weight decay is left out: it erases learned embeddings.
    ModelName.rgcn: {"dropout": 0.0, "epochs": 50},
    ModelName.hgt: {"hidden": 64, "heads": 2, "dropout": 0.0, "lr": 0.005, "weight_decay": 0.0, "epochs": 100},
}


_TASK_DEFAULTS: dict[str, dict[str, Any]] = {
    "classes": {},
    "targets": {"hidden": 64, "dropout": 0.1},  # Of nodes. An amount cannot be told from half of a few columns.
    "graphs": {"hidden": 64, "epochs": 100, "lr": 0.003, "dropout": 0.1, "weight_decay": 0.0},
    "links": {"hidden": 64, "epochs": 200, "lr": 0.01, "dropout": 0.2, "weight_decay": 0.0},
}


def recipe_for(model: ModelName, task: str = "classes", /, **options: Any) -> Recipe:
    """The model's defaults, overridden by the task's and then by the options that are not None."""
    given = {name: value for name, value in options.items() if value is not None}
    for name, takers in _TAKERS.items():
        if name in given and model not in takers:
            raise Mistake(f"--{name} is for {', '.join(takers)}, but --model is {model}. Leave it out.")
    defaults = _DEFAULTS.get(model, {}) | _TASK_DEFAULTS[task]
    if "maxk" in given:
        defaults["hidden"] = MAXK_HIDDEN
    recipe = Recipe(model, **defaults | given)
    _check(recipe)
    return recipe


def _check(recipe: Recipe) -> None:
    hidden, heads, maxk = recipe.hidden, recipe.heads, recipe.maxk
    if not 0 < recipe.lr < math.inf:
        raise Mistake(f"--lr is {recipe.lr}, but it must be a finite number above 0, such as 0.01.")
    if not 0 <= recipe.dropout < 1:
        raise Mistake(f"--dropout is {recipe.dropout}, but it must be at least 0 and below 1, such as 0.5.")
    if heads is not None and hidden % heads and (recipe.layers > 1 or recipe.model == ModelName.hgt):
        raise Mistake(
            f"--hidden is {hidden}, but it is shared among {heads} heads. "
            f"Use a multiple, such as {heads * math.ceil(hidden / heads)}, or another --heads."
        )
    if maxk is not None and maxk > hidden:
        raise Mistake(f"--maxk is {maxk}, but it can keep at most the {hidden} features of --hidden.")
    if maxk is not None and recipe.layers == 1:
        raise Mistake("--maxk acts in the hidden layers, but --layers is 1. Use 2 or more.")
