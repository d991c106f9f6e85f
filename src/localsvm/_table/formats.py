"""Decides from a column's distinct texts how they are read. Files and frames share these rules."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

from localsvm._messages import plural, quote, quote_some
from localsvm._table.dates import list_orders, parse_date
from localsvm._table.parsing import (
    DECIMAL_MARKS,
    UNIT,
    is_missing_text,
    parse_boolean,
    parse_number,
)
from localsvm._table.text import tidy
from localsvm.errors import DataWarning

ColumnKind = Literal["number", "boolean", "category", "date", "text"]

_ZERO_PADDED = re.compile(r"\(?0[0-9]+\)?")
_WITH_UNIT = re.compile(r"\s*[+-]?[0-9][0-9.,]*\s*([^\s0-9.,][^0-9]{0,15})")
_VERSION = re.compile(r"[0-9]\.[0-9]+\.[0-9]{2}")
# A column of numbers or dates may also hold a few words ("unknown", "refused"), read as missing: so
# many, or this share of its values. Among fewer values they are categories, as "3+" after 1 and 2.
_MAX_OTHER_WORDS, _MAX_OTHER_SHARE = 3, 0.01
_MIN_DISTINCT_VALUES = 20
# Spellings that are about as common as each other, such as MB and Mb, are meant to differ.
_MAX_SLIP_SHARE = 0.25
# Enough of a category column's values to tell whether it is nearly one of numbers or dates.
_SAMPLE_SIZE = 200


class TextFormat(NamedTuple):
    kind: ColumnKind = "number"
    #: A number's decimal mark, or a date's order such as "dmy". None if no cell depended on it.
    convention: str | None = None
    #: The column's own spellings of a missing value.
    missing_words: tuple[str, ...] = ()

    def parse(self, text: str) -> float | None:
        """A number, seconds since 1970, or 0 or 1; None if the text is not of this kind."""
        if self.kind == "boolean":
            return parse_boolean(text)
        return (parse_date if self.kind == "date" else parse_number)(text, self.convention)


class Reading(NamedTuple):
    """One way to read some texts. Those that it cannot read are its format's `missing_words`."""

    format: TextFormat
    values: dict[str, float]


def guess_readings(
    counts: Mapping[str, int], given: Mapping[str, str | None] = {}
) -> list[Reading]:
    """As `list_readings`, for whichever kind fits a column. Empty for categories.

    `counts` has the rows of each distinct text, and `given` the user's convention for "number" and
    for "date".
    """
    texts = [text for text in counts if not is_missing_text(text)]
    if texts and all(text.strip().lower() in ("true", "false") for text in texts):
        return list_readings(texts, "boolean")
    if are_codes(texts):
        return []
    n_words = max(_MAX_OTHER_WORDS, int(_MAX_OTHER_SHARE * len(texts)))
    n_words = min(n_words, max(len(texts) - _MIN_DISTINCT_VALUES, 0))
    readings = list_readings(texts, "number", given.get("number"), n_words) or list_readings(
        texts, "date", given.get("date"), n_words
    )
    # A word with a digit, such as "<0.5", tells a value. Only as a rare slip may it be lost.
    words = readings[0].format.missing_words if readings else ()
    n_lost = sum(counts[word] for word in words if any(map(str.isdigit, word)))
    return readings if n_lost <= max(1, _MAX_OTHER_SHARE * sum(counts.values())) else []


def are_codes(texts: Collection[str]) -> bool:
    """Whether these are codes such as 007, 123 and (030), or versions such as 1.2.10."""
    if any(_ZERO_PADDED.fullmatch(text.strip()) for text in texts):
        digits = [text.strip() for text in texts if parse_number(text) is not None]
        return len(set(map(len, digits))) == 1
    return bool(texts) and all(_VERSION.fullmatch(text.strip()) for text in texts)


def list_readings(
    texts: Sequence[str], kind: ColumnKind, convention: str | None = None, max_unread: int = 0
) -> list[Reading]:
    """The readings that leave the fewest of `texts` unread, and at most `max_unread`.

    There are several only if they disagree. No text may be a spelling of a missing value.
    """
    conventions: Sequence[str | None] = [convention]
    if not convention and kind == "date":
        conventions = list_orders(texts) or conventions
    elif not convention and kind == "number" and re.search("[.,]", "".join(texts)):
        conventions = DECIMAL_MARKS
    tried = (_read(texts, TextFormat(kind, each), max_unread) for each in conventions)
    readings = [reading for reading in tried if reading]
    most = max((len(reading.values) for reading in readings), default=0)
    readings = [reading for reading in readings if len(reading.values) == most]
    if len(readings) > 1 and all(reading.values == readings[0].values for reading in readings):
        return [readings[0]._replace(format=readings[0].format._replace(convention=None))]
    return readings


