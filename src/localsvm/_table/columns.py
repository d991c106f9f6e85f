"""A column's type: how it is inferred from cells, and how later cells are read as that type."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc

from localsvm._messages import quote, warn_of_data
from localsvm._table.cells import (
    MISSING,
    UNSEEN,
    Cells,
    NumberCells,
    TextCells,
    as_texts,
    has_long_values,
)
from localsvm._table.dates import find_last_year
from localsvm._table.formats import (
    CellError,
    ColumnKind,
    Reading,
    TextFormat,
    are_long_codes,
    choose_marks,
    choose_reading,
    describe_zone_mismatch,
    find_ambiguous,
    guess_readings,
    rests_on_lists,
    warn_if_nearly_parsed,
    warn_of_doubts,
    warn_of_spellings,
)
from localsvm._table.free_text import is_free_text
from localsvm._table.text import TextIndex, conceal, match_texts, tidy
from localsvm.errors import InputError, ReadAsCategoriesWarning

# A new row is unknown if training had its value once or never. That is up to about this many times
# as common as a rare value was in training.
_UNKNOWN_PER_RARE = 3
# A count of unknown rows is a surprise if chance would reach it this seldom.
_CHANCE = 0.01


class Column(NamedTuple):
    """A column as training saw it. Its `TextFormat` is spread over fields of the same names."""

    name: str
    position: int
    kind: ColumnKind = "number"
    #: The values that repeat. One that occurs once teaches nothing and may be personal, so it is
    #: unknown, in training as later.
    categories: tuple[str, ...] = ()
    missing_words: tuple[str, ...] = ()
    convention: str | None = None
    #: The share of the training rows whose category was unknown.
    rare_share: float = 0.0
    has_zone: bool | None = None
    last_year: int | None = None
    signs: str = "."

    @property
    def format(self) -> TextFormat:
        return TextFormat(*(getattr(self, name) for name in TextFormat._fields))

    @property
    def holds_words(self) -> bool:
        return self.kind in ("category", "text")

    def with_format(self, format: TextFormat) -> "Column":
        words = tuple(map(conceal, format.missing_words))  # A stray remark may be personal.
        return self._replace(**format._replace(missing_words=words)._asdict())

    def is_surprised_by(self, n_unknown: int, n_rows: int) -> bool:
        """Whether training's rare values fail to explain so many rows of unknown categories."""
        share = 1 - (1 - self.rare_share) ** _UNKNOWN_PER_RARE
        return n_unknown > 0 and bool(bdtrc(n_unknown - 1, n_rows, share) < _CHANCE)


def infer_columns(names: Sequence[str], cells: Sequence[Cells]) -> list[Column]:
    """Decide each training column's kind and categories. Doubtful text gives a `DataWarning`."""
    readings = [
        guess_readings(count_texts(each))
        if isinstance(each, TextCells) and not each.categorical
        else []
        for each in cells
    ]
    by_name = zip(names, readings, strict=True)
    shown = {name: own[0].format.convention for name, own in by_name if len(own) == 1}
    marks = choose_marks(shown, dict.fromkeys(names))
    lenders = [own[0] for own in readings if len(own) == 1 and own[0].format.convention == ","]
    proofs = [text for reading in lenders for text in reading.values]
    columns = []
    for position, (name, own) in enumerate(zip(names, readings, strict=True)):
        is_in_doubt = len(own) > 1 and marks[name] == "," and rests_on_lists(own[0].values, proofs)
        chosen = choose_reading(own, [marks[name]]) if own and not is_in_doubt else None
        columns.append(_infer_column(Column(name, position), cells[position], own, chosen))
    return columns


