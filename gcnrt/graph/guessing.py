"""Lets a layer run on a cached graph before that is checked (csrc/torch/guessing.h)."""

from gcnrt._native import C

# ahead_of_checks(run, *args) is run(*args), which is called again if a graph was stale and so must have no effects.
ahead_of_checks = C.ahead_of_checks
