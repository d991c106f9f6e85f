from functools import partial

import pytest

from localsvm._noise import filters


@pytest.fixture(autouse=True)
def _without_metric(monkeypatch):
    """Learning the metric is most of a small fit's time, and few of these tables need one."""
    monkeypatch.setattr(
        filters, "tune_on_table", partial(filters.tune_on_table, learn_metric=False)
    )
