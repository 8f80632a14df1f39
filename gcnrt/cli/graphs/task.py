"""Turns a labelled collection into three sets of graphs with features that a network can take."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gcnrt.cli.inputs import leaks
from gcnrt.cli.inputs.edges import edges_for
from gcnrt.cli.inputs.features import checked_features, features_of
from gcnrt.cli.inputs.nodes import Nodes
from gcnrt.cli.inputs.schema import Graphs, Inputs, Schema, inputs_of
from gcnrt.cli.objectives import is_labelled, labels_of, objective_for
from gcnrt.cli.output import Mistake
from gcnrt.cli.recipes import ModelName
from gcnrt.cli.splits import split
from gcnrt.cli.task import Task
from gcnrt.datasets import Dataset

MOST_CODE = 255  # OGB's largest is 118, for an element.
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class GraphTask(Task):
    """On the CPU, from where loaders take its graphs. `x` is float32 features, or int64 rows of an embedding."""

    graph_ptr: Tensor


def make_graph_task(data: Dataset, seed: int, device: torch.device, model: ModelName) -> GraphTask:
    """Its columns are not yet scaled."""
    assert data.graph_ptr is not None
    if data.num_nodes == 0:
        raise Mistake(f"{data.name} has no nodes, so there is nothing to train on.")
    notes: list[str] = []
    y = labels_of(data, "Graph")
    train, val, test = split(data, is_labelled(y), torch.Generator().manual_seed(seed), notes, "graphs")
    if not len(train):
        raise Mistake(f"{data.name} has no labelled graph to train on. Check its labels and its training split.")

    edges, features = edges_for(model, data, notes), features_of(data, _leaked_columns(data, y), notes)
    inputs = inputs_of(Schema(features, edges, Nodes(), objective_for(data, y, train, device)), data, _CPU)
    graphs = Graphs(int(data.graph_ptr.diff()[train].sum()) / len(train) or 1, _codes(inputs.x, data, notes))
    inputs = coded(replace(inputs, schema=replace(inputs.schema, graphs=graphs)), data)
    return GraphTask(
        **vars(inputs), y=y, train=train, val=val, test=test, is_scored=True, notes=notes, graph_ptr=data.graph_ptr
    )


def coded(inputs: Inputs, data: Dataset) -> Inputs:
    """If the model embeds the features or the degrees, each column gets its own rows of one embedding."""
    assert inputs.schema.graphs is not None
    if inputs.schema.graphs.codes is None:
        return inputs
    counts = torch.tensor(inputs.schema.graphs.codes)
    values = _degrees(data).clamp(max=counts - 1) if inputs.x is None else inputs.x
    if (unknown := (values < 0) | (values >= counts) | (values != values.long())).any():
        node, column = unknown.nonzero()[0].tolist()
        raise Mistake(
            f"Feature {column} of node {node} in {data.name} is {float(values[node, column]):g}, but the model knows "
            f"only 0 to {int(counts[column]) - 1} there. Leave that graph out, or train again."
        )
    return replace(inputs, x=values.long() + (counts.cumsum(0) - counts))


def collection_of(inputs: Inputs, graph_ptr: Tensor, y: Tensor | None = None) -> Dataset:
    """For a loader. `edge_attr` is whatever the model reads on the edges."""
    x, edge_index, values = inputs.arguments
    return Dataset("the collection", edge_index, inputs.num_nodes, x=x, y=y, graph_ptr=graph_ptr, edge_attr=values)


def _codes(x: Tensor | None, data: Dataset, notes: list[str]) -> list[int] | None:
    if x is None:
        notes.append("It has no features, so the model learns a row of weights for each degree.")
        x = _degrees(data).clamp(max=MOST_CODE)
    elif 1 < x.max() <= MOST_CODE and x.min() >= 0 and (x == x.round()).all():
        notes.append("The features are small whole numbers, so the model learns a row of weights for each value.")
    else:
        return None
    return (x.amax(0).long() + 1).tolist()


def _degrees(data: Dataset) -> Tensor:
    return data.edge_index[1].bincount(minlength=data.num_nodes).unsqueeze(1)


def _leaked_columns(data: Dataset, y: Tensor) -> list[int]:
    """A graph's label can be in a column only if all its nodes agree there."""
    assert data.graph_ptr is not None
    if data.x is None:
        return []
    x, sizes = checked_features(data.name, data.x.float()), data.graph_ptr.diff()
    firsts = x[data.graph_ptr[:-1][sizes > 0]]
    is_shared = (x == firsts.repeat_interleave(sizes[sizes > 0], 0)).all(0)
    return leaks.repeats_label(firsts * is_shared, y[sizes > 0]).nonzero().flatten().tolist()
