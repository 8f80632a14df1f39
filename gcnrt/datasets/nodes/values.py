"""The cells of one column of a table of nodes, as numbers, flags, dates or words."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import DatasetError
from ..options import Options
from ..tables.ids import number_words
from ..tables.numbers import RealNumbers
from ..tables.table import MISSING, Batch, Cells, Table, is_number

_FLAGS = dict.fromkeys(["false", "no", "f", "n", "0"], 0.0) | dict.fromkeys(["true", "yes", "t", "y", "1"], 1.0)
_DATE_FORMS = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y")
_TIME_OF_DAY = r"[ T]\d\d?:.*"
_BEFORE_YEAR = r"^(\d\d?[/ -]\w{1,3}[/ -]|\d\d\.\d\d\.|\w{3} \d\d?, )"  # but 1.2.10 is a version
_CENTURIES = {"19": r"(69|[7-9]\d)$", "20": r"(\d\d)$"}  # of a year of two digits, as in POSIX
_NO_WORD = [word for word in MISSING if word != "none"]  # "none" is a likely name for a class or a category
_NO_NUMBER = pa.array([*MISSING, "-", "--", "\u2013", "\u2014", ".", "unknown", "missing", "<na>", "nat"])
_PREFIX, _SUFFIX = "(?:[$\u20ac\u00a3\u00a5] ?)", "(?:[ \u00a0]?[%$\u20ac\u00a3])"
_UNIT = f"^(-?){_PREFIX}|{_SUFFIX}$"
_ACCOUNTING = rf"^{_PREFIX}?\({_PREFIX}?([\d.,']*\d){_SUFFIX}?\){_SUFFIX}?$"  # ($5.00) is -5
_EITHER_MARK = r"^([^.,]*|[-+\x{2212}]?[1-9]\d{0,2}[.,]\d{3})$"  # 950, 1.200 or 1,200
_SAMPLE_ROWS = 500


@dataclass(frozen=True)
class Column:
    name: str  # "" without a header
    title: str  # for messages, such as "column 'age'"
    cells: Cells
    reader: RealNumbers  # of the whole file, which has one decimal mark
    is_feature: bool = True

    @cached_property
    def sample(self) -> list[str]:
        """The first values that are there, without a currency or a percent sign."""
        for values in self.cells.values[:_SAMPLE_ROWS], self.cells.values:
            text = _bare(values)
            if len(present := text.filter(pc.not_equal(text, ""))):
                break
        return present[:_SAMPLE_ROWS].to_pylist()

    @cached_property
    def words_in_sample(self) -> list[str]:
        with suppress(pa.ArrowInvalid):  # far quicker, for a wide table of plain numbers
            pa.array(self.sample, pa.string()).cast(pa.float64())
            return []
        return [value for value in self.sample if not is_number(value)]

    @cached_property
    def fits_either_mark(self) -> bool:
        return pc.all(pc.match_substring_regex(_bare(self.cells.values), _EITHER_MARK)).as_py()

    def numbers(self, what: str, earlier_mark: str | None = None) -> np.ndarray:
        """float64, with NaN where a cell is empty. `earlier_mark` is for a file that shows no decimal mark."""
        is_open = earlier_mark and self.reader.mark is None and self.fits_either_mark
        reader = RealNumbers(earlier_mark, self.reader.notes) if is_open else self.reader
        with suppress(DatasetError):
            return reader.read_wide(self.cells, what, allow_missing=True)
        return reader.read_wide(replace(self.cells, values=_bare(self.cells.values)), what, allow_missing=True)

    def flags(self) -> np.ndarray:
        known = _FLAGS | {"": np.nan}
        position = pc.index_in(pc.utf8_lower(_bare(self.cells.values)), pa.array(list(known)))
        self.cells.refuse(position.is_null(), f"{self.title} is {{}}, but must be true, false or empty.")
        return np.array(list(known.values()))[np.asarray(position)]

    def days(self, earlier_form: str | None = None) -> tuple[np.ndarray, str | None]:
        """(days since 1970, their format if only one fits)

        The column as a whole must show whether the day or the month comes first, unless the `earlier_form` fits.
        """
        text = pc.replace_substring_regex(_bare(self.cells.values), _TIME_OF_DAY, "")
        for century, year in _CENTURIES.items():
            text = pc.replace_substring_regex(text, _BEFORE_YEAR + year, rf"\1{century}\2")
        is_there = np.asarray(pc.not_equal(text, ""))
        readings = {form: pc.strptime(text, form, "s", error_is_null=True).cast(pa.int64()) for form in _DATE_FORMS}
        form, other, *_ = sorted(readings, key=lambda each: (readings[each].null_count, each != earlier_form))
        best, rival = readings[form], readings[other]
        # strptime takes a year of two digits for one of the first century.
        seconds, has_year = np.asarray(best.cast(pa.float64())), np.asarray(pc.match_substring_regex(text, r"\d{4}"))
        complaint = f"{self.title} is {{}}, but must be a date such as 2024-12-31, or empty."
        self.cells.refuse(is_there & (np.isnan(seconds) | ~has_year), complaint)
        if is_open := rival.null_count == best.null_count and form != earlier_form:
            complaint = f"in {self.title} {{}} the day or the month may come first. Write dates as 2024-12-31."
            self.cells.refuse(pc.not_equal(best, rival).fill_null(False), complaint)
        return seconds / 86400, None if is_open else form

    def words(self) -> tuple[np.ndarray, list[str]]:
        """(each cell's number, the distinct words), where "" is an empty cell."""
        codes, distinct = number_words([self.cells.values.cast(pa.string()).fill_null("")])
        return codes, ["" if word.lower() in _NO_WORD else word for word in distinct]


def columns_of(table: Table, batch: Batch, chosen: list[int], options: Options, notes: list[str]) -> dict[int, Column]:
    reader, names = RealNumbers(options.decimal, notes), table.names or [""] * table.width
    found = {at: Column(names[at], table.describe(at), batch.cells(at), reader) for at in chosen}
    for at, column in found.items():  # A column that shows the decimal mark settles it for those that do not.
        if reader.mark is None and any("," in cell or "." in cell for cell in table.sampled(at)):
            if options.encodings is None or not column.fits_either_mark:  # For that, the encodings know better.
                with suppress(DatasetError):
                    column.numbers(column.title)
    return found


def read_labels(columns: list[Column], options: Options) -> np.ndarray:
    """``[rows, columns]`` numbers with NaN, or ``[rows]`` words with "", where there is none."""
    first = columns[0]
    if len(columns) > 1 or options.label_type == "numbers":
        return np.column_stack([column.numbers("the label") for column in columns])
    if 2 * len(first.words_in_sample) < len(first.sample) and not _are_codes(first):
        try:
            return first.numbers("the label")[:, None]
        except DatasetError as error:
            if options.label_type is None:
                raise DatasetError(f"{error} If it names a class, pass label_type='classes'.") from error
    codes, distinct = first.words()
    return np.array(distinct, object)[codes]


def _are_codes(column: Column) -> bool:
    """Whether its cells are such as 01, 007 or (1), which name classes and stay as they are written."""
    cells = column.sample
    if all(re.fullmatch(r"-\d+", cell) for cell in cells):
        return bool(pc.any(pc.starts_with(column.cells.values.cast(pa.string()), "(")).as_py())
    digits = {cell for cell in cells if cell.isdecimal()}
    is_padded = any(cell[0] == "0" and len(cell) > 1 for cell in digits)
    return is_padded and digits == set(cells) and len({cell.lstrip("0") for cell in digits}) == len(digits)


def _bare(values: pa.Array) -> pa.Array:
    """Strings, with "" for every way to say that there is no number."""
    text = pc.replace_substring_regex(values.cast(pa.string()).fill_null(""), _ACCOUNTING, r"-\1")
    text = pc.replace_substring_regex(text, _UNIT, r"\1")
    return pc.if_else(pc.is_in(pc.utf8_lower(text), _NO_NUMBER), "", text)
