"""Checked conversions from the NumPy and SciPy arrays of a file to a data set's tensors."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .errors import DatasetError
from .limits import check_memory
from .options import Options

_FAR = 1e4  # times a column's spread; float32 then has about a thousand values within that spread
_SAMPLE_ROWS = 4096


def tensor(array: Any, dtype: Any) -> Tensor:
    """A contiguous, writable tensor of a NumPy `dtype`, copied only if it must be."""
    return torch.from_numpy(np.require(array, dtype, ["C", "W", "E"]))


def integers(array: Any, what: str, where: object) -> np.ndarray:
    """`array` as int64. Floats pass if they are whole."""
    array = np.asarray(array)
    if array.dtype.kind not in "biuf":
        raise DatasetError(f"{where}: {what} must be whole numbers, not {array.dtype}.")
    with np.errstate(invalid="ignore"):
        whole = array.astype(np.int64, copy=False)
    if array.dtype.kind == "f" and (wrong := np.flatnonzero(whole != array)).size:
        raise DatasetError(f"{where}: {what} must be whole numbers, but entry {wrong[0]} is {array.flat[wrong[0]]}.")
    return whole


def indices(array: Any, count: int, what: str, where: object) -> np.ndarray:
    """`array` as int64, each entry from 0 to `count` - 1."""
    array = integers(array, what, where)
    if array.size and (array.min() < 0 or array.max() >= count):
        at = np.flatnonzero((array < 0) | (array >= count))[0]
        hint = " Are they counted from 1?" if array.max() == count and array.min() > 0 else ""
        raise DatasetError(f"{where}: entry {at} of {what} is {array.flat[at]}, outside 0 to {count - 1}.{hint}")
    return array


def with_rows(array: Any, count: int, what: str, where: object) -> Any:
    """`array`, if it has `count` rows."""
    if not array.shape or array.shape[0] != count:
        raise DatasetError(f"{where}: {what} must have {count:,} rows, but the shape is {list(array.shape)}.")
    return array


def mask(chosen: Any, count: int, what: str, where: object) -> Tensor:
    """bool ``[count]``, true at the indices `chosen`."""
    result = np.zeros(count, bool)
    result[indices(chosen, count, what, where)] = True
    return torch.from_numpy(result)


def pointers(sizes: np.ndarray, total: int, what: str, where: object) -> np.ndarray:
    """``[len(sizes) + 1]`` offsets of consecutive runs that together must be `total` long."""
    sizes = indices(sizes, total + 1, what, where).ravel()
    if sizes.sum() != total:
        raise DatasetError(f"{where}: {what} must add up to {total:,}, not {sizes.sum():,}.")
    return np.concatenate([[0], np.cumsum(sizes)])


def check_compressed(matrix: Any, where: object) -> None:
    """SciPy follows a bad index unless asked to look, and even then trusts an indptr whose last value is 0 or less."""
    if (matrix.indptr[1:] < matrix.indptr[:-1]).any():
        raise DatasetError(f"{where}: indptr must never decrease. Is the file damaged?")
    matrix.check_format(full_check=True)


def dense(matrix: Any, where: object) -> np.ndarray:
    """A sparse or dense matrix as dense float32."""
    if matrix.dtype.kind not in "biuf":
        raise DatasetError(f"{where}: features must be real numbers, not {matrix.dtype}.")
    if isinstance(matrix, np.ndarray):
        return np.asarray(matrix, np.float32)
    rows, columns = matrix.shape
    check_memory(4 * rows * columns, f"{rows:,} x {columns:,} features", where)
    if hasattr(matrix, "check_format"):
        check_compressed(matrix, where)
    return matrix.astype(np.float32).toarray()


def finite(array: np.ndarray, what: str, where: object) -> Tensor:
    """`array` as float32, with no NaN or infinity."""
    if array.dtype.kind not in "biuf":
        raise DatasetError(f"{where}: {what} must be real numbers, not {array.dtype}.")
    with np.errstate(over="ignore"):
        values = tensor(array, np.float32)
    if not (good := np.isfinite(values.numpy())).all():
        at = [int(index) for index in np.argwhere(~good)[0]]
        raise DatasetError(f"{where}: {what} must be finite (up to 3e38), but entry {at} is {array[tuple(at)]}.")
    return values


def features(
    array: np.ndarray, what: str, where: object, options: Options, notes: list[str]
) -> tuple[Tensor, list[float] | None]:
    """(``[rows, columns]`` as finite float32, what was first subtracted from each column if the options say so)"""
    centres = None
    if options.recentre and array.size and array.dtype.kind in "iuf" and not np.can_cast(array.dtype, np.float32):
        sample = np.nan_to_num(array[:: 1 + len(array) // _SAMPLE_ROWS].astype(float), posinf=0, neginf=0)
        least, low, median, high, most = np.quantile(sample, [0, 0.25, 0.5, 0.75, 1], axis=0, method="lower")
        spread = np.where(high > low, high - low, most - least)
        if (is_far := (spread > 0) & (np.abs(median) / _FAR > spread)).any():
            array = array - (centres := np.where(is_far, median, 0))
            notes.append(f"{is_far.sum():,} of the features lie too far from 0 for float32, so were centred.")
    return finite(array, what, where), None if centres is None else centres.tolist()


def labels(array: np.ndarray, where: object) -> Tensor:
    """One whole number per row as int64 classes, with -1 for NaN; anything else as float32 targets."""
    if array.dtype.kind not in "biuf":
        raise DatasetError(f"{where}: labels in an array must be numbers, not {array.dtype}.")
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim == 1:
        classes = np.nan_to_num(array, nan=-1, posinf=0.5, neginf=0.5) if array.dtype.kind == "f" else array
        if classes.dtype.kind != "f" or ((classes == np.floor(classes)) & (np.abs(classes) < 2**53)).all():
            return tensor(classes, np.int64)
    return tensor(array, np.float32)
