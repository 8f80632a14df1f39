"""The Python in the README and docs/ runs on the CPU: a page's blocks in order, on the names that it takes as given."""

import contextlib
import re
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from ranks import launch
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import MessagePassing, SAGEConv, to_hetero

import gcnrt
from gcnrt.nn.layer import Layer

ROOT = Path(__file__).parents[2]
NODES, EDGES, WIDTH, CLASSES = 60, 400, 64, 4
FOR_THE_CPU = {'"cuda"': '"cpu"', ".cuda()": ".cpu()", ".pin_memory()": ""}
SMALL_AND_OFFLINE = {'"Cora", download': '"generated", download', '"Reddit~"': '"Cora~"', "range(200)": "range(6)"}


def blocks_of(page):
    """Each is padded to its line, so that a traceback points into the page."""
    text = page.read_text()
    found = re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in found]


PAGES = {page.stem: page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if blocks_of(page)}


def run(page, names):
    """Each block's new tensors must be finite."""
    for block in blocks_of(PAGES[page]):
        for old, new in (FOR_THE_CPU | SMALL_AND_OFFLINE).items():
            block = block.replace(old, new)
        before = dict(names)
        exec(compile(block, PAGES[page], "exec"), names)
        results = [value for name, value in names.items() if value is not before.get(name) and torch.is_tensor(value)]
        assert all(result.isfinite().all() for result in results)
    return names


class Sage(torch.nn.Module):
    def __init__(self, conv=SAGEConv):
        super().__init__()
        self.conv = conv(WIDTH, CLASSES)

    def forward(self, x, edge_index):
        return self.conv(x, edge_index)


class Pooled(Sage):
    def forward(self, x, edge_index, batch):
        return gcnrt.nn.global_add_pool(super().forward(x, edge_index), batch)


def small_graph(**attributes):
    return Data(torch.randn(NODES, WIDTH), torch.randint(NODES, (2, EDGES)), **attributes)


def typed(data):
    result = HeteroData({"user": {"x": data.x}})
    result["user", "follows", "user"].edge_index = data.edge_index
    return result


def given(page):
    """What a page's reader is taken to have."""
    y = torch.randint(CLASSES, (NODES,))
    data, model = small_graph(y=y, train_mask=y > 0), Sage(gcnrt.nn.SAGEConv)
    x, edge_index = data.x, data.edge_index
    names = {"torch": torch, "F": F, "gcnrt": gcnrt, "MessagePassing": MessagePassing, "to_hetero": to_hetero}
    names |= {"data": data, "x": x, "h": x, "z": x, "y": y, "edge_index": edge_index, "pairs": edge_index}
    names |= {"num_nodes": NODES, "graph": gcnrt.Graph(edge_index, NODES), "scale": torch.rand(NODES)}
    names |= {"model": model, "optimizer": torch.optim.Adam(model.parameters()), "criterion": F.cross_entropy}
    names |= dict.fromkeys(["step", "train_step"], lambda: model(x, edge_index).sum().backward())
    names |= {"weight": torch.randn(32, WIDTH), "bias": torch.randn(32), "hetero_data": typed(data)}
    if page == "primitives":
        names |= {"heads": 2, "projection": torch.nn.Linear(WIDTH, 3 * 2 * 16)}
        names |= {"edge_type": torch.randint(5, (EDGES,)), "matrices": torch.randn(5, WIDTH, 64)}
    if page == "models":
        names["network"] = Sage(gcnrt.nn.SAGEConv)
    if page == "batches":
        names["dataset"] = [small_graph(y=label.view(1)) for label in y[:8]]
        names["convs"] = [gcnrt.nn.SAGEConv(WIDTH, WIDTH) for _ in range(3)]
        names["classifier"] = Pooled(gcnrt.nn.SAGEConv)
        names["optimizer"] = torch.optim.Adam(names["classifier"].parameters())
    return names


@pytest.mark.parametrize("page", sorted(PAGES.keys() - {"distributed", "adding-a-kernel"}))
def test_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("edges.csv").write_text("source,target\n0,1\n1,2\n")
    Path("nodes.csv").write_text("id,size\n0,0.5\n1,1.5\n2,2.5\n")
    run(page, given(page))


def test_the_new_layer_is_swapped_in_and_gives_pygs_numbers(monkeypatch):
    monkeypatch.setattr(Layer, "replacements", dict(Layer.replacements))
    names, data = run("adding-a-kernel", {}), small_graph()
    layer = names["pyg"].SSGConv(WIDTH, CLASSES, alpha=0.1, K=3)
    expected = layer(data.x, data.edge_index)
    assert type(gcnrt.accelerate(layer)) is names["SSGConv"]
    for edges in data.edge_index, gcnrt.Graph(data.edge_index, NODES):
        torch.testing.assert_close(layer(data.x, edges), expected)
    assert gcnrt.report(layer)[0].kernel in gcnrt.choice.KERNELS


def run_on_a_rank(folder):
    names = {"gcnrt": gcnrt, "Model": lambda: Sage(gcnrt.nn.SAGEConv), "cross_entropy": F.cross_entropy}
    names["DistributedDataParallel"] = torch.nn.parallel.DistributedDataParallel
    with contextlib.chdir(folder):
        print(float(run("distributed", names)["loss"].detach()))


def test_the_page_on_ranks_gives_each_the_same_loss(tmp_path):
    data = given("distributed")["data"]
    node_data = {name: data[name] for name in ("x", "y", "train_mask")}
    gcnrt.distributed.Partition(data.edge_index, NODES, 2, node_data=node_data).save(tmp_path / "parts")
    first, second = launch(2, run_on_a_rank, str(tmp_path))
    assert (first.status, second.status) == (0, 0), first.err + second.err
    assert float(first.out) == float(second.out) > 0