def choose_reading(
    readings: Sequence[Reading], shown: Collection[str | None], *, assume_point: bool = True
) -> Reading | None:
    """The reading to use, or None if they are ambiguous.

    `shown` has the conventions that other cells prove. Where they do not decide, 1.234 is taken to
    have a decimal point, if `assume_point`.
    """
    if len(readings) == 1:
        return readings[0]
    if len(backed := [each for each in readings if each.format.convention in shown]) == 1:
        return backed[0]
    is_number = readings[0].format.kind == "number"
    has_point = is_number and not any("," in text for text in find_ambiguous(readings))
    return readings[0] if assume_point and has_point else None


def find_ambiguous(readings: Sequence[Reading]) -> list[str]:
    """The texts on which the readings disagree."""
    texts = dict.fromkeys(text for reading in readings for text in reading.values)
    return [text for text in texts if len({each.values.get(text) for each in readings}) > 1]


def find_shown_marks(readings_by_column: Collection[Sequence[Reading]]) -> set[str]:
    """The decimal marks of the columns that leave no doubt of theirs."""
    conventions = {each[0].format.convention for each in readings_by_column if len(each) == 1}
    return {mark for mark in DECIMAL_MARKS if mark in conventions}


def warn_of_missing_words(
    name: str, format: TextFormat, counts: Mapping[str, int], advice: str
) -> None:
    if format.missing_words:
        rows = plural(sum(counts[word] for word in format.missing_words), "row")
        warnings.warn(
            f"Column {name!r} holds {format.kind}s and also {quote_some(format.missing_words)}, "
            f"read as missing in {rows}. If its values are categories, {advice}.",
            DataWarning,
            stacklevel=2,
        )


def warn_if_nearly_parsed(name: str, texts: Sequence[str]) -> None:
    """Warn of a category column in which over three values in four are numbers, or dates."""
    texts = [text for text in texts[:_SAMPLE_SIZE] if not is_missing_text(text)]
    if len(texts) <= 4 or are_codes(texts):
        return
    units = {(found := _WITH_UNIT.fullmatch(text)) and found[1].strip() for text in texts}
    if len(texts) >= _MIN_DISTINCT_VALUES and len(units) == 1 and (unit := units.pop()):
        warnings.warn(
            f"Column {name!r} looks like numbers, but is read as categories because of the unit "
            f"{unit!r}. Remove it from the cells, or declare the column categorical.",
            DataWarning,
            stacklevel=2,
        )
    for kind in ("number", "date"):
        for reading in list_readings(texts, kind, max_unread=(len(texts) - 1) // 4)[:1]:
            if words := reading.format.missing_words:
                warnings.warn(
                    f"Column {name!r} looks like {kind}s, but is read as categories because it "
                    f"also holds {quote_some(words, 4)}. Correct or empty those cells, or declare "
                    "it categorical.",
                    DataWarning,
                    stacklevel=2,
                )
                return


def warn_of_spellings(name: str, counts: Mapping[str, int]) -> None:
    """Warn of a rare category that is a common one but for case, letter width or a last period."""
    usual: dict[str, str] = {}
    for text in sorted(counts, key=counts.__getitem__, reverse=True):
        key = unicodedata.normalize("NFKC", text).casefold().strip().rstrip(".")
        first = usual.setdefault(key, text)
        if counts[text] <= _MAX_SLIP_SHARE * counts[first] and tidy(text) != tidy(first):
            warnings.warn(
                f"Column {name!r} has both {quote(first)} and {quote(text)}, which are taken as "
                "different. If they are the same, spell them alike; if not, declare the column "
                "categorical.",
                DataWarning,
                stacklevel=2,
            )
            return


def _read(texts: Sequence[str], format: TextFormat, max_unread: int) -> Reading | None:
    values: dict[str, float] = {}
    for n_seen, text in enumerate(texts, 1):
        if (value := format.parse(text)) is not None:
            values[text] = value
        elif n_seen - len(values) > max_unread:
            return None
    if format.kind == "number" and UNIT.search("".join(values)):
        values = _keep_usual_unit(values)
    unread = tuple(sorted(text for text in texts if text not in values))
    if len(unread) > max_unread:
        return None
    return Reading(format._replace(missing_words=unread), values)


def _keep_usual_unit(values: dict[str, float]) -> dict[str, float]:
    """A column has percent signs throughout, or one currency whose sign some cells may lack."""
    units = {text: found[1] if (found := UNIT.search(text)) else "" for text in values}
    counts = Counter(units.values())
    if 2 * counts.pop("%", 0) > len(values) - list(values.values()).count(0):
        usual = {"%"}
    else:
        usual = {"", max(sorted(counts.keys() - {""}), key=counts.__getitem__, default="")}
    return {text: value for text, value in values.items() if units[text] in usual or value == 0}
