"""How each database spells names and values, and how it reads what a cell holds."""

import math
from collections.abc import Callable, Sequence
from datetime import datetime

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from localsvm._messages import quote
from localsvm._rules.syntax import Value
from localsvm.errors import InputError

# Databases limit how deep an expression nests, and how many arguments a function takes.
_MAX_TERMS = 30


def join_in_groups(terms: Sequence[str], join: Callable[[Sequence[str]], str]) -> str:
    """Join terms by an associative operation, in bracketed groups if there are many."""
    if len(terms) > _MAX_TERMS:
        groups = [terms[i : i + _MAX_TERMS] for i in range(0, len(terms), _MAX_TERMS)]
        return join_in_groups([f"({join_in_groups(group, join)})" for group in groups], join)
    return join(terms) if len(terms) > 1 else terms[0]


class Dialect:
    """Standard SQL, with sqlglot's quotes and types. A `str` argument `sql` is an expression."""

    #: Whether `folded` takes a cell of any type.
    folds_any_type = False

    def __init__(self, dialect: sqlglot.Dialect) -> None:
        self.title = type(dialect).__name__
        self._generator, self._tokenizer = dialect.generator(), dialect.tokenizer()
        self._double = self._write(exp.DataType.build("double"))

    def name(self, name: str) -> str:
        if "\\" in name and self.title in ("BigQuery", "ClickHouse"):  # It may escape the quote.
            raise self._unquotable(name)
        return self._checked(self._write(exp.to_identifier(name, quoted=True)), name)

    def literal(self, value: Value) -> str:
        if isinstance(value, str):
            return self._checked(self._write(exp.Literal.string(value)), value)
        if isinstance(value, datetime):
            return self._write(exp.cast(exp.Literal.string(value.isoformat(" ")), "timestamp"))
        if isinstance(value, bool):
            return self._write(exp.Boolean(this=value))
        if isinstance(value, float) and math.isinf(value):
            return self.double("'Infinity'" if value > 0 else "'-Infinity'")
        # Without an exponent it is a decimal, and a long one may become a neighbouring double.
        is_long = isinstance(value, float) and len(repr(value)) > 15 and "e" not in repr(value)
        return repr(value) + "e0" * is_long

    def double(self, sql: str) -> str:
        return f"CAST({sql} AS {self._double})"

    def integer(self, sql: str) -> str:
        return self._write(exp.cast(exp.Var(this=sql), "int"))

    def without_nan(self, sql: str) -> str:
        """NULL for NaN, which some databases take for the greatest number."""
        return sql

    def folded(self, sql: str) -> str:
        """Text in lower case, without outer spaces."""
        return f"LOWER(TRIM({sql}))"

    def parse_number(self, sql: str) -> str:
        return self.double(sql)

    def parse_timestamp(self, sql: str, is_zoned: bool) -> str | None:
        """Text in ISO format, as `timestamp` gives it; None if the database has no sure way."""
        return None

    def timestamp(self, sql: str, is_zoned: bool = False) -> str | None:
        """A date or timestamp in UTC, comparable with a `literal`; None as above."""
        return None if is_zoned else sql

    def seconds(self, sql: str, is_duration: bool) -> str | None:
        """A time of day or a duration in seconds; None as above."""
        return None

    def winner(self, votes: Sequence[str], labels: Sequence[str]) -> str:
        """The first label with the most votes."""
        pairs = zip(votes[:-1], labels[:-1], strict=True)
        branches = " ".join(f"WHEN {count} THEN {label}" for count, label in pairs)
        return f"CASE {self._greatest(votes)} {branches} ELSE {labels[-1]} END"

    def _greatest(self, terms: Sequence[str]) -> str:
        return join_in_groups(terms, lambda group: f"GREATEST({', '.join(group)})")

    def _write(self, node: exp.Expr) -> str:
        return self._generator.generate(node, copy=False)

    def _checked(self, sql: str, text: str) -> str:
        """The quoted `text`, provided that it reads back as that text and nothing more."""
        if text.replace(" ", "").isalnum():
            return sql
        try:
            sql.encode()
            if "\0" not in text and [t.text for t in self._tokenizer.tokenize(sql)] == [text]:
                return sql
        except (SqlglotError, UnicodeError):
            pass
        raise self._unquotable(text)

    def _unquotable(self, text: str) -> InputError:
        return InputError(
            f"Cannot write SQL: {self.title} has no safe way to quote {quote(text)}. Change it in "
            "the rules and in the table."
        )


