"""One rank's share of a task, and of each epoch."""

import inspect
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel

from gcnrt.cli import leaks
from gcnrt.cli.fingerprints import fingerprints
from gcnrt.cli.output import Mistake
from gcnrt.cli.recipes import ModelName, Recipe
from gcnrt.cli.rows import Rows
from gcnrt.cli.task import Task, checked_features, disjoint
from gcnrt.cli.training import Trainer
from gcnrt.datasets.dataset import MASKS
from gcnrt.distributed import PartitionedGraph, global_mean
from gcnrt.distributed.group import failing_together, gather

_WEIGHTED = (ModelName.gcn, ModelName.graphconv)


def task_of(graph: PartitionedGraph, model: ModelName, name: str) -> Task:
    """The same on all ranks but for the rows: even one that has no labels knows all the classes."""
    data = graph.node_data
    notes: list[str] = []
    if missing := [key for key in ("x", "y", MASKS[0]) if key not in data]:
        raise Mistake(f"The parts of {name} hold no {' or '.join(missing)}. Write them with gcnrt partition.")
    x, y = data["x"], data["y"]
    if x.dim() != 2 or y.dim() != 1 or y.is_floating_point():
        raise Mistake(f"In the parts of {name}, x must be [nodes, features] and y a class for each node.")
    masks = [(y >= 0) & (data[key].bool() if key in data else False) for key in MASKS]
    train, val, test = disjoint(masks, notes, total=lambda count: sum(gather(count)))
    counts = gather((int(y.max()) + 1 if len(y) else 0, len(train), len(val) + len(test)))
    classes, trained, held_out = map(max, zip(*counts, strict=True))
    if not trained:
        raise Mistake(f"{name} has no labelled node to train on. Check its labels and its training split.")
    if graph.edge_weight is not None and model not in _WEIGHTED:
        notes.append(f"The edge weights are not used, because {model} layers take none.")
    with failing_together(Mistake):
        x, y = checked_features(f"a part of {name}", x.float()), y.long()
    x = leaks.without(x, leaks.repeats_label(x, y, Rows(graph.nodes, gather)), None, notes)
    if not x.shape[1]:
        raise Mistake(f"The parts of {name} have no feature but the label. Write them with gcnrt partition.")
    edges: Any = graph
    features = graph.edge_data.get("edge_attr") if model == ModelName.gat else None
    return Task(x, y, edges, features, None, classes, train, val, test, held_out > 0, notes)


def fingerprints_of(task: Task, graph: PartitionedGraph, model: ModelName) -> dict[str, int]:
    edge_index = torch.cat([graph.nodes, graph.halo])[graph.edge_index.cpu()]
    values = graph.edge_weight if model in _WEIGHTED else task.edge_values
    return fingerprints(task, edge_index, values, Rows(graph.nodes, gather))


class RankTrainer(Trainer):
    """Its loss and accuracies are those of the whole graph."""

    def __init__(self, network: torch.nn.Module, task: Task, recipe: Recipe, graph: PartitionedGraph) -> None:
        super().__init__(network, task, recipe)
        self._graph, self.bytes_per_step = graph, 0
        self._shared = _replicated(network) if dist.is_initialized() else network

    def step(self) -> Tensor:
        sent = self._graph.bytes_sent
        loss = super().step()
        self.bytes_per_step = self._graph.bytes_sent - sent
        return loss

    def _loss(self) -> Tensor:
        logits = self._shared(self._features(), self._graph, self.task.edge_values)
        losses = cross_entropy(logits.index_select(0, self.task.train_nodes), self._train_labels, reduction="none")
        return global_mean(losses)

    def graph_size(self) -> tuple[int, int]:
        sizes = self._graph.sizes
        return sum(each.nodes for each in sizes), sum(each.edges for each in sizes)

    def _accuracy(self, is_right: Tensor) -> float | None:
        mean = global_mean(is_right)
        return None if mean.isnan() else float(mean)


def _replicated(network: torch.nn.Module) -> DistributedDataParallel:
    """Its buffers are constants, and need not be sent on every step. Later torches renamed the option."""
    is_renamed = "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters
    options: dict[str, Any] = {"forward_sync_buffers" if is_renamed else "broadcast_buffers": False}
    return DistributedDataParallel(network, **options)
