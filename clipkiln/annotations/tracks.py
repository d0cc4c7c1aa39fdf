"""Values that hold over spans of a video's time."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from math import inf
from typing import Generic, TypeVar

T = TypeVar("T")
Span = tuple[float, float]
"""A start and an end, in seconds. The end is not part of it."""


class Track(Generic[T]):
    """Maps each moment to a value. A lookup takes logarithmic time."""

    def __init__(self) -> None:
        self._starts: list[float] = [-inf]
        self._values: list[T | None] = [None]

    def set(self, span: Span, value: T | None) -> None:
        """Gives a span this value, in place of any that it had."""
        start, end = span
        replaced = slice(bisect_left(self._starts, start), bisect_right(self._starts, end))
        self._values[replaced] = value, self.at(end)
        self._starts[replaced] = start, end

    def at(self, seconds: float) -> T | None:
        return self._values[bisect_right(self._starts, seconds) - 1]

    def within(self, span: Span) -> Iterator[tuple[Span, T]]:
        """Yields, in order, each part of `span` that has a value."""
        starts = self._starts
        for number in range(bisect_right(starts, span[0]) - 1, bisect_left(starts, span[1])):
            if (value := self._values[number]) is not None:
                end = starts[number + 1] if number + 1 < len(starts) else inf
                yield (max(span[0], starts[number]), min(span[1], end)), value
