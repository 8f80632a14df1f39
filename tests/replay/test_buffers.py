"""What fills the buffers of a replay."""

import pytest
import torch

from gcnrt._native import C

CORNERS = [((5, 3), (8, 3)), ((2, 7), (2, 9)), ((3, 4, 2), (5, 6, 2)), ((), ()), ((0, 3), (4, 3)), ((6,), (6,))]


@pytest.mark.sanitized
def test_each_tensor_fills_its_corner_and_nothing_else(device):
    types = torch.float64, torch.int32, torch.float16, torch.uint8, torch.complex128, torch.int64
    cases = [(dtype, *shapes) for dtype in types for shapes in CORNERS]
    tensors = [torch.randint(1, 99, shape, device=device).to(dtype) for dtype, shape, _ in cases]
    tensors[0], tensors[-1] = tensors[0].t().contiguous().t(), torch.arange(1, 8, device=device)[1:]
    buffers = [torch.zeros(shape, dtype=dtype, device=device) for dtype, _, shape in cases]
    C.load_buffers(tensors, buffers, range(70), numbers := torch.full((71,), -1, device=device))
    assert numbers.tolist() == [*range(70), -1]
    for tensor, buffer in zip(tensors, buffers, strict=True):
        assert torch.equal(buffer[(*map(slice, tensor.shape),)], tensor) and (buffer != 0).sum() == tensor.numel()


def test_a_tensor_that_does_not_fit_is_refused():
    with pytest.raises(ValueError, match=r"has shape \[3\], but its buffer has \[2\]"):
        C.load_buffers([torch.ones(3)], [torch.ones(2)], [], torch.zeros(0, dtype=torch.int64))
