"""Matches a text to another spelling of a known name or category, or to a default name."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Any

from localsvm._table.parsing import StoredNumber, parse_plain_number

_DEFAULT_NAME = re.compile(r"x(0|[1-9][0-9]{0,18})")
_WHOLE_WITH_POINT = re.compile(r"(-?\d+)\.0+")

_Normalizer = Callable[[str], Hashable]


def default_name(position: int) -> str:
    """The name of a column that has none, as in scikit-learn."""
    return f"x{position}"


class DefaultNames(Sequence[str]):
    """x0, x1 and so on, without storing them: a sparse matrix may have billions of columns."""

    def __init__(self, n_columns: int) -> None:
        self._positions = range(n_columns)

    def find(self, name: object) -> int:
        """The position of the column with exactly this name, or -1."""
        found = _DEFAULT_NAME.fullmatch(name) if isinstance(name, str) else None
        return int(found[1]) if found and int(found[1]) in self._positions else -1

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return [default_name(position) for position in self._positions[at]]
        return default_name(self._positions[at])

    # `Sequence` would answer the rest by going through all names.

    def __contains__(self, name: object) -> bool:
        return self.find(name) >= 0

    def count(self, value: Any) -> int:
        return int(value in self)


class TextIndex:
    """Known texts, ready for many look-ups, each in a time that their number does not affect."""

    def __init__(self, known: Sequence[str]) -> None:
        self._known = known
        self._exact = {text: index for index, text in enumerate(known)}
        self._inexact: dict[_Normalizer, dict[Hashable, int]] = {}

    def match(self, texts: Sequence[str], *, by_value: bool = False) -> list[int]:
        """The index among the known texts of each text, or -1.

        Spacing and then case are ignored where that leaves exactly one candidate. A stored
        number has no spelling, so 7 finds "007". `by_value` takes every text as one.
        """
        found = [self._exact.get(text, -1) for text in texts]
        normalizers: list[_Normalizer] = [str.strip, tidy, fold, parse_plain_number]
        for normalize in normalizers:
            unmatched = [at for at, index in enumerate(found) if index < 0]
            if normalize is parse_plain_number and not by_value:
                unmatched = [at for at in unmatched if isinstance(texts[at], StoredNumber)]
            if not unmatched:
                break
            if normalize not in self._inexact:
                self._inexact[normalize] = index_unique(map(normalize, self._known))
            for at in unmatched:
                found[at] = self._inexact[normalize].get(normalize(texts[at]), -1)
        return found


def match_texts(texts: Sequence[str], known: Sequence[str], *, by_value: bool = False) -> list[int]:
    """As `TextIndex.match`, for a single look-up."""
    if isinstance(known, DefaultNames):
        return [known.find(fold(text)) for text in texts]
    return TextIndex(known).match(texts, by_value=by_value)


def conceal(word: str) -> str:
    """What a model keeps of a word that it need only recognise. Saved models depend on this."""
    return "#" + hashlib.sha256(fold(word).encode(errors="replace")).hexdigest()[:16]


def find_words(texts: Iterable[str], words: Collection[str]) -> set[str]:
    """The texts that are among `words` but for spacing and case. A word may be concealed."""
    if not words:
        return set()
    known = {*words, *map(conceal, words)}
    return {text for text in texts if conceal(text) in known}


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
