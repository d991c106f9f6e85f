"""The commands of the rules task: `rules`, `fit --model rule-svm`, `--explain` and `report`."""

import hashlib
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import localsvm
from tests._cli.commands import fail, succeed
from tests._rule_svc.problems import CONTRACT, make_customers
from tests._rules.databases import each_dialect, select

FIT = ("fit", "data.csv", "--target", "churn", "--model", "rule-svm", "-o", "model")
RULES = ("rules", "data.csv", "--target", "churn")
X_NEW, Y_NEW = make_customers(400, seed=1)


@pytest.fixture(autouse=True)
def customers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = make_customers(600)
    # The first row has no label, so a row's line is not just its position plus two.
    X.assign(churn=["", *y[1:]]).to_csv("data.csv", index=False)
    X_NEW.assign(churn=Y_NEW).to_csv("new.csv", index=False)
    X_NEW.to_csv("unlabelled.csv", index=False)
    Path("mine.txt").write_text(str(CONTRACT), encoding="utf-16")


def test_rules_go_to_a_file_or_to_standard_output():
    outcome = succeed(*RULES, "-o", "rules.txt")
    text = Path("rules.txt").read_text(encoding="utf-8")
    assert text == succeed(*RULES).out
    assert np.mean(localsvm.RuleSet.parse(text).predict(X_NEW) == Y_NEW) > 0.94
    assert "id (identifier)" in outcome.err
    summary = succeed(*RULES, "--max-rules", 1, "--max-conditions", 1, "--json").json
    assert len(summary["rules"]) == 2
    assert " and " not in summary["rules"][0]["rule"]
    assert summary["accuracy"] == sum(rule["n_right"] for rule in summary["rules"]) / 599


@each_dialect
def test_rules_as_sql_answer_as_the_rules_do(dialect):
    expected = localsvm.RuleSet.parse(succeed(*RULES).out).predict(X_NEW).tolist()
    assert select(succeed(*RULES, "--sql", dialect).out, dialect, X_NEW) == expected


def test_sql_from_libsvms_format_names_the_columns_by_position():
    Path("data.svm").write_text("".join(f"{int(x > 20)} 1:{x}\n" for x in range(1, 61)))
    sql = succeed("rules", "data.svm", "--sql", "sqlite").out
    assert select(sql, "sqlite", pd.DataFrame({"x0": [3.0, 50.0]})) == [0, 1]


def test_sql_that_would_be_wrong_or_lost_is_refused():
    assert "mysql" in fail(*RULES, "--sql", "mysql")
    assert "--missing" in fail(*RULES, "--sql", "sqlite", "--missing", 999)
    assert "-o FILE" in fail(*RULES, "--sql", "sqlite", "--json")


def test_rules_then_fit_on_the_same_file_is_warned_of_and_fresh_rows_mend_it():
    succeed(*RULES, "--max-conditions", 1, "-o", "rules.txt")
    outcome = succeed(*FIT, "--rules", "rules.txt")
    assert "learned from this very table" in outcome.err
    assert "not guaranteed" in succeed("info", "model").out
    assert "not guaranteed" in succeed("report", "model", "new.csv", "-o", "-").out
    outcome = succeed(*FIT, "--rules", "rules.txt", "--tau-data", "unlabelled.csv")
    assert "guaranteed" not in outcome.err
    assert "at least 90% of new rows, at 95% confidence" in outcome.err
    assert "not guaranteed" in succeed(*FIT, "--max-rules", 1, "--tau-data", "data.csv").err


def test_flags_reach_the_estimator():
    summary = succeed(*FIT, "--max-rules", 1, "--tau", 0, "--no-scale", "-C", 2, "--json").json
    assert (summary["lambda"], summary["guaranteed"], len(summary["rules"])) == (0, True, 2)
    model = localsvm.load("model")
    assert (model.tau, model.preprocess, model.C) == (0, False, 2)


def test_a_forbidden_direction_is_kept_in_the_model():
    fit = (*FIT, "--rules", "mine.txt", "--tau", 1, "--no-scale")
    assert "never=[('leaves', 'stays')]" in succeed(*fit, "--never", "leaves", "stays").err
    assert set(localsvm.load("model").predict(X_NEW[X_NEW.contract == "monthly"])) == {"leaves"}
    assert "The classes are 'leaves'" in fail(*fit, "--never", "leaves", "goes")
    assert "--never" in fail(*fit, "--never", "leaves")


def test_class_weights_reach_the_rules_and_the_correction():
    assert 'else "leaves"' in succeed(*RULES, "--class-weight", "leaves=1000").out
    outcome = succeed(*FIT, "--rules", "mine.txt", "--no-scale", "--class-weight", "leaves=3")
    assert localsvm.load("model").class_weight == {"leaves": 3}
    assert "made and edited without the rows" in outcome.err
    assert "rests on an assumption" in succeed("report", "model", "new.csv", "-o", "-").out
    assert not succeed(*FIT, "--no-scale", "--json").json["assumed"]
    assert "above 0" in fail(*RULES, "--class-weight", "leaves=0")


