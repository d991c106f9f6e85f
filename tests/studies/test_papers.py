import gzip

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_iris, make_moons
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import cross_val_score

from localsvm import KNNSVC, RuleSet, compare
from localsvm._compare.significance import signed_rank_test
from papers import published, rueping, segata, tables
from papers.__main__ import main
from papers.halving import Race, Setting
from papers.runs import make_folds, run_pieces


def write_iris(folder, shuffled=False):
    X, y = load_iris(return_X_y=True)
    y = np.random.default_rng(0).permutation(y) if shuffled else y
    (folder / "papers").mkdir()
    table = pl.DataFrame(X, orient="row").with_columns(pl.Series("class", y))
    (folder / "papers" / "iris.csv.gz").write_bytes(gzip.compress(table.write_csv().encode()))
    return folder / "papers" / "iris.csv.gz"


def test_the_studies_use_the_folds_of_compare():
    X, y = make_moons(50, random_state=0)
    folds = compare({"majority": DummyClassifier()}, X, y, cv=10).folds
    np.testing.assert_equal(make_folds(y), folds)


def test_halving_finds_what_the_whole_search_finds_with_less_work():
    X, y = make_moons(200, noise=0.15, random_state=0)
    model = KNNSVC(n_jobs=1)
    grid = [Setting(k, 1, gamma) for k in (100, 200) for gamma in (0.001, 0.01, 0.1, 8)]
    scores = {
        each: cross_val_score(model.set_params(**each._asdict()), X, y, cv=make_folds(y)).mean()
        for each in grid
    }
    race = Race(model, X, y)
    winner = race.winner(grid)
    assert scores[winner] == pytest.approx(max(scores.values()))
    assert race._totals[winner][-1] / 10 == pytest.approx(scores[winner])
    assert len(race._totals[grid[0]]) < len(race._totals[winner])


def test_the_nested_search_does_not_beat_chance_on_shuffled_labels(tmp_path):
    path = write_iris(tmp_path, shuffled=True)
    results = [segata.run_fold(path, "linear", fold) for fold in range(5)]
    # The 99% bound for guessing among three classes on 75 rows.
    assert np.mean([result["kNNSVM"]["accuracy"] for result in results]) < 0.47


def test_the_most_specific_half_of_the_rules_goes():
    X, y = np.arange(100.0)[:, None], np.arange(100) % 2
    lines = ["if x0 < 5 then 1", "if x0 > 80 then 1", "if x0 < 50 then 1", "else 0"]
    kept = rueping.general_half(RuleSet.parse("\n".join(lines)), X, y)
    assert str(kept).splitlines() == lines[1:]


def test_an_interrupted_run_resumes(tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_pieces({"a": lambda: {"value": 1}, "b": interrupt}, tmp_path, 1)
    results = run_pieces({"a": interrupt, "b": lambda: {"value": 2}}, tmp_path, 1)
    assert [result["value"] for result in results.values()] == [1, 2]


def test_the_slides_figures_give_the_slides_conclusions():
    svm, local = np.array(list(published.SEGATA.values())).transpose(1, 2, 0)
    assert signed_rank_test(local[0], svm[0]).p_wilcoxon < 0.05
    assert signed_rank_test(local[3], svm[3]).p_wilcoxon > 0.05


def test_the_table_sets_our_figures_beside_the_slides():
    results = {
        f"iris-{kernel}-{fold}": {"SVM": {"accuracy": 0.9}, "kNNSVM": {"accuracy": 0.95}}
        for kernel in segata.KERNELS
        for fold in range(10)
    }
    summary, by_set = tables.segata_tables(results, ["iris"])
    assert "| linear | 90.00 (96.70) | 95.00 (96.00) | -1.00 | 1–0–0 (0–0–1) |" in summary
    assert "| iris | **90.0 (96.7)** | 95.0 (96.0) ↑↑ |" in by_set


def test_a_study_runs_on_the_sets_that_it_finds(tmp_path, capsys):
    write_iris(tmp_path)
    main(["rueping", "--data", str(tmp_path), "--results", str(tmp_path / "out"), "--jobs", "1"])
    lines = capsys.readouterr().out.splitlines()
    assert "lacks them: covtype, diabetes" in lines[2]
    error, *_ = rows = [line for line in lines if line.startswith("| iris")]
    assert len(rows) == 4
    assert float(error.split()[3]) < 0.05
