"""Stands for each of a batch's attributes that is no tensor, which a replay could not follow from batch to batch."""

import sys
from collections.abc import Callable
from typing import Any, NoReturn

from gcnrt.state.libraries import is_supporting, is_trusted

_USES = "bool len iter getitem contains call eq lt le gt ge hash str format int float index add radd mul rmul".split()


class Withheld:
    """Any use of it calls `refuse`. A library may only ask what it is, as `batch.to(device)` does."""

    def __init__(self, refuse: Callable[[], NoReturn]) -> None:
        self._refuse = refuse

    def __getattribute__(self, name: str) -> Any:
        asker = sys._getframe(1).f_globals.get("__name__") or ""
        return object.__getattribute__(self, name) if is_trusted(asker) or is_supporting(asker) else self._refuse()


for _use in _USES:
    setattr(Withheld, f"__{_use}__", lambda self, *_, **__: self._refuse())
