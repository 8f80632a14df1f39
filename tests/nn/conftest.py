import warnings

import pytest


@pytest.fixture(autouse=True)
def quiet_about_sparse_tensors():
    """torch and PyG remark on every sparse tensor that they make or convert."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*[Ss]parse.*", category=UserWarning)
        yield
