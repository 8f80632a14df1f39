"""The files that commands write."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from gcnrt._native.files import can_write, replacing, resolved
from gcnrt.cli.output import Mistake
from gcnrt.cli.reading import Reader

Named = str | Path | None


def check_outputs(paths: Sequence[Path], has_trace: bool = False, inputs: Sequence[Named] = ()) -> None:
    """`check_target`, for the documents of `profile`, `bench` and `report`."""
    from gcnrt.profiling import documents

    for path in paths:
        try:
            kind = documents.kind_of(path)
        except ValueError as error:
            raise Mistake(f"--output {error}.") from error
        if kind == "trace" and not has_trace:
            raise Mistake(f"--output is {path}, but only gcnrt profile records a trace. Use .html or .json.")
        check_target(path, "--output", inputs)


def check_target(path: Path, option: str, inputs: Iterable[Named]) -> Path:
    """Refuses before the work what would fail after it. Returns the file that will be written."""
    with writing(path):
        target = resolved(path)
        for other in map(resolved, filter(None, inputs)):
            if target == other or (target.exists() and other.exists() and target.samefile(other)):
                raise Mistake(f"{option} is {path}, which is also the input or another output. Name another file.")
        if (target.exists() and not target.is_file()) or not can_write(target.parent):
            raise Mistake(f"{option} is {path}, but no file can be written there. Name another.")
    return target


def inputs_named(reader: Reader, data: str | None) -> list[Named]:
    return [data, *(reader.options["features"] or ()), reader.options["labels"], reader.options["split"]]


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Mistake(f"{path} could not be written: {error.strerror or error}.") from error


@contextmanager
def replacing_output(path: Path) -> Iterator[BinaryIO]:
    """The file appears whole or not at all."""
    with writing(path):
        resolved(path).parent.mkdir(parents=True, exist_ok=True)
        with replacing(resolved(path)) as file:
            yield file
