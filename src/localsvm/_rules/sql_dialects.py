"""How each database spells names and values, and how it reads what a cell holds.

Databases differ in silence on NaN, case and empty text, so only those that the tests run are here.
"""

import math
import re
import string
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from datetime import datetime

from localsvm._messages import quote, quote_some
from localsvm._rules.column_types import ColumnType
from localsvm._rules.syntax import Value
from localsvm.errors import InputError

# Databases limit how deep an expression nests, and how many arguments a function takes.
_MAX_TERMS = 30
#: A pattern that Python and the databases read alike.
SPACES = r"[ \t\n\r\xa0]+"


def join_in_groups(terms: Sequence[str], join: Callable[[Sequence[str]], str]) -> str:
    """Join terms by an associative operation, in bracketed groups if there are many."""
    if len(terms) > _MAX_TERMS:
        groups = [terms[i : i + _MAX_TERMS] for i in range(0, len(terms), _MAX_TERMS)]
        return join_in_groups([f"({join_in_groups(group, join)})" for group in groups], join)
    return join(terms) if len(terms) > 1 else terms[0]


class Dialect(ABC):
    """What the databases share. A `str` argument `sql` is an expression."""

    def name(self, name: str) -> str:
        return _enclose(name, '"')

    def literal(self, value: Value) -> str:
        if isinstance(value, str):
            return _enclose(value, "'")
        if isinstance(value, datetime):
            return self.timestamp(f"TIMESTAMP '{value.isoformat(' ')}'")
        if isinstance(value, bool):
            return str(value).upper()
        if isinstance(value, float) and math.isinf(value):
            return self.double("'Infinity'" if value > 0 else "'-Infinity'")
        # Without an exponent it is a decimal, and a long one may become a neighbouring double.
        is_long = isinstance(value, float) and len(repr(value)) > 15 and "e" not in repr(value)
        return repr(value) + "e0" * is_long

    def integer(self, sql: str) -> str:
        return sql

    def double(self, sql: str) -> str:
        return f"CAST({sql} AS DOUBLE PRECISION)"

    def without_nan(self, sql: str) -> str:
        """NULL for NaN, which would be the greatest number."""
        return f"NULLIF({sql}, 'NaN')"

    def text(self, sql: str) -> str:
        """Text that is compared byte by byte, though the column has a collation or is an enum."""
        return f'CAST({sql} AS TEXT) COLLATE "C"'

    def spaced(self, sql: str) -> str:
        """Text with one space for each run of `SPACES`, and none at its ends."""
        return f"TRIM(REGEXP_REPLACE({self.text(sql)}, {self.literal(SPACES)}, ' ', 'g'))"

    def folded(self, sql: str) -> str:
        """As `spaced`, with A to Z in lower case. Locales differ on the other letters."""
        return f"LOWER({self.spaced(sql)})"

    @abstractmethod
    def timestamp(self, sql: str) -> str:
        """A date or timestamp in UTC, whatever the session's zone, comparable with a `literal`."""

    @abstractmethod
    def seconds(self, sql: str, column_type: ColumnType) -> str | None:
        """A time of day or a duration in seconds; None if the database has no such type."""

    def guards(self, name: str, column_type: ColumnType) -> list[str]:
        """Branches of `CASE` that stop the query at text which it would misread."""
        return []

    def winner(self, votes: Sequence[str], labels: Sequence[str]) -> str:
        """The first label with the most votes."""
        pairs = zip(votes[:-1], labels[:-1], strict=True)
        branches = " ".join(f"WHEN {count} THEN {label}" for count, label in pairs)
        return f"CASE {self._greatest(votes)} {branches} ELSE {labels[-1]} END"

    def _greatest(self, terms: Sequence[str]) -> str:
        return join_in_groups(terms, lambda group: f"GREATEST({', '.join(group)})")


class Postgres(Dialect):
    def literal(self, value: Value) -> str:
        if isinstance(value, str) and "\\" in value:
            # In plain quotes, a server's setting decides whether a backslash escapes the quote.
            return "E" + super().literal(value.replace("\\", "\\\\"))
        return super().literal(value)

    def timestamp(self, sql: str) -> str:
        return f"EXTRACT(EPOCH FROM {sql})"

    def seconds(self, sql: str, column_type: ColumnType) -> str:
        return self.double(self.timestamp(sql))


