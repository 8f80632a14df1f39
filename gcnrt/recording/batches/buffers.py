"""The padded copy of a batch argument, from which a recording reads."""

import torch
from torch import Tensor

from gcnrt._native import C
from gcnrt.recording.batches.offers import Offer


class PaddedBuffers:
    """For the batches of one form. They are filled from a batch's own tensors, so no write to those is missed."""

    def __init__(self, offer: Offer) -> None:
        shapes, device = offer.shapes_at(offer.capacity), offer.tensors["edge_index"].device
        with torch.inference_mode(False):
            self.tensors: list[Tensor] = [*map(Tensor.new_zeros, offer.tensors.values(), shapes)]
            self.slack = torch.zeros(len(offer.sizes), dtype=torch.int64, device=device)

    def load(self, offer: Offer) -> None:
        slack = [*map(int.__sub__, offer.capacity, offer.sizes)]
        C.load_buffers([*offer.tensors.values()], self.tensors, slack, self.slack)
