"""Makes a graph of decomposed operators give the same results on padded tensors, whatever the padding holds.

One thing is kept true of every tensor: its real values fill its leading corner, and are those of the graph as written.
A size is an expression in symbols. In a shape it stands for the padded size, and the real one is computed on the device
from `slack`, which holds how much each symbol is padded by. With no slack the graph is as it was.
"""

from gcnrt.compiler.padding.rewriting import IS_REFUSED, has_rule, pad

__all__ = ["IS_REFUSED", "has_rule", "pad"]