class DuckDB(Dialect):
    def folded(self, sql: str) -> str:
        # Its LOWER goes beyond ASCII, and makes i of İ.
        letters = f"'{string.ascii_uppercase}', '{string.ascii_lowercase}'"
        return f"TRANSLATE({self.spaced(sql)}, {letters})"

    def timestamp(self, sql: str) -> str:
        return f"EPOCH_US({sql})"

    def seconds(self, sql: str, column_type: ColumnType) -> str:
        return f"(EPOCH_US({sql}) / 1e6)"

    def winner(self, votes: Sequence[str], labels: Sequence[str]) -> str:
        # It would copy the operand of `CASE x WHEN` into every branch.
        position = f"LIST_POSITION([{', '.join(votes)}], {self._greatest(votes)})"
        return f"LIST_EXTRACT([{', '.join(labels)}], {position})"


class SQLite(Dialect):
    """It keeps dates and times as text, and compares any two values without complaint."""

    def name(self, name: str) -> str:
        # In double quotes, the name of an absent column would be taken for a string.
        return _enclose(name, "`")

    def literal(self, value: Value) -> str:
        if isinstance(value, datetime):
            return f"'{value.isoformat(' ', 'microseconds')}'"
        if isinstance(value, float) and math.isinf(value):
            return "9e999" if value > 0 else "-9e999"
        if isinstance(value, bool):
            return str(int(value))  # TRUE would mean a column of that name, if there is one.
        return super().literal(value)

    def integer(self, sql: str) -> str:
        return f"CAST({sql} AS NUMERIC)"  # pandas stores categorical integers as text.

    def without_nan(self, sql: str) -> str:
        return sql  # It is NULL already.

    def text(self, sql: str) -> str:
        return f"{sql} COLLATE BINARY"

    def spaced(self, sql: str) -> str:
        # It has no patterns. So each space becomes two marks, which cancel between neighbours.
        text = self.text(sql)
        for code in (9, 10, 13, 32, 160):
            text = f"REPLACE({text}, CHAR({code}), CHAR(1, 2))"
        return f"TRIM(REPLACE(REPLACE({text}, CHAR(2, 1), ''), CHAR(1, 2), ' '))"

    def timestamp(self, sql: str) -> str:
        # Its date functions round to milliseconds, so the fraction is kept out of them.
        whole = f"DATETIME(SUBSTR({sql}, 1, 19) || LTRIM(SUBSTR({sql}, 20), '.0123456789'))"
        return f"({whole} || SUBSTR(PRINTF('%.6f', '0' || SUBSTR({sql}, 20, 7)), 2))"

    def seconds(self, sql: str, column_type: ColumnType) -> str | None:
        if column_type is ColumnType.DURATION:
            return None  # pandas stores a whole number, in a unit that it does not record.
        whole = f"STRFTIME('%s', '1970-01-01 ' || SUBSTR({sql}, 1, 8))"
        return f"(({whole} * 1e6 + ROUND(('0' || SUBSTR({sql}, 9, 7)) * 1e6)) / 1e6)"

    def guards(self, name: str, column_type: ColumnType) -> list[str]:
        sql = self.name(name)
        if column_type in (ColumnType.DATE, ColumnType.TIME):
            is_other = f"{sql} IS NOT NULL AND DATETIME({sql}) IS NULL"
        else:
            # The cast makes 0 of a word, but the comparison converts only a well-formed number.
            is_other = f"{sql} <> CAST({sql} AS NUMERIC)"
        message = self.literal(f"Store column {name} as {column_type}. It holds ")
        # RAISE works only in triggers, but a bad JSON path is an error that shows the path.
        return [f"WHEN {is_other} THEN JSON_EXTRACT('0', {message} || {sql})"]

    def _greatest(self, terms: Sequence[str]) -> str:
        return join_in_groups(terms, lambda group: f"MAX({', '.join(group)})")


_DIALECTS: dict[str, Dialect] = {"sqlite": SQLite(), "duckdb": DuckDB(), "postgres": Postgres()}


def find_dialect(name: str) -> Dialect:
    if name not in _DIALECTS:
        raise InputError(
            f"Cannot write SQL for {quote(name)}. The dialects are {quote_some(_DIALECTS)}. For "
            "another database, score the rows with predict and store the classes."
        )
    return _DIALECTS[name]


def _enclose(text: str, mark: str) -> str:
    if re.search("[\0\ud800-\udfff]", text):
        raise InputError(
            f"Cannot write SQL: there is no safe way to quote {quote(text)}. Change it in the "
            "rules and in the table."
        )
    return mark + text.replace(mark, mark * 2) + mark
