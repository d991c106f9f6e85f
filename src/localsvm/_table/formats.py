"""Decides from a column's distinct texts how they are read. Files and frames share these rules."""

import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import accumulate, filterfalse
from math import nan
from typing import Literal, NamedTuple

from localsvm._messages import plural, quote, quote_some, warn_of_data
from localsvm._table.dates import (
    are_likely_codes,
    find_last_year,
    list_orders,
    names_zone,
    parse_date,
)
from localsvm._table.parsing import (
    DECIMAL_MARKS,
    LONG_INTEGER,
    MISSING_WORDS,
    TRUTH_VALUES,
    UNIT,
    UNIT_SIGNS,
    StoredNumber,
    is_missing_text,
    parse_boolean,
    parse_number,
)
from localsvm._table.text import find_words, tidy
from localsvm.errors import ReadAsCategoriesWarning

ColumnKind = Literal["number", "boolean", "category", "date", "text"]

_ZERO_PADDED = re.compile(r"\s*\(?0[0-9]+\)?\s*")
_LONG_PADDED = re.compile("0[0-9]{2,}")
_WITH_UNIT = re.compile(r"\s*[+-]?[0-9][0-9.,]*\s*([^\s0-9.,][^0-9]{0,15})")
_TO_ZEROS = str.maketrans("123456789", "0" * 9)
_VERSION = re.compile(r"[0-9]\.[0-9]+\.[0-9]{2}")
_HAS_MARK = re.compile("[0-9][.,][0-9]")
_LIST = re.compile(r"[1-9][0-9]*(,[1-9][0-9]*)*")
_ROUND_GROUP = re.compile(r"\.[0-9]{2}0")
_SHORT_WHOLE = re.compile("[^0-9.]*[1-9][0-9]{0,2}[^0-9.]*")
# Without these a number would mean something else: 45%, 22:20 and 22:20:05.
_STRICT_UNITS = ("%", ":", "::")
# A column of numbers or dates may also hold words ("unknown", "refused"), read as missing: so many,
# or any in this share of its rows. Among fewer values they are categories, as "3+" after 1 and 2.
_MAX_OTHER_WORDS, _MAX_OTHER_SHARE = 3, 0.05
_MIN_DISTINCT_VALUES = 20
# The share of a column that may be lost, in words that hold a digit or in values that floats merge.
_MAX_LOST_SHARE = 0.01
# Spellings that are about as common as each other, such as MB and Mb, are meant to differ.
_MAX_SLIP_SHARE = 0.25
# Enough rows to tell whether a column is nearly one of numbers or dates.
_SAMPLE_SIZE = 200


class CellError(ValueError):
    """A `text` that its format cannot read. The caller knows where it stands, and the way on."""

    def __init__(self, text: str, problem: str, choices: Sequence[str] = ()) -> None:
        #: `choices` are the conventions between which the text is ambiguous.
        self.text, self.problem, self.choices = text, problem, choices


