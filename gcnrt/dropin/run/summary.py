"""The few lines that say what was sped up, and what was not."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from gcnrt import loader, nn, utils
from gcnrt.dropin.run.watching import Record

MOST_LINES = 4  # Of one kind.


def summary(records: Sequence[Record], compiles: bool | None) -> Iterator[str]:
    rows = [row for record in records for row in record.rows if row.name or not record.is_compiled]
    if sped_up := [*_counted(row.layer for row in rows if row.kernel), *_names_in_script()]:
        yield f"sped up {', '.join(sped_up)}"
    yield from _few(f"not sped up: {row.layer}. {row.reason}" for row in rows if row.falls_back)
    yield from _few(_compiling(each, compiles) for each in records if each.is_compiled or each.training.steps)
    if not records and not sped_up:
        yield "the script's own process called no model"


def _names_in_script() -> list[str]:
    """The loaders and functions of gcnrt's that it has imported."""
    ours = {id(value) for package in (loader, nn, utils) for value in vars(package).values() if callable(value)}
    names = vars(sys.modules["__main__"]).items()
    return [name for name, value in names if id(value) in ours and not _is_model_class(value)]


def _is_model_class(value: object) -> bool:
    return isinstance(value, type) and hasattr(value, "forward")


def _compiling(record: Record, compiles: bool | None) -> str:
    training = record.training
    if record.is_compiled:
        after = "" if compiles else f" after {max(training.seconds, record.inference.seconds):.0f} s"
        gain = f" Its steps became {ratio:.1f} times as fast." if (ratio := training.speed_up()) else ""
        return f"compiled {record.name}{after}. {record.rows[0].reason if record.rows else ''}{gain}"
    reason = "--no-compile was given" if compiles is False else record.refusal or training.regret
    reason = reason or record.why_not_unasked() or f"it trained for less than the {training.cost:.0f} s that this takes"
    return f"did not compile {record.name}, because {reason}"


def _counted(items: Iterable[str]) -> list[str]:
    return [item if count == 1 else f"{item} ({count} times)" for item, count in Counter(items).items()]


def _few(lines: Iterable[str]) -> Iterator[str]:
    yield from (distinct := _counted(lines))[:MOST_LINES]
    if len(distinct) > MOST_LINES:
        yield f"and {len(distinct) - MOST_LINES} more like these"