class TSQL(Dialect):
    def literal(self, value: Value) -> str:
        if isinstance(value, str) and not value.isascii():
            return "N" + super().literal(value)  # Or else the server's code page garbles it.
        # It has no truth values that CASE could return.
        return super().literal(int(value) if isinstance(value, bool) else value)

    def folded(self, sql: str) -> str:
        return f"LOWER(LTRIM(RTRIM({sql})))"

    def _greatest(self, terms: Sequence[str]) -> str:
        # GREATEST came only with SQL Server 2022.
        return f"(SELECT MAX(n) FROM (VALUES ({'), ('.join(terms)})) AS votes(n))"


class Postgres(Dialect):
    folds_any_type = True

    def literal(self, value: Value) -> str:
        sql = super().literal(value)
        return self.timestamp(sql) if isinstance(value, datetime) else sql

    def without_nan(self, sql: str) -> str:
        return f"NULLIF({sql}, CAST('NaN' AS {self._double}))"

    def folded(self, sql: str) -> str:
        return super().folded(f"CAST({sql} AS TEXT)")  # It may be an enum.

    def parse_timestamp(self, sql: str, is_zoned: bool) -> str:
        return self.timestamp(f"CAST({sql} AS {'TIMESTAMPTZ' if is_zoned else 'TIMESTAMP'})")

    def timestamp(self, sql: str, is_zoned: bool = False) -> str:
        # Compared directly, a timestamp without a zone would be taken in the session's.
        return f"EXTRACT(EPOCH FROM {sql})"

    def seconds(self, sql: str, is_duration: bool) -> str:
        return self.double(self.timestamp(sql))


class DuckDB(Postgres):
    def parse_number(self, sql: str) -> str:
        return self.without_nan(f"TRY_CAST({sql} AS DOUBLE)")

    def timestamp(self, sql: str, is_zoned: bool = False) -> str:
        return f"EPOCH_US({sql})"

    def seconds(self, sql: str, is_duration: bool) -> str:
        return f"(EPOCH_US({sql}) / 1e6)"

    def winner(self, votes: Sequence[str], labels: Sequence[str]) -> str:
        # It would copy the operand of `CASE x WHEN` into every branch.
        position = f"LIST_POSITION([{', '.join(votes)}], {self._greatest(votes)})"
        return f"LIST_EXTRACT([{', '.join(labels)}], {position})"


class SQLite(Dialect):
    """It keeps dates and times as text, and compares any two values without complaint."""

    folds_any_type = True

    def name(self, name: str) -> str:
        # In double quotes, the name of an absent column would be taken for a string.
        return self._checked("`{}`".format(name.replace("`", "``")), name)

    def literal(self, value: Value) -> str:
        if isinstance(value, datetime):
            return f"'{value.isoformat(' ', 'microseconds')}'"
        if isinstance(value, float) and math.isinf(value):
            return "9e999" if value > 0 else "-9e999"
        return super().literal(value)

    def parse_number(self, sql: str) -> str:
        # The cast alone makes 0 of a word. The comparison converts only a well-formed number.
        return f"CASE WHEN {sql} = CAST({sql} AS NUMERIC) THEN CAST({sql} AS NUMERIC) END"

    def parse_timestamp(self, sql: str, is_zoned: bool) -> str:
        return self.timestamp(sql)

    def timestamp(self, sql: str, is_zoned: bool = False) -> str:
        # Its date functions round to milliseconds, so the fraction is kept out of them.
        whole = f"DATETIME(SUBSTR({sql}, 1, 19) || LTRIM(SUBSTR({sql}, 20), '.0123456789'))"
        return f"({whole} || SUBSTR(PRINTF('%.6f', '0' || SUBSTR({sql}, 20, 7)), 2))"

    def seconds(self, sql: str, is_duration: bool) -> str | None:
        if is_duration:  # pandas stores a whole number, in a unit that it does not record.
            return None
        whole = f"STRFTIME('%s', '1970-01-01 ' || SUBSTR({sql}, 1, 8))"
        return f"(({whole} * 1e6 + ROUND(('0' || SUBSTR({sql}, 9, 7)) * 1e6)) / 1e6)"

    def error(self, message: str, sql: str) -> str:
        """An expression that stops the query and shows the cell. RAISE works only in triggers."""
        # Old versions would compute a constant call before the first row, and so always stop.
        return f"JSON_EXTRACT('0', {self.literal(message)} || {sql})"

    def _greatest(self, terms: Sequence[str]) -> str:
        return join_in_groups(terms, lambda group: f"MAX({', '.join(group)})")


def find_dialect(name: str) -> Dialect:
    """The dialect that sqlglot knows by this name. An unknown one raises `InputError`."""
    try:
        dialect = sqlglot.Dialect.get_or_raise(name)
    except ValueError as error:
        raise InputError(f"Cannot write SQL. {error}") from None
    own = {each.__name__: each for each in (SQLite, DuckDB, Postgres, TSQL)} | {"Fabric": TSQL}
    return own.get(type(dialect).__name__, Dialect)(dialect)
