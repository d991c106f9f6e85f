"""The hill climbing that every search for settings uses. Each search brings its own objective."""

from collections.abc import Callable, Iterable
from itertools import count
from typing import TypeVar

_Point = TypeVar("_Point")


def climb(
    start: _Point,
    neighbors: Callable[[_Point], Iterable[_Point]],
    beats: Callable[[_Point, _Point], bool],
    max_steps: int | None = None,
) -> _Point:
    """Move to the best of a point's neighbours, until none of them beats it."""
    best = start
    for _ in count() if max_steps is None else range(max_steps):
        current = best
        for rival in neighbors(current):
            best = rival if beats(rival, best) else best
        if best is current:
            break
    return best
