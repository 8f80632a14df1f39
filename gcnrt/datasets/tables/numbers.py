"""Cells as numbers, in the spellings that programs, spreadsheets and people use."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .table import Cells
from .vocabulary import MISSING

_EXPONENT = r"([eE][-+]?\d+)?"
_GROUPED = r"[1-9]\d{0,2}(%s\d{3})+"
_GAPS = "[ '\u2019]"  # also written between thousands
# For each decimal mark: a number written with it, the other mark perhaps between its thousands.
_SPELLING = {
    ".": rf"[-+]?((\d+|{_GROUPED % ','})(\.\d*)?|\.\d+){_EXPONENT}",
    ",": rf"[-+]?((\d+|{_GROUPED % '[.]'})(,\d*)?|,\d+){_EXPONENT}",
}
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_EXACT_BELOW = 2**53  # the whole numbers that a float64 tells apart
_ROUNDED_FROM = 1e10  # from about here, spreadsheets export 1.23457E+11


def _matches(text: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(text, f"^({pattern})$"))


def _cast(values: pa.Array, kind: pa.DataType, safe: bool = True) -> np.ndarray | None:
    try:
        # A cast that fails is far slower than one that works, so try it on a few values first.
        values[:16].cast(kind, safe)
        return None if values.null_count else np.asarray(values.cast(kind, safe))
    except pa.ArrowInvalid:
        return None


def _plain_digits(values: pa.Array) -> pa.Array:
    """With ASCII digits and minus signs, and no blanks or apostrophes between thousands."""
    text = values.cast(pa.string()).fill_null("")
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\u2212", "-")
    if (grouped := _matches(text, rf"[-+]?{_GROUPED % _GAPS}([.,]\d*)?")).any():
        text = pc.if_else(grouped, _without(text, _GAPS), text)
    return text


class RealNumbers:
    """Reads one file's numbers. The first cells that show which decimal mark it uses settle that for the rest."""

    def __init__(self, mark: str | None, notes: list[str]) -> None:
        self.mark, self.notes = mark, notes

    def read(self, cells: Cells, what: str, allow_missing: bool = False) -> np.ndarray:
        """float32, with NaN where a value is missing and may be."""
        return self.read_wide(cells, what, allow_missing).astype(np.float32)

    def read_wide(self, cells: Cells, what: str, allow_missing: bool) -> np.ndarray:
        """The same as float64, which keeps long class numbers apart."""
        is_text = pa.types.is_string(cells.values.type)
        if not is_text or self.mark != ",":
            values = _cast(cells.values, pa.float64(), safe=False)
        elif pc.any(pc.match_substring(cells.values, ".")).as_py():
            values = None
        else:
            values = _cast(pc.replace_substring(cells.values, ",", "."), pa.float64())
        if values is None:
            values = self._respelled(cells, what) if is_text else np.asarray(cells.values.cast(pa.float64(), False))
        elif is_text and self.mark is None and (np.isfinite(values) & (values != np.floor(values))).any():
            self.mark = "."
        wrong = (np.abs(values) > _FLOAT32_MAX) | (np.isnan(values) & (not allow_missing))
        cells.refuse(wrong, f"{what} is {{}}, but must be a finite number (up to 3e38). Fill it in or remove the row.")
        return values

    def _respelled(self, cells: Cells, what: str) -> np.ndarray:
        text = _plain_digits(cells.values)
        missing = np.asarray(pc.is_in(pc.utf8_lower(text), pa.array(MISSING)))
        fits = {mark: _matches(text, pattern) for mark, pattern in _SPELLING.items()}
        cells.refuse(~(fits["."] | fits[","] | missing), f"{what} is {{}}, which is not a number. Correct it.")
        if self.mark is None:
            self._settle_mark(cells, text, fits, what)
        mark = self.mark or "."
        cells.refuse(~(fits[mark] | missing), f"{what} is {{}}, but the file's decimal mark is {mark!r}. Use just one.")
        text = pc.replace_substring(text, ",", "") if mark == "." else pc.replace_substring(text, ".", "")
        return np.asarray(pc.if_else(missing, "nan", pc.replace_substring(text, ",", ".")).cast(pa.float64()))

    def _settle_mark(self, cells: Cells, text: pa.Array, fits: dict[str, np.ndarray], what: str) -> None:
        points, commas = (fits["."] & ~fits[","]).sum(), (fits[","] & ~fits["."]).sum()
        if commas > points:
            self.mark = ","
            self.notes.append("Numbers were read with a decimal comma.")
        elif points:
            self.mark = "."
        else:
            complaint = f"in {what} {{}} the comma may mark decimals or thousands. Pass decimal=',' or decimal='.'."
            cells.refuse(pc.match_substring(text, ","), complaint)


