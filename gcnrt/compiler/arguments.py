"""Checks of what a layer made of functions is given, and of what its functions return."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from gcnrt.compiler.batches import Data
from gcnrt.graph.graph import Graph, check_graph
from gcnrt.graph.statistics import range_of_types


def check_functions(message: Any, reduce: Any, update: Any) -> None:
    for name, function in (("message", message), ("reduce", reduce), ("update", update)):
        if not callable(function) and not (name == "update" and function is None):
            raise TypeError(f"{name} is a {type(function).__name__}, but must be a function that returns a dict")


def both_ends(ndata: Any) -> tuple[Data, Data]:
    """The sources' data and the targets'."""
    return tuple(ndata) if isinstance(ndata, (tuple, list)) and len(ndata) == 2 else (ndata, ndata)


def read_call(graph: Any, ndata: Any, edata: Any) -> tuple[Data, Data, Data]:
    """The sources', the targets' and the edges' data."""
    check_graph(graph)
    sources, targets = both_ends(ndata)
    edata = {} if edata is None else edata
    for name, data in (("ndata", sources), ("ndata", targets), ("edata", edata)):
        if not isinstance(data, Mapping):
            raise TypeError(f"{name} is a {type(data).__name__}, but must be a dict of tensors, such as {{'h': x}}")
    return sources, targets, edata


def one_row_each(name: str, value: Any, graph: Graph, count: int, of: str) -> Tensor:
    """An entry that is read for each of the graph's `count` sources, targets or edges."""
    _check_tensor(name, value, graph)
    if value.dim() == 0 or value.shape[0] != count:
        is_bipartite = of != "edges" and graph.num_sources != graph.num_targets
        hint = ". On a bipartite graph, pass ndata as (sources' dict, targets' dict)" if is_bipartite else ""
        raise ValueError(
            f"{name} has shape {list(value.shape)}, but the graph has {count} {of} and needs a row for each{hint}"
        )
    return value


def types_of(graph: Graph, of: str) -> Tensor:
    """The types of the graph's "sources", "targets" or "edges"."""
    keyword = "edge_type" if of == "edges" else "node_type"
    types = getattr(graph, keyword)
    if types is None:
        raise ValueError(f"the types of the {of} were read, but the graph has none; give gcnrt.Graph {keyword}=")
    if of == "sources" and graph.num_sources != graph.num_targets:
        raise ValueError("edges.srctype was read, but the node_type of a bipartite graph describes only its targets")
    if types.is_floating_point():
        raise TypeError(f"{keyword} holds {types.dtype}, but must hold integers. Convert it with .long()")
    return types


def type_range(graph: Graph, of: str) -> tuple[int, int]:
    """The lowest and the highest of those types, which are read from the device once."""
    types_of(graph, of)
    return range_of_types(graph, of == "edges")


def one_row_each_type(name: str, value: Any, graph: Graph, of: str) -> Tensor:
    """An entry that is read by the types of the graph's "sources", "targets" or "edges"."""
    _check_tensor(name, value, graph)
    lowest, highest = type_range(graph, of)
    if lowest < 0:
        raise IndexError(f"the graph's {of} have the type {lowest}, but types are counted from 0")
    if value.dim() == 0 or value.shape[0] <= highest:
        raise IndexError(
            f"{name} has shape {list(value.shape)}, but the graph's {of} have types up to {highest}, "
            "and it needs a row for each"
        )
    return value


def check_read(kind: str, of: str, key: Any, value: Any, graph: Graph) -> None:
    """Raises what the interpreter would, for "data" or "type data" with the wrong rows."""
    name = f"{'edata' if of == 'edges' else 'ndata'}[{key!r}]"
    if kind == "data":
        one_row_each(name, value, graph, getattr(graph, f"num_{of}"), of)
    else:
        one_row_each_type(name, value, graph, of)


def _check_tensor(name: str, value: Any, graph: Graph) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} is a {type(value).__name__}, but must be a tensor")
    if value.device != graph.device:
        raise RuntimeError(f"{name} is on {value.device}, but the graph is on {graph.device}; move one with .to()")


def returned(function: str, result: Any, count: int, of: str) -> dict[str, Tensor]:
    """What `function` returned for `count` edges or nodes."""
    if not isinstance(result, Mapping):
        raise TypeError(f"{function} returned a {type(result).__name__}, but must return a dict, such as {{'h': h}}")
    for key, value in result.items():
        if not isinstance(value, Tensor):
            raise TypeError(f"{function} returned a {type(value).__name__} as {key!r}, but must return tensors")
        if value.dim() == 0 or value.shape[0] != count:
            hint = ". The mailbox is [nodes, degree, ...]: reduce it over dim=1" if function == "reduce" else ""
            raise ValueError(
                f"{function} returned shape {list(value.shape)} as {key!r}, "
                f"but was given {count} {of} and must return a row for each{hint}"
            )
    return dict(result)
