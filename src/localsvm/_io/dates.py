"""Parses dates and times in their usual spellings."""

import polars as pl

DATE_ORDERS = ("dmy", "mdy", "ymd")

_TIME = (
    r"(?:[ t,]+(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])(?::(?<second>[0-5][0-9](?:\.[0-9]+)?))?"
    r" ?(?<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?<zone>[+-][0-9]{2}):?(?<zone_minute>[0-9]{2})?)?)?"
)
_TIMESTAMP = rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<day>[^:]+?){_TIME}$"
_MONTH = (
    "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    "(?:uary|ruary|ch|il|ust|tember|ober|ember|e|y|t)?"
)
_N, _NN, _YEAR, _NAME = "[0-9]{1,2}", "[0-9]{2}", "[0-9]{4}", "[a-z]{3}"

# A format is tried only on cells that match its pattern, because `%Y` alone would read "24" as
# the year 24.
_UNAMBIGUOUS_FORMATS = {
    f"{_YEAR} {_N} {_N}": "%Y %m %d",
    "(?:19|20)[0-9]{6}": "%Y%m%d",
    f"{_N} {_NAME} {_YEAR}": "%d %b %Y",
    f"{_N} {_NAME} {_NN}": "%d %b %y",
    f"{_NAME} {_N} {_YEAR}": "%b %d %Y",
    f"{_NAME} {_N} {_NN}": "%b %d %y",
    f"{_YEAR} {_NAME} {_N}": "%Y %b %d",
}
_FORMATS_BY_ORDER = {
    "dmy": {f"{_N} {_N} {_YEAR}": "%d %m %Y", f"{_N} {_N} {_NN}": "%d %m %y"},
    "mdy": {f"{_N} {_N} {_YEAR}": "%m %d %Y", f"{_N} {_N} {_NN}": "%m %d %y"},
    "ymd": {f"{_NN} {_N} {_N}": "%y %m %d"},
}


def needs_order(text: pl.Series) -> pl.Series:
    """Return a mask of the cells such as 01/02/2024, whose meaning depends on the date order."""
    return text.str.contains(f"^[^0-9]*{_N}(?:st|nd|rd|th)?[ /.,-]+{_N}[^0-9]")


def likely_orders(text: pl.Series) -> tuple[str, ...]:
    """Return the date orders to try; year first only if some cell looks like 24-01-31."""
    return DATE_ORDERS if text.str.contains(f"^{_NN}-{_NN}-{_NN}\\b").any() else DATE_ORDERS[:2]


def parse_dates(text: pl.Series, order: str) -> pl.Series:
    """Parse stripped cells as datetimes, in UTC if they name a zone; other cells become null."""
    parts = text.str.to_lowercase().str.extract_groups(_TIMESTAMP).struct.unnest()
    words = parts.with_columns(
        pl.col("day")
        .str.replace(r"([0-9])(?:st|nd|rd|th)\b", "${1}")
        .str.replace(_MONTH, " ${1} ")
        .str.replace_all("[ /.,-]+", " ")
        .str.strip_chars()
    )
    day = pl.col("day")
    dates = [
        pl.when(day.str.contains(f"^{shape}$")).then(day).str.to_date(spelling, strict=False)
        for shape, spelling in (_UNAMBIGUOUS_FORMATS | _FORMATS_BY_ORDER[order]).items()
    ]
    return words.select(pl.coalesce(dates).cast(pl.Datetime("us")) + _time_of_day()).to_series()


def _time_of_day() -> pl.Expr:
    hour, minute, second, zone, zone_minute = (
        pl.col(name).cast(pl.Float64).fill_null(0)
        for name in ("hour", "minute", "second", "zone", "zone_minute")
    )
    half = pl.col("half")
    hours = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    zone_sign = pl.when(pl.col("zone").str.starts_with("-")).then(-1).otherwise(1)
    seconds = 3600 * (hours - zone) + 60 * (minute - zone_sign * zone_minute) + second
    return pl.when(hour <= 24).then(pl.duration(microseconds=(1e6 * seconds).round().cast(int)))
