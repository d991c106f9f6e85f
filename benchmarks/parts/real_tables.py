"""What `LocalSVC` claims beside what it gets, with groups and time; and dates and text."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binom
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from benchmarks.cases import Case, Cases, cut, split
from benchmarks.measure import THREADS, against, fit_once, print_header, print_row, timed
from localsvm import LocalSVC, RuleSet, RuleSVC
from localsvm.errors import DataWarning

N_SEEDS, N_RESAMPLES = 3, 200


def run(cases: Cases, slow: bool) -> None:
    warnings.simplefilter("ignore", DataWarning)
    fit(*make_classification(3000), global_model="trees")
    for part in (repeated_rows, later_rows, text_and_dates, long_texts, tau_on_new_groups):
        try:
            part(cases)
        except OSError as error:
            print(f"Skipping {part.__name__}: {error}")


def fit(X: Any, y: Any, groups: Any = None, time: Any = None, **arguments: Any) -> LocalSVC:
    model = LocalSVC(**{"random_state": 0, "n_jobs": THREADS} | arguments)
    return model.fit(X, y, groups=groups, time=time)


def auc(model: Any, case: Case) -> float:
    return roc_auc_score(case.y_test, model.predict_proba(case.X_test)[:, 1])


def repeat(name: str, case: Case, n_times: int) -> tuple[Case, np.ndarray]:
    """The case with each training row so many times, shuffled; and the row that each came from."""
    rows = np.random.default_rng(0).permutation(np.arange(len(case.y_train)).repeat(n_times))
    X = case.X_train.iloc[rows].reset_index(drop=True)
    return Case(name, X, case.y_train[rows], case.X_test, case.y_test), rows


def grouped_cases(cases: Cases) -> Iterator[tuple[Case, np.ndarray, bool]]:
    """Each case, its training rows' groups, and whether the fit is told of them."""
    rng = np.random.default_rng(0)
    X, y = make_classification(5500, 10, n_informative=5, flip_y=0.3, random_state=0)
    noisy = cut("", pd.DataFrame(X), y, np.arange(5500) >= 500)
    yield *repeat("500 noisy rows, four copies", noisy, 4), False
    near, groups = repeat("The same as near-copies, with `groups`", noisy, 4)
    near.X_train[:] += rng.normal(0, 0.01, near.X_train.shape)
    yield near, groups, True

    table = pd.read_csv(cases.folder / "tables/Telco-Customer-Churn.csv", na_values=[" "])
    telco = split("", table.rename(columns={"Churn": "class"}))
    months, groups = repeat("telco, six months for each `customerID`", telco, 6)
    months.X_train["MonthlyCharges"] += rng.normal(0, 1, len(groups)).round(2)
    yield months, groups, False

    table = pd.read_csv(cases.folder / "tables/wagepan.csv")
    labels, people = table.pop("union"), table["person_id"]
    for name, ids in ("wagepan", people), ("wagepan, IDs as text", people.map("P{}".format)):
        case = cut(name, table.assign(person_id=ids), labels, people % 3 == 0)
        yield case, case.X_train["person_id"].to_numpy(), False


def repeated_rows(cases: Cases) -> None:
    print_header(
        f"AUC with repeated rows, mean of {N_SEEDS} seeds",
        *("Table", "Claimed", "On new groups", "Difference", "From one row a group", "Lost"),
    )
    for case, groups, is_told in grouped_cases(cases):
        order, figures = np.random.default_rng(0).permutation(len(groups)), []
        ones = order[np.unique(groups[order], return_index=True)[1]]
        X_ones = case.X_train.iloc[ones].drop(columns="person_id", errors="ignore")
        for seed in range(N_SEEDS):
            model = fit(case.X_train, case.y_train, groups if is_told else None, random_state=seed)
            single = fit(X_ones, case.y_train[ones], random_state=seed)
            figures.append([model.validation_report_["auc"], auc(model, case), auc(single, case)])
        claimed, result, of_single = np.mean(figures, axis=0).round(3)
        gap, lost = round(abs(claimed - result), 3), round(of_single - result, 3)
        gap, lost = against(gap, 0.05, at_most=True), against(lost, 0.02, at_most=True)
        print_row(case.name, claimed, result, gap, of_single, lost)


def later_rows(cases: Cases) -> None:
    print_header(
        "bank in file order: AUC claimed on the first four fifths, and found on the last",
        *("Columns", "Split", "Claimed", "Last fifth", "Difference"),
    )
    table = pd.read_csv(cases.folder / "tables/bank-full.csv", sep=";")
    labels = table.pop("y")
    for name, X in ("without `duration`", table.drop(columns="duration")), ("all", table):
        case = cut(name, X, labels, X.index >= 0.8 * len(X))
        for way, time in ("at random", None), ("`time`", np.arange(len(case.y_train))):
            model = fit(case.X_train, case.y_train, time=time)
            claimed, result = model.validation_report_["auc"], auc(model, case)
            print_row(name, way, *(f"{x:.3f}" for x in (claimed, result, claimed - result)))


