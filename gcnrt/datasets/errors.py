"""The one exception that a bad file, name or option raises."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class DatasetError(ValueError):
    """A file, name or option cannot be used. The message is one line: the place, the cause and the way out."""


def show(value: object, limit: int = 60) -> str:
    """A value from a user's file, short and with control characters escaped, for quoting in a message."""
    text = value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)
    return repr(text if len(text) <= limit else text[:limit] + "...")


@contextmanager
def blaming(path: str | os.PathLike[str], what: str) -> Iterator[None]:
    """Report a failure of a library that decodes `path` as the file's fault. Decoders raise all kinds of types."""
    try:
        yield
    except DatasetError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise DatasetError(f"{path} cannot be read as {what}: {cause}. Is it damaged or cut short?") from error


def listed(items: Sequence[str], limit: int = 10) -> str:
    """The first `items`, and how many more there are."""
    return ", ".join(items[:limit]) + (f" and {len(items) - limit:,} more" if len(items) > limit else "")
