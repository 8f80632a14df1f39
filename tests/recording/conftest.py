import warnings

import cuda_stand_in
import pytest

from gcnrt.recording import CaptureWarning


@pytest.fixture
def device(device, monkeypatch):
    """The real backend on a GPU, and the stand-in on the CPU. A warning that a test does not expect fails it."""
    cuda_stand_in.poison_batches(monkeypatch)
    if device == "cpu":
        cuda_stand_in.install(monkeypatch)
    with warnings.catch_warnings():
        warnings.simplefilter("error", CaptureWarning)
        yield device