def whole_numbers(cells: Cells, what: str, way_out: str = "Correct it.", mark: str | None = None) -> np.ndarray:
    """int64, exactly. 3, 3.0, 3e0 and 3,0 are the same, and so are 1200, 1,200 and 1.200."""
    if (values := _cast(cells.values, pa.int64())) is not None:
        return values
    if mark != "," and (real := _cast(cells.values, pa.float64(), safe=False)) is not None:
        is_plain = (real == np.floor(real)) & (np.abs(real) < _ROUNDED_FROM)
        if is_plain.all() and not pc.any(pc.ends_with(cells.values.cast(pa.string()), ".000")).as_py():
            return real.astype(np.int64)
    text = _plain_digits(cells.values)
    cells.refuse(pc.equal(text, ""), f"{what} is missing. Fill it in or remove the row.")
    grouped = _matches(text, rf"[-+]?({_GROUPED % ','}|{_GROUPED % '[.]'})")
    if grouped.any():
        text = pc.if_else(_thousands(cells, text, grouped, what, mark), _without(text, "[.,]"), text)
    text = _without(text, r"^\+")
    zeros = _matches(text, r"-?\d+[.,]0*")
    text = pc.if_else(zeros, pc.utf8_rtrim(pc.utf8_rtrim(text, "0"), ".,"), text)
    if (values := _cast(text, pa.int64())) is not None:
        return values

    complaint = f"{what} is {{}}, which is not a whole number of up to 18 digits. {way_out}"
    digits = _matches(text, r"-?\d{1,18}")
    cells.refuse(~digits & ~_matches(text, r"-?\d+([.,]\d*)?[eE][-+]?\d+"), complaint)
    real = np.asarray(pc.if_else(digits, "0", pc.replace_substring(text, ",", ".")).cast(pa.float64()))
    rounded = (np.abs(real) >= _EXACT_BELOW) | _matches(text, r"\d[.,]\d{1,5}E\+[1-9]\d")
    cells.refuse(rounded, f"{what} is {{}}, which has lost its last digits. Export the column again, as text.")
    cells.refuse(real != np.floor(real), complaint)
    return real.astype(np.int64) + np.asarray(pc.if_else(digits, text, "0").cast(pa.int64()))


def _without(text: pa.Array, pattern: str) -> pa.Array:
    return pc.replace_substring_regex(text, pattern, "")


def _thousands(cells: Cells, text: pa.Array, grouped: np.ndarray, what: str, mark: str | None) -> np.ndarray:
    """Which of the cells that look like 1,200 are that. 1.000 may be a thousand or one; 1.500 may be no integer."""
    if not pa.types.is_string(cells.values.type):
        return np.zeros_like(grouped)
    if mark:
        return grouped & ~np.asarray(pc.match_substring(text, mark))
    # A writer that groups thousands groups them all, and gives whole numbers no decimals.
    if (~grouped & _matches(text, r"[-+]?(\d{4,}|\d*[.,]\d*)")).any() or _matches(text, r"[-+]?\d+[.,]000").all():
        return np.zeros_like(grouped)
    if not (grouped & ~_matches(text, r"[-+]?\d+[.,]000")).any():
        cells.refuse(grouped, f"in {what} {{}} the mark may be for decimals or thousands. Pass decimal='.' or ','.")
    return grouped
