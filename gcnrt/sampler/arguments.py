"""Checks of the arguments of the loaders that sample."""

import operator
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader.utils import get_edge_label_index

from gcnrt.graph.inputs import as_edge_index
from gcnrt.sampler.population import Type, ends_of

# These say how PyG should get its batches quickly, and change none of them. There are no workers here.
HINTS: tuple[str, ...] = ("num_workers", "persistent_workers", "prefetch_factor", "pin_memory", "pin_memory_device")
HINTS += ("in_order", "timeout", "worker_init_fn", "multiprocessing_context")
HINTS += ("dataset", "collate_fn")  # PyG drops these too.


def for_torch(arguments: dict[str, Any], count: int) -> dict[str, Any]:
    """Those for a DataLoader over `count` items that has no workers."""
    arguments = {name: value for name, value in arguments.items() if name not in HINTS}
    if arguments.get("batch_size") is not None:
        arguments["batch_size"] = at_least("batch_size", arguments["batch_size"], 1)
    if count == 0:
        arguments["shuffle"] = False  # torch refuses to shuffle nothing.
    return arguments


def check_homogeneous(data: Any) -> None:
    if not isinstance(data, Data):
        raise TypeError(f"data is a {type(data).__name__}, but must be a torch_geometric.data.Data")
    if data.edge_index is None:
        raise ValueError("data has no edge_index, so there is nothing to sample")


def at_least(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise ValueError(f"{name} is {value!r}, but must be an integer of at least {least}")
    return operator.index(value)


def check_one_each(name: str, values: Tensor | None, count: int, of: str, is_flat: bool = True) -> None:
    if values is None:
        return
    if not isinstance(values, Tensor):
        raise TypeError(f"{name} is a {type(values).__name__}, but must be a tensor")
    if values.shape[: None if is_flat else 1] != (count,):
        raise ValueError(f"{name} has shape {list(values.shape)}, but there are {count} {of}")


def checked_nodes(name: str, given: Any, nodes: int) -> tuple[Tensor, bool]:
    """An int64 copy on the CPU of a list or a mask of nodes, by default all; and whether it was a mask."""
    seeds = torch.arange(nodes, device="cpu") if given is None else torch.as_tensor(given, device="cpu")
    if seeds.dim() != 1:
        raise ValueError(f"{name} has shape {list(seeds.shape)}, but must be a list of nodes or a mask")
    if seeds.dtype == torch.bool:
        if len(seeds) != nodes:
            raise ValueError(f"{name} is a mask of {len(seeds)} values, but the graph has {nodes} nodes")
        return seeds.nonzero().flatten(), True
    if len(seeds) and (seeds.is_floating_point() or seeds.is_complex()):
        raise TypeError(f"{name} holds {seeds.dtype}, but must hold integers or be a mask")
    seeds = seeds.to(torch.int64, copy=True)
    _check_range(f"{name}[", seeds, nodes)
    return seeds, False


def typed_seeds(input_nodes: Any, nodes: dict[Type, int]) -> tuple[Type, Tensor, bool]:
    """Their type, and then as `checked_nodes`."""
    is_pair = isinstance(input_nodes, (tuple, list)) and len(input_nodes) == 2 and isinstance(input_nodes[0], str)
    node_type, given = (
        input_nodes if is_pair else (input_nodes, None) if type(input_nodes) is str else (None, input_nodes)
    )
    if node_type is None and None not in nodes:
        raise ValueError(f"input_nodes must name a node type, such as {(next(iter(nodes), 'user'), None)}")
    _check_type("input_nodes", node_type, nodes)
    return node_type, *checked_nodes("input_nodes", given, nodes[node_type])


def typed_links(data: Any, edge_label_index: Any, nodes: dict[Type, int]) -> tuple[Type, Tensor]:
    """Their type, and [2, links] on the CPU. `data` has the edges that stand in for links that are not given."""
    is_listed = isinstance(edge_label_index, (tuple, list)) and len(edge_label_index) > 0
    named, given = edge_label_index if is_listed and len(edge_label_index) == 2 else (None, None)
    if is_listed and isinstance(edge_label_index[0], str):
        named, given = edge_label_index, None
    is_typed = isinstance(named, (tuple, list)) and all(isinstance(each, str) for each in named)
    if is_typed != (None not in nodes):
        wanted = "names an edge type, but the graph has none" if is_typed else "must be an edge type, or (type, links)"
        raise ValueError(f"edge_label_index {wanted}")
    if is_typed:
        named = _whole_type(tuple(named or ()), data.edge_types)
        for node_type in ends_of(named):
            _check_type("edge_label_index", node_type, nodes)
        if given is None and not (named in data.edge_types and "edge_index" in data[named]):
            raise ValueError(f"edge_label_index names {named}, but the graph's edge types are {data.edge_types}")
        edge_label_index = named, given
    link_type, links = get_edge_label_index(data, edge_label_index)
    try:
        links = as_edge_index(links).cpu().long()
    except (TypeError, ValueError) as error:
        raise type(error)(str(error).replace("edge_index", "edge_label_index")) from None
    for row, node_type in enumerate(ends_of(link_type)):
        _check_range(f"edge_label_index[{row}, ", links[row], nodes[node_type])
    return link_type, links


def _whole_type(named: tuple[str, ...], edge_types: list[Type]) -> tuple[str, ...]:
    """As in PyG, a relation's name or its two node types may stand for it."""
    found = [each for each in edge_types if named in (each[1:2], each[::2])]
    return found[0] if len(found) == 1 else (named[0], "to", named[1]) if len(named) == 2 else named


def _check_type(name: str, node_type: Type, nodes: dict[Type, int]) -> None:
    if node_type not in nodes:
        known = "has none" if None in nodes else f"has only {list(nodes)}"
        raise ValueError(f"{name} names the node type {node_type!r}, but the graph {known}")


def _check_range(opening: str, ids: Tensor, nodes: int) -> None:
    if len(outside := ((ids < 0) | (ids >= nodes)).nonzero()):
        at = int(outside[0])
        raise IndexError(f"{opening}{at}] is {int(ids[at])}, but there are {nodes} nodes (0 to {nodes - 1})")
