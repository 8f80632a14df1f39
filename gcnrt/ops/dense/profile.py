"""A GPU's profile of GEMMs, and its file: the same format in the package and in the user's cache."""

import hashlib
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from gcnrt._native import C
from gcnrt._native.files import chosen_cache, user_cache, write_whole

FORMAT = 1  # Raise it when the fields change, or when the kernels do so much that old times mislead.
MOST_BYTES = 1 << 20


class Gpu(NamedTuple):
    name: str
    capability: int  # 90 for 9.0.
    processors: int


class MicroKernel(NamedTuple):
    """Every multiprocessor running this tile takes launch_us + waves * (tile_us + steps * step_us)."""

    form: str
    layout: str
    rows: int
    columns: int
    launch_us: float
    tile_us: float
    step_us: float


class LibraryRates(NamedTuple):
    """The best that cuBLAS was seen to do when rows are aligned to this many bytes."""

    form: str
    layout: str
    alignment: int
    launch_us: float
    products_per_us: float
    bytes_per_us: float


class UnusableProfile(Exception):
    """A file is damaged, or is of another GPU or format. The message says which, as a clause."""


class Profile(NamedTuple):
    kernels: tuple[MicroKernel, ...] = ()
    library: tuple[LibraryRates, ...] = ()

    def over(self, other: "Profile") -> "Profile":
        """This profile, and the other's rows for the forms that this lacks."""
        forms = {row.form for row in self.kernels}
        return Profile(
            self.kernels + tuple(row for row in other.kernels if row.form not in forms),
            self.library + tuple(row for row in other.library if row.form not in forms),
        )

    def peaks(self, gpu: Gpu) -> Iterator[tuple[str, str, tuple[int, int], float, float, float]]:
        """(form, layout, the best tile, and the products per µs of it and of cuBLAS, aligned and least aligned)."""
        for kind in dict.fromkeys(row[:2] for row in self.kernels):
            rates = {
                (row.rows, row.columns): gpu.processors
                * row.rows
                * row.columns
                * _kind(row)[0].step_depth
                / row.step_us
                for row in self.kernels
                if row[:2] == kind
            }
            library = sorted(row for row in self.library if row[:2] == kind)
            tile = max(rates, key=rates.__getitem__)
            yield *kind, tile, rates[tile], library[-1].products_per_us, library[0].products_per_us

    def native(self) -> "C.dense.Profile":
        return C.dense.Profile(
            [(*_kind(row), (row.rows, row.columns), *row[4:]) for row in self.kernels],
            [(*_kind(row), *row[2:]) for row in self.library],
        )


def _kind(row: MicroKernel | LibraryRates) -> tuple[Any, Any]:
    return C.dense.Form.__members__[row.form], C.dense.Layout.__members__[row.layout]


def cache_path(gpu: Gpu) -> Path:
    name = re.sub(r"[^a-z0-9]+", "-", gpu.name.lower()).strip("-")
    return Path(chosen_cache() or user_cache(), "profiles", f"dense-{FORMAT}-{name}-{gpu.processors}.json")


def shipped(gpu: Gpu) -> Profile:
    """The default for GPUs of this capability and size, which is empty if there is none."""
    path = Path(__file__).with_name(f"sm{gpu.capability}x{gpu.processors}.json")
    return read(path, gpu, any_name=True) if path.exists() else Profile()


def _checksum(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:16]


def write(path: Path, gpu: Gpu, profile: Profile) -> None:
    """The file appears whole or not at all."""
    fields = {"format": FORMAT, "gpu": gpu, **profile._asdict()}
    text = json.dumps({"checksum": _checksum(fields), **fields}).replace('["', '\n["')
    write_whole(path, text.encode() + b"\n")


def read(path: Path, gpu: Gpu, any_name: bool = False) -> Profile:
    try:
        with path.open("rb") as file:
            fields = json.loads(file.read(MOST_BYTES))
        if fields["format"] != FORMAT:
            raise UnusableProfile("it has another format")
        if fields.pop("checksum") != _checksum(fields):
            raise UnusableProfile("it is damaged")
        measured_on = Gpu(*fields["gpu"])
        if measured_on[1:] != gpu[1:] or not (any_name or measured_on.name == gpu.name):
            raise UnusableProfile("it is of another GPU")
        profile = Profile(
            tuple(MicroKernel(*row) for row in fields["kernels"]),
            tuple(LibraryRates(*row) for row in fields["library"]),
        )
        profile.native()
        if not _is_sound(profile, gpu):
            raise UnusableProfile("it holds tiles or times that cannot be")
    except OSError as error:
        raise UnusableProfile(f"it cannot be read ({error.strerror})") from error
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise UnusableProfile("it is damaged") from error
    return profile


def _is_sound(profile: Profile, gpu: Gpu) -> bool:
    can_run = all(
        (row.rows, row.columns) in C.dense.tile_shapes(*_kind(row), gpu.capability, False) for row in profile.kernels
    )
    figures = [figure for row in profile.kernels + profile.library for figure in row[-3:]]
    return can_run and all(isinstance(figure, float) and 0 < figure < math.inf for figure in figures)
