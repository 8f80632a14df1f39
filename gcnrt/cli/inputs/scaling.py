"""Brings features to the scale that the models' initial weights and learning rates are made for."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gcnrt.cli.inputs.rows import WHOLE, Rows

SPARSE_DENSITY = 0.25  # Bags of words are far below it: Cora has 1.3% of its features non-zero, PubMed 10%.
UNLIKE_WORDS = 30  # A column whose values are this many times larger or smaller than most columns' is no word.
LEAST_VOCABULARY = 100
MOST_SHARE = 0.25  # Of a bag's total, for a word that is in most rows.
USABLE_DEVIATIONS = (1 / 8, 4)
UNLIKE_DEVIATIONS = 4  # The largest over the least.
HEAVY_TAIL = 3  # Standard deviation over interquartile range. It is 0.74 for a normal distribution.
LARGEST = 20  # No value lies further from 0 after scaling, whatever the sample missed.


def is_sparse(x: Tensor) -> bool:
    return int(x.count_nonzero()) < SPARSE_DENSITY * x.numel()


def is_bag_of_words(x: Tensor) -> bool:
    """Sparse counts or weights, with no column of another kind, such as an income beside one-hot columns."""
    if not is_sparse(x) or x.min() < 0:
        return False
    (sample,) = WHOLE.sample(x)
    typical = sample.where(sample > 0, torch.nan).nanmedian(0).values
    ratio = typical / typical.nanmedian()
    dominates = (2 * sample.count_nonzero(0) > len(sample)) & (sample.sum(0) > MOST_SHARE * sample.sum())
    is_weighted = x.shape[1] >= LEAST_VOCABULARY and typical.nanmedian() != 1  # TF-IDF makes common words tiny.
    is_tiny = ratio < (0 if is_weighted else 1 / UNLIKE_WORDS)
    return not ((dominates & ~_are_flags(sample)) | (ratio > UNLIKE_WORDS) | is_tiny).any()


def scaled_rows(x: Tensor) -> Tensor:
    """Each sums to 1, or to 0. The sums are wide so that every machine rounds them alike, as `--resume` needs."""
    sums = torch.cat([block.sum(1, keepdim=True, dtype=torch.float64) for block in x.split(1 << 12)])
    return x / sums.float().clamp(min=1e-12)


@dataclass(frozen=True)
class Scaling:
    """Of the columns of a table. It is fitted to training data, and then serves any other."""

    standard: list[tuple[int, float, float]]  # A column, its mean and its deviation.
    ranked: list[tuple[int, Tensor]]  # A column, and a sorted sample of it.

    def __call__(self, x: Tensor) -> Tensor:
        scaled = x.clone()
        for column, mean, deviation in self.standard:
            scaled[:, column] = (x[:, column].double() - mean) / deviation
        for column, sample in self.ranked:
            ordered = sample.to(x.device)
            # The median becomes 0, so a sparse column stays sparse and a constant one vanishes.
            median = _normal_scores(ordered[len(ordered) // 2].reshape(1), ordered)
            scaled[:, column] = _normal_scores(x[:, column].contiguous(), ordered) - median
        return scaled.clamp_(-LARGEST, LARGEST)


def scaling_for(x: Tensor, what: str, notes: list[str], rows: Rows = WHOLE) -> Scaling | None:
    """None for a bag of words with small values, or if all columns are near unit scale."""
    (sample,) = rows.sample(x)
    if not sample.numel():
        return None
    has_outliers = any(rows.gather(bool(x.numel() and max(x.max(), -x.min()) > LARGEST)))
    is_flag = _are_flags(sample)
    if not has_outliers and (is_bag_of_words(sample) or _are_usable(sample[:, ~is_flag].double())):
        return None
    notes.append(
        f"The {what} are not all near unit scale, so each column that is not just 0 or 1 is standardised, "
        "by its ranks if it has heavy tails or mostly one value."
    )
    scaling = Scaling([], [])
    for column in (~is_flag).nonzero().flatten().tolist():
        ordered = sample[:, column].sort().values
        if moments := _moments(ordered.double()):
            scaling.standard.append((column, *moments))
        else:
            scaling.ranked.append((column, ordered))
    return scaling


def _are_flags(sample: Tensor) -> Tensor:
    return ((sample == 0) | (sample == 1)).all(0)


def _are_usable(sample: Tensor) -> bool:
    if not sample.numel():
        return True
    deviation, mean = torch.std_mean(sample, 0, correction=0)
    varying, (least, most) = deviation[deviation > 0], USABLE_DEVIATIONS
    is_alike = (varying >= least) & (varying <= most) & (UNLIKE_DEVIATIONS * varying >= deviation.max())
    return bool(is_alike.all() and (mean.abs() <= (2 * deviation).clamp(min=1)).all())


def _moments(ordered: Tensor) -> tuple[float, float] | None:
    """(mean, deviation) of a sorted sample, if they describe it.

    Its commonest value may be a code for "unknown", so is no part of its width.
    """
    others = ordered[ordered != ordered.mode().values]
    if 2 * len(others) <= len(ordered):
        return None
    deviation, mean = map(float, torch.std_mean(ordered, correction=0))
    is_light = deviation <= HEAVY_TAIL * (others[3 * len(others) // 4] - others[len(others) // 4])
    return (mean, deviation) if is_light else None


def _normal_scores(values: Tensor, ordered: Tensor) -> Tensor:
    """What a standard normal variable is at the same rank. Equal values share the middle of their ranks."""
    twice_rank = torch.searchsorted(ordered, values) + torch.searchsorted(ordered, values, right=True) + 1
    return torch.special.ndtri(twice_rank.double() / (2 * len(ordered) + 2))
