"""The sparse features that users hold, and the selection that makes them."""

import operator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from gcnrt._compat import GetAttrKey, register_pytree_node
from gcnrt.graph.graph import is_recording
from gcnrt.modes import is_eager
from gcnrt.ops.primitive import FLOATS
from gcnrt.ops.sparse_features.selection import MOST_WIDTH, expand, index_type, select


@dataclass(init=False, repr=False, eq=False)  # gcnrt.capture finds the tensors of a dataclass.
class CBSR:
    """Compressed balanced sparse rows: features of which every row keeps exactly k columns.

    `gcnrt.maxk` makes one, and `gcnrt.aggregate` takes one in place of a tensor.

    Args:
        values: [..., k] in float32, float64, float16 or bfloat16. Gradients flow to them.
        indices: [..., k] integers, the column of each value. Those of a row are distinct, and in any order. Eager code
            checks that, with one synchronisation.
        width: the number of columns, up to 65,536.

    Attributes:
        indices: uint8 up to width 256, int16 up to 32,768, and uint16 beyond. Index with `indices.long()`.

    Example:
        >>> gcnrt.CBSR(torch.tensor([[5.0, 7.0]]), torch.tensor([[3, 0]]), width=4).to_dense()
        tensor([[7., 0., 0., 5.]])
    """

    values: Tensor
    indices: Tensor
    width: int

    def __init__(self, values: Tensor, indices: Tensor, width: int) -> None:
        _check_features("values", values)
        width = check_sizes(values.shape[-1], width)[1]
        _check_indices(indices, values, width)
        self.values, self.indices, self.width = values, indices.to(index_type(width)), width

    @property
    def k(self) -> int:
        """The number of entries that each row keeps."""
        return self.values.shape[-1]

    @property
    def shape(self) -> torch.Size:
        """That of `to_dense()`."""
        return torch.Size((*self.values.shape[:-1], self.width))

    @property
    def dtype(self) -> torch.dtype:
        """That of the values."""
        return self.values.dtype

    @property
    def device(self) -> torch.device:
        """Where the values and the indices are."""
        return self.values.device

    def to_dense(self) -> Tensor:
        """[..., width], with zeros where nothing was kept."""
        if self.values.dim() == 2:
            return expand(self.values, self.indices, self.width)
        return expand(self.values.reshape(-1, self.k), self.indices.reshape(-1, self.k), self.width).view(self.shape)

    def with_values(self, values: Tensor) -> "CBSR":
        """The same positions with other [..., k] values, as in `h.with_values(dropout(h.values))`."""
        _check_features("values", values)
        _check_alike(self.indices, values)
        return unchecked(values, self.indices, self.width)

    def to(self, *args: Any, **kwargs: Any) -> "CBSR":
        """On another device, or with values of another type. The arguments are those of `Tensor.to`."""
        values = self.values.to(*args, **kwargs)
        _check_features("values", values)
        return unchecked(values, self.indices.to(values.device), self.width)

    def __repr__(self) -> str:
        return f"CBSR(shape={list(self.shape)}, k={self.k}, dtype={self.dtype}, device={self.device})"


def maxk(x: Tensor, k: int) -> CBSR:
    """The k largest entries of each row, by signed value, in the order of their columns.

    Exactly k are kept. Ties go to the lower column, and NaN is the largest, as in `torch.topk`. The gradient flows to
    the kept positions.

    Args:
        x: [..., width] in float32, float64, float16 or bfloat16.
        k: from 1 to the width.

    Example:
        >>> h = gcnrt.maxk(torch.tensor([[1.0, -9.0, 4.0, 1.0]]), 2)
        >>> h.values, h.indices
        (tensor([[1., 4.]]), tensor([[0, 2]], dtype=torch.uint8))
        >>> y = gcnrt.aggregate(graph, h)
    """
    _check_features("x", x)
    k, width = check_sizes(k, x.shape[-1])
    if x.dim() == 2:
        values, indices = select(x, k)
        return unchecked(values, indices, width)
    values, indices = select(x.reshape(-1, width), k)
    return unchecked(values.view(*x.shape[:-1], k), indices.view(*x.shape[:-1], k), width)


def check_sizes(k: int, width: int) -> tuple[int, int]:
    """Both as plain or symbolic integers."""
    k, width = _integer("k", k), _integer("width", width)
    if not 1 <= width <= MOST_WIDTH:
        raise ValueError(f"the width is {width}, but sparse features need one from 1 to {MOST_WIDTH}")
    if not 1 <= k <= width:
        raise ValueError(f"k is {k}, but must be from 1 to the width, {width}")
    return k, width


def _integer(name: str, value: Any) -> Any:
    if isinstance(value, bool) or not (isinstance(value, (int, torch.SymInt)) or hasattr(value, "__index__")):
        raise TypeError(f"{name} is {value!r}, but must be an integer")
    return value if isinstance(value, (int, torch.SymInt)) else operator.index(value)


def unchecked(values: Tensor, indices: Tensor, width: int) -> CBSR:
    sparse = CBSR.__new__(CBSR)
    sparse.values, sparse.indices, sparse.width = values, indices, width
    return sparse


def _check_features(name: str, features: Tensor) -> None:
    if not isinstance(features, Tensor):
        raise TypeError(f"{name} is a {type(features).__name__}, but must be a tensor")
    if features.dtype not in FLOATS:
        raise TypeError(f"{name} is {features.dtype}, but must be float32, float64, float16 or bfloat16")
    if features.layout != torch.strided or features.dim() == 0:
        raise ValueError(f"{name} must be a dense tensor with at least one dimension")


def _check_alike(indices: Tensor, values: Tensor) -> None:
    if indices.shape != values.shape or indices.device != values.device:
        raise ValueError(
            f"the indices are {list(indices.shape)} on {indices.device}, "
            f"but the values are {list(values.shape)} on {values.device}; each value needs its column"
        )


def _check_indices(indices: Tensor, values: Tensor, width: int) -> None:
    if not isinstance(indices, Tensor):
        raise TypeError(f"indices is a {type(indices).__name__}, but must be a tensor")
    if indices.is_floating_point() or indices.is_complex() or indices.dtype == torch.bool:
        raise TypeError(f"indices is {indices.dtype}, but must hold integers")
    _check_alike(indices, values)
    if not is_eager() or indices.is_meta or is_recording(indices):
        return
    columns = indices.long().reshape(-1, indices.shape[-1]).sort().values
    outside, repeated = (columns < 0) | (columns >= width), columns.diff(prepend=columns[:, :1] - 1) == 0
    faults = (outside | repeated).nonzero()
    if len(faults) == 0:
        return
    row, entry = faults[0].tolist()
    found = f"row {row} of the indices has column {int(columns[row, entry])}"
    if outside[row, entry]:
        raise IndexError(f"{found}, but there are {width} columns (0 to {width - 1})")
    raise ValueError(f"{found} twice, but a row's columns must be distinct")


# So that one can pass in and out of torch.func's transforms and torch.export.
register_pytree_node(
    CBSR,
    lambda sparse: ([sparse.values, sparse.indices], sparse.width),
    lambda tensors, width: unchecked(*tensors, width),  # type: ignore[call-arg]
    serialized_type_name="gcnrt.CBSR",
    flatten_with_keys_fn=lambda sparse: (
        [(GetAttrKey("values"), sparse.values), (GetAttrKey("indices"), sparse.indices)],
        sparse.width,
    ),
)
torch.serialization.add_safe_globals([CBSR])
