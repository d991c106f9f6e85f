"""Puts counts and users' text into messages."""

from collections.abc import Iterable

_LONGEST_QUOTE = 60


def plural(count: int, noun: str) -> str:
    """The count with its noun: "1 row", "1,200 rows", "2 categories"."""
    return f"{count:,} {inflect(count, noun)}"


def inflect(count: int, noun: str) -> str:
    """The noun alone, in the form that suits the count: "row" or "rows"."""
    if count == 1:
        return noun
    return f"{noun[:-1]}ies" if noun.endswith("ry") else f"{noun}s"


def quote(value: object) -> str:
    """Users' text in quotation marks, on one line and short."""
    text = str(value)
    return repr(text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + "...")


def list_some(values: Iterable[object], most: int = 8) -> str:
    """The first few values between commas, and how many more there are."""
    texts = [str(value) for value in values]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def quote_some(values: Iterable[object], most: int = 8) -> str:
    """As `list_some`, with each value quoted."""
    return list_some(map(quote, values), most)


def escape_controls(text: str) -> str:
    """Spell out control characters, so that users' text cannot steer a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
