"""The choice of a backend. The ranks are real, the GPUs are pretended, and Gloo carries whatever was chosen."""

import os
from types import SimpleNamespace

import pytest
import torch
import torch.distributed as dist
from ranks import launch

import gcnrt

NCCL = "cpu:gloo,cuda:nccl"


def join(devices, visible):
    rank, join_group, chosen = int(os.environ["RANK"]), dist.init_process_group, []

    def join_by_gloo(backend, **options):
        chosen.append(backend)
        join_group("gloo", **options)

    dist.init_process_group = join_by_gloo
    torch.cuda.set_device = lambda device: None
    torch.cuda.device_count = lambda: len(visible[rank])
    torch.cuda.get_device_properties = lambda device: SimpleNamespace(uuid=visible[rank][device.index])
    device = gcnrt.distributed.init(devices[rank], timeout=30)
    print(device, chosen[-1], float(gcnrt.distributed.global_mean(torch.tensor([rank]))))


@pytest.mark.skipif(torch.cuda.is_available(), reason="torch itself asks a real GPU's driver")
@pytest.mark.parametrize(
    ("devices", "visible", "taken", "backend"),
    [
        (("cuda:0", "cuda:1"), ("ab", "ab"), ("cuda:0", "cuda:1"), NCCL),
        (("cuda:3", "cuda:1"), ("abcd", "abcd"), ("cuda:3", "cuda:1"), NCCL),
        (("cuda", "cuda"), ("ab", "ab"), ("cuda:0", "cuda:1"), NCCL),
        (("cuda", "cuda"), ("a", "b"), ("cuda:0", "cuda:0"), NCCL),
        (("cuda", "cuda"), ("a", "a"), ("cuda:0", "cuda:0"), "gloo"),
        (("cuda:1", "cuda:1"), ("ab", "ab"), ("cuda:1", "cuda:1"), "gloo"),
        (("cpu", "cuda:1"), ("ab", "ab"), ("cpu", "cuda:1"), "gloo"),
    ],
)
def test_ranks_use_nccl_if_each_has_a_gpu_of_its_own(devices, visible, taken, backend):
    outcomes = launch(2, join, devices, visible)
    assert outcomes == [(0, f"{device} {backend} 0.5\n", "") for device in taken]
