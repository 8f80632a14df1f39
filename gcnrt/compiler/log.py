"""What happens in the call that is running: the graphs that run, and the breaks and faults of compiling them."""

import math
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from gcnrt.compiler.accounts import Account, Break, Finding, at
from gcnrt.compiler.errors import CompileWarning

Runner = Callable[[Account, Callable[..., Any], Sequence[Any]], Any]  # Calls a graph on its arguments.


@dataclass
class Log:
    """One entrance's. Breaks and faults are met only while compiling, so they stay."""

    whole: CodeType | None = None  # That of a function which must be one graph. A fault is then raised.
    accounts: list[Account] = field(default_factory=list)  # Of the graphs of the latest call, in order.
    breaks: dict[Break, None] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    traces: int = 0

    def summary(self) -> str:
        graphs = len({id(each) for each in self.accounts if not each.has_failed})
        counts = _counted(graphs, "graph"), _counted(len(self.breaks), "break")
        failure = f" Part of it runs as written, because compiling raised {self.faults[0]}." if self.faults else ""
        return f"Is compiled as {counts[0]}, with {counts[1]}.{failure}"

    def details(self) -> tuple[str, ...]:
        """A line that occurs in several layers is given once, with its count."""
        accounts, lines = self.accounts, Counter[str]()
        lines.update(f"Found {f.found}{at(f.line)}: {', '.join(f.became)}" for a in accounts for f in a.findings)
        lines.update(f"Runs on {v.runner}{at(v.line)}, because {v.reason}" for a in accounts for v in a.verdicts)
        lines.update(f"Joined {size} GEMMs" for each in accounts for size in each.joined_gemms)
        lines.update(f"Compiled once a block that runs {count} times" for each in accounts for count in each.repeats)
        lines.update(f"Without Inductor, because {each.without_inductor}" for each in accounts if each.without_inductor)
        lines.update(f"Not replayed, because {each.without_replay}" for each in accounts if each.without_replay)
        lines.update(line for each in accounts if each.replayer for line in each.replayer.details())
        lines.update(f"Break{at(each.line)}: {each.reason}" for each in self.breaks)
        tensors = sorted((tensor for each in accounts for tensor in each.edge_tensors), key=lambda each: -each.bytes)
        lines.update(f"For each edge, {each.bytes:,} bytes of {each.operation}{at(each.line)}" for each in tensors)
        return tuple(line if count == 1 else f"{line} ({count} times)" for line, count in lines.items())

    def primitives_in(self, name: str, cls: type) -> str:
        """Those that ran for a module. After a break, paths start from the module in which the trace resumed."""

        def is_inside(finding: Finding) -> bool:
            return any(kind is cls and f".{name}".endswith(path and f".{path}") for path, kind in finding.modules)

        own = [
            each for account in self.accounts for each in account.findings if account.owner is cls or is_inside(each)
        ]
        return ", ".join(dict.fromkeys(primitive for each in own for primitive in each.became))


def _counted(count: int, noun: str) -> str:
    return f"{count or 'no'} {noun}{'s' * (count != 1)}"


class _Running(threading.local):
    def __init__(self) -> None:
        self.log: Log | None = None  # None under `torch.compile`.
        self.converting: Log | None = None  # That of the frame which Dynamo is compiling.
        self.budget: Any = None  # What is left of the work that Dynamo may do on it.
        self.owner: type | None = None  # See `Account`.
        self.may_trace = True
        self.runner: Runner | None = None
        self.measured: dict[Any, tuple[int, Any]] = {}  # See measures.py. It lasts until a graph runs.


running = _Running()


def noting(account: Account, run: Callable[..., Any]) -> Callable[..., Any]:
    """A compiled graph that the running call hears of."""
    if running.log is None and running.converting is not None:
        running.converting.accounts.append(account)

    def noted(*args: Any) -> Any:
        if running.runner is None:
            return run(*args)
        running.measured.clear()
        return running.runner(account, run, args)

    return noted


def end_trace() -> None:
    """A backend's own work counts towards no budget."""
    if running.budget is not None:
        running.budget.left = math.inf


def note_fault(error: Exception) -> None:
    """An entrance warns once its call has returned: if the model is simply wrong, its own error says more."""
    log = running.converting or Log()
    if log.whole is not None:
        raise error
    if running.log is None and not log.faults:
        warn_of(summary_of(error))
    log.faults.append(summary_of(error))


def summary_of(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"


def warn_of(fault: str) -> None:
    warnings.warn(f"gcnrt runs part of this model uncompiled, because compiling raised {fault}", CompileWarning, 4)
