"""Finds the header row, makes column names unique, and matches the names that users give."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from localsvm._messages import quote, quote_some
from localsvm.errors import InputError

#: Far above real use, so that only a wrong file or delimiter is refused, and refused quickly.
MAX_COLUMNS = 100_000
#: Rows searched for the header. More would allow longer preambles, but slow every file's opening.
HEADER_SEARCH_ROWS = 100

_NUMBER = re.compile(r"[+-]?[0-9.,]*[0-9]")
_YEAR = re.compile("(?:19|20)[0-9]{2}")


@lru_cache(MAX_COLUMNS)
def normalize_name(name: str) -> str:
    """Return a key for comparing names that ignores case, spacing and Unicode normal form."""
    return " ".join(unicodedata.normalize("NFC", decode_argument(name)).casefold().split())


def decode_argument(text: str) -> str:
    """Undo the surrogate escapes that a non-ASCII command-line argument has in an ASCII locale."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


def match_name(wanted: str, names: Collection[str]) -> str | None:
    """Return `wanted` if it is in `names`, else the only name that normalises alike, else None."""
    if wanted in names:
        return wanted
    alike = [name for name in names if normalize_name(name) == normalize_name(wanted)]
    return alike[0] if len(alike) == 1 else None


def nearest_names(wanted: str, names: Iterable[str]) -> list[str]:
    """Return up to three of `names` that resemble `wanted`, the closest first."""
    folded = {normalize_name(name): name for name in names}
    return [folded[key] for key in difflib.get_close_matches(normalize_name(wanted), folded)]


def find_name(wanted: str, names: Sequence[str], file_name: str, noun: str = "column") -> str:
    """Do as `match_name`, but raise an `InputError` with suggestions if nothing matches."""
    if (name := match_name(wanted, names)) is not None:
        return name
    nearest = nearest_names(wanted, names)
    advice = f"did you mean {quote_some(nearest)}?" if nearest else f"it has {quote_some(names)}"
    raise InputError(f"{file_name} has no {noun} {quote(wanted)}; {advice}")


def name_columns(headings: Sequence[str]) -> list[str]:
    """Return a unique name for each heading: `column_3` if it is blank, `age_2` if repeated."""
    stripped = [unicodedata.normalize("NFC", heading.strip()) for heading in headings]
    # Polars would take a name of the form ^...$ for a regular expression.
    stripped = [f"{name}_" if name[:1] + name[-1:] == "^$" else name for name in stripped]
    taken, names = set(stripped), dict[str, None]()
    for number, heading in enumerate(stripped, 1):
        stem = name = heading or f"column_{number}"
        copies = 1
        while name in names or (name != heading and name in taken):
            copies += 1
            name = f"{stem}_{copies}"
        names[name] = None
    return list(names)


def find_header(rows: Sequence[Sequence[str]], expected: Iterable[str]) -> int:
    """Return the index of the header among a file's top `rows`.

    It is the first row with the most `expected` names. If no row has any, it is the first row that
    is about as wide as the widest, which skips titles, or the row above if it holds data.
    """
    wanted = {normalize_name(name) for name in expected}
    cells = [[normalize_name(cell) for cell in row if cell.strip()] for row in rows]
    widest = max(map(len, cells))
    # A row with one blank cell counts as full, because an index column often has no name.
    is_full = [len(row) >= max(widest - 1, min(widest, 2)) for row in cells]
    first_full = is_full.index(True)
    matches = [wanted.intersection(row) for row in cells]

    def is_data(index: int) -> bool:
        # `--target spam` must not make a header of the first row whose label is "spam".
        has_numbers = any(_NUMBER.fullmatch(cell) for cell in set(cells[index]) - wanted)
        return index > first_full and (has_numbers or matches[index] in matches[index + 1 :])

    candidates = [index for index in range(len(rows)) if matches[index] and not is_data(index)]
    if candidates:
        return max(candidates, key=lambda index: (len(matches[index]), is_full[index]))
    if first_full and _heads_data(rows[first_full - 1], rows[first_full], rows[first_full + 1 :]):
        return first_full - 1
    return first_full


def _heads_data(upper: Sequence[str], row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Tell whether `upper` is a header with blank headings, and no title, and `row` is data."""
    named = [at for at, cell in enumerate(upper) if cell.strip()]
    is_spread = len(row) - 1 in named or 2 * len(named) >= max(len(row), 3)
    has_numbers = any(_NUMBER.fullmatch(cell) and not _YEAR.fullmatch(cell) for cell in row)
    recurs = any(a == b != "" for other in below for a, b in zip(row, other, strict=False))
    return is_spread and (has_numbers or recurs)
