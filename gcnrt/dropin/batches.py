"""Has batches serve a script for PyG: their ids stay on the CPU, and `.to(device)` keeps the loader's Graph."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from torch import Tensor

from gcnrt._pyg import BaseData, values_of
from gcnrt.graph.moving import follow, moves
from gcnrt.loader.seeded import SeededLoader
from gcnrt.modes import is_eager


@contextmanager
def followed() -> Iterator[None]:
    methods: dict[str, Any] = {name: _reporting(getattr(BaseData, name)) for name in ("to", "cuda")}
    with mock.patch.multiple(BaseData, **methods), mock.patch.object(moves, "are_reported", True):
        with mock.patch.object(SeededLoader, "_leaves_ids_on_cpu", True):
            yield


def _reporting(move: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(move)
    def moved(data: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_eager():
            return move(data, *args, **kwargs)
        tables = [values_of(store) for store in data.stores]
        before = [(table, name, value) for table in tables for name, value in table.items() if type(value) is Tensor]
        result = move(data, *args, **kwargs)
        for table, name, original in before:
            if (copy := table.get(name, original)) is not original:
                follow(original, copy)
        return result

    return moved
