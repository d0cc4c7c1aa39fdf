"""What all the tasks share."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from prefect import Task
from prefect.cache_policies import NO_CACHE

P = ParamSpec("P")
R = TypeVar("R")


def stage(function: Callable[P, R]) -> Task[P, R]:
    """A task named after its function. The store alone decides what is done, so none is cached."""
    return Task(function, name=function.__name__, cache_policy=NO_CACHE, persist_result=False)
