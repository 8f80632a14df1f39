"""Shows a build's progress on standard error, which leaves standard output to the user's program."""

import shutil
import sys

_BAR_WIDTH = 24


class Progress:
    """A bar on a terminal, and a line a step in a log. It needs no library, since setup.py uses it too."""

    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._bar_is_shown = False

    def say(self, text: str) -> None:
        self.close()
        print(text, file=sys.stderr, flush=True)

    def step(self, done: int, total: int, label: str) -> None:
        if not self._live:
            self.say(f"[{done}/{total}] {label}")
            return
        bar = ("#" * (_BAR_WIDTH * done // total)).ljust(_BAR_WIDTH, "-")
        line = f"[{bar}] {done}/{total} {label}"[: shutil.get_terminal_size().columns - 1]
        print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
        self._bar_is_shown = True

    def close(self) -> None:
        """Erase the bar."""
        if self._bar_is_shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._bar_is_shown = False
