"""A progress bar for long reads and downloads."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

QUIET_BELOW_BYTES = 16 << 20  # done before a bar could be read


@contextmanager
def progress_bar(title: str, total_bytes: int | None, wanted: bool | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the bytes done so far. The bar is on standard error, and vanishes at the end."""
    if wanted is None:
        is_long = total_bytes is None or total_bytes >= QUIET_BELOW_BYTES
        wanted = is_long and sys.stderr is not None and sys.stderr.isatty()
    if not wanted:
        yield lambda done: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("".join(filter(str.isprintable, title)), total=total_bytes)
        yield lambda done: bar.update(task, completed=done)
