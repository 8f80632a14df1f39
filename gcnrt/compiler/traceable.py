"""What Dynamo reads, while it compiles for gcnrt, in place of functions that would break its trace."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_or_false
from torch.nn import GRU, LSTM, RNN, GRUCell, LSTMCell
from torch.nn.functional import linear

from gcnrt import utils
from gcnrt.passthrough import HAS_PYG

State = tuple[Tensor, Tensor]


def _gru_cell(self: GRUCell, input: Tensor, hx: Tensor | None = None) -> Tensor:
    """CUDA's fused cells cannot be traced. Inductor fuses these gates as well."""
    hx = input.new_zeros(*input.shape[:-1], self.hidden_size) if hx is None else hx
    return _gru_step(input, hx, [self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh])


def _gru_step(x: Tensor, hx: Tensor, weights: list[Any]) -> Tensor:
    given, kept = linear(x, weights[0], weights[2]).chunk(3, -1), linear(hx, weights[1], weights[3]).chunk(3, -1)
    reset, update = (given[0] + kept[0]).sigmoid(), (given[1] + kept[1]).sigmoid()
    new = (given[2] + reset * kept[2]).tanh()
    return new + update * (_as_autocast_gives(hx, new) - new)


def _as_autocast_gives(state: Tensor, gates: Tensor) -> Tensor:
    """On CUDA it casts a cell's state too."""
    return state.to(gates.dtype) if state.is_cuda else state


def _lstm_step(x: Tensor, state: State, weights: list[Any]) -> State:
    """`weights` are those of the input and of the state, and then their biases, if any."""
    biases = weights[2:] or [None, None]
    gates = linear(x, weights[0], biases[0]) + linear(state[0], weights[1], biases[1])
    entry, forget, new, output = gates.chunk(4, -1)
    cell = forget.sigmoid() * _as_autocast_gives(state[1], gates) + entry.sigmoid() * new.tanh()
    return output.sigmoid() * cell.tanh(), cell


def _lstm_cell(self: LSTMCell, input: Tensor, hx: State | None = None) -> State:
    zeros = input.new_zeros(*input.shape[:-1], self.hidden_size)
    return _lstm_step(input, hx or (zeros, zeros), [self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh])


def _lstm(self: LSTM, input: Any, hx: State | None = None) -> tuple[Tensor, State]:
    """One step, such as Set2Set takes. Longer sequences are cuDNN's."""
    is_plain = not (self.batch_first or self.bidirectional or self.proj_size or self.dropout or hx is None)
    if not (is_plain and isinstance(input, Tensor) and input.dim() == 3 and input.shape[0] == 1):
        return _sequence(self, input, hx)
    assert hx is not None
    x, states = input[0], []
    for layer in range(self.num_layers):
        names = ["weight_ih", "weight_hh", *(["bias_ih", "bias_hh"] if self.bias else [])]
        states.append(_lstm_step(x, (hx[0][layer], hx[1][layer]), [getattr(self, f"{n}_l{layer}") for n in names]))
        x = states[-1][0]
    return x.unsqueeze(0), (torch.stack([each[0] for each in states]), torch.stack([each[1] for each in states]))


@torch.compiler.disable(reason="a recurrent network runs as it is")
def _sequence(self: Any, input: Any, hx: Any = None) -> Any:
    """Traced, it would be unrolled afresh for each length."""
    return type(self).forward(self, input, hx)


def _num_nodes(self: Any) -> int | None:
    """PyG's property asks `super()`, which Dynamo cannot follow."""
    counts = [store.num_nodes for store in self.node_stores]
    return None if any([count is None for count in counts]) else sum(counts)


def _maybe_num_nodes(edge_index: Any, num_nodes: int | None = None) -> int:
    """PyG asks whether there are edges, which is not known once a mask has chosen them."""
    if num_nodes is None and type(edge_index) is Tensor and edge_index.layout == torch.strided:
        if not guard_or_false(edge_index.numel() > 0):
            return int(torch.cat([edge_index.flatten(), edge_index.new_full((1,), -1)]).max()) + 1
    return _pyg_num_nodes(edge_index, num_nodes)


def _attribute_of_hetero_data(self: Any, key: str) -> Any:
    """PyG tells `x_dict` by a regular expression."""
    if hasattr(self.stores[0], key):
        return getattr(self.stores[0], key)
    if key.endswith("_dict"):
        return self.collect(key.removesuffix("_dict"))
    raise AttributeError(f"{type(self).__name__!r} has no attribute {key!r}")


def _leaving_trace(self: Any, input: Any, hx: Any = None) -> Any:
    return _sequence(self, input, hx)


# For a trace of torch's functions, which sees no module.
CELLS: dict[Any, Callable[..., Any]] = {
    torch.gru_cell: lambda x, state, *weights: _gru_step(x, state, [*weights]),
    torch.lstm_cell: lambda x, state, *weights: _lstm_step(x, state, [*weights]),
}
FORMS: dict[Any, Callable[..., Any]] = {GRUCell.forward: _gru_cell, LSTMCell.forward: _lstm_cell, LSTM.forward: _lstm}
FORMS.update(dict.fromkeys((GRU.forward, RNN.forward), _leaving_trace))
if HAS_PYG:
    import torch_geometric as pyg
    from torch_geometric.utils.num_nodes import maybe_num_nodes

    _pyg_num_nodes = FunctionType(maybe_num_nodes.__code__, maybe_num_nodes.__globals__)  # A copy, which has no form.
    FORMS[maybe_num_nodes] = _maybe_num_nodes
    FORMS[pyg.utils.scatter] = utils.scatter
    FORMS[pyg.utils.negative_sampling] = utils.negative_sampling
    FORMS[pyg.data.HeteroData.__getattr__] = _attribute_of_hetero_data
    FORMS[pyg.utils.to_dense_batch] = utils.to_dense_batch
    FORMS.update(dict.fromkeys((pyg.data.Data.num_nodes.fget, pyg.data.HeteroData.num_nodes.fget), _num_nodes))
