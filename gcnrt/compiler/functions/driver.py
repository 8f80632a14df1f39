"""What Dynamo traces: the three functions, on batches whose counts are unknown.

It is given no data, only each entry's form, so one trace serves every graph and the program runs outside it.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gcnrt._compat import assume
from gcnrt.compiler import arguments
from gcnrt.compiler.batches import Data, EdgeBatch, Fields, NodeBatch
from gcnrt.compiler.errors import Untraceable
from gcnrt.compiler.functions.markers import BEGIN, COUNT, ENTER

Forms = Mapping[str, Any]  # For each entry (its position, the shape of a row, its type, `requires_grad`), or None.


class Functions(NamedTuple):
    message: Callable[[Any], Data]
    reduce: Callable[[Any], Data]
    update: Callable[[Any], Data] | None = None


def forms_of(data: Data) -> Forms:
    return dict.fromkeys(data) | {
        key: (at, tuple(x.shape[1:]), x.dtype, x.requires_grad)
        for at, (key, x) in enumerate(data.items())
        if isinstance(x, Tensor) and x.layout == torch.strided and x.dim()
    }


def layer(functions: Functions, forms: Mapping[str, Forms], context: Any, is_square: bool, anchor: Tensor) -> Data:
    """`forms` are those of the "sources", the "targets" and the "edges". `anchor` is a leaf on the graph's device."""
    if not torch.compiler.is_dynamo_compiling():
        raise Untraceable("Dynamo is switched off")
    edges, nodes, degree = COUNT(anchor, "edges"), COUNT(anchor, "nodes"), COUNT(anchor, "degree")
    targets = _Rows(forms, context, anchor, nodes)
    BEGIN(anchor, "message", is_square)
    messages = functions.message(_Rows(forms, context, anchor, edges).edges())
    messages = arguments.returned("message", messages, edges, "edges")

    BEGIN(anchor, "reduce", is_square)
    mailbox = Fields(
        "nodes.mailbox", "message's result", messages, lambda k: _pass("message", messages[k], nodes, degree)
    )
    results = arguments.returned("reduce", functions.reduce(targets.nodes(mailbox, {})), nodes, "nodes")
    results = {key: _pass("reduced", value, nodes) for key, value in results.items()}
    if functions.update is not None:
        BEGIN(anchor, "update", is_square)
        assume(nodes >= 2)  # As batch normalisation asks. A bucket may have one.
        mailbox = Fields("nodes.mailbox", "the mailbox of update", {}, mailbox.__getitem__)
        results = arguments.returned("update", functions.update(targets.nodes(mailbox, results)), nodes, "nodes")
    return {key: _pass("result", value, nodes) for key, value in results.items()}


def _pass(kind: str, value: Tensor, *rows: int) -> Tensor:
    return ENTER(value, kind, "", 0, [*rows, *value.shape[1:]], value.dtype)


class _Rows:
    """Makes batches of this many rows."""

    def __init__(self, forms: Mapping[str, Forms], context: Any, anchor: Tensor, rows: int) -> None:
        self._forms, self._context, self._anchor, self._rows = forms, context, anchor, rows

    def edges(self) -> EdgeBatch:
        return EdgeBatch(
            self._fields("edges.src", "data", "sources", {}),
            self._fields("edges.dst", "data", "targets", {}),
            self._fields("edges.data", "data", "edges", {}),
            self._fields("edges.srctype", "type data", "sources", {}),
            self._fields("edges.dsttype", "type data", "targets", {}),
            self._fields("edges.type", "type data", "edges", {}),
            lambda: (self._ids("sources"), self._ids("targets"), self._ids("edges")),
            batch_size=lambda: self._rows,
            context=self._context,
        )

    def nodes(self, mailbox: Fields, reduced: Data) -> NodeBatch:
        data = self._fields("nodes.data", "data", "targets", reduced)
        by_type = self._fields("nodes.type", "type data", "targets", {})
        ids = lambda: self._ids("targets")  # noqa: E731
        return NodeBatch(mailbox, data, by_type, ids, batch_size=lambda: self._rows, context=self._context)

    def _ids(self, of: str) -> Tensor:
        return ENTER(self._anchor, "ids", of, 0, [self._rows], torch.int64)

    def _fields(self, name: str, kind: str, of: str, over: Data) -> Fields:
        forms = self._forms[of]

        def read(key: str) -> Tensor:
            if key in over:
                return over[key]
            position, shape, dtype, is_learned = forms[key]
            return ENTER(
                self._anchor if is_learned else self._anchor.detach(), kind, of, position, [self._rows, *shape], dtype
            )

        return Fields(name, "edata" if of == "edges" else "ndata", {**forms, **over}, read)
