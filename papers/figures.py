"""The papers' pictures, and the held-out accuracies that tell what each one shows."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image
from sklearn.datasets import make_moons

from localsvm import KNNSVC, LocalGridSearchCV, RuleSet, RuleSVC
from localsvm.datasets import make_decsin, make_two_spirals
from localsvm.report import plot_boundary
from papers.runs import Result, make_folds

_COSTS = [1, 10, 100, 1000]
_N_TEST = 20_000
_RESOLUTION = 220


def list_pieces(folder: Path) -> dict[str, Callable[[], Result]]:
    drawers = {"two-spirals": _spirals, "decsin": _decsin, "k": _sizes, "correction": _correction}
    return {name: partial(draw, folder / f"papers-{name}.png") for name, draw in drawers.items()}


def _spirals(path: Path) -> Result:
    X, y = make_two_spirals(random_state=0)
    test = make_two_spirals(_N_TEST, noise=0.1, random_state=1)
    return _contrast(path, X, y, test, np.abs(X).max(axis=1) < 1, [1, 1 / 1000], height=6.3)


def _decsin(path: Path) -> Result:
    X, y = make_decsin(noise=0.3, random_state=0)
    test = make_decsin(_N_TEST, random_state=1)
    return _contrast(path, X, y, test, X[:, 0] > 11, [1, 1 / 50], height=5)


def _contrast(
    path: Path, X: Any, y: Any, test: Any, is_fine: Any, widths: list[float], height: float
) -> Result:
    """Global RBF SVMs beside kNNSVM with a local width: everything, and the finest part."""

    def svm(width: float, C: float) -> KNNSVC:
        return KNNSVC(n_neighbors=len(y), C=C, gamma=1 / width, n_jobs=1).fit(X, y)

    models = {f"SVM, σ = {width:g}": svm(width, C=100) for width in widths}
    # Chosen on the test points themselves, so that no global width on the grid could do better.
    rivals = (svm(2.0**power, C) for power in range(-10, 11) for C in _COSTS)
    best = max(rivals, key=lambda model: model.score(*test))
    models[f"SVM, best σ: {1 / best.gamma:.2g}"] = best
    grid = {"n_neighbors": [15, 39, 71], "gamma_quantile": [0.01, 0.1, 0.5], "C": _COSTS}
    search = LocalGridSearchCV(KNNSVC(gamma="local", n_jobs=1), grid, cv=make_folds(y), n_jobs=1)
    local = search.fit(X, y).best_estimator_
    models[f"kNNSVM, local σ, k = {local.n_neighbors}"] = local

    figure = Figure(figsize=(12, height), layout="constrained")
    accuracies = {title: model.score(*test) for title, model in models.items()}
    for (title, model), (whole, part) in zip(models.items(), figure.subplots(2, 4).T, strict=True):
        _panel(whole, model, X, y, f"{title}\n{accuracies[title]:.1%} of new points right")
        _panel(part, model, X[is_fine], y[is_fine], "The finest part, enlarged")
    _save(figure, path)
    return {"accuracy": accuracies}


def _sizes(path: Path) -> Result:
    X, y = make_moons(120, noise=0.2, random_state=0)
    titles = {2: "k = 2: the nearest neighbour", len(y): f"k = n = {len(y)}: the linear SVM"}
    figure = Figure(figsize=(10, 5), layout="constrained")
    for k, ax in zip([2, 5, 15, 40, 75, len(y)], figure.subplots(2, 3).flat, strict=True):
        model = KNNSVC(n_neighbors=k, kernel="linear", C=10, n_jobs=1).fit(X, y)
        _panel(ax, model, X, y, titles.get(k, f"k = {k}"), neighborhoods=[[0.2, 0.3]])
    _save(figure, path)
    return {}


def _correction(path: Path) -> Result:
    x = np.linspace(0, 10, 81)
    y = np.where((x > 5) != (np.abs(x - 7.5) < 0.6), 1, -1)
    rules = RuleSet.parse("if x0 > 5 then 1\nelse -1")
    model = RuleSVC(rules, tau=1, C=100, gamma=4, validation_fraction=0, preprocess=False, n_jobs=1)
    model.fit(x[:, None], y)
    line, is_wrong = np.linspace(0, 10, 1000)[:, None], rules.predict(x[:, None]) != y

    figure = Figure(figsize=(8, 3.2), layout="constrained")
    ax = figure.add_subplot(xlabel="x")
    ax.plot(line, rules.predict(line), color="grey", linestyle="--", label="the rule, p(x)")
    ax.plot(line, model.correction(line), color="tab:blue", label="the correction, g(x)")
    ax.plot(x[~is_wrong], y[~is_wrong], ".", color="black", label="rows that the rule gets right")
    ax.plot(x[is_wrong], y[is_wrong], "x", color="tab:red", label="rows that it gets wrong")
    ax.legend(loc="lower left", frameon=False)
    _save(figure, path)
    margins = y * model.decision_function(x[:, None])
    return {"support": len(model.support_), "rows": len(y), "least_margin": margins.min()}


def _panel(ax: Axes, model: KNNSVC, X: Any, y: Any, title: str, neighborhoods: Any = 0) -> None:
    plot_boundary(model, X, y, ax=ax, neighborhoods=neighborhoods, resolution=_RESOLUTION)
    ax.set(title=title, xlabel="", ylabel="")
    ax.get_legend().remove()


def _save(figure: Figure, path: Path) -> None:
    figure.savefig(path, dpi=90)
    # A palette makes the file a third of the size.
    with Image.open(path) as image:
        small = image.convert("RGB").quantize(64, Image.Quantize.FASTOCTREE)
    small.save(path, optimize=True)
