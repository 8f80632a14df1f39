"""Runs measurements in two stages: all prepare at once, each in a process of its own, and then they take turns."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import ExitStack

from figures import Row

Stages = Callable[[str, str], Iterator[Row]]  # Of a job and a task. It yields when it is prepared, and when it is done.

_running: dict[tuple[str, str], Iterator[Row]] = {}


def _advance(stages: Stages, job: str, task: str) -> Row:
    return next(_running.setdefault((job, task), stages(job, task)), {})


def one_by_one(stages: Stages, jobs: Sequence[str], tasks: Sequence[str]) -> Iterator[Row]:
    """A row for each job, from this process alone."""
    for job in jobs:
        yield {"job": job} | {key: value for task in tasks for part in stages(job, task) for key, value in part.items()}


def together(stages: Stages, jobs: Sequence[str], tasks: Sequence[str]) -> Iterator[Row]:
    """A row for each job and task. Nothing else runs during a job's turn."""
    os.environ |= {"OMP_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "4"}
    spawn = multiprocessing.get_context("spawn")  # A forked process cannot use CUDA.
    with ExitStack() as stack:
        processes = {job: stack.enter_context(ProcessPoolExecutor(1, spawn)) for job in jobs}

        def advance(job: str, task: str) -> Future[Row]:
            return processes[job].submit(_advance, stages, job, task)

        for task in tasks:
            preparing = [advance(job, task) for job in jobs]
            for job, prepared in zip(jobs, [each.result() for each in preparing], strict=True):
                yield {"job": job} | prepared | advance(job, task).result()
