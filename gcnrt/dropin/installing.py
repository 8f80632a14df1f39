"""`gcnrt.install`. Each of its parts is a context manager, which takes its changes back."""

from contextlib import ExitStack

from gcnrt.dropin import batches, checkpoints, demands, first_calls, names

_installed: list[ExitStack] = []


def install() -> None:
    """From now on, `torch_geometric`'s own names give gcnrt's layers, pools, loaders and utilities.

    So do those that the program has imported already. Every other MessagePassing layer is accelerated when its model
    is first called, and what is pickled loads in plain PyG. A second call does nothing.

    Example:
        >>> gcnrt.install()
        >>> from torch_geometric.nn import GCNConv  # gcnrt's
    """
    if _installed:
        return
    replacements = names.replacements()
    with ExitStack() as stack:
        stack.enter_context(names.rebound(replacements))
        stack.enter_context(first_calls.accelerating())
        stack.enter_context(checkpoints.as_pyg_writes_them(replacements))
        stack.enter_context(batches.followed())
        stack.enter_context(demands.waived())
        _installed.append(stack.pop_all())


def uninstall() -> None:
    """Gives `torch_geometric` its names back. Models that were sped up stay so, as do names imported meanwhile."""
    if _installed:
        _installed.pop().close()
