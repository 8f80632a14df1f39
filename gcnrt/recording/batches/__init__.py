"""Lets one recording serve a loader's batches of many sizes.

The batches are never padded, and nor are the warm-up calls. A recording runs the step's traced operators, which the
compiler's pass has made exact under padding, on buffers of a fixed size.
"""

from gcnrt.recording.batches.capacity import Capacities
from gcnrt.recording.batches.offers import Offer, offer, offer_among

__all__ = ["Capacities", "Offer", "offer", "offer_among"]
