"""The SAGEConv layers of several relations on a large sample, few of whose nodes have an edge."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gcnrt.choice import Choice
from gcnrt.graph import Graph
from gcnrt.graph.joint import Schema
from gcnrt.graph.leading import rows_in_use
from gcnrt.ops import Propagation, conv
from gcnrt.ops.dense.api import project


def sharing_roots(
    layers: Sequence[Any], schema: Schema, xs: Sequence[Tensor], graphs: Sequence[Graph], choice: Choice
) -> list[Tensor]:
    """Each output's sum. Only the root's linear map sees every row, and it runs once for all that output's layers."""
    sums = []
    for output, root in enumerate(schema.roots):
        own = [at for at, each in enumerate(schema.outputs) if each == output]
        weight = torch.stack([layers[at].lin_r.weight for at in own]).sum(0)
        biases = [bias for at in own if (bias := layers[at].lin_l.bias) is not None]
        y = project(xs[root], weight, torch.stack(biases).sum(0) if biases else None)
        near: dict[int, Tensor] = {}  # By the number of rows.
        for at in own:
            layer, x, graph = layers[at], xs[schema.sources[at]], rows_in_use(graphs[at]) or graphs[at]
            propagation, rows = Propagation(graph, "mean" if schema.means[at] else "sum", choice), graph.num_targets
            near[rows] = layer._noted(conv(propagation, x, layer.lin_l.weight, root=near.get(rows)))
        for rows, part in near.items():
            y[:rows] += part
        sums.append(y)
    return sums
