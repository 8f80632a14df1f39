"""The functions trace whole, with or without their sizes, and what they return serves what follows."""

import contextlib
import io

import pytest
import torch
import torch_geometric.utils as pyg
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.attention import SDPBackend, sdpa_kernel

from gcnrt import utils

WIDTH = 4


class Readouts(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lin, self.attention = torch.nn.Linear(WIDTH, 3), torch.nn.MultiheadAttention(WIDTH, 2, batch_first=True)

    def pooled(self, home, x, batch, y, has_sizes):
        size = len(y) if has_sizes else None
        parts = [home.scatter(x, batch, 0, size, reduce) for reduce in ("sum", "mean", "max", "min", "mul")]
        return self.lin(torch.stack(parts).sum(0)).log_softmax(1).mean(0) + self.lin(parts[0].t().contiguous().t())

    def of_chosen_nodes(self, home, x, batch, y, has_sizes):
        is_chosen, size = x[:, 0] > -0.5, len(y) if has_sizes else None
        weights = home.softmax(x[is_chosen], batch[is_chosen], num_nodes=size)
        return self.lin(home.scatter(weights * x[is_chosen], batch[is_chosen], -2, size, "mean"))

    def by_ptr(self, home, x, batch, y, has_sizes):
        return home.softmax(x, ptr=torch.searchsorted(batch, torch.arange(len(y) + 1, device=x.device))) * x

    def attended(self, home, x, batch, y, has_sizes):
        rows, mask = home.to_dense_batch(x, batch, 0.0, *((len(x), len(y)) if has_sizes else ()))
        attended = self.attention(rows, rows, rows, key_padding_mask=~mask, need_weights=False)[0]
        return self.lin(attended[mask] + x).sum() + self.lin(rows).square().sum()


def batch_of(counts, device):
    batch = torch.repeat_interleave(torch.tensor(counts, device=device))
    x = torch.randn(len(batch), WIDTH, device=device, requires_grad=True)
    return x, batch, torch.randint(3, (len(counts),), device=device)


@pytest.mark.filterwarnings("ignore:The usage of")
@pytest.mark.parametrize(
    ("name", "has_sizes"),
    [(name, has) for name in ("pooled", "of_chosen_nodes", "attended") for has in (False, True)] + [("by_ptr", True)],
)
def test_one_graph_serves_every_size(device, name, has_sizes):
    torch.compiler.reset()
    readout = getattr(Readouts().to(device), name)
    compiled = torch.compile(readout, fullgraph=True, dynamic=True, backend="aot_eager")
    capturing = {"capture_scalar_outputs": True, "capture_dynamic_output_shape_ops": True}
    # To choose a fused attention kernel, torch asks whether each size is 1, which it cannot of one read from data.
    attention = contextlib.nullcontext() if has_sizes else sdpa_kernel(SDPBackend.MATH)
    with torch._dynamo.config.patch(**capturing, error_on_recompile=True), attention:
        for counts in [3, 1, 5], [2, 7, 1, 1, 6], [1, 1], [3, 0]:
            inputs = *batch_of(counts, device), has_sizes
            found = [compiled(utils, *inputs), readout(pyg, *inputs)]
            torch.testing.assert_close(*[[y, *torch.autograd.grad(y.square().sum(), inputs[0])] for y in found])


def test_a_compiler_sees_only_torchs_operations():
    graph = make_fx(Pooling())(*batch_of([7, 3], "cpu")[:2])
    called = {str(node.target) for node in graph.graph.nodes if node.op == "call_function"}
    assert {"aten.scatter_add_.default", "aten.scatter_reduce_.two"} <= called
    assert all(name.startswith("aten.") for name in called)


def test_torchscript_takes_them(device):
    x, batch, _ = batch_of([3, 0, 2], device)
    for name, arguments in ("scatter", (-2, None, "mean")), ("softmax", ()), ("to_dense_batch", (1.0,)):
        scripted = torch.jit.script(getattr(utils, name))
        torch.testing.assert_close(scripted(x, batch, *arguments), getattr(pyg, name)(x, batch, *arguments))


class Pooling(torch.nn.Module):
    def forward(self, x, batch):
        return sum(utils.scatter(x, batch, 0, 4, reduce) for reduce in ("mean", "max", "min"))


def test_fx_traces_them():
    x, batch, _ = batch_of([3, 0, 2], "cpu")
    torch.testing.assert_close(torch.fx.symbolic_trace(Pooling())(x, batch), Pooling()(x, batch))


@pytest.mark.filterwarnings("ignore")
def test_onnx_takes_them():
    runtime, file = pytest.importorskip("onnxruntime"), io.BytesIO()
    x, batch, _ = batch_of([3, 0, 2], "cpu")
    torch.onnx.export(Pooling(), (x, batch), file, input_names=["x", "batch"], dynamo=False, opset_version=18)
    (found,) = runtime.InferenceSession(file.getvalue()).run(None, {"x": x.detach().numpy(), "batch": batch.numpy()})
    torch.testing.assert_close(torch.from_numpy(found), Pooling()(x, batch))
