"""Reads text as a number, a date, a missing value or another spelling of a known name."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import UTC, datetime

from localsvm._table.names import DefaultNames

_MISSING_WORDS = frozenset(
    ["na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "?", "-", "."]
)
_BOOLEAN_WORDS = {"true": 1.0, "yes": 1.0, "1": 1.0, "false": 0.0, "no": 0.0, "0": 0.0}
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_WHOLE_WITH_POINT = re.compile(r"(-?\d+)\.0+")


def is_missing_text(text: str) -> bool:
    """Whether this stands for a missing value among numbers, dates or booleans."""
    return text.strip().lower() in _MISSING_WORDS


def parse_number(text: str) -> float | None:
    """The number that this text spells, or None."""
    try:
        # Python reads 1_2 as twelve; in a table it is a code.
        return None if "_" in text else float(text)
    except ValueError:
        return None


def parse_date(text: str) -> float | None:
    """Seconds since 1970 of an ISO date, taken as UTC unless it names a zone; or None."""
    text = text.strip()
    try:
        moment = datetime.fromisoformat(text) if _ISO_DAY.match(text) else None
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None


def parse_boolean(text: str) -> float | None:
    """1.0 for true, yes or 1, and 0.0 for false, no or 0, in any case; otherwise None."""
    return _BOOLEAN_WORDS.get(fold(text))


def match_texts(texts: Sequence[str], known: Sequence[str], *, by_value: bool = False) -> list[int]:
    """The index in `known` of each text, or -1.

    Outer spaces and then case are ignored where that leaves exactly one candidate. `by_value` is
    for texts that were numbers, which have lost their spelling: 7 then finds "007".
    """
    if isinstance(known, DefaultNames):
        return [known.find(fold(text)) for text in texts]
    exact = {text: index for index, text in enumerate(known)}
    found = [exact.get(text, -1) for text in texts]
    normalizers: list[Callable[[str], Hashable]] = [str.strip, fold]
    for normalize in [*normalizers, parse_number] if by_value else normalizers:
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


def fold(text: str) -> str:
    """A key that ignores outer spaces, case, Unicode normal form and a whole number's ".0"."""
    text = unicodedata.normalize("NFC", text.strip()).casefold()
    # Whole numbers gain a ".0" when missing values turn their column into floats.
    return whole[1] if (whole := _WHOLE_WITH_POINT.fullmatch(text)) else text
