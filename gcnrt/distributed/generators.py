"""The process's random generators, as values that `torch.load` takes with `weights_only`."""

import random
from typing import Any

import numpy as np
import torch


def states() -> dict[str, Any]:
    """Of torch's, Python's and NumPy's. "cuda" is the current GPU's, and "gpus" has each one's."""
    found: dict[str, Any] = {"cpu": torch.get_rng_state(), "cuda": None, "gpus": []}
    if torch.cuda.is_initialized():
        found |= {"cuda": torch.cuda.get_rng_state(), "gpus": torch.cuda.get_rng_state_all()}
    return found | {"python": random.getstate(), "numpy": _without_arrays(np.random.get_state(legacy=False))}


def restore(saved: dict[str, Any]) -> None:
    """A generator whose state is None stays as it is."""
    torch.set_rng_state(saved["cpu"])
    if saved["cuda"] is not None and torch.cuda.is_available():
        torch.cuda.init()  # Until then torch queues these calls, and runs an earlier manual_seed after them.
        torch.cuda.set_rng_state_all(saved["gpus"][: torch.cuda.device_count()])
        torch.cuda.set_rng_state(saved["cuda"])  # The run may go on on another GPU.
    if saved["python"] is not None:
        random.setstate(saved["python"])
    if saved["numpy"] is not None:
        np.random.set_state(saved["numpy"])


def _without_arrays(state: Any) -> Any:
    if isinstance(state, dict):
        return {name: _without_arrays(value) for name, value in state.items()}
    return state.tolist() if isinstance(state, np.ndarray | np.generic) else state