def read_numbers(column: Column, cells: Cells) -> NDArray[Any]:
    """Read a number, date or boolean column as (n_rows,) of any numeric dtype; NaN is missing.

    Raises `InputError` for a cell that is not of the column's kind.
    """
    if isinstance(cells, TextCells):
        try:
            return np.array([*column.format.read(cells.texts), np.nan], np.float64)[cells.codes]
        except CellError as error:
            advice = f" Convert the column to {column.kind}s." if error.choices else ""
            raise InputError(
                f"Column {column.name!r} holds {quote(error.text)}, {error.problem}.{advice}"
            ) from None
    is_other_zone = cells.kind == "date" and column.has_zone not in (None, cells.has_zone)
    if is_other_zone and not np.isnan(cells.values).all():
        problem = describe_zone_mismatch(not cells.has_zone)
        raise InputError(f"Column {column.name!r} holds dates {problem}.")
    if cells.kind == column.kind or (cells.kind, column.kind) == ("boolean", "number"):
        return cells.values
    # Another kind is accepted only if all cells are missing, or are 0 and 1 for a boolean.
    if "date" in (cells.kind, column.kind) and not np.isnan(cells.values).all():
        raise InputError(
            f"Column {column.name!r} held {column.kind}s in training, but now holds {cells.kind}s."
        )
    return read_numbers(column, as_texts(cells))


def read_codes(categories: TextIndex, cells: Cells) -> tuple[NDArray[np.int32], list[str]]:
    """Read a category column: its codes, (n_rows,), and the values that training did not see."""
    codes, texts, _ = as_texts(cells)
    found = categories.match(texts)
    unseen = [cell for cell, code in zip(texts, found, strict=True) if code < 0]
    renumber = [*(code if code >= 0 else UNSEEN for code in found), MISSING]
    return np.array(renumber, np.int32)[codes], unseen


def count_texts(cells: TextCells) -> dict[str, int]:
    """The rows of each distinct text."""
    counts = np.bincount(cells.codes[cells.codes != MISSING], minlength=len(cells.texts))
    totals = dict(zip(cells.texts, counts.tolist(), strict=True))
    if len(totals) == len(cells.texts):
        return totals
    # A stored number is spelled as a text is.
    return Counter(cells.texts[code] for code in cells.codes.tolist() if code != MISSING)


def _infer_column(
    column: Column, cells: Cells, readings: list[Reading], chosen: Reading | None
) -> Column:
    if isinstance(cells, NumberCells):
        if cells.kind == "date":
            return column._replace(kind="date", has_zone=cells.has_zone, last_year=find_last_year())
        is_long = cells.values.dtype.kind in "iu" and has_long_values(cells.values)
        if not (is_long and are_long_codes(cells.values.tolist())):
            return column._replace(kind=cells.kind)
        cells = as_texts(cells)._replace(categorical=True)
    counts = count_texts(cells)
    if chosen:
        warn_of_doubts(column.name, chosen, counts, "give it a categorical dtype")
        return column.with_format(chosen.format)
    if readings:
        warn_of_data(
            f"Column {column.name!r} looks like {readings[0].format.kind}s, but is read as "
            f"categories because {quote(find_ambiguous(readings)[0])} is ambiguous. Convert it, or "
            "read its file with read_table.",
            ReadAsCategoriesWarning,
        )
    elif not cells.categorical:
        if is_free_text(cells):
            return column._replace(kind="text", convention="unicode")
        warn_if_nearly_parsed(column.name, counts)
    categories, single = _split_off_single(counts)
    # These differ from a category only in case, and are read as it.
    found = match_texts(single, categories) if categories else []
    slips = {single[at] for at, code in enumerate(found) if code >= 0}
    if not (readings or cells.categorical):
        warn_of_spellings(column.name, {text: n for text, n in counts.items() if text not in slips})
    rare_share = (len(single) - len(slips)) / max(len(cells.codes), 1)
    return column._replace(kind="category", categories=categories, rare_share=rare_share)


def _split_off_single(counts: dict[str, int]) -> tuple[tuple[str, ...], list[str]]:
    """The values that repeat, sorted, and those that do not."""
    totals = Counter[str]()
    for text, count in counts.items():
        totals[tidy(text)] += count
    repeated = sorted(text for text, count in totals.items() if count > 1)
    return tuple(repeated), [text for text, count in totals.items() if count == 1]