def text_and_dates(cases: Cases) -> None:
    table = pd.read_csv(cases.folder / "tables/birds.csv.gz")
    labels = table.pop("effect")
    case = cut("birds", table, labels, table.index >= 0.75 * len(table))
    X, y = case.X_train, case.y_train
    print_header("birds, first three quarters against the last", "Model", "AUC", "Fit seconds")
    plain = X.drop(columns=["remarks", "date"])
    plain_seconds, model = timed(lambda: fit(plain, y))
    print_row("Without `remarks` and `date`", f"{auc(model, case):.4f}", f"{plain_seconds:.1f}")
    for name, time in ("`LocalSVC`", None), ('With `time="date"`', "date"):
        seconds, model = timed(lambda: fit(X, y, time=time))  # noqa: B023
        seconds = against(round(seconds, 1), round(2 * plain_seconds, 1), at_most=True)
        print_row(name, against(auc(model, case), 0.94), seconds)

    columns = make_column_transformer(
        (TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True), "remarks"),
        (OneHotEncoder(handle_unknown="ignore"), list(plain)),
    )
    as_text = cut("", table.fillna("").astype(str), labels, table.index >= len(y))
    peer = make_pipeline(columns, LogisticRegression(C=3, max_iter=1000))
    seconds, _ = timed(lambda: peer.fit(as_text.X_train, y))
    print_row("TF-IDF and logistic regression", f"{auc(peer, as_text):.4f}", f"{seconds:.1f}")


def long_texts(cases: Cases) -> None:
    """Words are as common as Zipf's law says, and a tenth of them lean towards a class."""
    rng, n_words = np.random.default_rng(0), 20_000
    words = np.array(["".join(each) for each in rng.choice(list("abcdefghijklmnop"), (n_words, 6))])
    leanings = rng.normal(0, 0.25, n_words) * (rng.random(n_words) < 0.1)
    y, texts = rng.random(25_000) < 0.5, np.empty(25_000, object)
    for label, sign in (False, -1), (True, 1):
        odds = np.exp(sign * leanings) / np.arange(3, n_words + 3)
        drawn = rng.choice(n_words, (np.sum(y == label), 300), p=odds / odds.sum())
        texts[y == label] = [*map(" ".join, words[drawn])]
    case = cut("", pd.DataFrame({"text": texts}), y, np.arange(len(y)) >= 20_000)
    print_header("20,000 made-up texts of 300 words", "Model", "Log loss / seconds")
    print_row("`LocalSVC`", fit_once(fit, case)[0])
    columns = make_column_transformer((TfidfVectorizer(min_df=2, sublinear_tf=True), "text"))
    for C in (1, 10):
        peer = make_pipeline(columns, LogisticRegression(C=C, max_iter=1000))
        print_row(f"TF-IDF and logistic regression, C = {C}", fit_once(peer.fit, case)[0])


def tau_on_new_groups(cases: Cases) -> None:
    """A disc that the rules get wrong holds a tenth of the groups, so τ binds."""
    tau, confidence = 0.05, 0.9
    print_header(
        f"τ = {tau} at a confidence of {confidence}, in {N_RESAMPLES} resamples of 1,000 groups",
        *("Rows in a group", "`groups`", "Resamples above τ on new groups", "Mean share overruled"),
    )
    rules = RuleSet.parse("if x0 > 0.5 then true\nelse false")
    X_new = np.random.default_rng(N_RESAMPLES).random((20_000, 2))
    model = RuleSVC(rules, tau=tau, confidence=confidence, C=10, gamma=20, preprocess=False)
    most = binom.ppf(0.95, N_RESAMPLES, 1 - confidence)
    for sizes, is_told in ("5", False), ("5", True), ("1 to about 30", True):
        shares = []
        for seed in range(N_RESAMPLES):
            rng = np.random.default_rng(seed)
            centers = rng.random((1000, 2))
            y = (centers[:, 0] > 0.5) | (np.hypot(*(centers - [0.25, 0.5]).T) < 0.18)
            groups = np.arange(1000).repeat(5 if sizes == "5" else rng.geometric(0.2, 1000))
            X = centers[groups] + rng.normal(0, 0.002, (len(groups), 2))
            model.set_params(random_state=seed).fit(
                X, y[groups], groups=groups if is_told else None
            )
            shares.append(np.mean(model.predict(X_new) != rules.predict(X_new)))
        n_above = np.sum(np.array(shares) > tau)
        count = against(n_above, most, at_most=True) if is_told else n_above
        print_row(sizes, "given" if is_told else "not given", count, f"{np.mean(shares):.3f}")
