"""Notices a script that wants more of autograd than one backward pass, which is all that Inductor's code promises."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from gcnrt._compat import RUN_BACKWARD


class Derivatives:
    """Inside `with`, a model is being called. What it differentiates there, as for forces, is traced with it.

    Attributes:
        unusual: what the script was seen to do.
    """

    def __init__(self) -> None:
        self.unusual: str | None = None
        self._open_calls = 0

    def __enter__(self) -> None:
        self._open_calls += 1

    def __exit__(self, *exception: Any) -> None:
        self._open_calls -= 1

    @contextmanager
    def watched(self) -> Iterator[None]:
        run = getattr(torch.autograd, RUN_BACKWARD)

        def noted(
            outputs: Any, seeds: Any, retains: bool, creates: bool, inputs: Any, *args: Any, **kwargs: Any
        ) -> Any:
            if (retains or creates or inputs) and not self._open_calls:
                self.unusual = "keeps autograd's graph" if retains or creates else "asks for gradients by given tensors"
            return run(outputs, seeds, retains, creates, inputs, *args, **kwargs)

        def noting(method: Any) -> Any:
            @functools.wraps(method)
            def call(tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
                if not self._open_calls and not tensor.is_leaf:
                    self.unusual = "reads or changes the gradient of a result"
                return method(tensor, *args, **kwargs)

            return call

        self.unusual = None
        hooking = {name: noting(getattr(Tensor, name)) for name in ("retain_grad", "register_hook")}
        with mock.patch.object(torch.autograd, RUN_BACKWARD, noted), mock.patch.multiple(Tensor, **hooking):
            yield


derivatives = Derivatives()
