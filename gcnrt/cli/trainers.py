"""Picks the task, the network and the trainer for a data set in one process."""

from functools import partial
from typing import Any

import torch

from gcnrt.cli.fingerprints import fingerprints
from gcnrt.cli.graphs.network import GraphNetwork
from gcnrt.cli.graphs.task import make_graph_task
from gcnrt.cli.graphs.training import GraphTrainer
from gcnrt.cli.inputs.rows import WHOLE
from gcnrt.cli.inputs.schema import check_weights, with_scaled_columns
from gcnrt.cli.links.network import LinkNetwork
from gcnrt.cli.links.task import make_link_task
from gcnrt.cli.links.training import LinkTrainer
from gcnrt.cli.models import make_network
from gcnrt.cli.output import Mistake
from gcnrt.cli.recipes import ModelName, Recipe
from gcnrt.cli.resuming import Checkpoints
from gcnrt.cli.sampled import SampledTrainer, in_batches
from gcnrt.cli.task import make_task
from gcnrt.cli.training import BaseTrainer, Trainer
from gcnrt.datasets import Dataset


def trainer_for(
    data: Dataset, is_link: bool, recipes: partial[Recipe], device: torch.device, checkpoints: Checkpoints
) -> tuple[BaseTrainer, dict[str, int]]:
    """(the trainer, the fingerprints of its data if there is a checkpoint)

    Args:
        recipes: `recipe_for` with the user's options, which lacks only the kind of task.
    """
    is_of_graphs = data.labels_graphs and not is_link
    recipe = recipes("links" if is_link else "graphs" if is_of_graphs else "classes")
    _check(data, is_of_graphs, recipe, checkpoints)
    task: Any
    if is_link:
        task = make_link_task(data, recipe, device)
    elif is_of_graphs:
        task = make_graph_task(data, recipe.seed, device, recipe.model)
    else:
        task = make_task(data, recipe.seed, device, recipe.model, checkpoints.unscaled)
        recipe = recipes("targets") if task.y.is_floating_point() else recipe
        recipe = in_batches(recipe, task, recipes.keywords["epochs"] is not None) if recipe.fanout else recipe
    check_weights(recipe.model, task, data)
    found = fingerprints(task, task.edge_index, task.edge_values, WHOLE) if checkpoints.path else {}
    task = task if checkpoints.unscaled else with_scaled_columns(task, task.notes)

    torch.manual_seed(recipe.seed)
    if is_link:
        return LinkTrainer(LinkNetwork(recipe, task).to(device), task, recipe), found
    if is_of_graphs:
        return GraphTrainer(GraphNetwork(recipe, task.schema).to(device), task, recipe, device), found
    return (SampledTrainer if recipe.fanout else Trainer)(make_network(recipe, task), task, recipe), found


def _check(data: Dataset, is_of_graphs: bool, recipe: Recipe, checkpoints: Checkpoints) -> None:
    is_hgt = recipe.model == ModelName.hgt
    if recipe.fanout and (is_of_graphs or is_hgt):
        why = f"{data.name} labels graphs" if is_of_graphs else "--model hgt needs the whole graph"
        raise Mistake(f"--fanout samples the neighbours of the nodes to classify, but {why}. Leave it out.")
    for option, is_given in {"--checkpoint": checkpoints.path, "--model hgt": is_hgt, "--maxk": recipe.maxk}.items():
        if is_of_graphs and is_given:
            raise Mistake(f"{option} is for training on one graph, but {data.name} labels many. Leave it out.")
    if recipe.batch_size is not None and not (is_of_graphs or recipe.fanout):
        raise Mistake(f"--batch-size is for graphs with a label each, but {data.name} has none. Add --fanout.")
