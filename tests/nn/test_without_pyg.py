"""gcnrt in a process that cannot import PyG."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch_geometric.nn
from nn.layer_cases import WIDTH, random_inputs

OPTIONS = [{}, {"in_channels": -1}, {"improved": True, "cached": True}, {"aggr": "max", "flow": "target_to_source"}]
SCRIPT = """
import copy, sys, torch
sys.modules["torch_geometric"] = None
import gcnrt

def failure(action):
    try:
        action()
    except Exception as error:
        return f"{type(error).__name__}: {error}"

inputs, all_options = torch.load(sys.argv[1])
found = {"layers": []}
for options in all_options:
    torch.manual_seed(1)
    layer = gcnrt.GCNConv(**options)
    layer(*inputs).sum().backward()
    gradients = {name: each.grad for name, each in layer.named_parameters()}
    found["layers"].append([layer.state_dict(), copy.deepcopy(layer)(*inputs), gradients])
found["kernel"] = gcnrt.report(gcnrt.accelerate(layer))[0].kernel
found["other layer"] = failure(lambda: exec("from gcnrt.nn import SAGEConv"))
found["other aggr"] = failure(lambda: gcnrt.GCNConv(1, 1, aggr="lstm"))
found["loader"] = failure(lambda: gcnrt.loader)
found["pair"] = failure(lambda: layer((inputs[0], inputs[0]), inputs[1]))
x, ids, utils = inputs[0], torch.arange(len(inputs[0])) // 3, gcnrt.utils
found["utils"] = [utils.scatter(x, ids), utils.softmax(x, ids), utils.to_dense_batch(x, ids)]
found["negatives"] = utils.negative_sampling(torch.tensor([[0], [1]])).tolist()
found["other util"] = failure(lambda: utils.degree)
torch.save(found, sys.argv[1])
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """(inputs, each layer's options, what the other process found)."""
    torch.manual_seed(0)
    file, inputs = tmp_path_factory.mktemp("without_pyg") / "exchange.pt", random_inputs(dtype=torch.float32)
    all_options = [{"in_channels": WIDTH, "out_channels": 4} | options for options in OPTIONS]
    torch.save((inputs, all_options), file)
    subprocess.run([sys.executable, "-c", SCRIPT, file], check=True, cwd=Path(__file__).parents[2])
    return inputs, all_options, torch.load(file)


@pytest.mark.parametrize("index", range(len(OPTIONS)))
def test_a_seed_gives_pygs_parameters_output_and_gradients(run, index):
    inputs, all_options, found = run
    torch.manual_seed(1)
    layer = torch_geometric.nn.GCNConv(**all_options[index])
    y = layer(*inputs)
    y.sum().backward()
    gradients = {name: each.grad for name, each in layer.named_parameters()}
    torch.testing.assert_close(found["layers"][index], [layer.state_dict(), y, gradients])


def test_our_utils_work(run):
    x, utils = run[0][0], torch_geometric.utils
    expected = [each(x, torch.arange(len(x)) // 3) for each in (utils.scatter, utils.softmax, utils.to_dense_batch)]
    torch.testing.assert_close(run[2]["utils"], expected)
    assert run[2]["negatives"] == [[1], [0]]


def test_report_names_the_kernel(run):
    assert run[2]["kernel"] in ("sag", "sag_push", "spmm")


@pytest.mark.parametrize("attempt", ["other layer", "other aggr", "loader", "other util"])
def test_what_needs_pyg_says_how_to_get_it(run, attempt):
    assert run[2][attempt].startswith("ImportError") and "pip install torch_geometric" in run[2][attempt]


def test_a_pair_of_features_is_refused(run):
    assert run[2]["pair"].startswith("ValueError") and "tuple" in run[2]["pair"]


def test_a_pyg_that_fails_to_import_is_named_and_gcn_trains(tmp_path):
    (tmp_path / "torch_geometric.py").write_text("raise AttributeError('torch has no such thing')")
    lines = "['--model', 'gcn'], ['--model', 'sage'], ['--fanout', '2']"
    script = f"from gcnrt.cli import main; print([main(['train', '--epochs', '1', *line]) for line in ({lines})])"
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    result = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, cwd=Path(__file__).parents[2]
    )
    assert result.stdout.splitlines()[-1] == "[0, 2, 2]", result.stderr
    assert result.stderr.count("which fails to import") == result.stderr.count("torch has no such thing") == 3
