import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.distributed as dist

from gcnrt.distributed import CheckpointError, load_checkpoint, save_checkpoint


def draws():
    """The odd counts of normal draws leave one cached in each generator."""
    return torch.rand(3).tolist(), random.random(), random.gauss(), np.random.rand(), np.random.randn(3).tolist()


def save_and_load(folder):
    rank = dist.get_rank()
    path = folder / f"seen by {rank}" / "run.pt"  # As on machines that share no disk.
    assert load_checkpoint(path) is None
    for seed in (torch.manual_seed, random.seed, np.random.seed):
        seed(rank)
    draws()
    save_checkpoint(path, {"rank": torch.tensor(rank)})
    drawn = draws()
    with pytest.raises(CheckpointError, match="Linear.*state_dict"):
        save_checkpoint(path, {"model": torch.nn.Linear(1, 1)})
    assert load_checkpoint(path) == {"rank": 0} and draws() == drawn


def test_all_ranks_get_the_first_ones_state_and_their_own_generators(world, tmp_path):
    world(3).run(save_and_load, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["seen by 0"]


def test_a_later_format_is_refused(tmp_path):
    save_checkpoint(path := tmp_path / "run.pt", {})
    torch.save(torch.load(path) | {"version": 3}, path)
    with pytest.raises(CheckpointError, match="format 3"):
        load_checkpoint(path)


def test_the_devices_generator_comes_back(tmp_path, device):
    torch.rand(3, device=device)
    save_checkpoint(path := tmp_path / "run.pt", {})
    drawn = torch.rand(3, device=device)
    load_checkpoint(path)
    assert torch.equal(torch.rand(3, device=device), drawn)


def test_format_1_restores_the_generator_that_it_holds(tmp_path):
    generators = [{"cpu": torch.get_rng_state(), "cuda": None}]
    saved = {"format": "gcnrt checkpoint", "version": 1, "state": {"epoch": 4}, "generators": generators}
    torch.save(saved, path := tmp_path / "run.pt")
    drawn, pythons = torch.rand(3), random.getstate()
    assert load_checkpoint(path) == {"epoch": 4}
    assert torch.equal(torch.rand(3), drawn) and random.getstate() == pythons


def test_writers_of_one_file_leave_it_whole_at_every_moment(tmp_path):
    def write_and_read(number):
        for _ in range(10):
            save_checkpoint(tmp_path / "run.pt", {"x": torch.full((20_000 * number,), number)})
            x = load_checkpoint(tmp_path / "run.pt")["x"]
            assert (x == len(x) // 20_000).all()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write_and_read, (1, 2, 3)))
    assert [path.name for path in tmp_path.iterdir()] == ["run.pt"]
