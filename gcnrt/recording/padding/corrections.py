"""Operations across rows, made to leave the padding out. Each has the signature of the function that it replaces."""

from typing import Any

import torch
from torch import Tensor

from gcnrt.ops import pooling
from gcnrt.recording import fallback
from gcnrt.recording.nests import tensors_in


class Refused(Exception):
    """Padding would alter the result. It may carry one of the `reasons`."""


class Rows:
    """Which rows are real. `counts` holds their number on the device, by the length of the padded dimension.

    `ids` is the batch's vector of graphs, and `known_graphs` its largest id plus one, if that is known.
    """

    def __init__(self, counts: dict[int, Tensor], ids: Tensor, known_graphs: int | None) -> None:
        self.counts, self.ids, self.known_graphs, self.nodes = counts, ids, known_graphs, len(ids)
        self._masks: dict[int, Tensor] = {}

    def dimension(self, tensor: Tensor) -> int | None:
        found = [dimension for dimension, length in enumerate(tensor.shape) if length in self.counts]
        if len(found) > 1:
            raise Refused
        return found[0] if found else None

    def length(self, tensor: Tensor) -> int | None:
        return None if (dimension := self.dimension(tensor)) is None else tensor.shape[dimension]

    def real(self, tensor: Tensor) -> Tensor:
        """A mask that broadcasts against a padded tensor."""
        dimension = self.dimension(tensor)
        # A checkpoint repeats its forward pass inside the backward one, where nothing would correct it.
        if dimension is None or fallback.is_inside("torch.utils.checkpoint"):
            raise Refused
        length = tensor.shape[dimension]
        if length not in self._masks:
            self._masks[length] = torch.arange(length, device=tensor.device) < self.counts[length]
        return self._masks[length].view(-1, *[1] * (tensor.dim() - 1 - dimension))

    def zeroed(self, tensor: Tensor) -> Tensor:
        return torch.where(self.real(tensor), tensor, False)  # A truth value changes no type.

    def like_the_first(self, tensor: Tensor) -> Tensor:
        """With the first row for padding, where a function and its derivatives are finite if the real ones are."""
        if (dimension := self.dimension(tensor)) is None:
            return tensor
        return torch.where(self.real(tensor), tensor, tensor.detach().narrow(dimension, 0, 1))


def pool(rows: Rows, x: Tensor, batch: Tensor, size: int | None, reducer: str) -> Tensor:
    """The padding is pooled as one more graph, which is dropped."""
    if size is None and batch is rows.ids and (size := rows.known_graphs) is not None:
        batch = torch.where(batch.max() == size - 1, batch, -1)  # An unseen write that changed it raises IndexError.
    if size is None or size in rows.counts:
        raise Refused
    return pooling.pool(x, torch.where(rows.real(batch), batch, size), size + 1, reducer)[:size]


def batch_norm(
    rows: Rows,
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if rows.dimension(input) == 1:
        raise Refused
    if not training:
        return torch.nn.functional.batch_norm(input, running_mean, running_var, weight, bias, False, momentum, eps)
    real, length = rows.real(input), rows.length(input) or 0
    x = input.to(torch.promote_types(input.dtype, torch.float32))
    across, channels = [0, *range(2, x.dim())], (-1, *[1] * (x.dim() - 2))
    count = rows.counts[length].to(x.dtype) * (x.numel() // (length * x.shape[1]))
    mean = torch.where(real, x, 0).sum(across) / count
    centred = torch.where(real, x - mean.view(channels), 0)
    squares = (centred * centred).sum(across)
    if running_mean is not None and running_var is not None:
        running_mean.lerp_(mean.detach().to(running_mean.dtype), momentum)
        running_var.lerp_((squares.detach() / (count - 1)).to(running_var.dtype), momentum)
    scale = (squares / count + eps).rsqrt()
    scale = (scale if weight is None else scale * weight).view(channels)
    return (centred * scale if bias is None else torch.addcmul(bias.view(channels), centred, scale)).to(input.dtype)


def add_at(rows: Rows, function: Any, input: Tensor, dim: int, index: Tensor, *values: Any, **named: Any) -> Tensor:
    """`scatter_add` and `index_add`, to which padding adds zeros."""
    source = values[0] if values else named.pop("src" if "src" in named else "source")
    if rows.dimension(source) != dim % source.dim() or rows.length(index) != rows.length(source):
        raise Refused
    return function(input, dim, index, rows.zeroed(source), *values[1:], **named)


def reduce_at(rows: Rows, in_place: bool, input: Tensor, dim: int, index: Tensor, *values: Any, **named: Any) -> Tensor:
    """`scatter_reduce`. The padding goes to a spare row, which is dropped."""
    if rows.dimension(index) != dim % index.dim():
        raise Refused
    length = input.shape[dim]
    longer = torch.cat([input, torch.zeros_like(input.narrow(dim, 0, 1))], dim)
    result = longer.scatter_reduce(dim, torch.where(rows.real(index), index, length), *values, **named)
    return input.copy_(result.narrow(dim, 0, length)) if in_place else result.narrow(dim, 0, length).contiguous()


def gather(rows: Rows, function: Any, name: str, args: Any, kwargs: Any) -> Tensor | None:
    """The result, if whole rows are picked by a tensor. Real ids name real rows, so that is always right."""
    source = args[0]
    if name == "index_select":
        is_by_row = rows.dimension(source) == (args[1] if len(args) > 1 else kwargs["dim"]) % source.dim()
        return function(*args, **kwargs) if is_by_row else None
    index, *rest = args[1] if isinstance(args[1], tuple) and args[1] else (args[1],)
    if rows.dimension(source) != 0 or not isinstance(index, Tensor) or index.dtype not in (torch.int64, torch.int32):
        if rows.dimension(source) is not None and any(map(rows.length, tensors_in(args[1]))):
            raise Refused
        return None
    if any(map(rows.length, tensors_in(rest))):
        raise Refused
    return function(source, (torch.where(index < 0, index + rows.counts[len(source)], index), *rest))
