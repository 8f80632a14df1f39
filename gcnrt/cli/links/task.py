"""Holds some of a graph's links out, so that no message crosses them."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gcnrt.cli.inputs.edges import edges_for, relations_in
from gcnrt.cli.inputs.names import names_in
from gcnrt.cli.inputs.nodes import nodes_for
from gcnrt.cli.inputs.schema import Inputs, Schema, ends_in, inputs_of
from gcnrt.cli.objectives import Links
from gcnrt.cli.output import Mistake
from gcnrt.cli.recipes import WEIGHTED, ModelName, Recipe
from gcnrt.cli.task import node_features
from gcnrt.datasets import Dataset
from gcnrt.datasets.edits import PER_EDGE

VALIDATION_SHARE, TEST_SHARE = 0.05, 0.1  # As in Kipf and Welling's graph auto-encoder.


@dataclass(frozen=True)
class LinkTask(Inputs):
    """Its edges are those of the training links alone. Each set is in a random order."""

    train: Tensor
    val: Tensor
    test: Tensor
    known: Tensor  # These, and those that are in no set.
    notes: list[str]


def make_link_task(data: Dataset, recipe: Recipe, device: torch.device) -> LinkTask:
    """Its columns are not yet scaled."""
    if data.num_graphs > 1:
        raise Mistake(f"--task link is for one graph, but {data.name} is a collection of {data.num_graphs:,}.")
    if not (data.edge_index[0] != data.edge_index[1]).any():
        raise Mistake(f"{data.name} has no edge between two nodes, so there is no link to learn from.")
    notes = ["Its labels are not used, since the links are learned."] * (data.y is not None)
    data = _with_usable_weights(data, recipe.model, notes)
    relations, types = names_in(data.edge_type, data.edge_type_names), data.node_type
    source_type = int(types[data.edge_index[0, 0]]) if types is not None and data.has_two_kinds else None
    objective, nodes = Links(recipe.hidden, relations, (), source_type), nodes_for(data, True, learns_rows=True)
    if not relations and source_type is None:
        notes.append("Links are learned without their direction.")

    types, generator = nodes.types_in(data), torch.Generator().manual_seed(recipe.seed)
    links = links_of_edges(data, objective, types)
    parts = _parts(data, links, generator, notes)
    sets = [distinct(links[:, parts == part], data.num_nodes) for part in range(3)]
    train, val, test = (each[:, torch.randperm(each.shape[1], generator=generator)].to(device) for each in sets)
    if not train.numel():
        raise Mistake(f"{data.name} has no link left to train on. Check its training split.")
    sizes = f"{train.shape[1]:,} links to train, {val.shape[1]:,} to validate and {test.shape[1]:,} to test"
    notes.append(f"{'It has no split, so --seed chose' if data.edge_split is None else 'Its split has'} {sizes}.")

    asked = queries_of(links, objective)
    objective = replace(objective, ends=ends_in(asked[::2], asked[1], types)[0])
    edges = edges_for(recipe.model, data, notes, both_ways=True)
    schema = Schema(node_features(data, None, notes), edges, nodes, objective)
    if recipe.model == ModelName.hgt:  # Of all edges, since those held out now are there when it predicts.
        edge_index, values = edges.read(data)
        assert values is not None
        schema = replace(schema, ends=ends_in(edge_index, values, types)[0])
    kept = {name: values[parts == 0] for name in PER_EDGE if (values := getattr(data, name)) is not None}
    inputs = inputs_of(schema, replace(data, edge_index=data.edge_index[:, parts == 0], **kept), device)
    return LinkTask(**vars(inputs), train=train, val=val, test=test, known=links.to(device), notes=notes)


def links_of_edges(data: Dataset, objective: Links, node_type: Tensor | None) -> Tensor:
    """One for each edge. It starts at the kind of node that is asked about, or without relations at the lower end."""
    ends = data.edge_index
    if objective.source_type is not None and node_type is not None:
        ends = torch.where(node_type.cpu()[ends[0]] == objective.source_type, ends, ends.flip(0))
    elif not objective.relations:
        ends = ends.sort(0).values
    relations = relations_in(data, objective.relations) if objective.relations else torch.zeros_like(ends[0])
    return torch.stack([ends[0], relations, ends[1]])


def queries_of(links: Tensor, objective: Links) -> Tensor:
    """Each link, and unless there are two kinds of node, beside it its reverse: under an inverse relation if any."""
    if objective.source_type is not None:
        return links
    reverses = torch.stack([links[2], links[1] + len(objective.relations), links[0]])
    return torch.stack([links, reverses], 2).flatten(1)


def distinct(links: Tensor, num_nodes: int) -> Tensor:
    """Without repeats and self-loops."""
    links = links[:, links[0] != links[2]]
    pairs, numbers = (links[0] * num_nodes + links[2]).unique(return_inverse=True)
    keys = (links[1] * len(pairs) + numbers).unique()
    pairs, relations = pairs[keys % max(len(pairs), 1)], keys // max(len(pairs), 1)
    return torch.stack([pairs // num_nodes, relations, pairs % num_nodes])


def pair_keys(edge_index: Tensor, num_nodes: int) -> Tensor:
    """The same for an edge, its repeats and its reverse."""
    return edge_index.amin(0) * num_nodes + edge_index.amax(0)


def _parts(data: Dataset, links: Tensor, generator: torch.Generator, notes: list[str]) -> Tensor:
    """For each edge, 0 to train, 1 to validate, 2 to test or -1 for none. Self-loops are never held out."""
    is_link, parts = links[0] != links[2], torch.zeros(data.num_edges, dtype=torch.int8)
    ends, relations = links[::2, is_link], links[1, is_link]
    pairs, groups = pair_keys(ends, data.num_nodes).unique(return_inverse=True)
    if data.edge_split is None:  # All edges between two nodes go together, since one relation may mirror another.
        places, count = torch.randperm(len(pairs), generator=generator), len(pairs)
        tested = min(math.ceil(TEST_SHARE * count), count - 1)
        of_groups = (places < tested).char() + (places < tested + int(VALIDATION_SHARE * count))
    else:
        given, groups = (
            data.edge_split[is_link].char(),
            (relations * len(pairs) + groups).unique(return_inverse=True)[1],
        )
        of_groups = given.new_zeros(int(groups.max()) + 1).scatter_reduce(0, groups, given, "amax")
        if count := int(((given == 0) & (of_groups[groups] > 0)).sum()):
            notes.append(f"{count:,} training edges repeat or reverse a held-out one, so they are left out.")
        # A training edge that goes is not scored, and so leaves the published test set as it is.
        parts[is_link] = torch.where(given == of_groups[groups], given, -1)
        return parts
    parts[is_link] = of_groups[groups]
    return parts


def _with_usable_weights(data: Dataset, model: ModelName, notes: list[str]) -> Dataset:
    if data.edge_weight is None:
        return data
    notes.append("Every edge counts as a link, whatever its weight.")
    if model not in WEIGHTED or data.edge_weight.min() > 0:
        return data
    notes.append("The edge weights are not used, because some are not above 0.")
    return replace(data, edge_weight=None)
