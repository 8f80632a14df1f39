"""Python that is written once and run on every call."""

from collections.abc import Callable
from typing import Any

GENERATED = "gcnrt.generated"  # The module that such code claims to be in.


class Source:
    """A function's body. Users' objects and text enter it only by reference, as constants."""

    def __init__(self, **names: Any) -> None:
        self.lines: list[str] = []
        self.names = names
        self._constants: dict[int, str] = {}

    def constant(self, value: Any) -> str:
        if id(value) not in self._constants:
            self._constants[id(value)] = f"c{len(self._constants)}"
            self.names[self._constants[id(value)]] = value
        return self._constants[id(value)]

    def define(self, name: str, parameters: str) -> Callable[..., Any]:
        text = "\n    ".join([f"def {name}({parameters}):", *self.lines])
        names: dict[str, Any] = self.names | {"__name__": GENERATED}
        exec(compile(text, f"<gcnrt {name}>", "exec"), names)
        return names.pop(name)  # So that the function and its globals are in no cycle.
