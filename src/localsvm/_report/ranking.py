"""What a model finds of one class, at its threshold and at others."""

from typing import NamedTuple

import numpy as np

from localsvm._typing import Flags, Floats

#: The shares of the rows, from the highest score down, that the report's table lists.
_TOP_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
#: A curve has at most this many points.
_MAX_POINTS = 200


class Selection(NamedTuple):
    """Some rows that are taken for positive. The last three are NaN where nothing tells them."""

    n_rows: int
    n_found: int
    #: Of all rows.
    share: float
    recall: float
    precision: float
    #: The precision, as a multiple of that of rows taken at random.
    lift: float

    @classmethod
    def of(cls, is_selected: Flags, is_positive: Flags) -> "Selection":
        n_rows, n_found = int(is_selected.sum()), int((is_selected & is_positive).sum())
        precision = n_found / n_rows if n_rows else np.nan
        share, recall = n_rows / len(is_selected), n_found / is_positive.sum()
        return cls(n_rows, n_found, share, recall, precision, precision / is_positive.mean())


class Ranking(NamedTuple):
    """How a model's scores rank the rows of one class."""

    n_positive: int
    positive_share: float
    #: What the model predicts.
    predicted: Selection
    #: By threshold, from the highest: a few for the table, and many for the charts.
    table: dict[float, Selection]
    curve: list[Selection]

    @property
    def headline(self) -> Selection:
        """The row of the table that is most like the class in size."""
        return min(self.table.values(), key=lambda row: abs(np.log(row.n_rows / self.n_positive)))


def rank_positives(is_positive: Flags, is_predicted: Flags, scores: Floats) -> Ranking:
    """All are (n_rows,), and some row is positive. Rows that tie are selected together."""
    descending = np.sort(scores)[::-1]

    def select(shares: Floats) -> dict[float, Selection]:
        thresholds = descending[np.ceil(shares * len(scores)).astype(int) - 1].tolist()
        return {each: Selection.of(scores >= each, is_positive) for each in thresholds}

    # Most points go to the top rows, where a rare class is found, but a few rows alone are noise.
    curve = select(np.geomspace(min(max(10 / len(scores), 0.001), 0.1), 1, _MAX_POINTS))
    return Ranking(
        int(is_positive.sum()),
        float(is_positive.mean()),
        Selection.of(is_predicted, is_positive),
        select(np.array(_TOP_SHARES)),
        [*curve.values()],
    )
