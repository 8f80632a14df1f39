"""The function that says whether a compilation serves a call, and if so fetches its weights."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import is_autocast
from gcnrt.compiler import arguments
from gcnrt.compiler.capture.markers import Entry
from gcnrt.compiler.capture.trace import Functions, Inputs
from gcnrt.graph.graph import Graph
from gcnrt.state import Source, Walk

Guard = Callable[..., tuple[Tensor, ...] | None]  # Takes the Functions' members and then the Inputs'.
COUNTS = {"sources": "num_sources", "targets": "num_targets", "edges": "num_edges"}


def modes() -> Any:
    """torch's settings that decide the types of results."""
    if not is_autocast():
        return torch.get_default_dtype()
    casts = (torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind) for kind in ("cpu", "cuda"))
    return torch.get_default_dtype(), *casts


def is_square(inputs: Inputs) -> bool:
    return inputs.sources is inputs.targets and inputs.graph.num_sources == inputs.graph.num_targets


def start_walk(functions: Functions, inputs: Inputs) -> Walk:
    walk = Walk(Source(modes=modes, highest_type=_highest_type))
    constant = walk.source.constant
    walk.source.lines.append("device = graph.device")
    walk.require(f"modes() == {constant(modes())} and device == {constant(inputs.graph.device)}")
    walk.require(f"(sources is targets and graph.num_sources == graph.num_targets) is {is_square(inputs)}")
    for of in COUNTS:
        walk.require(f"tuple({of}) == {constant(tuple(getattr(inputs, of)))}")
    for name, value in (*functions._asdict().items(), ("context", inputs.context)):
        walk.add(name, value, name)
    return walk


def check_reads(reads: Iterable[Entry], inputs: Inputs) -> None:
    """Raises what the interpreter would for an input with the wrong rows."""
    for kind, of, key in reads:
        name, value = f"{'edata' if of == 'edges' else 'ndata'}[{key!r}]", getattr(inputs, of)[key]
        if kind == "data":
            arguments.one_row_each(name, value, inputs.graph, getattr(inputs.graph, COUNTS[of]), of)
        else:
            arguments.one_row_each_type(name, value, inputs.graph, of)


def finish(walk: Walk, reads: Iterable[Entry], inputs: Inputs, weights: Sequence[Tensor]) -> Guard:
    """`weights` must all have been reached by the walk."""
    source, constant, typed = walk.source, walk.source.constant, set[str]()

    def is_like(variable: str, tensor: Tensor) -> str:
        return f"{variable}.dtype is {constant(tensor.dtype)} and {variable}.layout is {constant(tensor.layout)}"

    for kind, of, key in reads:
        value = getattr(inputs, of)[key]
        if kind != "data" and of not in typed:
            typed.add(of)
            source.lines.append(f"highest_of_{of} = highest_type(graph, {of!r})")
        rows = f"== graph.{COUNTS[of]}" if kind == "data" else f"> highest_of_{of}"
        source.lines.append(f"x = {of}[{constant(key)}]; rows, *shape = x.shape")
        walk.require(
            f"rows {rows} and shape == {list(value.shape[1:])} and {is_like('x', value)} and x.device == device"
        )
    used = {id(weight) for weight in weights}
    for tensor, variable, _ in walk.found(Tensor):
        if id(tensor) in used and not torch.nn.parameter.is_lazy(tensor):
            place = f"{variable}.device == {constant(tensor.device)}"
            walk.require(f"{variable}.shape == {tuple(tensor.shape)} and {is_like(variable, tensor)} and {place}")
    fetched = "".join(f"{walk.values.variables[id(weight)]}, " for weight in weights)
    return walk.guard("message, reduce, update, graph, sources, targets, edges, context", f"({fetched})").run


def _highest_type(graph: Graph, of: str) -> float:
    lowest, highest = arguments.type_range(graph, of)
    return highest if lowest >= 0 else float("inf")
