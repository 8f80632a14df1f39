"""Pools by the same ids share one sort of them."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor, fx

from gcnrt.compiler.aten.effects import Writes
from gcnrt.compiler.aten.indices import lineage, original
from gcnrt.compiler.aten.nodes import insert, replace, size_of
from gcnrt.ops.pooling import Pool

_group, _pool_groups = torch.ops.gcnrt_compiler.group.default, torch.ops.gcnrt_compiler.pool_groups.default


@torch.library.register_fake(_group)
def _fake_group(batch: Tensor, size: int, has_spare: bool) -> Tensor:
    return batch.new_empty(2 * batch.shape[0] + size + 1, dtype=torch.int32)


def _keep(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    Pool.setup_context(ctx, inputs[:-1], output)


torch.library.register_fake(_pool_groups, lambda *args: Pool.fake(*args[:-1]))
torch.library.register_autograd(_pool_groups, lambda *args: (*Pool.backward(*args), None), setup_context=_keep)


def share_groups(graph: fx.Graph) -> None:
    """Each gets a `group` of its own, so that blocks stay alike. Later passes keep one of those."""
    writes, by_ids = Writes(graph), defaultdict[Hashable, list[Any]](list)
    for node in graph.find_nodes(op="call_function", target=Pool.operator):
        if not writes.reach(*lineage(node.args[1])):
            ids = original(node.args[1])
            by_ids[ids, size_of(node.args[2])].append((node, ids))
    for node, ids in (each for pools in by_ids.values() if len(pools) > 1 for each in pools):
        replace(node, _pool_groups, *node.args, insert(node, _group, ids, node.args[2], False))


def share_late_groups(graph: fx.Graph) -> None:
    """For the pools that a backward pass has brought, as for each layer's table of types. No later pass merges any."""
    writes, by_ids = Writes(graph), defaultdict[Hashable, list[Any]](list)
    for node in graph.find_nodes(op="call_function", target=Pool.operator):
        if not writes.reach(node.args[1]):
            by_ids[node.args[1], size_of(node.args[2])].append(node)
    for pools in (sorted(each) for each in by_ids.values() if len(each) > 1):
        groups = insert(pools[0], _group, *pools[0].args[1:3], False)
        for node in pools:
            replace(node, _pool_groups, *node.args, groups)
