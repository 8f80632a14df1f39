"""A hand-written trace of a GPU step, in the form that torch.profiler exports, and small real models."""

import pytest
import torch

import gcnrt

MAIN, AUTOGRAD = 100, 101
AGGREGATE = "gcnrt::aggregate kernel=sag transposed={} rows=1000 columns=1000 edges=9000 width=20 element_bytes=4"


class Writer:
    """Times are microseconds from the start of the window."""

    def __init__(self, length):
        self.events = []
        self.setting = {
            "format": 1,
            "steps": 1,
            "unprofiled_us": 0.8 * length,
            "calibration_us": {"cpu": 0},
            "allocated_bytes": 1000,
            "reserved_bytes": 1 << 21,
            "cache": {"hits": 2, "misses": 0},
            "device": {"type": "cuda", "name": "A GPU", "gb_per_s": 100.0, "bandwidth_basis": "rated"},
            "modules": [
                {"name": "Net", "type": "Net", "is_graph_layer": False},
                {"name": "Net.conv", "type": "GCNConv", "is_graph_layer": True, "kernel": "sag", "reason": "Fastest."}
                | {"falls_back": False},
            ],
        }
        self.op("gcnrt::profile", 0, length)

    def add(self, category, name, start, end, thread, args):
        event = {"ph": "X", "cat": category, "name": name, "pid": 1, "tid": thread, "args": args}
        self.events.append(event | {"ts": 7e12 + start, "dur": end - start})

    def op(self, name, start, end, sequence=None, thread=MAIN, category="cpu_op"):
        external_id = len(self.events) + 1
        args = {"External id": external_id} | ({} if sequence is None else {"Sequence number": sequence})
        self.add(category, name, start, end, thread, args)
        return external_id

    def call(self, name, start, end, external_id=None, category="cuda_runtime"):
        correlation = 5000 + len(self.events)
        args = {"correlation": correlation} | ({"External id": external_id} if external_id else {})
        self.add(category, name, start, end, MAIN, args)
        return correlation

    def kernel(self, name, start, end, correlation=4999, external_id=None, category="kernel", device=0):
        args = {"device": device, "stream": 7, "correlation": correlation}
        self.add(category, name, start, end, 7, args | ({"External id": external_id} if external_id else {}))

    def memory(self, time, change, total):
        args = {"Device Type": 1, "Device Id": 0, "Bytes": change, "Total Allocated": total}
        self.events.append({"ph": "i", "cat": "cpu_instant_event", "name": "[memory]", "ts": 7e12 + time, "args": args})

    @property
    def trace(self):
        return {"traceEvents": self.events[::-1], "gcnrt": self.setting}


@pytest.fixture
def writer():
    return Writer(1000)


@pytest.fixture
def gpu_step(writer):
    w = writer
    copy = w.op("aten::copy_", 10, 40)
    w.kernel("Memcpy HtoD (Pageable -> Device)", 30, 35, w.call("cudaMemcpyAsync", 15, 35, copy), category="gpu_memcpy")
    w.op("gcnrt::module 0 Net", 50, 400)
    w.op("aten::to", 52, 54, sequence=7)  # It makes no node, and so shares the next one's number.
    w.op("gcnrt::module 1 Net.conv", 60, 300)
    w.op("AggregateLinear", 70, 290, sequence=7)
    product = w.op("aten::mm", 80, 130)
    w.kernel("nvjet_tst", 125, 145, w.call("cuLaunchKernelEx", 100, 120, product, "cuda_driver"))
    w.op("gcnrt::allocate", 135, 140)
    w.memory(137, 4000, 5000)
    w.op("gcnrt::choose", 150, 200)
    w.op("gcnrt::prepare", 160, 190)
    w.kernel("gcnrt::plan", 180, 184, w.call("cudaLaunchKernelExC", 165, 175))
    w.op(AGGREGATE.format(0), 210, 250)
    w.kernel("gcnrt::pull", 240, 248, w.call("cudaLaunchKernelExC", 220, 235))
    w.kernel("gcnrt::combine", 244, 250, w.call("cudaLaunchKernelExC", 236, 240))  # It begins early, and waits.
    relu = w.op("aten::relu", 320, 360, sequence=8)
    w.kernel("elementwise", 350, 353, w.call("cudaLaunchKernel", 330, 345, relu))
    w.op("gcnrt::backward", 420, 800)
    w.op("autograd::engine::evaluate_function: ReluBackward0", 450, 500, 8, AUTOGRAD)
    w.kernel("elementwise", 490, 492, external_id=w.op("aten::threshold_backward", 460, 490, thread=AUTOGRAD))
    w.op("autograd::engine::evaluate_function: AggregateLinearBackward", 510, 700, 7, AUTOGRAD)
    w.kernel("gcnrt::pull", 600, 620, external_id=w.op(AGGREGATE.format(1), 550, 600, thread=AUTOGRAD))  # No launch.
    w.op("autograd::engine::evaluate_function: torch::autograd::AccumulateGrad", 710, 730, thread=AUTOGRAD)
    w.memory(720, -4000, 1000)
    w.op("Optimizer.step#Adam.step", 810, 950, category="user_annotation")
    adam = w.op("aten::_fused_adam_", 850, 900)
    w.kernel("multi_tensor_apply_kernel", 890, 896, w.call("cudaLaunchKernel", 870, 885, adam))
    w.add("gpu_user_annotation", "Optimizer.step#Adam.step", 890, 896, 7, {})
    w.call("cudaDeviceSynchronize", 960, 995)
    return w


class Net(torch.nn.Module):
    def __init__(self, second):
        super().__init__()
        self.first, self.second = gcnrt.nn.GCNConv(12, 8), second

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)


@pytest.fixture
def make_step():
    """A training step as people write it."""

    def make(device, second=None):
        model = Net(second or gcnrt.nn.GCNConv(8, 3)).to(device)
        optimizer = torch.optim.Adam(model.parameters())
        x, y = torch.randn(300, 12, device=device), torch.randint(3, (300,), device=device)
        edge_index = torch.randint(300, (2, 2000), device=device)

        def step():
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(x, edge_index), y)
            loss.backward()
            optimizer.step()
            return loss.detach()

        return step

    return make
