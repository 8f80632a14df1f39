"""Compiles a graph once, in a form that serves both launches on real sizes and replays on padded ones."""

from gcnrt.compiler.replays.planning import compile_for_replay, why_not_replayed

__all__ = ["compile_for_replay", "why_not_replayed"]