class TextFormat(NamedTuple):
    kind: ColumnKind = "number"
    #: A number's decimal mark, or a date's order such as "dmy". None if no cell depended on it.
    convention: str | None = None
    #: The column's own spellings of a missing value.
    missing_words: tuple[str, ...] = ()
    #: Whether dates name their time zone. None if some do, or if it is not known.
    has_zone: bool | None = None
    #: The latest year that two digits stand for. None goes by today.
    last_year: int | None = None
    #: The unit that numbers had, such as "$", and "." unless it is known that none had a point.
    signs: str = "."

    def parse(self, text: str) -> float | None:
        """A number, seconds since 1970, or 0 or 1; None if the text is not of this kind."""
        if self.kind == "boolean":
            return parse_boolean(text)
        is_stored = isinstance(text, StoredNumber)
        if self.kind == "date":
            return None if is_stored else parse_date(text, self.convention, self.last_year)
        return parse_number(text, "." if is_stored else self.convention)

    def read(self, texts: Sequence[str], assume_point: bool = True) -> list[float]:
        """The value of each text, with NaN for missing, or a `CellError`.

        A text has the value that it would have alone: the convention's, or else its only one. The
        others can only put that in doubt. Without `assume_point`, 1.234 needs a convention.
        """
        words = find_words(texts, self.missing_words)
        places = [at for at, t in enumerate(texts) if not (t in words or is_missing_text(t))]
        filled = [texts[at] for at in places]
        found = [*map(self.parse, filled)]
        misfits = [text for text, value in zip(filled, found, strict=True) if value is None]
        if misfits:
            pairs = zip(filled, found, strict=True)
            found = [self._parse_misfit(text) if value is None else value for text, value in pairs]
        spelled = (text for text in filled if not isinstance(text, StoredNumber))
        if self.kind == "number" and not self.convention:
            misfits += [text for text in spelled if "," in text or not assume_point]
        elif self.convention == "," and "." not in self.signs:  # No point marked thousands.
            misfits += [text for text in spelled if "." in text]
        self._check_conventions(filled, found, misfits)
        self._check_kind(filled, found)
        values = dict(zip(places, found, strict=True))
        return [nan if (value := values.get(at)) is None else value for at in range(len(texts))]

    def _parse_misfit(self, text: str) -> float | None:
        if self.kind == "number" and text.strip().lower() in TRUTH_VALUES:
            return parse_boolean(text)
        return self._replace(convention=None).parse(text)

    def _check_conventions(
        self, texts: Sequence[str], values: Sequence[float | None], misfits: Sequence[str]
    ) -> None:
        """Refuse a text that has another value by a convention that a misfit may follow."""
        marked = [text for text in misfits if list_conventions([text], self.kind)]
        choices = list_conventions(marked, self.kind)
        rivals = [self._replace(convention=each) for each in choices if each != self.convention]
        for rival in rivals:
            if any(rival.parse(text) is not None for text in marked):
                for text, value in zip(texts, values, strict=True):
                    if rival.parse(text) not in (None, value):
                        raise CellError(text, "which is ambiguous", choices)

    def _check_kind(self, texts: Sequence[str], values: Sequence[float | None]) -> None:
        if None in values:
            raise CellError(texts[values.index(None)], f"not a {self.kind}")
        if self.kind == "number" and (odd := _find_odd_units(zip(texts, values, strict=True))):
            raise CellError(odd[0], "not a number in the unit of the rest")
        if unit := self.signs.strip("."):
            for text in texts:
                if (found := UNIT.search(text)) and found[1] not in unit:
                    raise CellError(text, f"not in training's unit, {unit}")
        if self.has_zone is not None:
            for text in texts:
                if names_zone(text) != self.has_zone:
                    raise CellError(text, describe_zone_mismatch(self.has_zone))


class Reading(NamedTuple):
    """One way to read some texts. Those that it cannot read are its format's `missing_words`."""

    format: TextFormat
    values: dict[str, float]


def describe_zone_mismatch(had_zone: bool) -> str:
    if had_zone:
        return "without a time zone, though training's dates had one. Add the zone"
    return "with a time zone, though training's dates had none. Give training's local time"


def guess_readings(
    counts: Mapping[str, int], given: Mapping[str, str | None] = {}
) -> list[Reading]:
    """As `list_readings`, for whichever kind fits a column. Empty for categories.

    `counts` has the rows of each distinct text, and `given` the user's convention for "number" and
    for "date".
    """
    counts = _drop_missing(counts)
    texts, n_rows = [*counts], sum(counts.values())
    if texts and all(text.strip().lower() in TRUTH_VALUES for text in texts):
        return list_readings(texts, "boolean")
    if are_codes(texts) or _find_twin_codes(counts):
        return []
    n_words = max(len(texts) - _MIN_DISTINCT_VALUES, 0)
    if n_words > _MAX_OTHER_WORDS:  # The sample spares parsing much of a column of words.
        n_other_rows = int(_MAX_OTHER_SHARE * n_rows) if _find_usual_kind(counts) else 0
        n_words = min(n_words, max(_MAX_OTHER_WORDS, n_other_rows))
    readings = list_readings(texts, "number", given.get("number"), n_words)
    if not readings:
        readings = list_readings(texts, "date", given.get("date"), n_words)
        if not readings or (not given.get("date") and are_likely_codes(texts)):
            return []
    words = readings[0].format.missing_words
    n_word_rows = sum(counts[word] for word in words)
    if len(words) > _MAX_OTHER_WORDS and n_word_rows > _MAX_OTHER_SHARE * n_rows:
        return []
    # A word with a digit, such as "<0.5", tells a value. Only as a rare slip may it be lost.
    n_lost = sum(counts[word] for word in words if any(map(str.isdigit, word)))
    if n_lost > max(1, _MAX_LOST_SHARE * n_rows) or are_long_codes(readings[0].values.values()):
        return []
    return readings


