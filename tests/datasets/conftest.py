import socket

import pytest

from gcnrt.datasets import load


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    """No test sees the user's cache, and a download reaches only a port of ours on which nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("GCNRT_DATA_MIRROR", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("GCNRT_DATA_DIR", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "*")
        yield


@pytest.fixture
def write(tmp_path):
    def write(content, name="graph.txt"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(write):
    return lambda content, **options: load(write(content), **options)


@pytest.fixture
def edges_of():
    """A data set's edges as (source, target[, weight][, relation]) in the file's own ids."""

    def edges_of(data):
        ends = data.edge_index.numpy() if data.node_ids is None else data.node_ids[data.edge_index.numpy()]
        columns = ends.tolist()
        if data.edge_weight is not None:
            columns.append(data.edge_weight.tolist())
        if data.edge_type is not None:
            columns.append([data.edge_type_names[kind] for kind in data.edge_type])
        return list(zip(*columns, strict=True))

    return edges_of
