"""`LocalSVR` on awkward targets and tables, and its intervals."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import r2_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import localsvm
from localsvm import LocalSVR
from localsvm._tuning import policy, sampling, stage_fitting
from localsvm.errors import DataWarning, InputError
from tests.tables import make_prices

N = 1500
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N + 3000, 4))
SIGNAL, NOISE = np.sin(2 * X[:, 0]) + X[:, 1] / 2, RNG.normal(size=len(X))


def fit(y, table=X, **options):
    return LocalSVR(random_state=0, **options).fit(table[:N], y[:N])


def is_covered(model, rows, y, coverage=0.9):
    lower, upper = model.predict_interval(rows, coverage).T
    return (lower <= y) & (y <= upper)


@pytest.fixture(scope="module")
def uneven():
    deviation = 0.1 + abs(X[:, 3])
    y = SIGNAL + deviation * NOISE
    return fit(y), y[N:], deviation[N:]


@parametrize_with_checks(
    [LocalSVR(metric="euclidean")],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "SVR fails it too"
        for kind in ("dense", "sparse")
    },
)
def test_scikit_learn_checks(monkeypatch, estimator, check):
    # No search and few trees: these checks fit a hundred times, and test the interface.
    monkeypatch.setattr(policy, "MIN_SEARCH_ROWS", 1000)
    monkeypatch.setattr(stage_fitting, "MAX_TREES", 12)
    check(estimator)


#: A target, and its true mean.
TARGETS = {
    "large offset": (1e12 + SIGNAL + 0.2 * NOISE, 1e12 + SIGNAL),
    "tiny": (1e-12 * (SIGNAL + 0.2 * NOISE), 1e-12 * SIGNAL),
    "heavy tails": (SIGNAL + 0.2 * RNG.standard_t(1.5, len(X)), SIGNAL),
    "skewed": (np.exp(SIGNAL + 0.5 * NOISE), np.exp(SIGNAL + 0.125)),
    "many zeros": (np.maximum(SIGNAL - 0.8, 0), np.maximum(SIGNAL - 0.8, 0)),
    "rare but foreseeable": (SIGNAL + 100 * (X[:, 2] > 2.35), SIGNAL + 100 * (X[:, 2] > 2.35)),
}


@pytest.mark.filterwarnings("ignore:The target has")
@pytest.mark.parametrize("name", TARGETS)
def test_it_finds_the_mean_of_an_awkward_target(name):
    y, mean = TARGETS[name]
    model = fit(y)
    assert r2_score(mean[N:], predicted := model.predict(X[N:])) > 0.8
    assert abs(predicted.mean() - mean[N:].mean()) < 0.1 * mean.std()
    assert 0.87 < is_covered(model, X[N:], y[N:]).mean() < 0.97
    assert y.min() < 0 or model.predict_interval(X[N:]).min() >= 0


@pytest.mark.parametrize(
    ("n_rows", "n_absurd", "value"), [(N, 5, 1234567), (N, 40, 9999999), (55, 1, 9999999)]
)
def test_a_few_absurd_values_are_left_out_aloud(n_rows, n_absurd, value):
    y = np.where(np.arange(n_rows) < n_absurd, value, (X[:, 1] + 0.2 * NOISE)[:n_rows])
    with pytest.warns(DataWarning, match=f"has {n_absurd} values? far beyond the rest"):
        model = fit(y, X[:n_rows])
    assert r2_score(X[N:, 1], model.predict(X[N:])) > 0.7


@pytest.mark.parametrize("seed", range(3))
def test_rare_claims_add_up_to_the_whole_tables_total(monkeypatch, seed):
    monkeypatch.setattr(sampling, "_ENOUGH_TEST_ROWS", 1)
    y = (X[:, 0] + NOISE > 2.2) * np.exp(1.2 * X[::-1, 3])
    model = LocalSVR(settings={"target_scaling": "compressed"}, random_state=seed).fit(X[:N], y[:N])
    assert model.predict(X[N:]).mean() == pytest.approx(y[:N].mean(), rel=0.2)


def make_amounts(kind, rng, n_rows):
    """Amounts of which a logarithm or clipping loses much, and the segment in which it does."""
    table = np.column_stack([rng.normal(size=(n_rows, 2)), rng.random(n_rows) < 0.5])
    usual, in_segment, chance = 100 * np.exp(table[:, 0] / 2), table[:, 2] > 0, rng.random(n_rows)
    amounts = {
        "volatile": usual * rng.lognormal(0, np.where(in_segment, 1.0, 0.2)),
        "rare claims": rng.gamma(4, usual / 4)
        + in_segment * (chance < 0.03) * rng.gamma(4, 1000, n_rows),
        "mostly zero": (chance < 0.1 + 0.2 * in_segment) * usual * rng.lognormal(0, 1, n_rows),
        "huge but rare": usual + (chance < 0.008) * rng.uniform(1e5, 2e5, n_rows),
    }
    return table, amounts[kind], in_segment


@pytest.mark.filterwarnings("error::localsvm.errors.DataWarning")
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", ["volatile", "rare claims", "mostly zero", "huge but rare"])
def test_the_mean_is_predicted_in_total_and_by_segment(kind, seed):
    sign = (-1) ** seed
    table, y, in_segment = make_amounts(kind, np.random.default_rng(seed), 3000)
    predicted = sign * LocalSVR(random_state=seed).fit(table, sign * y).predict(table)
    assert predicted.mean() == pytest.approx(y.mean(), rel=0.05)
    if kind != "huge but rare":
        for rows in (in_segment, ~in_segment):
            luck = y.std() / np.sqrt(rows.sum())
            assert predicted[rows].mean() == pytest.approx(y[rows].mean(), abs=2.5 * luck)


def test_a_volatile_segment_is_not_pulled_towards_a_steady_one():
    rng = np.random.default_rng(0)
    is_volatile = rng.integers(0, 2, 4000) == 1
    table = pd.DataFrame({"kind": np.where(is_volatile, "a", "b"), "x": rng.normal(size=4000)})
    spread = np.where(is_volatile, 1.5, 0.2)
    y = np.where(is_volatile, 130, 100) * rng.lognormal(-(spread**2) / 2, spread)
    predicted = LocalSVR(random_state=0).fit(table, y).predict(table)
    for rows in (is_volatile, ~is_volatile):
        assert predicted[rows].mean() == pytest.approx(y[rows].mean(), rel=0.05)


def test_a_lone_negative_target_that_repeats_is_named(rng):
    x = rng.uniform(0, 10, 300)
    y = np.where(np.arange(300) < 15, -200, x)
    with pytest.warns(DataWarning, match="only negative value, -200, is in 15 rows"):
        LocalSVR(random_state=0).fit(x[:, None], y)


def test_beyond_the_training_range_the_last_level_holds(rng):
    x = np.arange(300.0)[:, None] + 0.5
    model = LocalSVR(random_state=0).fit(x, 2 * x[:, 0] + rng.normal(size=300))
    assert model.predict([[330], [400]]) == pytest.approx([600, 600], abs=5)


def test_the_segments_means_survive_a_file_and_depend_on_no_batch(tmp_path):
    table, y, _ = make_amounts("volatile", np.random.default_rng(0), 1500)
    model = LocalSVR(settings={"target_scaling": "compressed"}, random_state=0).fit(table, y)
    assert model._loading
    localsvm.save(model, tmp_path / "model")
    predicted = localsvm.load(tmp_path / "model").predict(table)
    assert_array_equal(predicted, model.predict(table))
    assert_array_equal(predicted[:5], [model.predict(row[None])[0] for row in table[:5]])
    assert_allclose(model.contributions(table[:2]).sum(axis=1), predicted[:2])


@pytest.mark.parametrize("seed", range(2))
def test_a_change_in_the_latest_rows_is_learned_and_counted_once(monkeypatch, seed):
    monkeypatch.setattr(sampling, "_SAMPLE_ROWS", (500, 500))
    monkeypatch.setattr(sampling, "_UNSEEN_ROWS", (300, 300))
    has_new_plan = (np.arange(len(X)) > 0.8 * N) & (X[:, 3] > 0)
    table, y = np.column_stack([X[:, 0], has_new_plan]), X[:, 0] + 5 * has_new_plan + 0.3 * NOISE
    model = LocalSVR(random_state=seed).fit(table[:N], y[:N], time=range(N))
    assert model.score(table[N:], y[N:]) > 0.8


@pytest.mark.parametrize("sign", [1, -1])
def test_a_common_code_moves_neither_predictions_nor_intervals(sign):
    is_code, y = np.random.default_rng(0).random(N) < 0.2, sign * (20 + 3 * X[:, 0] + NOISE)
    with pytest.warns(DataWarning, match="taken for a code"):
        model = LocalSVR(settings={}, random_state=0).fit(
            X[:N], np.where(is_code, -99 * sign, y[:N])
        )
    assert np.mean(model.predict(X[N:]) - y[N:]) == pytest.approx(0, abs=0.1)
    assert is_covered(model, X[N:], y[N:]).mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (2**60 + (20 * SIGNAL).astype(int), "tell them apart"),
        (1e-200 * SIGNAL, "too small"),
        (SIGNAL[:0], "no rows"),
    ],
)
def test_a_target_that_floats_cannot_hold_is_refused(y, cause):
    with pytest.raises(InputError, match=cause):
        LocalSVR().fit(X[: len(y)], y)


@pytest.fixture(scope="module")
def flats():
    """Its area and its rooms go together."""
    area = np.exp(4 + X[:, 0] / 3)
    table = pd.DataFrame(
        {"area": area, "rooms": area / 20 + X[:, 1] / 20, "north": 47 + X[:, 2] / 10}
    )
    table["kind"] = np.array(["flat", "house", "barn"])[np.arange(len(X)) % 3]
    y = 10 * area + 100 * X[:, 2] + 200 * (table["kind"] == "house").to_numpy() + 20 * NOISE
    return fit(y, table), table[N:], y[N:]


@pytest.mark.filterwarnings("error")
def test_ordinary_rows_and_batches_get_no_warning(flats):
    model, table, y = flats
    assert is_covered(model, table, y).mean() == pytest.approx(0.9, abs=0.03)
    for rows in (table[:1], table.nsmallest(20, "area"), table.nlargest(1, "north")):
        assert np.isfinite(model.predict_interval(rows)).all()


@pytest.mark.parametrize(("column", "value"), [("north", np.nan), ("kind", None), ("kind", "hut")])
def test_a_cell_that_training_never_had_gets_wide_bounds_and_a_warning(flats, column, value):
    model, table, y = flats
    with pytest.warns(DataWarning, match=column):
        assert is_covered(model, table.assign(**{column: value})[:300], y[:300]).mean() > 0.85


def test_intervals_widen_with_the_distance_from_training(flats):
    model, table, _ = flats
    usual = table[:1].assign(area=55, rooms=2.75, north=47)
    widths = [np.ptp(model.predict_interval(usual))]
    for north in (45, 40):
        with pytest.warns(DataWarning, match="far"):
            widths.append(np.ptp(model.predict_interval(usual.assign(north=north))))
    assert 3 * widths[0] < widths[1] < widths[2]


def test_usual_values_that_never_came_together_widen_the_interval():
    table = np.column_stack([X[:, 0], X[:, 0] + X[:, 1] / 10])
    model = fit(table.sum(axis=1) + NOISE / 5, table, metric="euclidean")
    with pytest.warns(DataWarning, match="combine values"):
        usual, strange = np.ptp(model.predict_interval([[2, 2], [2, -2]]), axis=1)
    assert strange > 5 * usual


def test_a_batch_in_another_unit_gets_a_warning(flats):
    model, table, _ = flats
    with pytest.warns(DataWarning, match="'area' are far outside"):
        model.predict(table.assign(area=table["area"] / 10.76))


def test_a_few_heavy_rows_leave_too_few_for_an_interval():
    weights = np.where(np.arange(N) < 5, 2000, 1)
    model = LocalSVR(settings={}, random_state=0).fit(X[:N], (SIGNAL + NOISE)[:N], weights)
    with pytest.warns(DataWarning, match="training had 7"):
        assert np.isinf(model.predict_interval(X[:2])).all()


@pytest.mark.parametrize("n_rows", [2, 12, 400])
@pytest.mark.parametrize("value", [0.0, 1e9 + 0.1])
def test_a_constant_target_is_predicted_exactly(n_rows, value):
    model = LocalSVR(random_state=0).fit(X[:n_rows], np.full(n_rows, value))
    assert (model.predict(X[-9:]) == value).all()
    assert (model.predict_interval(X[-9:], 0.5) == value).all()


def test_the_report_is_true_of_new_rows(uneven):
    model, y, _ = uneven
    report, errors = model.validation_report_, model.predict(X[N:]) - y
    found = [np.mean(errors**2) ** 0.5, abs(errors).mean(), y.std(), abs(y - y.mean()).mean()]
    assert_allclose([report[k] for k in ("rmse", "mae", "mean_rmse", "mean_mae")], found, rtol=0.1)
    assert model.validation_score_ == report["r2"] == pytest.approx(model.score(X[N:], y), abs=0.07)
    assert report["mean_r2"] == pytest.approx(0)
    assert sum(stage["weight"] for stage in model.stages_) == pytest.approx(1)
    assert model.feature_importances_.argmax() == 0


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.97])
def test_intervals_cover_what_is_asked_and_hold_the_prediction(uneven, coverage):
    model, y, _ = uneven
    assert is_covered(model, X[N:], y, coverage).mean() == pytest.approx(coverage, abs=0.035)
    assert is_covered(model, X[N:], model.predict(X[N:]), coverage).all()


def test_the_width_follows_the_noise(uneven):
    model, y, deviation = uneven
    thirds = np.array_split(np.argsort(deviation), 3)
    widths, covered = np.ptp(model.predict_interval(X[N:]), axis=1), is_covered(model, X[N:], y)
    assert min(covered[rows].mean() for rows in thirds) >= 0.85
    assert widths[thirds[2]].mean() > 2.5 * widths[thirds[0]].mean()


def test_an_interval_depends_on_no_other_row(uneven):
    model, *_ = uneven
    assert_array_equal(model.predict_interval(X[5:6]), model.predict_interval(X[:900])[5:6])
    assert model.predict_interval(X[:0]).shape == (0, 2)


def test_a_coverage_beyond_the_held_out_rows_is_unbounded(uneven):
    with pytest.warns(DataWarning, match="needs 9,999 held-out rows"):
        assert np.isinf(uneven[0].predict_interval(X[:2], 0.9999)).all()


@pytest.mark.parametrize("coverage", [0, 1, 90, "0.9"])
def test_a_bad_coverage_is_refused(uneven, coverage):
    with pytest.raises(InputError, match="coverage must be a share"):
        uneven[0].predict_interval(X, coverage)


def test_rows_that_the_search_never_saw_calibrate_a_long_table(monkeypatch):
    monkeypatch.setattr(sampling, "_SAMPLE_ROWS", (400, 400))
    monkeypatch.setattr(sampling, "_UNSEEN_ROWS", (500, 500))
    model = fit(y := SIGNAL + 0.3 * NOISE)
    assert model.validation_report_["n_rows"] == 500
    assert 0.86 < is_covered(model, X[N:], y[N:]).mean() < 0.95


def test_with_groups_the_claim_and_the_intervals_are_for_new_groups():
    y, cases = SIGNAL + NOISE, np.arange(N) // 4
    near = X[cases] + 0.01 * X[N : 2 * N]
    model = LocalSVR(random_state=0).fit(near, y[cases], groups=cases)
    assert model.validation_score_ == pytest.approx(model.score(X[N:], y[N:]), abs=0.1)
    assert is_covered(model, X[N:], y[N:]).mean() > 0.85


def test_with_time_the_claim_is_for_later_rows():
    day = np.arange(N) / 4
    table, y = np.column_stack([X[:N], day]), SIGNAL[:N] + np.cumsum(NOISE[:N]) / 5
    naive, timed = (LocalSVR(random_state=0).fit(table, y, time=time) for time in (None, day))
    assert timed.validation_report_["rmse"] > 2 * naive.validation_report_["rmse"]


def test_it_learns_from_categories_dates_and_text_and_survives_a_file(tmp_path):
    table, price = make_prices(N + 500)
    model = fit(price, table)
    assert model.score(table[N:], price[N:]) > 0.9
    localsvm.save(model, tmp_path / "model")
    loaded = localsvm.load(tmp_path / "model")
    assert_array_equal(loaded.predict_interval(table), model.predict_interval(table))
    again = fit(price, table, settings=model.best_params_)
    assert again.best_params_ == model.best_params_
    assert again.score(table[N:], price[N:]) > 0.9


@pytest.mark.parametrize(
    ("options", "kinds"),
    [
        ({"global_model": None}, {"local"}),
        ({"global_model": "kernel", "n_neighbors": 100}, {"kernel", "local"}),
        ({"global_model": None, "n_neighbors": 3000}, {"local"}),
    ],
)
def test_the_stages_can_be_chosen_and_threads_change_nothing(options, kinds):
    y = SIGNAL + 0.2 * NOISE
    one, two = (fit(y, n_jobs=n_jobs, **options) for n_jobs in (1, 2))
    assert {stage["kind"] for stage in one.stages_} == kinds
    assert one.score(X[N:], y[N:]) > 0.9
    assert_array_equal(one.predict_interval(X), two.predict_interval(X))


def test_a_wide_sparse_matrix_gets_intervals():
    words = sparse.random_array((len(X), 400), density=0.02, rng=0, format="csr")
    y = words @ np.random.default_rng(0).normal(size=400) + 0.1 * NOISE
    model = fit(y, words)
    assert model.score(words[N:], y[N:]) > 0.7
    assert 0.87 < is_covered(model, words[N:], y[N:]).mean() < 0.99


def test_weights_move_the_mean():
    table, y = pd.DataFrame({"side": ["a", "b"] * 200}), np.tile([0.0, 10, 4, 14], 100)
    model = LocalSVR(random_state=0).fit(table, y, np.tile([3, 1, 1, 3], 100))
    assert_allclose(model.predict(table[:2]), [1, 13], atol=0.3)


def test_a_column_that_gives_away_the_target_is_reported():
    y = SIGNAL + NOISE
    assert fit(y, np.column_stack([X, 100 * y])).validation_report_["leaks"] == ["x4"]
