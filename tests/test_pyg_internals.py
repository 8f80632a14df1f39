"""What gcnrt relies on of each of PyG's private names. After a new PyG, these say which has changed."""

import copy
import inspect
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import torch_geometric.typing
from torch_geometric import nn
from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset
from torch_geometric.loader import ClusterData, ClusterLoader, DataLoader, GraphSAINTSampler
from torch_geometric.sampler import NeighborSampler, NodeSamplerInput

from gcnrt import _pyg as pyg

X, EDGES = torch.ones(3, 2), torch.tensor([[0, 1], [1, 2]])


class Summing(nn.MessagePassing):
    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)


def batch_of(*counts):
    return Batch.from_data_list([Data(edge_index=EDGES, num_nodes=count) for count in counts])


def test_every_name_is_used_here():
    imported = {"Any", "Callable", "FunctionType", "Tensor", "attrgetter", "copy", "importlib", "sys", "torch"}
    names = {name for name in (*vars(pyg), *pyg._UNEXPORTED) if not name.startswith("_")} - imported
    assert names - set(re.findall(r"pyg\.(\w+)", Path(__file__).read_text())) == set()


def test_the_module_does_not_import_pyg():
    code = f"import runpy, sys; print(runpy.run_path({pyg.__file__!r})['is_data'](1), 'torch_geometric' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "False"]


def test_what_pyg_does_not_export():
    assert isinstance(HeteroData(), pyg.BaseData) and isinstance(HeteroData()["a"], pyg.NodeStorage)
    assert type(DataLoader([]).collate_fn) is pyg.Collater
    assert pyg.N_KEYS and all(Data(**{name: torch.zeros(5)}).num_nodes == 5 for name in pyg.N_KEYS)
    assert pyg.compute_loop_attr(EDGES, torch.tensor([4.0, 6.0]), 3, False, "mean").tolist() == [0, 4, 6]
    assert pyg.group([X, 3 * X], "mean").equal(2 * X)
    assert not hasattr(pyg, "absent")


def test_geometry_is_supplied_where_pyg_looks_for_pyg_libs():
    """Importing gcnrt.nn calls pyg.supply_operator, pyg.supply_cloud_offsets and pyg.supply_search."""
    from gcnrt.nn import knn

    assert knn.__prepare_scriptable__() is nn.knn
    for name, flag in pyg.GEOMETRY_FLAGS.items():
        assert hasattr(torch.ops.pyg, name) and flag in inspect.getsource(torch_geometric.typing)
    calls = [file for file in Path(nn.conv.__file__).parent.glob("*.py") if "ops.pyg.knn" in file.read_text()]
    assert sorted(file.stem for file in calls) == [*pyg.SEARCHING_LAYERS]


def test_a_layer_keeps_its_settings_under_these_keys():
    explained, decomposed = Summing(), Summing(decomposed_layers=2)
    explained.explain = True
    assert vars(explained)[pyg.EXPLAIN] and not vars(decomposed)[pyg.EXPLAIN]
    assert [vars(each)[pyg.DECOMPOSED_LAYERS] for each in (explained, decomposed)] == [1, 2]


def test_an_inspector_notes_its_class():
    inspector = Summing().inspector
    assert repr(pyg.inspector_for(nn.GCNConv, inspector)) == "Inspector(GCNConv)" != repr(inspector)


def test_a_layer_serves_from_what_is_put_in_its_cache():
    gcn, sg = nn.GCNConv(2, 2, cached=True, bias=False), nn.SGConv(2, 2, cached=True)
    assert vars(gcn)[pyg.CACHED_EDGE_INDEX] is vars(gcn)[pyg.CACHED_ADJ_T] is vars(sg)[pyg.CACHED_X] is None
    vars(gcn)[pyg.CACHED_EDGE_INDEX], vars(sg)[pyg.CACHED_X] = (EDGES, torch.zeros(2)), 5 * X
    assert not gcn(X, EDGES).any() and sg(X, EDGES).equal(sg.lin(5 * X))


def test_rgcn_reads_this_attribute():
    assert pyg.USES_SEGMENT_MATMUL in nn.RGCNConv.forward.__code__.co_names


@pytest.mark.parametrize("stage", ["propagate", "message", "aggregate", "message_and_aggregate", "edge_update"])
def test_a_layer_keeps_its_hooks_in_these_tables(stage):
    layer = Summing()
    getattr(layer, f"register_{stage}_forward_pre_hook")(print), getattr(layer, f"register_{stage}_forward_hook")(repr)
    tables = [([*vars(layer)[key].values()], name) for key, name in pyg.hook_tables(stage)]
    assert tables == [([print], stage), ([repr], stage)]


def test_pyg_wraps_these_functions_of_torch():
    assert torch.index_select.__module__ == torch.select.__module__ == pyg.PATCHING_MODULE


