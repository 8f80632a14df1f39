"""Shows whether Python repeats, so that a replayed step may stand in for it.

The code runs once under `observing`. Just before each line runs, a `Walk` follows the names on it to the values that
they can lead to. The code repeats if all of those can be checked, and the run changes none of them. The walk's guard
then says whether they are still as they were.
"""

from gcnrt.state.code import Line
from gcnrt.state.observer import Interrupted, observed_walk, observing, users_line
from gcnrt.state.source import Source
from gcnrt.state.walk import Finding, Guard, Walk

__all__ = ["Finding", "Guard", "Interrupted", "Line", "Source", "Walk", "observed_walk", "observing", "users_line"]
