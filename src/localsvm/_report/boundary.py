"""Draws the decision regions of a classifier of two columns, and its neighbourhoods."""

from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.spatial import ConvexHull, QhullError

from localsvm._estimators import Description, count_training_rows, deciding_rows, describe
from localsvm._table import default_name, open_table, read_labels
from localsvm._typing import Floats, Longs
from localsvm.errors import InputError

_DEFAULT_NEIGHBORHOODS = 4
_MARGIN = 0.05
_LINE_COLOR = "#222222"


def plot_boundary(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    ax: Axes | None = None,
    neighborhoods: int | ArrayLike | None = None,
    resolution: int = 200,
) -> Axes:
    """Shade the plane by a fitted classifier's prediction, and draw the rows of `X` on it.

    Parameters
    ----------
    model : classifier or RuleSet
        Fitted on two columns. For a `RuleSVC`, hatching marks where the rules are overruled.
    X : table or matrix of shape (n_rows, 2)
        Numbers. Their range sets the limits of the plot.
    y : array-like of shape (n_rows,), optional
        Labels, to colour the rows by class.
    ax : matplotlib Axes, optional
        Where to draw; by default, on a new pyplot figure.
    neighborhoods : int or array-like of shape (n_points, 2), optional
        For a local model, outline the training rows that decide at these points, or at this many
        points spread over the data. `X` must be the training table. The default is 4 if the model
        is local and `X` has as many rows as it trained on, and otherwise 0.
    resolution : int, default=200
        The model predicts on a grid with this many points along each axis.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.
    """
    points, names = _read_points(X)
    if not isinstance(resolution, Integral) or resolution < 2:
        raise InputError(f"resolution must be a whole number of at least 2, not {resolution!r}.")
    labels = None if y is None else read_labels(y, len(points))
    about = describe(model)
    outlined = _find_neighborhoods(about, X, points, neighborhoods)
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = _MARGIN * np.where(high > low, high - low, 1)
    grid_x, grid_y = np.meshgrid(*np.linspace(low - margin, high + margin, resolution).T)
    grid = _in_container_of(X, np.column_stack([grid_x.ravel(), grid_y.ravel()]))
    predicted = np.asarray(model.predict(grid)).reshape(grid_x.shape)

    if ax is None:
        from matplotlib import pyplot  # Not at the top: a caller with `ax` needs no GUI backend.

        _, ax = pyplot.subplots(layout="constrained")
    label_arrays = [each for each in (about.classes, predicted, labels) if each is not None]
    classes = list(
        dict.fromkeys(label for some in label_arrays for label in np.unique(some).tolist())
    )
    palette = colormaps["tab10" if len(classes) <= 10 else "tab20"]
    handles = []
    for index, label in enumerate(classes):
        color = palette(index % palette.N)
        _fill(ax, grid_x, grid_y, predicted == label, colors=[color], alpha=0.2)
        handles.append(Patch(color=color, label=str(label)))
        if labels is not None:
            ax.scatter(*points[labels == label].T, _dot_size(points), color=color, linewidths=0)
    if labels is None:
        ax.scatter(*points.T, _dot_size(points), color="grey", linewidths=0)
    if about.kind == "corrected rules" and about.estimator is model:
        overruled = predicted != model.with_tau(0).predict(grid).reshape(grid_x.shape)
        _fill(ax, grid_x, grid_y, overruled, colors="none", hatches=["///"])
        handles.append(Patch(fill=False, hatch="///", label="rules overruled"))
    for query, rows in outlined:
        ax.plot(*_convex_hull(points[rows]).T, color=_LINE_COLOR, linewidth=1, linestyle="--")
        ax.plot(*query, "x", color=_LINE_COLOR)

    legend = ax.legend(
        handles, [handle.get_label() for handle in handles], fontsize="small", loc="upper right"
    )
    for text in (*legend.get_texts(), ax.set_xlabel(names[0]), ax.set_ylabel(names[1])):
        text.set_parse_math(False)  # Or a name such as "$ per $1000" is read as a formula.
    return ax