def test_generated_methods_are_known_by_their_modules():
    cls = type(layer := nn.GATConv(2, 2))
    assert pyg.is_generated(cls.propagate, "propagate") and pyg.is_generated(cls.edge_updater, "edge_updater")
    assert not pyg.is_generated(nn.MessagePassing.propagate, "propagate")
    layer.explain = True
    layer.explain = False
    assert layer.propagate.__func__ is getattr(cls, pyg.GENERATED_PROPAGATE)


def test_a_subclass_with_its_bases_name_gets_generated_methods():
    class GATConv(pyg.NamesakeOfLayer, nn.GATConv):
        propagate, edge_updater = nn.MessagePassing.propagate, nn.MessagePassing.edge_updater

    layer = nn.GATConv(2, 2)
    expected, layer.__class__ = layer(X, EDGES), GATConv
    pyg.generate_methods(layer)
    assert pyg.is_generated(GATConv.propagate, "propagate") and pyg.is_generated(GATConv.edge_updater, "edge_updater")
    assert layer(X, EDGES).equal(expected)


def test_a_subclass_can_keep_its_propagate():
    class Keeping(pyg.KeepsPropagate, Summing):
        _plain_class = Summing

    Keeping()
    assert "propagate" not in vars(Keeping) and pyg.is_generated(Summing.propagate, "propagate")


def test_sizes_are_read():
    assert [pyg.sizes_of(Summing(), EDGES, size) for size in (None, (4, 5))] == [[None, None], [4, 5]]


def test_storages_show_their_values_and_keys():
    data, typed = Data(x=X), HeteroData(paper={"x": X})
    pyg.values_of(pyg.storage_of(data))["y"] = 1
    assert data.y == 1 and [pyg.key_of(each) for each in (*data.stores, *typed.stores)] == [None, None, "paper"]
    assert pyg.is_data(data) and pyg.is_data(typed) and not pyg.is_data({})


def test_a_batch_can_be_told_how_it_was_collated():
    theirs, ours = batch_of(3, 4), batch_of(3)
    slices, increments = pyg.collation_of(theirs, "edge_index")
    assert (
        slices.tolist() == [0, 2, 4] and increments.tolist() == [0, 3] and pyg.collation_of(ours, "y") == (None, None)
    )
    ours.edge_index = theirs.edge_index
    pyg.set_collation(pyg.storage_of(ours), 2, {"edge_index": slices}, {"edge_index": increments})
    pyg.set_node_counts(pyg.storage_of(ours), [3, 4])
    assert pyg.graph_count(ours) == ours.num_graphs == 2 and ours.num_nodes == 7
    assert [(each.num_nodes, each.edge_index.equal(EDGES)) for each in ours.to_data_list()] == [(3, True), (4, True)]


def test_reading_a_batch_changes_no_note_and_needs_none_that_is_replaced():
    batch = copy.copy(batch_of(3, 4))
    pyg.replace_notes(storage := pyg.storage_of(batch), "withheld")
    before = pyg.notes_on(storage)
    assert (batch.num_graphs, batch.num_nodes) == (2, 7) and batch.is_edge_attr("edge_index")
    assert pyg.notes_on(storage).keys() == before.keys() and list(before.values()).count("withheld") == 3


def test_a_data_set_caches_the_graphs_that_were_read():
    dataset = InMemoryDataset()
    dataset.data, dataset.slices = dataset.collate([Data(x=X), Data(x=2 * X)])
    assert pyg.cached_graphs(dataset) is None
    dataset[1], pyg.with_own_cache(dataset)[0]
    unread, read = pyg.cached_graphs(dataset)
    assert unread is None and read.x.equal(2 * X)


def test_cluster_data_asks_these_for_its_parts_and_shows_them_the_partition():
    class Halves(pyg.PartitionsWith, ClusterData):
        def parts_of(self, edge_index, nodes):
            return torch.tensor([1, 0, 1])

        def permuted(self, data, partition):
            return partition.node_perm.tolist()

    parts = Halves(Data(X, EDGES), 2, log=False)
    assert parts.data == [1, 0, 2]
    assert ClusterLoader(parts).collate_fn.__name__ == pyg.COLLATE_CLUSTERS


def test_graph_saint_asks_this_for_its_nodes():
    class First(pyg.DrawsNodesWith, GraphSAINTSampler):
        def __init__(self):
            self._batch_size, self.adj = 2, SimpleNamespace(saint_subgraph=lambda nodes: (None, None))

        def draw_nodes(self, size):
            return torch.arange(size)

    assert First()[0][0].tolist() == pyg.saint_nodes(First(), 2).tolist() == [0, 1]
    assert set(pyg.SAMPLING_METHODS) <= set(vars(NeighborSampler))


def test_pygs_sampler_hands_its_seeds_to_this():
    class Echo(pyg.SamplesWith, NeighborSampler):
        def __init__(self):
            self.subgraph_type = None

        def around(self, seeds, times):
            return SimpleNamespace(seeds=seeds, times=times)

    for node_type in (None, "user"):
        output = Echo().sample_from_nodes(NodeSamplerInput(None, EDGES[0], EDGES[1], node_type))
        assert output.seeds[node_type].tolist() == [0, 1] and output.times[node_type].tolist() == [1, 2]
