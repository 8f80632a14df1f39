"""The exchange of halo rows. It is two autograd nodes, so that in both directions work can go on between them."""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.autograd.function import once_differentiable

from gcnrt.distributed import wire
from gcnrt.distributed.group import Group, watching_ranks
from gcnrt.ops.sparse_features.cbsr import CBSR, unchecked

Arrival = Callable[[], tuple[Tensor, Tensor | None]]  # Waits for the rows, and for a CBSR's columns.


class Halo:
    """Which of this rank's rows go to each rank, and how many come from each."""

    def __init__(self, sent: Tensor, sent_counts: list[int], counts: list[int], group: Group) -> None:
        self.sent, self._sent_counts, self._counts, self._group = sent, sent_counts, counts, group
        self.bytes_sent = 0

    def send(self, x: Any, exactly: bool = False) -> tuple[Any, Callable[[], Any]]:
        """Starts to send the rows of a matrix or CBSR that others need, in the chosen precision unless `exactly`.

        Returns:
            x again, whose gradient is added to in place; and a function that waits for the halo's rows.
        """
        values, columns = (x.values, x.indices) if isinstance(x, CBSR) else (x, None)
        trip = _Trip(self, None if exactly else wire.precision_for(values))
        own, ticket = _Depart.apply(values, columns, trip)

        def wait() -> Any:
            rows, their_columns = _Arrive.apply(ticket, trip)
            return rows if columns is None else unchecked(rows, their_columns, x.width)

        return own if columns is None else x.with_values(own), wait

    def start(self, rows: Tensor, columns: Tensor | None, precision: str | None, backwards: bool) -> Arrival:
        """One all-to-all, which runs on the backend's own stream or thread."""
        outgoing, incoming = (self._counts, self._sent_counts) if backwards else (self._sent_counts, self._counts)
        dtype, has_columns = rows.dtype, columns is not None
        packed, layout = wire.pack([*wire.encode(rows, precision), *([] if columns is None else [columns])])
        received = packed.new_empty(sum(incoming), packed.shape[1])
        with watching_ranks():
            work = dist.all_to_all_single(received, packed, incoming, outgoing, self._group, async_op=True)
        self.bytes_sent += packed.numel()

        def arrival() -> tuple[Tensor, Tensor | None]:
            with watching_ranks():
                work.wait()
            matrices = wire.unpack(received, layout)
            their_columns = matrices.pop() if has_columns else None
            return wire.decode(matrices, dtype), their_columns

        return arrival


class _Trip:
    """What the two nodes share: the exchange that one of them has started and the other will wait for."""

    def __init__(self, halo: Halo, precision: str | None) -> None:
        self.halo, self._precision = halo, precision
        self._arrival: Arrival | None = None

    def start(self, rows: Tensor, columns: Tensor | None, backwards: bool) -> None:
        self._arrival = self.halo.start(rows, columns, self._precision, backwards)

    def finish(self) -> tuple[Tensor, Tensor | None]:
        assert self._arrival is not None
        arrival, self._arrival = self._arrival, None
        return arrival()


class _Depart(torch.autograd.Function):
    """Autograd runs later nodes first, so what ran between the two also runs between their backward passes."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, columns: Tensor | None, trip: _Trip) -> tuple[Tensor, Tensor]:
        ctx.trip, sent = trip, trip.halo.sent
        columns = None if columns is None else wire.select_rows(columns, sent)
        trip.start(x.index_select(0, sent), columns, backwards=False)
        return x.view_as(x), x.new_empty(0)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        return gradient.contiguous().index_add_(0, ctx.trip.halo.sent, ctx.trip.finish()[0]), None, None


class _Arrive(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, ticket: Tensor, trip: _Trip) -> tuple[Tensor, Tensor | None]:
        ctx.trip = trip
        return trip.finish()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor, _: Any) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        ctx.trip.start(gradient, None, backwards=True)
        return gradient.new_empty(0), None
