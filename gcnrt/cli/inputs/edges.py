"""What each model reads on the edges: weights, features or relations."""

from dataclasses import dataclass, field, replace
from typing import Literal

import torch
from torch import Tensor

import gcnrt
from gcnrt.cli.inputs.names import names_in, numbered
from gcnrt.cli.inputs.scaling import Scaling
from gcnrt.cli.output import Mistake
from gcnrt.cli.recipes import ATTENTION, TYPED, WEIGHTED, ModelName
from gcnrt.datasets import Dataset
from gcnrt.datasets.edits import add_reverses

GENERATED_RELATIONS = 4


@dataclass(frozen=True)
class Edges:
    """The steps from a data set's edges to the model's."""

    reads: Literal["weights", "features", "types"] | None = None
    width: int | None = None  # If the layers take them as features, which makes types one-hot.
    relations: list[str] = field(default_factory=list)
    has_inverses: bool = False  # Each edge gets a reverse, of a relation of its own.
    is_mirrored: bool = False  # Each edge that has no reverse gets one.
    scaling: Scaling | None = None

    @property
    def num_relations(self) -> int:
        return max(len(self.relations), 1) * (1 + self.has_inverses)

    def read(self, data: Dataset) -> tuple[Tensor, Tensor | None]:
        """(``[2, E]`` edges, the argument that follows them in a call of the model's layers)"""
        data = mirrored(data) if self.is_mirrored else data
        edge_index, values = data.edge_index, self._values(data)
        if values is not None and self.has_inverses:
            return torch.cat([edge_index, edge_index.flip(0)], 1), torch.cat([values, values + self.num_relations // 2])
        if values is None or self.width is None:
            return edge_index, values
        if self.reads == "types":
            values = torch.nn.functional.one_hot(values, self.width).float()
        values = (values.unsqueeze(1) if values.dim() == 1 else values).float()
        if values.shape[1] != self.width:
            raise Mistake(f"The model reads {self.width:,} edge features, but {data.name} has {values.shape[1]:,}.")
        return edge_index, values if self.scaling is None else self.scaling(values)

    def _values(self, data: Dataset) -> Tensor | None:
        if self.reads is None:
            return None
        if self.reads == "types" and not self.relations:
            return torch.zeros_like(data.edge_index[0])  # The types of an edge's ends tell the relations apart.
        values = {"weights": data.edge_weight, "features": data.edge_attr, "types": data.edge_type}[self.reads]
        if values is None:
            way_out = {"weights": " Name their column with --weight.", "types": " Name their column with --relation."}
            raise Mistake(f"The model reads edge {self.reads}, but {data.name} has none.{way_out.get(self.reads, '')}")
        return relations_in(data, self.relations) if self.reads == "types" else values


def relations_in(data: Dataset, known: list[str]) -> Tensor:
    """Each edge's, as a place in `known`."""
    if data.edge_type is None:
        raise Mistake(f"The model reads edge types, but {data.name} has none. Name their column with --relation.")
    return numbered(data.edge_type, data.edge_type_names, known, f"{data.name} has the relations")


def mirrored(data: Dataset) -> Dataset:
    add_reverses(data := data.to("cpu"))
    return data


def edges_for(model: ModelName, data: Dataset, notes: list[str], both_ways: bool = False) -> Edges:
    """`both_ways` makes messages cross every edge in both directions."""
    plain, relations = Edges(is_mirrored=both_ways), names_in(data.edge_type, data.edge_type_names)
    if model in WEIGHTED:
        return plain if data.edge_weight is None else replace(plain, reads="weights")
    if data.edge_weight is not None and model != ModelName.gine:
        notes.append(f"The edge weights are not used, because {model} layers take none.")
    if model in TYPED:
        return _typed(model, data, relations, both_ways, notes)
    if data.edge_attr is not None and model in (*ATTENTION, ModelName.gine):
        return replace(plain, reads="features", width=data.edge_attr.shape[1])
    if model != ModelName.gine:
        return plain
    if data.edge_weight is not None:
        notes.append("Each edge's weight is its one feature.")
        return replace(plain, reads="weights", width=1)
    if relations:
        notes.append("Each edge's type, one-hot, is its features.")
        return replace(plain, reads="types", width=len(relations), relations=relations)
    raise Mistake(
        f"--model gine needs edge features, weights or types, but {data.name} has none. "
        "Name a column with --weight or --relation, or use --model gin."
    )


def with_generated_types(data: Dataset, model: ModelName, seed: int) -> Dataset:
    """The graph that is generated when no DATA is named, with edge types if the model cannot do without."""
    if model not in (*TYPED, ModelName.gine):
        return data
    types = torch.randint(GENERATED_RELATIONS, (data.num_edges,), generator=torch.Generator().manual_seed(seed))
    note = f"Each edge has one of {GENERATED_RELATIONS} types, at random."
    return replace(data, edge_type=types, notes=[*data.notes, note])


def _typed(model: ModelName, data: Dataset, relations: list[str], both_ways: bool, notes: list[str]) -> Edges:
    if not data.num_edges or not (relations or (model == ModelName.hgt and data.node_type is not None)):
        needed, other = ("edge or node types", "transformer") if model == ModelName.hgt else ("edge types", "gcn")
        raise Mistake(
            f"--model {model} needs {needed}, but {data.name} has {'none' if data.num_edges else 'no edges'}. "
            f"Name a column with --relation, or use --model {other}."
        )
    is_directed = both_ways or not gcnrt.analyze(gcnrt.Graph(data.edge_index, data.num_nodes)).symmetric
    edges = Edges("types", relations=relations, has_inverses=is_directed)
    if is_directed:
        notes.append(f"The graph is directed, so each relation gets an inverse: {edges.num_relations:,} in all.")
    return edges
