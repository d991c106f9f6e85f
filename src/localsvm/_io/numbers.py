"""Parses numbers with either decimal mark, thousands separators, a currency or a percent sign."""

import polars as pl

DECIMAL_MARKS = (".", ",")

_UNIT = "[$€£¥₹%]"
_GROUP_SEPARATOR = "[ \u00a0\u202f\u2009'\u2019]"


def _number_pattern(decimal: str) -> str:
    thousands = "[,]" if decimal == "." else "[.]"
    groups = [f"[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+" for mark in (thousands, _GROUP_SEPARATOR)]
    # Indian grouping, as in 12,34,567.
    lakhs = ["[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"] if decimal == "." else []
    whole = "|".join(["[0-9]+", *groups, *lakhs])
    return f"^[+-]?(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?$"


def _without_unit(text: pl.Series) -> pl.Series:
    return text.str.replace(rf"\s*{_UNIT}\s*", "").str.replace("−", "-", literal=True)


def is_number(text: pl.Series, decimal: str | None = None) -> pl.Series:
    """Return a mask of the stripped cells that are numbers with this decimal mark, or either."""
    marks = [decimal] if decimal else DECIMAL_MARKS
    return _without_unit(text).str.contains("|".join(map(_number_pattern, marks)))


def parse_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """Parse stripped cells as floats; null unless finite and in the column's commonest unit."""
    digits = _without_unit(text).str.replace_all(f"[^0-9eE{decimal}+-]", "").str.replace(",", ".")
    values = digits.cast(pl.Float64, strict=False)
    is_valid = is_number(text, decimal) & values.is_finite()
    units = text.str.extract(f"({_UNIT})").fill_null("")
    usual = min(units.filter(is_valid).mode(), default="")
    is_valid &= (units == usual) | (values == 0)
    values = values.set(~is_valid.fill_null(False), None)
    return values / 100 if usual == "%" else values


def proven_decimal_marks(text: pl.Series) -> set[str]:
    """Return the marks that some cell needs: `12,5` proves the comma, and `1,234` nothing."""
    marked = text.filter(text.str.contains("[.,]")).str.strip_chars()
    point, comma = (is_number(marked, mark) for mark in DECIMAL_MARKS)
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}