def test_with_costs_the_summary_leads_with_them_and_with_what_is_found():
    costs = ("--positive", "leaves", "--false-positive-cost", 2, "--false-negative-cost", 5)
    text = succeed(*FIT, "--rules", "mine.txt", "--no-scale", "--tau", 0.2, *costs).err
    assert text.index("per 1,000") < text.index("Recall") < text.index("Rules")
    summary = succeed("info", "model", "--json").json
    assert summary["costs"] == {"positive": "leaves", "false_positive": 2, "false_negative": 5}
    assert localsvm.load("model").costs == summary["costs"]
    found, n_rows = summary["held_out"], sum(rule["n_decided"] for rule in summary["rules"])
    totals, n_positive = found["cost_per_1000"], found["n_positive"]
    assert totals["model"] < totals["rules_alone"] < totals["doing_nothing"]
    for prefix, name in ("", "model"), ("rules_", "rules_alone"):
        n_found = found[f"{prefix}recall"] * n_positive
        total = 5 * (n_positive - n_found) + 2 * (n_found / found[f"{prefix}precision"] - n_found)
        assert totals[name] == pytest.approx(1000 * total / n_rows)
    succeed("report", "model", "new.csv", "-o", "report.html")
    assert "give costs to `fit`" in fail("predict", "model", "new.csv", *costs)


def test_explanations_are_the_librarys_with_lines_of_the_training_file():
    succeed(*FIT, "--rules", "mine.txt", "--tau", 0.2)
    out = succeed("predict", "model", "new.csv", "--explain", "--keep", "id").out
    written, model = pd.read_csv(io.StringIO(out)), localsvm.load("model")
    explained = pd.DataFrame(model.explain(X_NEW))
    assert explained.overruled.any()
    pd.testing.assert_frame_equal(written.iloc[:, 1:6], explained.iloc[:, :-1])
    assert written.reason_1.notna().tolist() == written.overruled.tolist()
    lines = [[int(line) - 3 for line in cell.split()] for cell in written.influential_lines]
    assert lines == explained.influential_rows.tolist()
    localsvm.save(model, "plain")
    assert "influential_rows" in succeed("predict", "plain", "new.csv", "--explain").out


def test_a_report_is_written_for_any_model():
    succeed(*FIT, "--rules", "mine.txt")
    succeed("report", "model", "new.csv", "-o", "report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert "Predicting churn in new.csv" in page
    for name in ("model", "new.csv"):
        assert hashlib.sha256(Path(name).read_bytes()).hexdigest() in page
    assert f"{localsvm.load('model').score(X_NEW, Y_NEW):.1%}" in page
    assert "that the model learned from" in succeed("report", "model", "data.csv", "-o", "-").out
    assert "--target" in fail("report", "model", "unlabelled.csv", "-o", "other.html")
    assert "would overwrite" in fail("report", "model", "new.csv", "-o", "new.csv")

    succeed("fit", "data.csv", "--target", "churn", "--model", "knn", "-o", "knn")
    page = succeed("report", "knn", "data.csv", "-o", "-", "--title", "Q3 & Q4").out
    assert all(words in page for words in ("Q3 &amp; Q4", "too optimistic", "tenure"))
    assert "--model rule-svm" in fail("predict", "knn", "new.csv", "--explain")


def test_bad_rules_and_flags_are_named_and_nothing_is_lost():
    Path("slip.txt").write_text('if tenur > 3 then "stays"\nelse "leaves"')
    assert "line 1, column 4" in fail(*FIT, "--rules", "slip.txt")
    assert "absent.txt" in fail(*FIT, "--rules", "absent.txt")
    assert "cannot go with --rules" in fail(*FIT, "--rules", "mine.txt", "--max-rules", 3)
    assert "share from 0 to 1" in fail(*FIT, "--tau", 5)
    assert "would overwrite" in fail(*FIT[:-1], "mine.txt", "--rules", "mine.txt")
    assert "would overwrite" in fail(*RULES, "-o", "data.csv")
    assert not Path("model").exists()


def test_a_saved_ripper_knows_the_kinds_of_its_columns(folder):
    X, y = localsvm.read_table("data.csv", target="churn", drop="id")
    model = localsvm.RipperClassifier(random_state=0).fit(X, y)
    localsvm.save(model, "model")
    kinds = {"age": "number", "income": "number", "joined": "date", "city": "category"}
    assert succeed("info", "model", "--json").json["columns"] == kinds
    assert succeed("predict", "model", "data.csv").out.split()[1:] == model.predict(X).tolist()
