"""A child that is forked while another thread is inside gcnrt gets its results, and does not hang."""

import multiprocessing
import threading
from contextlib import contextmanager

import pytest
import torch
import torch_geometric.nn as pyg

import gcnrt
from gcnrt import forks

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")

NODES, EDGES, WIDTH = 5000, 200_000, 8  # Enough that the other thread spends most of its time on plans.
PATIENCE = 60  # Seconds. Only a test that has already failed waits for it.


def assert_passes_in_a_child(check):
    child = multiprocessing.get_context("fork").Process(target=check)
    child.start()
    child.join(PATIENCE)
    status = child.exitcode
    child.kill()
    child.join()
    assert status == 0


@contextmanager
def meanwhile(work):
    """Calls work(stop) again and again in another thread, until the block ends and sets that event."""
    stop = threading.Event()

    def repeat():
        with torch.no_grad():
            while not stop.is_set():
                work(stop)

    (thread := threading.Thread(target=repeat)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


CALLS = {
    "a Graph's plans": lambda graph, index, x: gcnrt.aggregate(graph.gcn_norm().optimize(WIDTH), x),
    "a layer's": lambda graph, index, x: gcnrt.nn.LGConv()(x, index),
    "attention": lambda graph, index, x: gcnrt.attention(graph, *[x.view(NODES, 2, -1)] * 3),
    "MaxK": lambda graph, index, x: gcnrt.aggregate(graph, gcnrt.maxk(x, 4)),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@torch.no_grad()
def test_a_child_uses_the_graph_that_another_thread_was_preparing(call):
    index, x = torch.randint(NODES, (2, EDGES)), torch.randn(NODES, WIDTH)
    latest = [gcnrt.Graph(index, NODES), index]
    expected = call(*latest, x)

    def prepare_another(stop):
        latest[:] = gcnrt.Graph(index, NODES), index.clone()
        call(*latest, x)

    with meanwhile(prepare_another):
        for _ in range(5):
            assert_passes_in_a_child(lambda: torch.testing.assert_close(call(*latest, x), expected))


@torch.no_grad()
def test_a_child_compiles_a_message_although_another_thread_never_finishes_one(monkeypatch):
    monkeypatch.setattr(forks, "PATIENCE_SECONDS", 0.01)
    index, x, is_inside = torch.randint(9, (2, 40)), torch.randn(9, WIDTH), threading.Event()
    theirs = pyg.EdgeConv(torch.nn.Linear(2 * WIDTH, 4))
    expected = theirs(x, index)

    def check():
        torch.testing.assert_close(gcnrt.accelerate(theirs)(x, index), expected)

    def get_stuck(stop):
        def message(edges):
            is_inside.set()
            stop.wait()
            return {"m": edges.src["h"]}

        gcnrt.fuse(message, lambda nodes: {"h": nodes.mailbox["m"].sum(1)})(gcnrt.Graph(index, 9), {"h": x})

    gcnrt.accelerate(pyg.EdgeConv(torch.nn.Linear(2 * WIDTH, 2)))(x, index)  # Torch imports parts at first use.
    with meanwhile(get_stuck):
        assert is_inside.wait(PATIENCE)
        assert_passes_in_a_child(check)


@torch.no_grad()
def test_a_child_starts_its_own_kernel_threads():
    graph, x = gcnrt.Graph(torch.randint(NODES, (2, EDGES)), NODES), torch.randn(NODES, WIDTH)
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        expected = gcnrt.aggregate(graph, x)
        assert_passes_in_a_child(lambda: torch.testing.assert_close(gcnrt.aggregate(graph, x), expected))
        torch.testing.assert_close(gcnrt.aggregate(graph, x), expected)
    finally:
        torch.set_num_threads(before)
