"""With `time`, a model is judged on several later periods, and starts from the latest level."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from localsvm import LocalSVC, LocalSVR
from localsvm._tuning import sampling
from localsvm.errors import DataWarning

N, N_LATER = 1000, 60
STEP = np.arange(N + N_LATER)
RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(len(STEP), 2)), 0.3 * RNG.normal(size=len(STEP))
LEVELS = {
    "rising": STEP / 200,
    "falling": -STEP / 200,
    "shifted long ago": 3.0 * (STEP > 700),
    "shifted lately": 3.0 * (STEP > 950),
}


def forecast(table, y, **roles):
    """The model, and its errors on the later rows."""
    model = LocalSVR(random_state=0).fit(table[:N], y[:N], **roles)
    return model, model.predict(table[N:]) - y[N:]


@pytest.mark.parametrize("name", LEVELS)
@pytest.mark.parametrize("has_date", [True, False])
def test_a_forecast_starts_from_the_latest_level(name, has_date):
    table, y = pd.DataFrame(X, columns=["a", "b"]), X[:, 0] + LEVELS[name] + NOISE
    if has_date:
        table["day"] = pd.date_range("2022-01-01", periods=len(y))
    model, errors = forecast(table, y, time="day" if has_date else STEP[:N])
    assert abs(errors.mean()) < 0.5
    lower, upper = model.predict_interval(table[N:]).T
    assert np.mean((lower <= y[N:]) & (y[N:] <= upper)) > 0.8


def test_shifts_that_never_lasted_are_not_followed():
    is_peak = (STEP % 100 >= 80) & (STEP < N)
    _, errors = forecast(X, X[:, 0] + 3 * is_peak + NOISE, time=STEP[:N])
    assert abs(errors.mean()) < 1


@pytest.mark.parametrize("seed", range(2))
def test_without_drift_the_total_does_not_follow_the_latest_rows_luck(seed):
    rng = np.random.default_rng(seed)
    y = (rng.random(len(STEP)) < 0.1) * rng.lognormal(0, 1, len(STEP))
    model, _ = forecast(X, y, time=STEP[:N])
    assert model.predict(X[:N]).mean() == pytest.approx(y[:N].mean(), rel=0.05)


def test_two_whole_years_teach_their_season():
    table = pd.DataFrame({"day": pd.date_range("2021-01-01", periods=820), "a": X[:820, 0]})
    y = 100 + 60 * (table["day"].dt.month == 12) + 10 * NOISE[:820]
    model = LocalSVR(random_state=0).fit(table[:730], y[:730], time="day")
    assert model.predict(table[730:]).mean() < 130  # Nearer to January's level than December's.


def test_intervals_widen_as_a_drifting_number_leaves_its_range():
    model, _ = forecast(STEP[:, None] / 500 + X[:, :1] / 10, STEP / 50 + NOISE, time=STEP[:N])
    near, far = np.ptp(model.predict_interval([[2.2], [4]]), axis=1)
    assert far > 3 * near


def test_a_climb_in_the_held_out_periods_stretches_no_prediction():
    level = np.r_[np.zeros(700), np.linspace(0, 100, 300), np.linspace(95, 70, N_LATER)]
    table = np.column_stack([level + NOISE, level + NOISE[::-1], X[:, 0]])
    model, errors = forecast(table, level, time=STEP[:N])
    assert np.sqrt(np.mean(errors**2)) < 1
    assert abs(model.predict(table[:N]) - level[:N]).mean() < 0.5


@pytest.mark.parametrize("is_long", [False, True])
def test_the_report_is_of_several_periods(monkeypatch, is_long):
    if is_long:
        monkeypatch.setattr(sampling, "_SAMPLE_ROWS", (400, 400))
        monkeypatch.setattr(sampling, "_UNSEEN_ROWS", (300, 300))
    is_rough = (STEP > 600) & (STEP < 800)
    model, _ = forecast(X, X[:, 0] + NOISE * np.where(is_rough, 10, 1), time=STEP[:N])
    assert model.validation_report_["rmse"] == pytest.approx(3 / 2**0.5, rel=0.2)


def test_probabilities_start_from_the_latest_rate():
    chances = expit(X[:, 0] + np.where(STEP > 900, 1.5, -1.5))
    y = RNG.random(len(STEP)) < chances
    model = LocalSVC(random_state=0).fit(X[:N], y[:N], time=STEP[:N])
    assert model.predict_proba(X[N:])[:, 1].mean() == pytest.approx(chances[N:].mean(), abs=0.1)


@pytest.mark.parametrize("times", [STEP[:N] >= N - 2, STEP[:N] >= 2])
def test_times_that_leave_two_rows_on_one_side_give_no_score_from_those(times):
    y = X[:N, 0] + NOISE[:N] > 0
    with pytest.warns(DataWarning, match="All but 2 rows have the same time"):
        model = LocalSVC(settings={}, random_state=0).fit(X[:N], y, time=times * 1)
    assert model.validation_report_["n_rows"] == N
    assert model.validation_score_ == pytest.approx(0.91, abs=0.03)
