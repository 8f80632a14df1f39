"""Python imports this as it starts, in the script of `gcnrt run` and in each Python process that the script starts.

Nothing more is imported until the process imports PyG itself. So the script may still set torch's variables,
and a process that has no use for PyG pays nothing.
"""

import atexit
import importlib.util
import json
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

VARIABLE = "GCNRT_RUN"  # It holds the settings as JSON.
FOLDER = os.path.dirname(os.path.abspath(__file__))


class AfterPyg:
    """A finder that starts gcnrt once PyG is imported, and any module of gcnrt's that was importing it."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings, self._open_imports = settings, 0

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "torch_geometric" and name.partition(".")[0] != "gcnrt":
            return None
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module
            spec.loader.exec_module = lambda module: self._execute(execute, module)
        return spec

    def _execute(self, execute: Any, module: ModuleType) -> None:
        self._open_imports += 1
        try:
            execute(module)
        finally:
            self._open_imports -= 1
        if not self._open_imports and "torch_geometric" in sys.modules and self in sys.meta_path:
            sys.meta_path.remove(self)
            if importlib.util.find_spec("gcnrt") is None:  # The command was run from a checkout.
                sys.path.append(self._settings["root"])
            importlib.import_module("gcnrt.dropin.run").start(**self._settings["session"])

    def say_if_unprofiled(self) -> None:
        path, script = (self._settings["session"][name] for name in ("profile", "script"))
        if self in sys.meta_path and os.getpid() == script and path is not None and not os.path.exists(path):
            print(f"gcnrt: did not write {path}, as the script never imported torch_geometric", file=sys.stderr)


def _run_hidden_namesake() -> None:
    """The environment may have a sitecustomize of its own, which then takes this one's place."""
    spec = PathFinder.find_spec("sitecustomize", sys.path)
    if spec is not None and spec.loader is not None:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


def _start() -> None:
    sys.path[:] = [each for each in sys.path if each != FOLDER]
    settings = json.loads(os.environ.get(VARIABLE, "{}"))
    if settings.get("prefix") == sys.prefix:  # Another environment may have another torch.
        sys.meta_path.insert(0, finder := AfterPyg(settings))
        atexit.register(finder.say_if_unprofiled)
    _run_hidden_namesake()


if __name__ == "sitecustomize":
    _start()
