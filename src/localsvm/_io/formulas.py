"""Keeps text in a CSV file from being run by a spreadsheet as a formula.

Such a cell is written with one more leading apostrophe, and read with one fewer. A cell that has
apostrophes before a formula is treated alike, so every cell reads back as it was.
"""

import re

import polars as pl

_FORMULA = r"^'*(?:[\t\r]|\s*[=+@-])"
_SIGN_OR_NUMBER = r"^'* *(?:[=+@-]|[+-][0-9.,]*[0-9][.]?(?:[eE][+-]?[0-9]+)?%?) *$"


def escape_formulas(text: pl.Series) -> pl.Series:
    """Put an apostrophe before each string that a spreadsheet would run as a formula."""
    is_formula = _is_formula(text)
    return ("'" + text).zip_with(is_formula, text).alias(text.name) if is_formula.any() else text


def unescape_formulas(text: pl.Series) -> pl.Series:
    """Undo `escape_formulas`."""
    if not text.str.starts_with("'").any():
        return text
    return text.str.strip_prefix("'").zip_with(_is_formula(text), text)


def opens_single_quote(text: str) -> bool:
    """Tell whether a cell of delimited `text` starts with an apostrophe that escapes no formula.

    One that is closed at the end of its cell escapes none.
    """
    return bool(re.search(r"(?:^|[\s,;|])'(?:(?!'*\s*[=+@-])|[^'\n]+'[\t\n,;|])", text))


def _is_formula(text: pl.Series) -> pl.Series:
    return (text.str.contains(_FORMULA) & ~text.str.contains(_SIGN_OR_NUMBER)).fill_null(False)
