"""The files that `profile`, `bench` and `report` write."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gcnrt._native.files import can_write
from gcnrt.cli.output import Mistake


def check_outputs(paths: Sequence[Path], has_trace: bool = False, inputs: Sequence[str | Path | None] = ()) -> None:
    """Refuses before the work what would fail after it."""
    from gcnrt.profiling import documents

    for path in paths:
        try:
            kind = documents.kind_of(path)
        except ValueError as error:
            raise Mistake(f"--output {error}.") from error
        if kind == "trace" and not has_trace:
            raise Mistake(f"--output is {path}, but only gcnrt profile records a trace. Use .html or .json.")
        with writing(path):
            target = path.expanduser().resolve()
            if target in (Path(each).expanduser().resolve() for each in inputs if each):
                raise Mistake(f"--output is {path}, which is also the input. Name another file.")
            if target.is_dir() or not can_write(target.parent):
                raise Mistake(f"--output is {path}, but no file can be written there. Name another.")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Mistake(f"{path} could not be written: {error.strerror or error}.") from error