def _read_points(X: Any) -> tuple[Floats, list[str]]:
    """Return `X` as floats of shape (n_rows, 2), and the names of its columns."""
    table = open_table(X)
    if table.n_columns != 2:
        raise InputError(f"plot_boundary needs two columns, and X has {table.n_columns}.")
    try:
        points = np.asarray(X.toarray() if sparse.issparse(X) else X, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"plot_boundary needs columns of numbers: {error}.") from None
    if np.isinf(points).any() or np.isnan(points).all(axis=0).any():
        raise InputError("plot_boundary needs finite numbers in both columns.")
    return points, table.names or [default_name(0), default_name(1)]


def _in_container_of(X: Any, points: Floats) -> Any:
    """Return `points`, of shape (n_points, 2), as a frame like `X` if that is a frame."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return points
    columns = dict(zip(frame.columns, points.T, strict=True))
    return nw.from_dict(columns, backend=frame.implementation).to_native()


def _dot_size(points: Floats) -> float:
    return float(np.clip(8000 / len(points), 1, 20))


def _fill(ax: Axes, grid_x: Floats, grid_y: Floats, is_inside: Any, **style: Any) -> None:
    """Fill and outline a region. The three arrays have shape (resolution, resolution)."""
    if is_inside.any():
        ax.contourf(grid_x, grid_y, is_inside.astype(float), levels=[0.5, 1.5], **style)
    if is_inside.any() and not is_inside.all():
        ax.contour(
            grid_x,
            grid_y,
            is_inside.astype(float),
            levels=[0.5],
            colors=_LINE_COLOR,
            linewidths=0.7,
        )


def _find_neighborhoods(
    about: Description, X: Any, points: Floats, requested: Any
) -> list[tuple[Floats, Longs]]:
    """Return each query point, of shape (2,), with the training rows that decide there.

    `points` is `X` as floats, and `requested` the argument `neighborhoods`.
    """
    local = getattr(about.estimator, "best_estimator_", about.estimator)
    n_trained = count_training_rows(local)
    if requested is None:
        requested = _DEFAULT_NEIGHBORHOODS if n_trained == len(points) else 0
    queries = (
        _spread_points(points, int(requested))
        if np.ndim(requested) == 0
        else _read_points(requested)[0]
    )
    if not len(queries):
        return []
    if n_trained is None:
        raise InputError(f"A {type(local).__name__} keeps no neighbourhoods to draw.")
    if n_trained > len(points):
        raise InputError("To draw neighbourhoods, X must be the table that the model trained on.")
    table = about.preprocess(_in_container_of(X, queries))
    pairs = zip(queries, deciding_rows(local, table), strict=True)
    # A model that trains on everything is not local, and an outline would only clutter.
    return [(query, rows) for query, rows in pairs if len(rows) < n_trained]


def _spread_points(points: Floats, count: int) -> Floats:
    """Choose up to `count` rows of `points`, far from each other and from the plot's edge.

    At the edge, a neighbourhood would lie all on one side of its query.
    """
    points = points[~np.isnan(points).any(axis=1)]
    scaled = (points - points.min(axis=0)) / np.where(np.ptp(points, 0) > 0, np.ptp(points, 0), 1)
    clearance, chosen = 2 * np.minimum(scaled, 1 - scaled).min(axis=1), []
    for _ in range(min(count, len(points))):
        chosen.append(clearance.argmax())
        clearance = np.minimum(clearance, np.linalg.norm(scaled - scaled[chosen[-1]], axis=1))
    return points[chosen]


def _convex_hull(points: Floats) -> Floats:
    """Return the hull's corners as a closed path, of shape (n_corners + 1, 2)."""
    points = points[~np.isnan(points).any(axis=1)]
    try:
        corners = ConvexHull(points).vertices
    except QhullError:  # The points are collinear.
        corners = np.lexsort(points.T)[[0, -1]]
    return np.asarray(points[np.append(corners, corners[0])])
