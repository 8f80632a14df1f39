"""Downloads, against a server that the tests start on loopback."""

import gzip
import hashlib
import io
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from gcnrt.datasets import DatasetError, checksums, is_local, load

SNAP_FILE = gzip.compress(b"# FromNodeId\tToNodeId\n0\t1\n1\t2\n")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if (body := self.server.files.get(self.path[1:])) is None:
            return self.send_error(404)
        self.send_response(200)
        for name, value in ({"Content-Length": len(body)} | self.server.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(offline, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.headers, server.asked = {"amazon0601.txt.gz": SNAP_FILE}, {}, []
        monkeypatch.setenv("GCNRT_DATA_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_nothing_is_fetched_unless_asked_for(server):
    with pytest.raises(DatasetError, match="download=True.*'amazon0601~'"):
        load("amazon0601")
    assert server.asked == []


def test_a_graph_is_fetched_once(server):
    assert not is_local("amazon0601")
    first, again = load("amazon0601", download=True), load("Amazon0601")
    assert first.edge_index.tolist() == again.edge_index.tolist() == [[0, 1], [1, 2]]
    assert is_local("amazon0601") and server.asked == ["/amazon0601.txt.gz"]
    assert (again.name, again.stand_in, again.published_widths) == ("amazon0601", False, (96, 22))


def test_two_downloads_at_once_leave_one_whole_copy(server, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: load("amazon0601", download=True).num_edges, range(4))) == {2}
    assert [path.name for path in (tmp_path / "cache").iterdir()] == ["amazon0601"]


def test_one_graph_is_taken_from_an_archive_of_many(server, write):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, rows in ("artist", "0,1\n"), ("company", "5,6\n"):
            archive.add(write("node_1,node_2\n" + rows), f"facebook_clean_data/{name}_edges.csv")
    server.files["gemsec_facebook_dataset.tar.gz"] = buffer.getvalue()
    assert load("artist", download=True).edge_index.tolist() == load("artist").edge_index.tolist() == [[0, 1], [1, 0]]


def test_a_zipped_folder_is_unpacked(server):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("DD/DD_A.txt", "1, 2\n")
        archive.writestr("DD/DD_graph_indicator.txt", "1\n1\n2\n")
    server.files["DD.zip"] = buffer.getvalue()
    assert load("DD", download=True).graph_ptr.tolist() == [0, 2, 3]


def test_the_published_cora_passes_its_checksums(server, test_data):
    server.files = {path.name: path.read_bytes() for path in (test_data / "files/cora").iterdir()}
    assert load("cora", download=True).num_edges == 10_556


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda server, _: server.files.clear(), "404"),
        (lambda server, _: server.headers.update({"Content-Length": 999}), "stopped after"),
        (lambda server, _: server.headers.update({"Content-Type": "text/html"}), "web page"),
        (lambda _, patch: patch.setitem(checksums.SHA256, "amazon0601.txt.gz", "0" * 64), "SHA-256 is {}, but"),
    ],
)
def test_a_failed_download_leaves_nothing(server, monkeypatch, tmp_path, fault, message):
    fault(server, monkeypatch)
    with pytest.raises(DatasetError, match=message.format(hashlib.sha256(SNAP_FILE).hexdigest())):
        load("amazon0601", download=True)
    assert list((tmp_path / "cache").iterdir()) == []


def test_offline_the_message_gives_the_ways_out():
    with pytest.raises(DatasetError, match="could not be downloaded.*refused.*stand-in 'Pubmed~'"):
        load("pubmed", download=True)


def test_a_cache_from_a_later_version_is_not_guessed_at(server, write):
    load("amazon0601", download=True)
    write('{"version": 2}', "cache/amazon0601/.source.json")
    with pytest.raises(DatasetError, match="cache format 2"):
        load("amazon0601")


def test_a_file_of_the_graphs_name_in_data_dir_is_used(tmp_path):
    np.savez(tmp_path / "TWITTER-Real-Graph-Partial.npz", src_li=[0], dst_li=[1], num_nodes=2)
    assert load("twitter-partial", data_dir=tmp_path).num_edges == 1
