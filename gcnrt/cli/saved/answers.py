"""Runs a saved model on a data set, and says what it found under the user's own ids."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gcnrt.cli.graphs.network import GraphNetwork
from gcnrt.cli.graphs.task import coded, collection_of
from gcnrt.cli.graphs.training import evaluation_loader
from gcnrt.cli.inputs.schema import Inputs, check_weights, inputs_of
from gcnrt.cli.links.network import LinkNetwork
from gcnrt.cli.links.ranking import Ranking
from gcnrt.cli.links.task import links_of_edges
from gcnrt.cli.models import make_network
from gcnrt.cli.objectives import Columns, Links, Objective
from gcnrt.cli.output import Mistake
from gcnrt.cli.sampled import Samples
from gcnrt.cli.saved.model import Model
from gcnrt.datasets import Dataset
from gcnrt.datasets.edits import ids_of

_PARTS = np.array([None, "train", "val", None, "test"], object)  # By `Task.split_codes`.


@dataclass(frozen=True)
class Answers:
    predictions: Columns
    keys: Columns  # That say whose each row of the embeddings is.
    embeddings: Tensor


@torch.no_grad()
def answer(model: Model, data: Dataset, device: torch.device, top: int, embeds: bool) -> Answers:
    """`top` is the number of links for each node, and `embeds` says whether the embeddings will be read."""
    objective = model.schema.objective
    if model.schema.graphs and not isinstance(objective, Links):
        return _of_graphs(model, objective, data, device)
    inputs = inputs_of(model.schema, data, device)
    check_weights(model.recipe.model, inputs, data)
    if isinstance(objective, Links):
        return _of_links(model, objective, data, inputs, top)
    return _of_nodes(model, objective, data, inputs, embeds)


def _of_nodes(model: Model, objective: Objective, data: Dataset, inputs: Inputs, embeds: bool) -> Answers:
    network, split = _trained(make_network(model.recipe, inputs), model), model.split_of(inputs, data.num_nodes)
    if model.recipe.fanout is None:
        hidden, outputs = network.run(*inputs.arguments)
    else:  # The held-out sets are batched as in training, and so get the samples that they were scored on.
        codes, samples = torch.zeros(data.num_nodes) if split is None else split, Samples(network, inputs, model.recipe)
        order = codes.argsort(stable=True).to(inputs.device)
        groups = order.split(codes.unique(return_counts=True)[1].tolist())
        hiddens, results = zip(*(samples.run(samples.loader(nodes), embeds) for nodes in groups), strict=True)
        hidden = None if hiddens[0] is None else torch.cat(hiddens)[order.argsort()]
        outputs = torch.cat(results)[order.argsort()]
    keys = _keys_of_nodes(data)
    predictions = _labels(keys, objective, outputs, split)
    if model.schema.labelled_types and inputs.node_type is not None:
        is_asked = np.isin(inputs.node_type.cpu().numpy(), model.schema.labelled_types)
        predictions = [(name, values[is_asked]) for name, values in predictions]
    return Answers(predictions, keys, outputs if hidden is None else hidden)


def _of_graphs(model: Model, objective: Objective, data: Dataset, device: torch.device) -> Answers:
    inputs = coded(inputs_of(model.schema, data, torch.device("cpu")), data)
    check_weights(model.recipe.model, inputs, data)
    network = _trained(GraphNetwork(model.recipe, model.schema).to(device), model)
    graphs = collection_of(inputs, torch.tensor([0, data.num_nodes]) if data.graph_ptr is None else data.graph_ptr)
    embeddings = torch.cat([network.embed(batch) for batch in evaluation_loader(graphs, model.recipe, device)])
    first = int(data.node_ids is not None and data.graph_ptr is not None)  # TUDataset counts nodes and graphs from 1.
    keys, split = [("graph", first + np.arange(data.num_graphs))], model.split_of(inputs, data.num_graphs)
    return Answers(_labels(keys, objective, network.head(embeddings), split), keys, embeddings)


def _of_links(model: Model, objective: Links, data: Dataset, inputs: Inputs, top: int) -> Answers:
    network = _trained(LinkNetwork(model.recipe, inputs).to(inputs.device), model)
    nodes, known = _finite(network(*inputs.arguments)), links_of_edges(data, objective, inputs.node_type)
    if objective.relations:  # Only what is asked of a node already: a town has no employer.
        keys = (known[0] * len(objective.relations) + known[1]).unique()
        queries = torch.stack([keys // len(objective.relations), keys % len(objective.relations)])
    else:
        sources = torch.arange(data.num_nodes)
        if objective.source_type is not None and inputs.node_type is not None:
            sources = sources[inputs.node_type.cpu() == objective.source_type]
        queries = torch.stack([sources, torch.zeros_like(sources)])
    ranking = Ranking(network, inputs, known.to(inputs.device))
    scores, targets = (each.cpu().numpy() for each in ranking.best(nodes, queries.to(inputs.device), top))
    rows, ranks = np.isfinite(scores).nonzero()
    ids, (sources, relations) = _own_ids(data), queries.numpy()[:, rows]
    named = [("relation", np.array(objective.relations, object)[relations])] if objective.relations else []
    found = [("target", ids[targets[rows, ranks]]), ("rank", ranks + 1), ("score", scores[rows, ranks])]
    return Answers([("source", ids[sources]), *named, *found], _keys_of_nodes(data), nodes[:, :-1])


def _trained(network: torch.nn.Module, model: Model) -> Any:
    try:
        network.load_state_dict(model.weights)
    except RuntimeError as error:
        raise Mistake("The model's weights do not fit its description. Was its file edited?") from error
    return network.eval()


def _own_ids(data: Dataset) -> np.ndarray:
    """As the user's file spells them."""
    ids, form = ids_of(data), data.id_format
    return ids if form is None else np.array([format(each, form) for each in ids.tolist()], object)


def _keys_of_nodes(data: Dataset) -> Columns:
    if data.node_type is None or not data.has_two_kinds:
        return [("id", _own_ids(data))]
    names = np.array(data.node_type_names or ["source", "target"], object)
    return [("id", _own_ids(data)), ("type", names[data.node_type.numpy()])]


def _labels(keys: Columns, objective: Objective, outputs: Tensor, split: Tensor | None) -> Columns:
    return [*keys, *objective.answers(_finite(outputs)), *([] if split is None else [("split", _PARTS[split.numpy()])])]


def _finite(outputs: Tensor) -> Tensor:
    if not outputs.isfinite().all():
        raise Mistake("The model gives numbers that are not finite. Look for negative edge weights or huge features.")
    return outputs
