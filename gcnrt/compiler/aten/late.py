"""What is done to the graph of each pass, forward and backward, just before Inductor takes it."""

from torch import fx

from gcnrt.compiler.aten.late_gemms import rewrite_gemms
from gcnrt.compiler.aten.pools import share_late_groups
from gcnrt.compiler.aten.saved import copy_saved_results
from gcnrt.compiler.aten.unused_results import keep_zero_gradients


def finish_pass(graph: fx.Graph) -> None:
    copy_saved_results(graph)
    keep_zero_gradients(graph)
    rewrite_gemms(graph)
    share_late_groups(graph)
