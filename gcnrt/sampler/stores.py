"""Graphs that are not held as `edge_index` tensors in a Data or a HeteroData."""

import copy
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, FeatureStore, GraphStore, HeteroData, remote_backend_utils
from torch_geometric.typing import SparseTensor


def skeleton_of(data: Any, time_attr: str | None, weight_attr: str | None) -> Data | HeteroData:
    """`data` itself if it can be sampled as it is. Otherwise one with its edges, times and numbers of nodes."""
    if isinstance(data, (Data, HeteroData)):
        return _with_edge_lists(data) if any(map(_has_matrix, data.edge_stores)) else data
    is_pair = isinstance(data, (tuple, list)) and len(data) == 2
    if not (is_pair and isinstance(data[0], FeatureStore) and isinstance(data[1], GraphStore)):
        raise TypeError(f"data is a {type(data).__name__}, but must be a Data, a HeteroData or a pair of stores")
    if weight_attr is not None:
        raise NotImplementedError("weight_attr is given, but the edges of a GraphStore have no weights")
    return _from_stores(data[0], data[1], time_attr)


def _has_matrix(store: Any) -> bool:
    """Whether its edges are in a SparseTensor of torch-sparse."""
    matrices = [store[name] for name in ("adj_t", "adj") if name in store]
    if any(isinstance(each, Tensor) and each.layout != torch.strided for each in matrices):
        raise NotImplementedError(
            "data has a torch.sparse adj_t or adj, which is not sampled. Give only its edge_index"
        )
    return any(isinstance(each, SparseTensor) for each in matrices)


def _with_edge_lists(data: Data | HeteroData) -> Data | HeteroData:
    data = copy.copy(data)
    for store in filter(_has_matrix, data.edge_stores):
        store.edge_index = store.edge_index  # PyG makes it from the matrix.
    return data


def _from_stores(features: Any, graph: Any, time_attr: str | None) -> Data | HeteroData:
    relations = {each.edge_type: each for each in graph.get_all_edge_attrs()}
    rows, columns, _ = graph.coo()
    if list(relations) == [None]:
        skeleton = Data(edge_index=torch.stack([rows, columns]), num_nodes=max(relations[None].size))
    else:
        skeleton = HeteroData({each: {"edge_index": torch.stack([rows[each], columns[each]])} for each in relations})
        named = [each.group_name for each in features.get_all_tensor_attrs() if isinstance(each.group_name, str)]
        for node_type in dict.fromkeys([*named, *(name for each in relations for name in (each[0], each[-1]))]):
            skeleton.get_node_store(node_type).num_nodes = remote_backend_utils.size(features, graph, node_type)
    for attribute in map(copy.copy, features.get_all_tensor_attrs()):
        if attribute.attr_name == time_attr:
            attribute.index = None
            store = skeleton if isinstance(skeleton, Data) else skeleton[attribute.group_name]
            store[time_attr] = torch.as_tensor(features.get_tensor(attribute))
    return skeleton
