"""Class labels, or the numbers that a regression predicts, from any container."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from narwhals.dependencies import is_polars_series
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from localsvm._messages import plural, quote_some
from localsvm._table.cells import is_missing
from localsvm._table.parsing import TRUTH_VALUES, parse_boolean, parse_number, parse_plain_number
from localsvm._table.text import fold, index_unique, match_texts
from localsvm._typing import Floats, Longs
from localsvm.errors import InputError

#: Sums of its square must not overflow.
_LARGEST_TARGET = 1e140
#: The share of its deviation that a target may lose as a float.
_ROUNDING = 1e-3


def read_labels(y: Any, n_rows: int | None = None) -> NDArray[Any]:
    """Return `y` as (n_rows,) sortable class labels, in their own type.

    Raises `InputError` if labels are missing, continuous, of mixed types or not `n_rows` in number.
    """
    labels = _read_vector(y, n_rows)
    if labels.dtype == object:
        labels = _narrow(labels)
    if labels.dtype.kind == "c":
        raise InputError("Complex data not supported as labels.")
    if labels.dtype.kind == "f":
        continuous = labels[np.isinf(labels) | (labels != np.floor(labels))]
        if len(continuous):
            raise InputError(
                f"Unknown label type: continuous. y holds values such as {continuous[0]}, but a "
                "classifier needs classes. To predict the numbers, use LocalSVR or FaLKSVR. If "
                "they are classes, make them text."
            )
    return labels


def read_numeric_target(y: Any, n_rows: int | None = None) -> Floats:
    """Return `y` as (n_rows,) finite floats, or raise `InputError`."""
    given = _read_vector(y, n_rows)
    if given.dtype.kind == "c":
        raise InputError("Complex data not supported as a target.")
    if given.dtype.kind in "mM":
        raise InputError("y holds dates or durations. Give it as a number of days or seconds.")
    try:
        values = given.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"A regressor needs numbers in y ({error}). To predict classes, use LocalSVC."
        ) from None
    _check_present(values)
    if (is_huge := abs(values) > _LARGEST_TARGET).any():
        raise InputError(
            f"y holds infinity, or a number too large to square, in {plural(is_huge.sum(), 'row')}"
            f", first at position {is_huge.argmax()}. Drop those rows."
        )
    spread = np.ptp(values) if len(values) else 0
    if 0 < spread < 1 / _LARGEST_TARGET:
        raise InputError(f"y spans only {spread:.2g}, which is too small to square. Scale it up.")
    is_integer = given.dtype.kind in "iu" and len(given) and given.min() < given.max()
    if is_integer and np.spacing(abs(values).max()) > max(1, _ROUNDING * values.std()):
        raise InputError(
            f"y holds whole numbers near {values[0]:.3g} that differ too little for a float to "
            "tell them apart. Subtract a number near their mean."
        )
    return values


def has_fractions(y: NDArray[Any]) -> bool:
    """Whether `y` holds numbers that are not whole, and so cannot be classes."""
    return y.dtype.kind == "f" and bool((np.floor(y) < y).any())


def spell_fractions(texts: Iterable[str]) -> bool:
    """Whether all of these are numbers, whatever the decimal mark, and some are not whole."""
    numbers = np.array([*map(parse_number, texts)], np.float64)
    return has_fractions(numbers) and not np.isnan(numbers).any()


def are_plain_numbers(texts: Iterable[str], mark: str) -> bool:
    """Whether these have no unit or separator, and none has two spellings, as 1.1 and 1.10."""
    spellings = {fold(text.replace(mark, ".")) for text in texts}
    return len({*map(parse_plain_number, spellings)} - {None}) == len(spellings)


def quantile_bins(values: Floats, n_bins: int) -> Longs:
    """Each value's number among up to `n_bins` bins of about equal count."""
    return np.searchsorted(np.quantile(values, np.arange(1, n_bins) / n_bins), values)


