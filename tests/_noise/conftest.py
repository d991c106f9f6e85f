from functools import partial

import pytest

from localsvm._tuning import Request, training


@pytest.fixture(autouse=True)
def _without_metric(monkeypatch):
    """Learning the metric is most of a small fit's time, and few of these tables need one."""
    monkeypatch.setattr(training, "Request", partial(Request, learns_metric=False))
