"""Runs many checks stage by stage, rather than one after the other.

All the code that a file meets does not fit the processor's caches, but that of one stage does. This saves nearly a
third of the time. A function that returns `Staged` ends a stage with each bare `yield`.
"""

from collections.abc import Generator, Iterable
from typing import TypeVar

Result = TypeVar("Result")
Staged = Generator[None, None, Result]


def run_together(jobs: Iterable[Staged[Result]]) -> list[Result]:
    """Returns the results in the order of the jobs."""
    running, results = dict(enumerate(jobs)), {}
    while running:
        for index, job in list(running.items()):
            try:
                next(job)
            except StopIteration as end:
                results[index] = end.value
                del running[index]
    return [results[index] for index in range(len(results))]


def run_alone(job: Staged[Result]) -> Result:
    return run_together([job])[0]
