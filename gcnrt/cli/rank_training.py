"""One rank's share of a task, and of each epoch."""

import inspect
from dataclasses import replace
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from gcnrt.cli.fingerprints import fingerprints
from gcnrt.cli.inputs import leaks
from gcnrt.cli.inputs.edges import Edges
from gcnrt.cli.inputs.features import Features, checked_features
from gcnrt.cli.inputs.nodes import Nodes
from gcnrt.cli.inputs.rows import Rows
from gcnrt.cli.inputs.schema import Schema
from gcnrt.cli.objectives import Classes, Quantities, Scores, is_labelled
from gcnrt.cli.output import Mistake
from gcnrt.cli.recipes import WEIGHTED, ModelName, Recipe
from gcnrt.cli.saved.model import Model, model_of
from gcnrt.cli.saved.plain import from_plain
from gcnrt.cli.splits import disjoint
from gcnrt.cli.task import Task
from gcnrt.cli.training import Trainer
from gcnrt.datasets.dataset import MASKS
from gcnrt.distributed import PartitionedGraph, global_mean
from gcnrt.distributed.group import failing_together, gather


def task_of(graph: PartitionedGraph, model: ModelName, name: str) -> Task:
    """The same on all ranks but for the rows: even one that has no labels knows all the classes."""
    notes: list[str] = []
    if "schema" in graph.about:
        schema, x, y = from_plain(graph.about["schema"]), graph.node_data.get("x"), graph.node_data["y"]
    else:
        schema, x, y = _inferred(graph, name, notes)
    masks = [is_labelled(y) & (graph.node_data[key].bool() if key in graph.node_data else False) for key in MASKS]
    train, val, test = disjoint(masks, notes, total=lambda count: sum(gather(count)))
    if not any(gather(len(train))):
        raise Mistake(f"{name} has no labelled node to train on. Check its labels and its training split.")
    if graph.edge_weight is not None and model not in WEIGHTED:
        notes.append(f"The edge weights are not used, because {model} layers take none.")
    values = graph.edge_data.get("edge_attr") if model == ModelName.gat else None
    edges = Edges("weights" if graph.edge_weight is not None and model in WEIGHTED else None)
    edges = edges if values is None else Edges("features", values.shape[1])
    schema = replace(schema, edges=replace(edges, is_mirrored=schema.edges.is_mirrored))
    if isinstance(objective := schema.objective, Quantities):
        schema = replace(
            schema, objective=replace(objective, centre=objective.centre.to(y), scale=objective.scale.to(y))
        )
    own: Any = graph
    rows = graph.nodes.to(graph.device) if x is None else None
    return Task(schema, graph.num_nodes, x, own, values, None, rows, y, train, val, test, True, notes)


def _inferred(graph: PartitionedGraph, name: str, notes: list[str]) -> tuple[Schema, Tensor, Tensor]:
    """(the schema, features, classes) of parts that a script wrote."""
    if missing := [key for key in ("x", "y", MASKS[0]) if key not in graph.node_data]:
        raise Mistake(f"The parts of {name} hold no {' or '.join(missing)}. Write them with gcnrt partition.")
    x, y = graph.node_data["x"], graph.node_data["y"]
    if x.dim() != 2 or y.dim() != 1 or y.is_floating_point():
        raise Mistake(f"In the parts of {name}, x must be [nodes, features] and y a class for each node.")
    with failing_together(Mistake):
        x, y = checked_features(f"a part of {name}", x.float()), y.long()
    leaks.note(leaked := leaks.repeats_label(x, y, Rows(graph.nodes, gather)).nonzero().flatten().tolist(), None, notes)
    if len(leaked) == x.shape[1]:
        raise Mistake(f"The parts of {name} have no feature but the label. Write them with gcnrt partition.")
    classes = Classes(max(gather(int(y.max()) + 1 if len(y) else 0)))
    return Schema(Features(x.shape[1], left_out=tuple(leaked)), Edges(), Nodes(), classes), leaks.without(x, leaked), y


def fingerprints_of(task: Task, graph: PartitionedGraph, model: ModelName) -> dict[str, int]:
    values = graph.edge_weight if model in WEIGHTED else task.edge_values
    return fingerprints(task, _whole_ids(graph), values, Rows(graph.nodes, gather))


def whole_model(trainer: Trainer, graph: PartitionedGraph) -> Model:
    """With the split of the whole graph. All ranks call it."""
    nodes, codes = map(torch.cat, zip(*gather((graph.nodes, trainer.task.split_codes().cpu())), strict=True))
    edges = Rows(graph.nodes, gather).checksum(_whole_ids(graph).T)
    return replace(model_of(trainer, graph.about["reading"]), edges=edges, split=codes[nodes.argsort()])


def _whole_ids(graph: PartitionedGraph) -> Tensor:
    return torch.cat([graph.nodes, graph.halo])[graph.edge_index.cpu()]


class RankTrainer(Trainer):
    """Its loss and scores are those of the whole graph."""

    def __init__(self, network: torch.nn.Module, task: Task, recipe: Recipe, graph: PartitionedGraph) -> None:
        super().__init__(network, task, recipe)
        self._graph, self.bytes_per_step = graph, 0
        self._shared = _replicated(network) if dist.is_initialized() else network
        self._sizes = {part: sum(gather(len(getattr(task, part)))) for part in ("val", "test")}

    def step(self) -> Tensor:
        sent = self._graph.bytes_sent
        loss = super().step()
        self.bytes_per_step = self._graph.bytes_sent - sent
        return loss

    def _loss(self, network: torch.nn.Module) -> Tensor:
        return global_mean(super()._loss(self._shared).expand(len(self.task.train)))

    def scores(self, part: str) -> Scores:
        if (judged := self._judged(part)) is None:
            return {}
        return self.task.objective.scores(*map(torch.cat, zip(*gather([each.cpu() for each in judged]), strict=True)))

    def graph_size(self) -> tuple[int, int]:
        sizes = self._graph.sizes
        return sum(each.nodes for each in sizes), sum(each.edges for each in sizes)

    def _size(self, part: str) -> int:
        return self._sizes[part]

    def _mean(self, values: Tensor) -> float:
        return float(global_mean(values))


def _replicated(network: torch.nn.Module) -> DistributedDataParallel:
    """Its buffers are constants, and need not be sent on every step. Later torches renamed the option."""
    is_renamed = "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters
    options: dict[str, Any] = {"forward_sync_buffers" if is_renamed else "broadcast_buffers": False}
    return DistributedDataParallel(network, **options)
