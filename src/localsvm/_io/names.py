"""Column names: which row holds them, and which column a user means."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from localsvm._messages import quote, quote_some
from localsvm.errors import InputError

#: Far above real use, so that only a wrong file or delimiter is refused, and refused quickly.
MAX_COLUMNS = 100_000
#: The header is looked for in this many rows at the top.
HEADER_SEARCH_ROWS = 100

_NUMBER = re.compile(r"[+-]?[0-9.,]*[0-9]")


@lru_cache(MAX_COLUMNS)
def fold(name: str) -> str:
    """A name without the differences that people do not mean: case, spacing, accents' form."""
    # In an ASCII locale, an argument's accents arrive as escaped bytes.
    text = name.encode(errors="surrogateescape").decode(errors="replace")
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def match_name(wanted: str, names: Collection[str]) -> str | None:
    """The name itself, or else the only one that differs just in case or spacing."""
    if wanted in names:
        return wanted
    alike = [name for name in names if fold(name) == fold(wanted)]
    return alike[0] if len(alike) == 1 else None


def nearest_names(wanted: str, names: Iterable[str]) -> list[str]:
    folded = {fold(name): name for name in names}
    return [folded[key] for key in difflib.get_close_matches(fold(wanted), folded)]


def find_name(wanted: str, names: Sequence[str], file_name: str, noun: str = "column") -> str:
    """As `match_name`, but a miss is an error that gives the nearest names."""
    if (name := match_name(wanted, names)) is not None:
        return name
    nearest = nearest_names(wanted, names)
    advice = f"did you mean {quote_some(nearest)}?" if nearest else f"it has {quote_some(names)}"
    raise InputError(f"{file_name} has no {noun} {quote(wanted)}; {advice}")


def name_columns(headings: Sequence[str]) -> list[str]:
    """Distinct names: a blank heading becomes `column_3`, and a repeated one `age_2`."""
    stripped = [unicodedata.normalize("NFC", heading.strip()) for heading in headings]
    # Polars would take such a name for a pattern.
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
    """The first row with the most expected names; without any, the first that fills the table."""
    wanted = {fold(name) for name in expected}
    cells = [[fold(cell) for cell in row if cell.strip()] for row in rows]
    widest = max(map(len, cells))
    # One short is still full: an index column often has no name.
    is_full = [len(row) >= max(widest - 1, min(widest, 2)) for row in cells]
    first_full = is_full.index(True)
    matches = [wanted.intersection(row) for row in cells]

    def is_data(index: int) -> bool:
        # `--target spam` must not make a header of the first row whose label is "spam".
        has_numbers = any(_NUMBER.fullmatch(cell) for cell in set(cells[index]) - wanted)
        return index > first_full and (has_numbers or matches[index] in matches[index + 1 :])

    candidates = [index for index in range(len(rows)) if matches[index] and not is_data(index)]
    return max(
        candidates, key=lambda index: (len(matches[index]), is_full[index]), default=first_full
    )
