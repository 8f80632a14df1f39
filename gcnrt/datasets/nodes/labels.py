"""A column of labels as classes or as real-valued targets."""

import re
from pathlib import Path

import numpy as np
import torch

from .. import arrays
from ..column_names import role
from ..dataset import Dataset
from ..errors import DatasetError
from ..options import Options
from ..tables.ids import note_lookalikes

FEW_CLASSES = 20
MOST_GAPS = 0.25  # for each class, in a numbering of classes from which some are absent
_SIGNED = re.compile("sign$|sentiment|polarity|stance|leaning|opinion|direction|trend", re.IGNORECASE)


def set_labels(data: Dataset, labels: np.ndarray, path: Path, options: Options) -> None:
    """Classes are numbered from 0, and -1 means no label. Quantities, or several columns, are targets instead.

    Args:
        labels: for each node, words with "" or numbers with NaN where there is none.
    """
    data.class_names = None
    if labels.dtype == object:
        known = labels != ""
    else:
        is_whole = not arrays.labels(labels, path).is_floating_point()
        labels = labels.ravel() if labels.size == len(labels) else labels
        if labels.ndim > 1 and options.label_type == "classes":
            raise DatasetError(f"{path} has {labels.shape[1]} columns of labels, but a class is one. Pass label=.")
        known = ~np.isnan(labels)
        guess = "classes" if is_whole and not _are_quantities(labels[known], data.label_names) else "numbers"
        if known.any() and (options.label_type or guess) == "numbers":
            data.y = arrays.tensor(labels, np.float32)
            way_out = " If they name classes, pass label_type='classes'." * (is_whole and not options.label_type)
            data.notes.append(f"The labels of {path.name} are real-valued targets, not classes.{way_out}")
            return
        labels = np.nan_to_num(labels).astype(np.int64) if is_whole else labels
        if labels[known].min(initial=0) == -1 and not _are_signs(set(labels[known].tolist()), data.label_names):
            known &= labels != -1
            data.notes.append(f"In {path.name}, -1 was taken for no label. If it is a class, give it another name.")
    classes, numbers = np.unique(labels[known], return_inverse=True)
    if not len(classes):
        raise DatasetError(f"{path} gives no node a label.")
    data.y = torch.full((data.num_nodes,), -1)
    data.y[torch.from_numpy(known)] = torch.from_numpy(numbers)
    if not np.array_equal(classes, np.arange(len(classes))):
        data.class_names = [str(name) for name in classes]
        data.notes.append(f"The {len(classes):,} classes of {path.name} were numbered from 0; class_names has them.")
        data.notes += note_lookalikes(np.array(data.class_names, object), "classes")
    if labels.dtype != object and len(classes) > 2 and not options.label_type and _is_named_freely(data.label_names):
        data.notes.append(f"The labels are {len(classes):,} classes. If they are amounts, pass label_type='numbers'.")
    if unlabelled := int((~known).sum()):
        data.notes.append(f"{unlabelled:,} nodes have no label, and are -1 in y.")


def _are_signs(values: set[float], names: list[str] | None) -> bool:
    """Whether -1 is the opposite of 1, and so a class."""
    return values == {-1, 1} or (values == {-1, 0, 1} and any(map(_SIGNED.search, names or ())))


def _is_named_freely(names: list[str] | None) -> bool:
    """Such as "views", and unlike "class" or a column without a name."""
    return names is not None and role(names[0]) not in ("label", "id")


def _are_quantities(values: np.ndarray, names: list[str] | None) -> bool:
    """Whether whole numbers are such as ages or prices: many, or seldom the same, and no numbering of classes."""
    distinct = np.unique(values[values != -1])
    if len(distinct) <= 2:
        return False
    are_many, seldom_repeat = len(distinct) > FEW_CLASSES, 2 * len(distinct) > len(values)
    if distinct[0] in (0, 1) and distinct[-1] <= (1 + MOST_GAPS) * len(distinct):
        return are_many and seldom_repeat
    return (are_many or seldom_repeat) if _is_named_freely(names) else (are_many and seldom_repeat)
