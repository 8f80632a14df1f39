"""Edge programs: gather, any elementwise expression and several reductions, in one generated kernel."""

from gcnrt.ops.programs.primitive import edge_program
from gcnrt.ops.programs.program import Program, Result, parse, write

__all__ = ["Program", "Result", "edge_program", "parse", "write"]
