"""An exported layer serves other graphs than the one it was shown."""

import io

import pytest
import torch
from torch.export import Dim
from torch_features.cases import CASES, FEW_CASES, assert_close, batch, models, outcome

import gcnrt

NODES, EDGES = Dim("nodes"), Dim("edges")


def exported(model, device, **options):
    return torch.export.export(model, batch(device), dynamic_shapes=({0: NODES}, {1: EDGES}, {0: EDGES}), **options)


@pytest.mark.parametrize("case", CASES)
def test_an_exported_program_takes_any_size(device, case):
    ours, theirs = models(case, device)
    program, inputs = exported(ours, device), batch(device, 17, 50)
    assert "ops.gcnrt." in program.graph_module.code
    assert_close(program.module()(*inputs), theirs(*inputs))


@pytest.mark.usefixtures("fresh_compiler")
@pytest.mark.parametrize("case", FEW_CASES)
def test_a_saved_program_loads_and_trains(device, case):
    ours, theirs = models(case, device)
    file, inputs = io.BytesIO(), batch(device, 17, 50)
    torch.export.save(exported(ours, device, strict=True), file)
    file.seek(0)
    assert_close(outcome(torch.export.load(file).module(), *inputs), outcome(theirs, *inputs))


@pytest.mark.parametrize("strict", [False, True])
def test_a_graph_held_by_the_model_is_exported_with_it(device, strict):
    class Fixed(torch.nn.Module):
        def forward(self, x):
            return self.layer(x, self.graph)

    x, edges, _ = batch(device)
    model, file = Fixed(), io.BytesIO()
    (model.layer, theirs), model.graph = models("GCNConv", device), gcnrt.Graph(edges, len(x))
    torch.export.save(torch.export.export(model, (x,), strict=strict), file)
    file.seek(0)
    assert_close((torch.export.load(file).module()(x), model(x)), (theirs(x, edges),) * 2)


@pytest.mark.parametrize("warm", [False, True])
def test_exporting_leaves_a_cached_layer_usable(device, warm):
    ours, theirs = models("GCNConv", device)
    ours.conv.cached, inputs = True, batch(device)
    if warm:
        ours(*inputs)
    program = torch.export.export(ours, inputs)
    assert_close((program.module()(*inputs), ours(*inputs)), (theirs(*inputs),) * 2)
