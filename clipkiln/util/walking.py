"""Goes through streams and nested values."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Yields the items in lists of this size, of which the last may be shorter."""
    stream = iter(items)
    while chunk := list(itertools.islice(stream, size)):
        yield chunk


def map_texts(change: Callable[[str], str], value: Any) -> Any:
    """Returns a JSON value with each of its strings changed, apart from the keys."""
    if isinstance(value, dict):
        return {key: map_texts(change, inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [map_texts(change, inner) for inner in value]
    return change(value) if isinstance(value, str) else value
