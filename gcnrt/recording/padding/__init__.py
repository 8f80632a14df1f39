"""Lets one recording serve batches of many sizes.

A loader's batches are never padded, and nor are the warm-up calls. Only the recording sees padding, and it does no
work while it is made. So an operation that padding would alter is either corrected or refused before any harm is done.
"""

from gcnrt.recording.padding.capacity import Capacities
from gcnrt.recording.padding.offers import Offer, offer, offer_among

__all__ = ["Capacities", "Offer", "offer", "offer_among"]
