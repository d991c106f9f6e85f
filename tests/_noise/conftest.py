from functools import partial

import pytest

from localsvm._tuning import Request, staged_fit


@pytest.fixture(autouse=True)
def _without_metric(monkeypatch):
    """Learning the metric is most of a small fit's time, and few of these tables need one."""
    monkeypatch.setattr(staged_fit, "Request", partial(Request, learns_metric=False))