def are_codes(texts: Collection[str]) -> bool:
    """Whether these are codes such as 007, 123 and (030), or versions such as 1.2.10."""
    if any(map(_ZERO_PADDED.fullmatch, texts)):
        digits = [text.strip() for text in texts if parse_number(text) is not None]
        return len(set(map(len, digits))) == 1
    return bool(texts) and all(_VERSION.fullmatch(text.strip()) for text in texts)


def _find_twin_codes(counts: Mapping[str, int]) -> tuple[str, str] | None:
    """Two codes that would be one number, such as 007 and 7, or the versions 1.10 and 1.1."""
    twins = [(text, text.lstrip("0")) for text in counts if _LONG_PADDED.fullmatch(text)]
    # Amounts with two decimals would also have such as 1.05 or 1.00.
    if not any(text[-3:-1] == ".0" for text in counts):
        twins += [(text, text[:-1]) for text in counts if text.endswith(".10")]
    for padded, bare in twins:
        fewer, more = sorted([counts[padded], counts.get(bare, 0)])
        if fewer > _MAX_SLIP_SHARE * more:
            return padded, bare
    return None


def are_long_codes(numbers: Collection[float]) -> bool:
    """Whether these are integers that differ only in digits which a float does not hold."""
    if max(map(abs, numbers), default=0) < LONG_INTEGER:
        return False
    distinct = set(numbers)
    return len(set(map(float, distinct))) < (1 - _MAX_LOST_SHARE) * len(distinct)


def list_conventions(texts: Sequence[str], kind: ColumnKind) -> Sequence[str]:
    """The conventions that these texts may follow. Empty if none of them depends on one."""
    if kind == "date":
        return list_orders(texts)
    return DECIMAL_MARKS if kind == "number" and re.search("[.,]", "".join(texts)) else ()


def list_readings(
    texts: Sequence[str], kind: ColumnKind, convention: str | None = None, max_unread: int = 0
) -> list[Reading]:
    """The readings that leave the fewest of `texts` unread, and at most `max_unread`.

    There are several only if they disagree. No text may be a spelling of a missing value.
    """
    conventions: Sequence[str | None] = () if convention else list_conventions(texts, kind)
    readings = []
    for each in conventions or [convention]:
        if reading := _read(texts, TextFormat(kind, each), max_unread):
            readings.append(reading)
            max_unread = len(reading.format.missing_words)  # A worse one may stop early.
    most = max((len(reading.values) for reading in readings), default=0)
    readings = [reading for reading in readings if len(reading.values) == most]
    if len(readings) > 1 and all(reading.values == readings[0].values for reading in readings):
        return [readings[0]._replace(format=readings[0].format._replace(convention=None))]
    return readings


def choose_reading(readings: Sequence[Reading], shown: Collection[str | None]) -> Reading | None:
    """The reading to use, or None if they are ambiguous.

    `shown` has the conventions that other cells prove. Where they do not decide, 1.234 is taken to
    have a decimal point, unless its column looks grouped.
    """
    if len(readings) == 1:
        return readings[0]
    if len(backed := [each for each in readings if each.format.convention in shown]) == 1:
        return backed[0]
    is_number = readings[0].format.kind == "number"
    has_point = is_number and not any("," in text for text in find_ambiguous(readings))
    return readings[0] if has_point and not looks_grouped(readings[0].values) else None


def looks_grouped(texts: Iterable[str]) -> bool:
    """Whether points seem to mark thousands. Who writes 1.200 for 1.2 would write 950.000 too."""
    spelled = [text for text in texts if not isinstance(text, StoredNumber)]
    return any(map(_ROUND_GROUP.search, spelled)) and any(map(_SHORT_WHOLE.fullmatch, spelled))


