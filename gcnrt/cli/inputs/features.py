"""The node features that a model reads."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gcnrt.cli.inputs import leaks
from gcnrt.cli.inputs.scaling import Scaling, scaled_rows
from gcnrt.cli.output import Mistake, listed
from gcnrt.datasets import Dataset, Encoding
from gcnrt.datasets.encodings import spans


@dataclass(frozen=True)
class Features:
    """The steps from a data set's `x`, of `width` columns, to the model's."""

    width: int
    encodings: list[Encoding] | None = None
    centres: list[float] | None = None
    left_out: tuple[int, ...] = ()
    scales_rows: bool = False
    scaling: Scaling | None = None

    def read(self, data: Dataset) -> Tensor:
        x = self._recentred(self._checked(data), data.feature_centres)
        x = leaks.without(x, self.left_out)
        x = scaled_rows(x) if self.scales_rows else x
        return x if self.scaling is None else self.scaling(x)

    def _checked(self, data: Dataset) -> Tensor:
        names = list(dict.fromkeys(each.name for each in self.encodings or () if each.name and not each.is_optional))
        if data.x is not None and data.x.shape[1] == self.width and (data.encodings or not names):
            return checked_features(data.name, data.x.float())
        wanted = f"the columns {listed(names)}" if names else f"{self.width:,} features"
        found = "no features" if data.x is None else f"{data.x.shape[1]:,}{' without names' * (not data.encodings)}"
        raise Mistake(f"The model reads {wanted}, but {data.name} has {found}. Give them with --features.")

    def _recentred(self, x: Tensor, centres: list[float] | None) -> Tensor:
        """The reader centres on the data at hand, but the model knows the centres of its training data."""
        if centres == self.centres:
            return x
        shifts = torch.zeros(self.width, dtype=torch.float64, device=x.device)
        shifts[: len(centres or ())] += shifts.new_tensor(centres or [])
        shifts[: len(self.centres or ())] -= shifts.new_tensor(self.centres or [])
        return (x + shifts).float()


def features_of(data: Dataset, leaked: list[int], notes: list[str]) -> Features | None:
    """All columns but the `leaked` ones, as they are. None if there is no other."""
    leaks.note(leaked, data.feature_names, notes)
    if data.x is None or data.x.shape[1] == len(leaked):
        return None
    encodings = data.encodings and [
        replace(each, is_optional=set(leaked).issuperset(span), empty_nodes=None)
        for each, span in zip(data.encodings, spans(data.encodings), strict=True)
    ]
    return Features(data.x.shape[1], encodings, data.feature_centres, tuple(leaked))


def checked_features(name: str, x: Tensor) -> Tensor:
    if not x.isfinite().all():
        node, column = (~x.isfinite()).nonzero()[0].tolist()
        raise Mistake(
            f"Feature {column} of node {node} in {name} is {float(x[node, column])}, but features must be finite. "
            "Fill in the missing values."
        )
    return x
