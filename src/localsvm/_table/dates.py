"""Reads a cell's text as a date, in its usual spellings, and gives seconds since 1970 in UTC."""

import re
from collections.abc import Collection, Sequence
from datetime import UTC, date, datetime
from functools import lru_cache

DATE_ORDERS = ("dmy", "mdy", "ymd")

_EPOCH = datetime(1970, 1, 1)
# Python would take any character before the hour, and so the code 2024-01-13-01 for a time.
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d(?:$|[Tt ]|.\d\d:)")
_TIME = (
    r"(?:[ t,]+(?P<hour>[0-9]{1,2}):(?P<minute>[0-5][0-9])"
    r"(?::(?P<second>[0-5][0-9](?:\.[0-9]+)?))? ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?"
    r"(?:(?P<sign>[+-])(?P<zone>[0-9]{2}):?(?P<zone_minute>[0-9]{2})?)?)?"
)
_TIMESTAMP = re.compile(rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<day>[^:]+?){_TIME}")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = re.compile(f"({'|'.join(_MONTHS)})(?:uary|ruary|ch|il|ust|tember|ober|ember|e|y|t)?")
_ORDINAL = re.compile(r"(?<=[0-9])(?:st|nd|rd|th)\b")

_N, _NN, _YEAR, _NAME = "([0-9]{1,2})", "([0-9]{2})", "([0-9]{4})", f"({'|'.join(_MONTHS)})"
_ANY_YEAR = "([0-9]{4}|[0-9]{2})"
#: Each shape of a day, and the order of its three fields. These need no hint.
_CLEAR_SHAPES = {
    f"{_YEAR} {_N} {_N}": "ymd",
    f"((?:19|20)[0-9]{{2}}){_NN}{_NN}": "ymd",
    f"{_N} {_NAME} {_YEAR}": "dmy",
    f"{_NAME} {_N} {_ANY_YEAR}": "mdy",
    f"{_YEAR} {_NAME} {_N}": "ymd",
}
_SHAPE_OF_ORDER = dict.fromkeys(("dmy", "mdy"), f"{_N} {_N} {_ANY_YEAR}")
_SHAPE_OF_ORDER["ymd"] = f"{_NN} {_N} {_N}"
_NEEDS_ORDER = re.compile(f"[^0-9]*{_N}(?:st|nd|rd|th)?[ /.,-]+{_N}[^0-9]")
_YEAR_MAY_LEAD = re.compile(rf"\s*{_NN}-{_NN}-{_NN}\b")
_ZONE = re.compile(r"(?:\dt|:)\d\d[\d.,]*\s*(?:[ap]m)?\s*(?:z|utc|gmt|[+-]\d)", re.IGNORECASE)
# Such as 1-13-10, 1,13,14, and 10.13.10 with the month first.
_LIKELY_CODE = re.compile(
    r"\d-\d\d?-\d\d|\d\d-\d-\d\d|\d\d?(?:,? |,)\d\d?(?:,? |,)\d\d|\d\d?\.(?:1[3-9]|[23]\d)\.\d\d"
)
_VERSION = re.compile(r"\d{4}\.\d\d?\.\d")
# A day with 10:00-11:00, in which the second time is an end or a zone.
_SPAN = re.compile(r"[^:]* (\d\d?:\d\d) ?-(\d\d:\d\d)")
_WESTERN_ZONE = re.compile("(?:0[0-9]|1[0-2]):00|0[239]:30")
# Two-digit years reach this far ahead, for due dates, and the rest of a century back.
_YEARS_AHEAD = 10
# Far above any real date's. It keeps the regular expressions quick on a long text.
_MAX_CHARACTERS = 80


def parse_iso_date(text: str) -> float | None:
    """A date such as 2024-12-31T08:00, taken as UTC unless it names a zone; or None."""
    if not _ISO_DAY.match(text := text.strip()):
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()


