"""Why some accuracies are more than four points from the slides'. Same folds, but not nested."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from sklearn.model_selection import cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import minmax_scale
from sklearn.svm import SVC

from localsvm import KNNSVC, LocalGridSearchCV
from papers import segata
from papers.runs import Result, make_folds, read_set

_FAR_OFF = [("leukemia", "linear"), ("leukemia", "rbf"), ("liver", "linear"), ("sonar", "rbf")]


def list_pieces(folder: Path) -> dict[str, Callable[[], Result]]:
    checks = [("vowel", "schemes", _schemes)]
    checks += [(name, kernel, partial(_hindsight, kernel)) for name, kernel in _FAR_OFF]
    return {
        f"{name}-{topic}": partial(check, path)
        for name, topic, check in checks
        if (path := segata.data_file(folder, name)).exists()
    }


def _schemes(path: Path) -> Result:
    """LIBSVM's linear SVM, with each way of handling many classes."""
    table, y = read_set(path)
    X, svm = minmax_scale(table.to_numpy(), (-1, 1)), SVC(kernel="linear", C=50)
    models = {"one against all": OneVsRestClassifier(svm), "one against one": svm}
    scores = {name: cross_val_score(each, X, y, cv=make_folds(y)) for name, each in models.items()}
    return {"accuracy": {name: by_fold.mean() for name, by_fold in scores.items()}}


def _hindsight(kernel: str, path: Path) -> Result:
    """kNNSVM at the point of the whole grid that does best on the test folds themselves."""
    table, y = read_set(path)
    model = KNNSVC(multi_class="ovr", n_jobs=1, **segata.KERNELS[kernel])
    grid = [setting.as_grid() for setting in segata.list_settings(kernel, segata.SIZES)]
    search = LocalGridSearchCV(model, grid, cv=make_folds(y), n_jobs=1)
    search.fit(minmax_scale(table.to_numpy(), (-1, 1)), y)
    return {"accuracy": {"in hindsight": search.best_score_}}
