"""Cells as numbers, in the spellings that programs, spreadsheets and people use."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .table import MISSING, Cells

# A number with a decimal mark, and perhaps the other mark, blanks or apostrophes between its thousands.
_SPELLING = r"[-+]?((\d+|[1-9]\d{0,2}([%s '\x{2019}]\d{3})+)([%s]\d*)?|[%s]\d+)([eE][-+]?\d+)?"
_AMBIGUOUS = "in %s {} the mark may be for decimals or thousands. Pass decimal=',' or decimal='.' for the decimal mark."
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_EXACT_BELOW = 2**53  # the whole numbers that a float64 tells apart
_ROUNDED_FROM = 1e10  # from about here, spreadsheets export 1.23457E+11


def _matches(text: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(text, f"^({pattern})$").fill_null(False))


def _cast(values: pa.Array, kind: pa.DataType) -> np.ndarray | None:
    try:  # A cast that fails is far slower than one that works, so it is tried on a few values first.
        return [np.asarray(part.cast(kind, safe=kind == pa.int64())) for part in (values[:16], values)][1]
    except pa.ArrowInvalid:
        return None


def _respelled(values: pa.Array, mark: str) -> tuple[pa.Array, np.ndarray]:
    """(as programs write them, as float64), with null and NaN for what is no number under this decimal `mark`."""
    text = pc.replace_substring(pc.utf8_normalize(values.cast(pa.string()), "NFKC"), "\u2212", "-")
    text = pc.if_else(_matches(text, _SPELLING % (".,".replace(mark, ""), mark, mark)), text, None)
    text = pc.replace_substring(pc.replace_substring_regex(text, rf"^\+|[^-+\deE{mark}]", ""), ",", ".")
    return text, np.asarray(text.cast(pa.float64()))


class RealNumbers:
    """Reads one file's numbers. The first cells that show which decimal mark it uses settle that for the rest."""

    def __init__(self, mark: str | None, notes: list[str]) -> None:
        self.mark, self.notes = mark, notes

    def read(self, cells: Cells, what: str, allow_missing: bool = False) -> np.ndarray:
        """float32, with NaN where a value is missing and may be."""
        return self.read_wide(cells, what, allow_missing).astype(np.float32)

    def read_wide(self, cells: Cells, what: str, allow_missing: bool) -> np.ndarray:
        """The same as float64, which keeps long class numbers apart."""
        is_text, plain = pa.types.is_string(cells.values.type), cells.values
        if is_text and self.mark == ",":
            plain = pc.replace_substring(pc.replace_substring(plain, ".", "!"), ",", ".")  # a point fails the cast
        if (values := _cast(plain, pa.float64())) is None:
            present = ~np.asarray(pc.is_in(pc.utf8_lower(plain.fill_null("")), pa.array(MISSING)))
            values = _cast(plain := pc.if_else(present, plain, "nan"), pa.float64())
        if values is None:
            values = self._read_slowly(cells, present, what)
        elif is_text and self.mark is None and (np.isfinite(values) & (values != np.floor(values))).any():
            if _matches(plain, r"nan|-?(\d{1,3}|[1-9]\d{0,2}\.\d{3})").all() and _matches(plain, r"\d\d+").any():
                cells.refuse(pc.match_substring(plain, "."), _AMBIGUOUS % what)  # 812 and 1.800
            self.mark = "."
        wrong = (np.abs(values) > _FLOAT32_MAX) | (np.isnan(values) & (not allow_missing))
        cells.refuse(wrong, f"{what} is {{}}, but must be a finite number (up to 3e38). Fill it in or remove the row.")
        return values

    def _read_slowly(self, cells: Cells, present: np.ndarray, what: str) -> np.ndarray:
        point, comma = (_respelled(cells.values, mark)[1] for mark in ".,")
        cells.refuse(present & np.isnan(point) & np.isnan(comma), f"{what} is {{}}, which is not a number. Correct it.")
        if self.mark is None and np.isnan(comma).sum() < np.isnan(point).sum():
            self.mark = ","
            self.notes.append("Numbers were read with a decimal comma.")
        elif self.mark is None and (present & np.isnan(comma)).any():
            self.mark = "."
        elif self.mark is None:
            cells.refuse(pc.match_substring(cells.values, ","), _AMBIGUOUS % what)
        values = comma if self.mark == "," else point
        cells.refuse(present & np.isnan(values), f"{what} is {{}}, but the decimal mark is {self.mark!r}. Use one.")
        return values


def whole_numbers(cells: Cells, what: str, way_out: str = "Correct it.", mark: str | None = None) -> np.ndarray:
    """int64, exactly. 3, 3.0, 3e0 and 3,0 are the same, and so are 1200, 1,200 and 1.200."""
    if not cells.values.null_count and (values := _cast(cells.values, pa.int64())) is not None:
        return values
    written = cells.values.cast(pa.string()).fill_null("")
    cells.refuse(pc.equal(written, ""), f"{what} is missing. Fill it in or remove the row.")
    mark = mark if pa.types.is_string(cells.values.type) else "."
    if mark != "," and (real := _cast(written, pa.float64())) is not None:
        is_plain = (real == np.floor(real)) & (np.abs(real) < _ROUNDED_FROM)
        if is_plain.all() and (mark or len(pc.ends_with(written, ".000").unique()) == 1):
            return real.astype(np.int64)
    if mark is None:
        point, comma = (_respelled(written, mark)[1] for mark in ".,")
        misfits = [(real != np.floor(real)).sum() for real in (point, comma)]
        if misfits[0] == misfits[1] or _matches(written, r"\d{4,}").any():  # who groups thousands groups them all
            cells.refuse((point < comma) | (point > comma), _AMBIGUOUS % what)
        mark = ".,"[np.argmin(misfits)]
    text, real = _respelled(written, mark)
    complaint = f"{what} is {{}}, which is not a whole number of up to 18 digits. {way_out}"
    cells.refuse((real != np.floor(real)) | (np.abs(real) >= 2**63), complaint)
    digits = _matches(text := pc.replace_substring_regex(text, r"\.0*$", ""), r"-?\d+")
    rounded = ~digits & ((np.abs(real) >= _EXACT_BELOW) | _matches(text, r"\d\.\d{1,5}E\+[1-9]\d"))
    cells.refuse(rounded, f"{what} is {{}}, which has lost its last digits. Export the column again, as text.")
    return np.where(digits, pc.if_else(digits, text, "0").cast(pa.int64()), real.astype(np.int64))
