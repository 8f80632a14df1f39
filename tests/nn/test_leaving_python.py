"""torch.jit.trace and ONNX get PyG's code, which runs without gcnrt and on graphs of another size."""

import io
import subprocess
import sys

import pytest
import torch
import torch_geometric.nn as pyg
from nn.layer_cases import APPNP, GCN, SG, WIDTH
from nn.whole_models import MODELS, Calling, inputs, models
from torch.testing import assert_close

import gcnrt

pytestmark = pytest.mark.filterwarnings("ignore")  # The exporters remark on PyG's code at length.
TRACEABLE = [name for name in MODELS if name != "HGTConv"]  # A trace of PyG's fixes the numbers of nodes.


def traced(model, example):
    return torch.jit.trace(model, example, check_trace=False)


def as_onnx(model, example, dynamo):
    onnxruntime = pytest.importorskip("onnxruntime")
    sizes = {"x": {0: "nodes"}, "edge_index": {1: "edges"}}
    if dynamo:
        dynamic = {name: dict.fromkeys(dims, torch.export.Dim.DYNAMIC) for name, dims in sizes.items()}
        program = torch.onnx.export(model, example, input_names=[*sizes], dynamic_shapes=dynamic, verbose=False)
        saved = program.model_proto.SerializeToString()
    else:
        torch.onnx.export(model, example, file := io.BytesIO(), input_names=[*sizes], dynamic_axes=sizes, dynamo=False)
        saved = file.getvalue()
    session = onnxruntime.InferenceSession(saved)

    def run(*tensors):
        given = dict(zip(sizes, tensors, strict=True))
        (y,) = session.run(None, {each.name: given[each.name].numpy() for each in session.get_inputs()})
        return torch.from_numpy(y)

    return run


WAYS = {
    "trace": traced,
    "onnx": lambda model, example: as_onnx(model, example, False),
    "onnx by dynamo": lambda model, example: as_onnx(model, example, True),
}


def check_way(way, name, device="cpu"):
    (ours, theirs), example, other = models(name, device), inputs(9, device), inputs(14, device)
    ours(*example)
    assert_close(WAYS[way](ours, example)(*other), theirs(*other))
    assert_close(ours(*other), theirs(*other))
    assert not any(row.falls_back for row in gcnrt.report(ours) if row.layer != "Differences")


@pytest.mark.parametrize("name", TRACEABLE)
def test_a_trace_takes_another_number_of_nodes(device, name):
    check_way("trace", name, device)


@pytest.mark.parametrize("name", [name for name in TRACEABLE if name != "max pool"])  # Nor does PyG's export.
def test_onnx_takes_another_number_of_nodes(name):
    check_way("onnx", name)


@pytest.mark.parametrize("name", ["SAGEConv", "compiled message", "max pool"])  # Each takes seconds.
def test_so_does_the_exporter_that_is_built_on_torch_export(name):
    check_way("onnx by dynamo", name)


@pytest.mark.parametrize(("way", "case"), [*((way, GCN) for way in WAYS), ("trace", APPNP), ("trace", SG)], ids=str)
def test_a_cached_graph_leaves_with_its_layer(way, case):
    ours, theirs = map(Calling, case.using(cached=True).pair(dtype=torch.float32))
    first, second = inputs(), inputs()
    with torch.no_grad():
        ours(*first), theirs(*first)
    left = torch.jit.trace(ours, first) if way == "trace" else WAYS[way](ours, first)
    assert_close((left(*second), ours(*second)), (theirs(*second),) * 2)


def test_linear_is_torchs_there():
    weight, bias = torch.randn(4, WIDTH), torch.randn(4)
    left, (x, _) = traced(lambda x: gcnrt.linear(x, weight, bias, row_scale=x[:, 0]), inputs()[:1]), inputs(14)
    assert "gcnrt::" not in str(left.graph)
    assert_close(left(x), x[:, :1] * (x @ weight.t()) + bias)


def test_a_saved_trace_runs_in_a_process_without_gcnrt(tmp_path):
    theirs, other = pyg.GCN(WIDTH, 4, 2), inputs(14)
    torch.save((other, theirs(*other).detach()), tmp_path / "wanted.pt")
    traced(gcnrt.accelerate(theirs), inputs()).save(tmp_path / "model.pt")
    script = """if True:
        import sys, torch
        sys.modules["gcnrt"] = None
        inputs, wanted = torch.load("wanted.pt")
        torch.testing.assert_close(torch.jit.load("model.pt")(*inputs), wanted)"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