def names_zone(text: str) -> bool:
    return bool(_ZONE.search(text, len("1/1/24 1")))  # No time can start sooner.


def find_last_year() -> int:
    """The latest year that two digits stand for, as of today."""
    return date.today().year + _YEARS_AHEAD


def parse_date(text: str, order: str | None = None, last_year: int | None = None) -> float | None:
    """The date that this text spells, or None. Without an `order`, 01/02/2024 is None too.

    A two-digit year lies in the hundred years up to `last_year`.

    >>> parse_date("2 Jan 1970 12:01 AM"), parse_date("01/02/1970", "mdy")
    (86460.0, 86400.0)
    """
    if (iso := parse_iso_date(text)) is not None:
        return iso
    text = " ".join(text.lower().split())
    if len(text) > _MAX_CHARACTERS or not (found := _TIMESTAMP.fullmatch(text)):
        return None
    hour, minute, second, zone, zone_minute = (
        float(found[name] or 0) for name in ("hour", "minute", "second", "zone", "zone_minute")
    )
    day = _parse_day(found["day"], order, last_year or find_last_year())
    if day is None or hour > (12 if found["half"] == "am" else 24):
        return None
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"] == "pm")
    offset = (3600 * zone + 60 * zone_minute) * (-1 if found["sign"] == "-" else 1)
    # In whole microseconds, so that the float is the one that a typed column gives.
    return (int(day + 3600 * hour + 60 * minute - offset) * 10**6 + round(second * 1e6)) / 10**6


def are_likely_codes(texts: Collection[str]) -> bool:
    """Whether these texts could be dates, but are more likely codes, versions or time slots."""
    if any(map(_LIKELY_CODE.fullmatch, texts)):
        return True
    if all(map(_VERSION.fullmatch, texts)):  # Some real days would be past the ninth.
        return not all(text.endswith(".1") for text in texts)  # The first of each month.
    spans = [found.groups() for found in map(_SPAN.fullmatch, texts) if found]
    if not all(_WESTERN_ZONE.fullmatch(end) for _, end in spans):
        return True
    # Nearly every slot ends after it starts. Few times are before their zone's hour, but midnight.
    return 4 * sum("00:00" < start.zfill(5) < end for start, end in spans) > 3 * len(spans)


def list_orders(texts: Sequence[str]) -> tuple[str, ...]:
    """The orders that these texts may be in. Empty if none of them depends on an order."""
    if not any(map(_NEEDS_ORDER.match, texts)):
        return ()
    return DATE_ORDERS if any(map(_YEAR_MAY_LEAD.match, texts)) else DATE_ORDERS[:2]


@lru_cache(100_000)
def _parse_day(text: str, order: str | None, last_year: int) -> float | None:
    fields = _MONTH.sub(r" \1 ", _ORDINAL.sub("", text))
    fields = re.sub("[ /.,-]+", " ", fields).strip()
    shapes = [*_CLEAR_SHAPES.items()]
    if order == "ymd":
        shapes.append((f"{_NN} {_NAME} {_N}", "ymd"))
    else:
        shapes.append((f"{_N} {_NAME} {_NN}", "dmy"))
    shapes += [
        (_SHAPE_OF_ORDER[each], each) for each in ([order] if order else list_orders([text]))
    ]
    days = {
        _to_seconds(last_year, **dict(zip(letters, found.groups(), strict=True)))
        for shape, letters in shapes
        if (found := re.fullmatch(shape, fields))
    } - {None}
    return days.pop() if len(days) == 1 else None


def _to_seconds(last_year: int, y: str, m: str, d: str) -> float | None:
    year = int(y) if len(y) == 4 else last_year - (last_year - int(y)) % 100
    month = _MONTHS.index(m) + 1 if m in _MONTHS else int(m)
    try:
        return datetime(year, month, int(d), tzinfo=UTC).timestamp()
    except ValueError:
        return None