def rests_on_lists(texts: Collection[str], proofs: Iterable[str]) -> bool:
    """Whether a comma may make 1125 of 1.125, though its `proofs` may be lists such as 1,2."""
    marks = {*"".join(texts)} & {*DECIMAL_MARKS}
    if marks == {","} or looks_grouped(texts):
        return False
    return all(_LIST.fullmatch(text.strip()) for text in proofs if _HAS_MARK.search(text))


def find_ambiguous(readings: Sequence[Reading]) -> list[str]:
    """The texts on which the readings disagree."""
    texts = dict.fromkeys(text for reading in readings for text in reading.values)
    return [text for text in texts if len({each.values.get(text) for each in readings}) > 1]


def prove_convention(texts: Iterable[str], kind: ColumnKind) -> str | None:
    """The convention that some text needs, if most are of this kind: 12,5 does, and 1,234 not."""
    filled = [text for text in dict.fromkeys(texts) if text.strip() and not is_missing_text(text)]
    readings = list_readings(filled, kind, None, len(filled) // 2)
    return readings[0].format.convention if len(readings) == 1 else None


def choose_marks(
    shown: Mapping[str, str | None], trained: Mapping[str, str | None]
) -> dict[str, str | None]:
    """Each column's decimal mark: the one that it has `shown`, or the others', or training's."""
    proven = {name: mark for name, mark in shown.items() if mark in DECIMAL_MARKS}
    all_marks = set(proven.values())
    # Other columns overrule training only where they differ from their own training.
    new_marks = {mark for name, mark in proven.items() if mark != trained[name]}
    marks = dict(trained)
    for name, mark in trained.items():
        others = new_marks if mark else all_marks
        if len(others) == 1:
            [marks[name]] = others
    return marks | proven


def warn_of_doubts(name: str, reading: Reading, counts: Mapping[str, int], advice: str) -> None:
    """Warn of words that are read as missing, of merged codes, and of doubtful zones and years."""
    format = reading.format
    if format.missing_words:
        rows = plural(sum(counts[word] for word in format.missing_words), "row")
        warn_of_data(
            f"Column {name!r} holds {format.kind}s and also {quote_some(format.missing_words)}, "
            f"read as missing in {rows}. If its values are categories, {advice}."
        )
    for digit in "123456789":
        if digit in counts and f"0{digit}" in counts:
            warn_of_data(
                f"Column {name!r} has both '0{digit}' and '{digit}', which are read as one number. "
                f"If they are different codes, {advice}."
            )
            break
    if format.kind == "date" and format.has_zone is None:
        warn_of_data(
            f"Only some dates in column {name!r} name a time zone. The others are read as UTC. If "
            "they are local times, add their zone."
        )
    if format.last_year:
        now = datetime.now(UTC)
        past, seconds = format._replace(last_year=now.year), now.timestamp()
        later = (t for t, value in reading.values.items() if seconds < value != past.parse(t))
        if text := next(later, None):
            warn_of_data(
                f"Column {name!r} has two-digit years, which are read as {format.last_year - 99} "
                f"to {format.last_year}, so {quote(text)} is in the future. If that is wrong, "
                "write the years in full."
            )


def warn_if_nearly_parsed(name: str, counts: Mapping[str, int]) -> None:
    """Warn of a category column in which over three rows or values in four are numbers or dates."""
    counts = _drop_missing(counts)
    texts = [*counts][:_SAMPLE_SIZE]
    if (twins := _find_twin_codes(counts)) and list_readings(texts, "number"):
        warn_of_data(
            f"Column {name!r} has both {quote(twins[0])} and {quote(twins[1])}, so it is read as "
            "categories. If they are one number, spell them alike; if not, declare it categorical.",
            ReadAsCategoriesWarning,
        )
    if len(texts) <= 4 or are_codes(texts) or are_likely_codes(texts):
        return
    units = {(found := _WITH_UNIT.fullmatch(text)) and found[1].strip() for text in texts}
    if len(texts) >= _MIN_DISTINCT_VALUES and len(units) == 1 and (unit := units.pop()):
        warn_of_data(
            f"Column {name!r} looks like numbers, but is read as categories because of the unit "
            f"{unit!r}. Remove it from the cells, or declare the column categorical.",
            ReadAsCategoriesWarning,
        )
    if (format := _find_usual_kind(counts)) and format.missing_words:
        warn_of_data(
            f"Column {name!r} looks like {format.kind}s, but is read as categories because it "
            f"also holds {quote_some(format.missing_words, 4)}. Correct or empty those cells, or "
            "declare it categorical.",
            ReadAsCategoriesWarning,
        )


def warn_of_spellings(name: str, counts: Mapping[str, int]) -> None:
    """Warn of a rare category that is a common one but for case, letter width or a last period."""
    usual: dict[str, str] = {}
    for text in sorted(counts, key=counts.__getitem__, reverse=True):
        key = unicodedata.normalize("NFKC", text).casefold().strip().rstrip(".")
        first = usual.setdefault(key, text)
        if counts[text] <= _MAX_SLIP_SHARE * counts[first] and tidy(text) != tidy(first):
            warn_of_data(
                f"Column {name!r} has both {quote(first)} and {quote(text)}, which are taken as "
                "different. If they are the same, spell them alike; if not, declare the column "
                "categorical."
            )
            return


def _drop_missing(counts: Mapping[str, int]) -> Mapping[str, int]:
    if MISSING_WORDS.isdisjoint(map(str.lower, map(str.strip, counts))):  # Far quicker to tell.
        return counts
    return {text: count for text, count in counts.items() if not is_missing_text(text)}


def _find_usual_kind(counts: Mapping[str, int]) -> TextFormat | None:
    """The format of numbers or dates that reads most of a sample's rows or values, if any."""
    texts, ends = [*counts], [*accumulate(counts.values())]
    rows = range(0, ends[-1], ends[-1] // _SAMPLE_SIZE + 1)
    sample = [texts[bisect_right(ends, row)] for row in rows]
    distinct = [*dict.fromkeys(sample + texts[:_SAMPLE_SIZE])]
    for kind in ("number", "date"):
        for format, values in list_readings(distinct, kind, None, len(distinct) - 4)[:1]:
            n_rows_read = sum(text in values for text in sample)
            if 4 * n_rows_read > 3 * len(sample) or 4 * len(values) > 3 * len(distinct):
                return format
    return None


def _read(texts: Sequence[str], format: TextFormat, max_unread: int) -> Reading | None:
    values: dict[str, float] = {}
    if format.kind == "date":
        format = format._replace(last_year=find_last_year())
    for n_seen, text in enumerate(texts, 1):
        if (value := format.parse(text)) is not None:
            values[text] = value
        elif n_seen - len(values) > max_unread:
            return None
    if format.kind == "number":
        for text in _find_odd_units(values.items()):
            del values[text]
        spelled = "".join(text for text in values if not isinstance(text, StoredNumber))
        format = format._replace(signs="".join(s for s in "." + UNIT_SIGNS if s in spelled))
    elif format.kind == "date" and len(zones := set(map(names_zone, _list_shapes(values)))) == 1:
        format = format._replace(has_zone=zones.pop())
    unread = tuple(sorted(filterfalse(values.__contains__, texts)))
    if len(unread) > max_unread:
        return None
    return Reading(format._replace(missing_words=unread), values)


def _list_shapes(texts: Iterable[str]) -> set[str]:
    """The texts with 0 for each digit. Very many dates have few shapes to examine."""
    return set("\0".join(texts).translate(_TO_ZEROS).split("\0"))


def _find_odd_units(values: Iterable[tuple[str, float | None]]) -> list[str]:
    """A column has percentages or one form of time throughout, or one currency in some cells."""
    texts = [text for text, value in values if value and not isinstance(text, StoredNumber)]
    joined = "".join(texts)
    signs = {sign for sign in UNIT_SIGNS + ":" if sign in joined}
    if len(signs) <= 1 and signs.isdisjoint(_STRICT_UNITS):
        return []
    units = [found[1] if (found := UNIT.search(text)) else ":" * text.count(":") for text in texts]
    ranked = [unit for unit, _ in Counter(sorted(units)).most_common()]
    currencies = [unit for unit in ranked if unit not in ("", *_STRICT_UNITS)]
    usual = ranked[:1] if ranked[0] in _STRICT_UNITS else ["", *currencies[:1]]
    return [text for text, unit in zip(texts, units, strict=True) if unit not in usual]
