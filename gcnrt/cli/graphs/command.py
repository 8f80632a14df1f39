"""Trains on a collection's graphs, and says how it went."""

from typing import Any

import torch

from gcnrt.cli.graphs.network import GraphNetwork
from gcnrt.cli.graphs.objectives import SCORES
from gcnrt.cli.graphs.task import make_graph_task
from gcnrt.cli.graphs.training import GraphTrainer, usual_batch_size
from gcnrt.cli.outcome import summary_of
from gcnrt.cli.output import Mistake, refusals_as_mistakes
from gcnrt.cli.recipes import ModelName, Recipe, recipe_for
from gcnrt.cli.training import fit
from gcnrt.datasets import Dataset

_DEFAULTS = {"hidden": 64, "epochs": 100, "lr": 0.003, "dropout": 0.1, "weight_decay": 0.0}


def graph_recipe(model: ModelName, **options: Any) -> Recipe:
    """As `recipe_for`, with the defaults for a collection."""
    if model == ModelName.hgt or options.get("maxk") is not None:
        option = "--model hgt" if model == ModelName.hgt else "--maxk"
        raise Mistake(f"{option} is for classifying nodes, but this data set labels graphs. Leave it out.")
    return recipe_for(model, **_DEFAULTS | {name: value for name, value in options.items() if value is not None})


def train_on_graphs(dataset: Dataset, recipe: Recipe, batch_size: int | None, device: torch.device) -> dict[str, Any]:
    """The summary of a run."""
    with refusals_as_mistakes(device, "Use a smaller --batch-size or --hidden."):
        task = make_graph_task(dataset, recipe.seed, device, recipe.model)
        batch_size = batch_size or usual_batch_size(task)
        torch.manual_seed(recipe.seed)
        trainer = GraphTrainer(GraphNetwork(recipe, task).to(device), task, recipe, batch_size, device)
        history = fit(trainer, recipe.epochs)

    widths = [task.input_width, *[recipe.hidden] * (recipe.layers + 1), task.objective.width]
    best = trainer.best_epoch()
    scores = trainer.evaluations[best - 1]
    return {
        **summary_of(dataset, trainer, widths, history, task.notes),
        "task": task.objective.name,
        "graphs": dataset.num_graphs,
        "batch_size": batch_size,
        "best_epoch": best,
        **{f"{part}_{name}": scores[part].get(name) for name in SCORES for part in ("val", "test")},
    }
