"""The one parser of cells, for files, frames and rules: text as a number, a boolean or missing.

It is plain Python, since a process that has forked cannot use Polars' threads. Callers parse each
distinct text once. `dates.py` reads dates, and `formats.py` decides how a whole column is read.
"""

import re

DECIMAL_MARKS = (".", ",")
#: In lower case. A category column keeps them: "NA" may be North America.
MISSING_WORDS = frozenset(
    ["na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "?", "-", ".", "\\n"]
) | frozenset(  # A spreadsheet's error cells, as it saves them in a CSV file.
    ["#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"]
)
UNIT_SIGNS = "$€£¥₹%"
#: A sign between digits is no unit: 1$20 is not 120.
UNIT = re.compile(rf"\s*([{UNIT_SIGNS}])(?:(?<![0-9].)|(?!\s*[0-9]))\s*")
#: Such as $1,234, which either mark reads. It lets Polars find the cells that may prove one.
AMBIGUOUS_NUMBER = "^[^0-9]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9]*$"
TRUTH_VALUES = {"true": 1.0, "false": 0.0}
BOOLEAN_WORDS = TRUTH_VALUES | {"yes": 1.0, "no": 0.0, "1": 1.0, "0": 0.0, "1.0": 1.0, "0.0": 0.0}

_GROUP_SEPARATORS = " \u00a0\u202f\u2009'\u2019"
_CLOCK = re.compile(r"([0-9]{1,6}):([0-5][0-9])(?::([0-5][0-9]))?")
#: From here on, a float cannot hold every integer.
LONG_INTEGER = 2**53


class StoredNumber(str):
    """A number among text. It is spelled for where it is a category, and no format applies."""


def _number_pattern(decimal: str) -> str:
    """A regular expression of a number with this mark and no unit."""
    thousands = "," if decimal == "." else "."
    groups = [f"[1-9][0-9]{{0,2}}(?:[{by}][0-9]{{3}})+" for by in (thousands, _GROUP_SEPARATORS)]
    # Indian grouping, as in 12,34,567.
    lakhs = ["[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"] if decimal == "." else []
    whole = "|".join(["[0-9]+", *groups, *lakhs])
    digits = f"(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    # Accountants put a negative amount in brackets.
    return rf"^(?:[+−-]?{digits}(?:[eE][+-]?[0-9]+)?|\({digits}\))$"


_NUMBERS = {mark: re.compile(_number_pattern(mark)) for mark in DECIMAL_MARKS}
_TO_PLAIN = {
    ".": str.maketrans("−(", "--", ")," + _GROUP_SEPARATORS),
    ",": str.maketrans("−(,", "--.", ")." + _GROUP_SEPARATORS),
}
# Far above any real number's. It keeps the regular expressions quick on a long text.
_MAX_CHARACTERS = 100


def is_missing_text(text: str) -> bool:
    """Whether this stands for a missing value among numbers, dates or booleans."""
    return text.strip().lower() in MISSING_WORDS


def parse_plain_number(text: str) -> float | None:
    """The number that this text spells as a program would write it, or None. Integers are exact."""
    try:
        number = float(text)
    except ValueError:
        return None
    if "_" in text:  # Python reads 1_2 as twelve; in a table it is a code.
        return None
    is_long = abs(number) >= LONG_INTEGER and len(text) <= _MAX_CHARACTERS
    return int(text) if is_long and text.strip().lstrip("+-").isdecimal() else number


def parse_number(text: str, decimal: str | None = None) -> float | None:
    """The number that this text spells, perhaps with thousands separators and a unit; or None.

    Without a `decimal` mark, 1.234 has a point, and 1,234 is ambiguous and so None. A time such
    as 22:20 is its seconds, as a stored one is.

    >>> parse_number("$1,234.50"), parse_number("12,5%"), parse_number("1.234", ",")
    (1234.5, 0.125, 1234.0)
    """
    if not (decimal == "," and "." in text) and (plain := parse_plain_number(text)) is not None:
        return plain
    if len(text := text.strip()) > _MAX_CHARACTERS:
        return None
    if ":" in text and (clock := _CLOCK.fullmatch(text)):
        hours, minutes, seconds = map(float, clock.groups("0"))
        return 3600 * hours + 60 * minutes + seconds
    digits = UNIT.sub("", text, count=1)
    values = set()
    for mark in decimal or DECIMAL_MARKS:
        if _NUMBERS[mark].match(digits):
            values.add(float(digits.translate(_TO_PLAIN[mark])))
    return values.pop() / (100 if "%" in text else 1) if len(values) == 1 else None


def parse_boolean(text: str) -> float | None:
    """1.0 for true, yes or 1, and 0.0 for false, no or 0, in any case; otherwise None."""
    return BOOLEAN_WORDS.get(text.strip().lower())
