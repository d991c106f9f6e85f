"""The names of columns that have none."""

import re
from collections.abc import Sequence
from typing import Any

_DEFAULT_NAME = re.compile(r"x(0|[1-9][0-9]{0,18})")


def default_name(position: int) -> str:
    """The name of a column that has none, as in scikit-learn."""
    return f"x{position}"


class DefaultNames(Sequence[str]):
    """x0, x1 and so on, without storing them: a sparse matrix may have billions of columns."""

    def __init__(self, n_columns: int) -> None:
        self._positions = range(n_columns)

    def find(self, name: object) -> int:
        """The position of the column with exactly this name, or -1."""
        found = _DEFAULT_NAME.fullmatch(name) if isinstance(name, str) else None
        return int(found[1]) if found and int(found[1]) in self._positions else -1

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return [default_name(position) for position in self._positions[at]]
        return default_name(self._positions[at])

    # `Sequence` would answer the rest by going through all names.

    def __contains__(self, name: object) -> bool:
        return self.find(name) >= 0

    def count(self, value: Any) -> int:
        return int(value in self)
