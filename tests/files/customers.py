"""The table and the rule file behind the released files that go beyond iris."""

from pathlib import Path

import numpy as np
import polars as pl

SAVED = Path(__file__).parent / "saved"
CSV, RULE_FILE = SAVED / "customers.csv", SAVED / "v1-by-hand.rules"

_TYPED = pl.read_csv(CSV, try_parse_dates=True)
#: An identifier, numbers, a date, a boolean, and few and many categories, with missing values.
TABLE, CHURN = _TYPED.drop("churn"), _TYPED["churn"].to_numpy()


def make_plane(n_rows):
    """Evenly spread points that need no random numbers, and whether each is in a wavy region."""
    points = np.outer(np.arange(1, n_rows + 1), [0.7548776662466927, 0.5698402909980532]) % 1
    return points, points[:, 0] + 0.2 * np.sin(9 * points[:, 1]) > 0.5