def match_labels(labels: Iterable[Any], classes: Iterable[Any]) -> Longs:
    """Return the index in `classes` of each label, or -1, as (n_labels,).

    An exact spelling wins. Otherwise a label finds the only class that differs from it just in case
    or spacing, or that has the same value: 1, 1.0, "+1" and "true" all find 1, and "yes" finds True
    but not 1.
    """
    wanted, known = [str(label) for label in labels], [str(name) for name in classes]
    found = np.array(match_texts(wanted, known, by_value=True), np.int64)
    if not len(unmatched := np.flatnonzero(found < 0)):
        return found
    by_boolean, by_value = index_unique(map(parse_boolean, known)), index_unique(map(_value, known))
    for at in unmatched:
        label = wanted[at]
        index = by_boolean.get(parse_boolean(label), -1)
        # "yes" and 1 both read as true, but match only if one of the two is spelt true or false.
        if index < 0 or TRUTH_VALUES.keys().isdisjoint([fold(label), fold(known[index])]):
            index = by_value.get(_value(label), -1)
        found[at] = index
    return found


def number_labels(y: NDArray[Any], classes: Any) -> tuple[Longs, list[Any]]:
    """Return each label's index among a model's classes, (n_rows,), and those classes.

    Labels that the model never saw are appended to the classes. Unlike in `match_labels`, a label
    must equal its class: "1" for 1 in an array is a mistake that the user should hear of. If no
    label is a class, this raises `InputError`.
    """
    known = np.asarray(classes).tolist()
    found, codes = np.unique(y, return_inverse=True)
    if set(known).isdisjoint(found.tolist()):
        raise InputError(f"y holds {quote_some(found)}, but the model's classes are {known[:10]}.")
    positions = {label: at for at, label in enumerate(dict.fromkeys(known + found.tolist()))}
    return np.array([positions[label] for label in found.tolist()])[codes], list(positions)


def _value(label: str) -> float | str:
    """A label's number, with true as 1 and false as 0; or its text, in one case and spacing."""
    text = fold(label)
    number = TRUTH_VALUES.get(text, parse_plain_number(text))
    return text if number is None else number


def _read_vector(y: Any, n_rows: int | None) -> NDArray[Any]:
    labels = _as_vector(y)
    if n_rows is not None and len(labels) != n_rows:
        raise InputError(
            f"X has {plural(n_rows, 'row')} but y has {plural(len(labels), 'label')}: "
            "inconsistent numbers of samples."
        )
    _check_present(labels)
    return labels


def _as_vector(y: Any) -> NDArray[Any]:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise InputError("y is a sparse matrix. Give one label for each row.")
    if isinstance(y, str):
        raise InputError(f"y must hold the labels, not a column's name. Pass table[{y!r}].")
    if np.ma.isMaskedArray(y):
        y = y.tolist()
    # `np.asarray` would hide missing labels: a Polars null becomes "None", a NaN among text "nan".
    try:
        labels = y.to_numpy() if is_polars_series(y) else np.asarray(y)
    except ValueError:
        raise InputError("y holds lists of different lengths. Give one label a row.") from None
    if isinstance(y, list | tuple) and labels.dtype.kind == "U":
        objects = np.asarray(y, dtype=object)
        labels = labels if all(isinstance(label, str) for label in objects.flat) else objects
    if labels.ndim == 2 and labels.shape[1] == 1:
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Please change the shape "
            "of y to (n_samples,), for example using ravel().",
            DataConversionWarning,
            stacklevel=2,
        )
        return labels[:, 0]
    if labels.ndim != 1:
        raise InputError(
            f"y should be a 1d array with one label for each row, not of shape {labels.shape}."
        )
    return labels


def _check_present(labels: NDArray[Any]) -> None:
    if labels.dtype != object:
        missing = labels != labels
    elif set(map(type, labels)) <= {str}:
        return
    else:
        missing = np.array([np.ndim(label) == 0 and is_missing(label) for label in labels])
    if missing.any():
        raise InputError(
            f"y lacks {missing.sum():,} of its {plural(len(labels), 'label')} (NaN or null), "
            f"first at position {missing.argmax()}. Drop those rows."
        )


def _narrow(labels: NDArray[Any]) -> NDArray[Any]:
    """Give numbers and booleans that are held as objects their own dtype."""
    types = set(map(type, labels))
    if all(issubclass(kind, str) for kind in types):
        return labels
    if all(issubclass(kind, int | float | np.number | np.bool_) for kind in types):
        return np.array(labels.tolist())
    if {kind.__name__ for kind in types} == {"Interval"}:
        # The bins of `pandas.cut`, the usual way to make classes of a number.
        return np.array([str(label) for label in labels], object)
    names = " and ".join(sorted(kind.__name__ for kind in types))
    raise InputError(
        f"Unknown label type: y holds {names}. Labels must be all text, all whole numbers or all "
        "booleans."
    )
