"""RIPPER beside Weka's JRip, under a limit of rules on all of covtype, and as rows grow."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import arff
import numpy as np
import pandas as pd

from benchmarks.cases import Case, Cases
from benchmarks.measure import against, evaluate, print_header, print_row, timed
from localsvm import RipperClassifier, RuleSet

# Where Debian's `weka` package puts it.
WEKA = Path("/usr/share/java/weka.jar")
SEEDS = range(5)
N_GAUSSIAN_COLUMNS, N_TEST_ROWS = 50, 20_000


class Outcome(NamedTuple):
    seconds: float
    accuracy: float
    n_rules: float

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s / {self.accuracy:.2f}% / {self.n_rules:.3g} rules"


def run(cases: Cases, slow: bool) -> None:
    has_weka = WEKA.exists() and shutil.which("java")
    if not has_weka:
        print(f"Skipping JRip: it needs java and {WEKA}, from Debian's weka package.")
    title = f"Fit time, accuracy and rules; RIPPER's are means over {len(SEEDS)} seeds"
    print_header(title, "Table", "RipperClassifier", "JRip")
    pairs = {}
    for case in cases.each("telco", "bank", "adult", "pendigits"):
        ours, theirs = run_ripper(case), run_jrip(case) if has_weka else None
        print_row(case.name, ours, theirs or "not run")
        if theirs:
            pairs[case.name] = ours, theirs
    if pairs:
        ours, theirs = (Outcome(*mean) for mean in np.mean(list(pairs.values()), axis=0))
        print("\nPoints of accuracy over JRip:", against(ours.accuracy - theirs.accuracy, -0.5))
        print("Rules, as a ratio:", against(ours.n_rules / theirs.n_rules, 1.25, at_most=True))
    if "adult" in pairs:
        ours, theirs = pairs["adult"]
        print("Times as fast on adult:", against(theirs.seconds / ours.seconds, 5))
    for case in cases.each("covtype"):
        result = evaluate(RipperClassifier(max_rules=10, random_state=0), case)
        print(f"\ncovtype with max_rules=10, fit / predict / accuracy: {result}")
    run_growth()


def run_growth() -> None:
    title = f"Fit time, accuracy and rules on {N_GAUSSIAN_COLUMNS} Gaussian columns"
    print_header(title, "Target", "5,000 rows", "50,000 rows", "Times as long")
    for target in ("two columns", "all columns", "all columns, noisy", "three blobs"):
        short, long = (run_gaussian(target, n_rows) for n_rows in (5000, 50_000))
        print_row(target, short, long, against(long.seconds / short.seconds, 15, at_most=True))


def run_gaussian(target: str, n_rows: int) -> Outcome:
    X, y = make_gaussian(target, n_rows + N_TEST_ROWS)
    RipperClassifier().fit(X[:500], y[:500])
    seconds, model = timed(lambda: RipperClassifier(random_state=0).fit(X[:n_rows], y[:n_rows]))
    X_test, y_test = X[n_rows:], y[n_rows:]
    n_rules = len(model.rules_.evaluate(X_test, y_test)) - 1
    return Outcome(seconds, 100 * model.score(X_test, y_test), n_rules)


def make_gaussian(target: str, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Blobs, or a linear boundary. "noisy" flips a tenth of the labels."""
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(3, N_GAUSSIAN_COLUMNS))
    X = rng.normal(size=(n_rows, N_GAUSSIAN_COLUMNS))
    if target == "three blobs":
        y = rng.integers(3, size=n_rows)
        return X + 0.35 * directions[y], y
    y = (X[:, :2].sum(axis=1) if target == "two columns" else X @ directions[0]) > 0
    return X, y ^ (rng.random(n_rows) < 0.1) if target.endswith("noisy") else y


def run_ripper(case: Case) -> Outcome:
    def fit_all() -> list[RipperClassifier]:
        return [RipperClassifier(random_state=s).fit(case.X_train, case.y_train) for s in SEEDS]

    RipperClassifier().fit(case.X_train[:500], case.y_train[:500])
    seconds, models = timed(fit_all)
    accuracy = np.mean([model.score(case.X_test, case.y_test) for model in models])
    n_rules = np.mean([count_rules(model.rules_, case) for model in models])
    return Outcome(seconds / len(SEEDS), 100 * accuracy, n_rules)


def run_jrip(case: Case) -> Outcome:
    """Weka's own clock and score, which leave out starting Java and reading the files."""
    with tempfile.TemporaryDirectory() as folder:
        train, test = write_arff(case, Path(folder))
        command = ["java", "-cp", WEKA, "weka.classifiers.rules.JRip", "-t", train, "-T", test]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    [seconds] = re.findall(r"Time taken to build model: ([\d.]+)", output)
    *_, accuracy = re.findall(r"Correctly Classified Instances +\d+ +([\d.]+)", output)
    return Outcome(float(seconds), float(accuracy), count_rules(RuleSet.parse(output), case))


def count_rules(rules: RuleSet, case: Case) -> int:
    return len(rules.evaluate(case.X_test, case.y_test)) - 1


def write_arff(case: Case, folder: Path) -> tuple[Path, Path]:
    table = pd.concat([case.X_train, case.X_test])
    table["class"] = np.concatenate([case.y_train, case.y_test]).astype(str)
    attributes = [
        (name, "NUMERIC" if cells.dtype.kind in "iuf" else sorted(cells.dropna().unique()))
        for name, cells in table.items()
    ]
    rows = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    paths, n_train = (folder / "train.arff", folder / "test.arff"), len(case.y_train)
    for path, part in zip(paths, (rows[:n_train], rows[n_train:]), strict=True):
        path.write_text(arff.dumps({"relation": "table", "attributes": attributes, "data": part}))
    return paths
