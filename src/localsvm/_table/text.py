"""Matches a text to another spelling of a known name or category."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Sequence

from localsvm._table.names import DefaultNames
from localsvm._table.parsing import parse_plain_number

_WHOLE_WITH_POINT = re.compile(r"(-?\d+)\.0+")


def match_texts(texts: Sequence[str], known: Sequence[str], *, by_value: bool = False) -> list[int]:
    """The index in `known` of each text, or -1.

    Spacing and then case are ignored where that leaves exactly one candidate. `by_value` is
    for texts that were numbers, which have lost their spelling: 7 then finds "007".
    """
    if isinstance(known, DefaultNames):
        return [known.find(fold(text)) for text in texts]
    exact = {text: index for index, text in enumerate(known)}
    found = [exact.get(text, -1) for text in texts]
    normalizers: list[Callable[[str], Hashable]] = [str.strip, tidy, fold]
    for normalize in [*normalizers, parse_plain_number] if by_value else normalizers:
        if -1 not in found:
            break
        index_of_key = index_unique(map(normalize, known))
        found = [
            index if index >= 0 else index_of_key.get(normalize(text), -1)
            for index, text in zip(found, texts, strict=True)
        ]
    return found


def index_unique(keys: Iterable[Hashable]) -> dict[Hashable, int]:
    """The index of each key; -1 for None, and for a key that occurs more than once."""
    indices: dict[Hashable, int] = {}
    for index, key in enumerate(keys):
        indices[key] = -1 if key in indices or key is None else index
    return indices


def tidy(text: str) -> str:
    """The text in one Unicode normal form, with single plain spaces and none at its ends."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def fold(text: str) -> str:
    """A key that ignores what `tidy` removes, case, and a whole number's ".0"."""
    text = tidy(text).casefold()
    # Whole numbers gain a ".0" when missing values turn their column into floats.
    return whole[1] if (whole := _WHOLE_WITH_POINT.fullmatch(text)) else text
