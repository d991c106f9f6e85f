"""From a raw table to the matrix that a kernel sees."""

import warnings
from collections.abc import Mapping
from functools import cached_property, partial
from itertools import accumulate, compress, pairwise
from types import MappingProxyType
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from localsvm._graph import Tensor, concat, where
from localsvm._messages import list_some
from localsvm._table.calendars import Cycle, CycleEncoder, find_cycles, is_related
from localsvm._table.categories import CategoryEncoder
from localsvm._table.codes import CodeEncoder, choose_codes
from localsvm._table.columns import Column
from localsvm._table.formats import ColumnKind
from localsvm._table.graph_table import GraphTable
from localsvm._table.grouping import Grouping
from localsvm._table.keys import Fingerprint, table_keys
from localsvm._table.labels import quantile_bins, read_labels, read_numeric_target
from localsvm._table.numeric import (
    NumberEncoder,
    ScalingMode,
    SparseEncoder,
    as_csr,
    summarize_columns,
)
from localsvm._table.schema import Schema
from localsvm._table.screening import TREND
from localsvm._table.sparse_columns import CompactColumns
from localsvm._table.tables import GroupedFitMixin, TableInputMixin, open_table
from localsvm._table.target_encoding import (
    MAX_ENCODED_CLASSES,
    MAX_WIDTH,
    BinnedTargetEncoder,
    FoldTargets,
    commonest_classes,
    grade,
)
from localsvm._table.text_encoder import MAX_TEXT_SCORES, TextEncoder
from localsvm._table.training_table import TrainingTable
from localsvm._typing import Flags, Floats
from localsvm.errors import DataWarning, InputError

_Values = dict[str, Any]
#: Each has a `width`, and the methods `encode`, `export` and `suffixes`.
_ColumnEncoder = CategoryEncoder | CycleEncoder | TextEncoder
_Ranges = Mapping[str, list[float]]
# Binned target means are fitted on at most this many rows; more would cost time and add little.
_MAX_BINNING_ROWS = 100_000
# To test whether a number depends on a date's cycle, it is cut into this many classes.
_N_TESTED_BINS = 4
# Unless a trend ran through a cycle twice, a later date may be at a place that training never saw.
# In fewer turns than the second number, a drift passes that test as if it were a season.
_MIN_TURNS, _MIN_TESTED_TURNS = 2, 5
# The later periods that calibrate intervals drifted by about this share of the range.
_TESTED_DRIFT = 0.125


# The last argument keeps scikit-learn's `transform_output` setting from turning output into frames.
class TableEncoder(
    TableInputMixin,
    GroupedFitMixin,
    TransformerMixin,
    BaseEstimator,
    auto_wrap_output_keys=None,  # type: ignore[call-arg]
):
    """Turns a raw table into a float64 matrix: C-ordered, or CSR if fitted on a sparse matrix.

    The output holds the numbers, dates and booleans in the table's order, then an indicator for
    each of them that had missing values in training, then the categories, the dates' calendar
    features and the free texts' scores, and last what `find_codes` and `scaling="profiled"` add.

    Parameters
    ----------
    scaling : {"robust", "profiled", "standard", "range", "shared", "none"}, default="robust"
        "robust" uses each column's median and interquartile range, compresses the tails, takes
        logarithms of very skewed columns and reads a sentinel such as -999 as missing.
        "profiled" adds to that, for each number, the class frequencies among rows near its value.
        "standard" uses the mean and the standard deviation, and so keeps linear relations.
        "range" maps the training rows to [0, 1]. "shared" uses one centre and one factor for all
        number columns, as suits pixels. "none" leaves numbers as they are.
    use_columns : list of str or None, default=None
        Columns to learn from even if they look like identifiers.
    keep_trends : bool, default=False
        Whether to use the raw values of columns that rise with `time`, such as dates. Later rows
        are beyond their range.
    all_cycles : bool, default=False
        Whether to use all of a date's calendar features. Otherwise only those are used that the
        labels depend on, since idle ones would blur every distance.
    regression : bool, default=False
        Whether y holds numbers to predict, and not classes.
    find_codes : bool, default=False
        Whether to add counts and target means for numbers that act as codes, and for pairs
        of columns with many values, where the labels depend on those.

    Attributes
    ----------
    schema_ : Schema
        The training table's columns.
    left_out_ : dict
        The reason, by name, for each column that is not used.
    trends_ : list of str
        The columns whose raw values are not used. Of a date, calendar features may remain.
    sources_ : ndarray of shape (n_features_out,)
        For each output column, the position of its source among all input columns.
    is_number_ : ndarray of shape (n_features_out,)
        For each output column, whether it is a scaled number with more than two values.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they had any.
    """

    #: Of the numbers that drift with the time. A value beyond counts as the last that training saw,
    #: since a kernel would fall back to the mean of all times.
    _drift_ranges: _Ranges = MappingProxyType({})
    #: Only as a pipeline's step. A model that holds an encoder has its own.
    _fingerprint: Fingerprint | None = None

    def __init__(
        self,
        scaling: ScalingMode = "robust",
        use_columns: Any = None,
        keep_trends: bool = False,
        all_cycles: bool = False,
        regression: bool = False,
        find_codes: bool = False,
    ) -> None:
        self.scaling = scaling
        self.use_columns = use_columns
        self.keep_trends = keep_trends
        self.all_cycles = all_cycles
        self.regression = regression
        self.find_codes = find_codes

    def fit(self, X: Any, y: Any = None, *, groups: Any = None, time: Any = None) -> Self:
        """Learn each column's kind, scale and categories.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_features)
            Numbers, booleans, text, dates and missing values; or a `TrainingTable`.
        y : array-like of shape (n_rows,), default=None
            The labels. They are used only with `scaling="profiled"`, for dates, for free text, and
            for columns with too many categories to one-hot encode.
        groups : str or array-like of shape (n_rows,), optional
            A column's name, or each row's group. A group's rows are held out together, and such a
            column is no feature.
        time : str or array-like of shape (n_rows,), optional
            A column's name, or each row's date or number. Held-out rows are the later ones.

        Returns
        -------
        self

        Raises
        ------
        InputError
            If X has fewer than two rows or no usable column.

        Warns
        -----
        DataWarning
            If a column is left out, or some of its cells are not read as they may be meant.
        """
        self._remember(X, self._fit(X, y, groups, time)[0])
        return self

    def fit_transform(self, X: Any, y: Any = None, *, groups: Any = None, time: Any = None) -> Any:
        """Fit, and encode the training rows.

        Unlike in `fit(X, y).transform(X)`, target means are computed out-of-fold, so that no row's
        encoding leaks its own label.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_features)
            As for `fit`.
        y : array-like of shape (n_rows,), default=None
            As for `fit`.
        groups, time : str or array-like of shape (n_rows,), optional
            As for `fit`.

        Returns
        -------
        ndarray or CSR matrix of shape (n_rows, n_features_out)
        """
        table, labels = self._fit(X, y, groups, time)
        self._remember(X, table)
        return self.transform_folds(table, labels, [np.ones(table.n_rows, np.bool_)])[0]

    def transform_folds(self, table: TrainingTable, y: Any, masks: list[Flags]) -> list[Any]:
        """Encode training rows once for each cross-validation fold.

        Out-of-fold target means are not enough for validation: a validation row's label would
        still leak through the encodings of the rows that are trained on.

        Parameters
        ----------
        table : TrainingTable
            Rows of the training table.
        y : ndarray of shape (n_rows,)
            Their labels, of the type that `fit` was given.
        masks : list of boolean ndarray of shape (n_rows,)
            For each fold, the rows whose labels may be used.

        Returns
        -------
        list of ndarray or CSR matrix of shape (n_rows, n_features_out)
            One for each mask. If the encoding uses no labels, all are the same object.
        """
        if self.schema_.sparse or not (self._encoded_classes is not None or self._drift_ranges):
            return [self.transform(table)] * len(masks)
        targets = None if self._encoded_classes is None else self._make_targets(y)
        matrices = []
        for is_labelled in masks:
            ranges = {name: _range(table.values[name][is_labelled]) for name in self._drift_ranges}
            fold_targets = None if targets is None else FoldTargets.of(targets, is_labelled, table)
            matrices.append(self._encode(table, ranges, fold_targets))
        return matrices

    def transform(self, X: Any) -> Any:
        """Encode new rows.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_features)
            Columns are found by name if both tables have names, and otherwise by position.

        Returns
        -------
        ndarray or CSR matrix of shape (n_rows, n_features_out)

        Raises
        ------
        InputError
            If a column is absent, or a cell is not of its column's kind.

        Warns
        -----
        UnseenCategoryWarning
            If a column holds a category that `fit` did not see.
        DataWarning
            If a column holds infinity, or values unlike those in training.
        """
        check_is_fitted(self)
        schema, ranges = self.schema_, self._drift_ranges
        if isinstance(X, TrainingTable):
            return (
                self._sparse.encode(X.values.copy()) if schema.sparse else self._encode(X, ranges)
            )
        table = open_table(X)
        if not schema.sparse:
            return self._encode(TrainingTable.read_again(table, schema, Grouping()), ranges)
        schema.check_width(table)
        if not sparse.issparse(X):
            X = np.column_stack(list(schema.read(X).values()))
        return self._sparse.encode(as_csr(X))

    @property
    def left_out_(self) -> dict[str, str]:
        """The reason, by name, for each column that is not used."""
        return self.schema_.left_out

    @property
    def sources_(self) -> NDArray[np.intp]:
        """For each output column, the position of its source among all input columns."""
        if self.schema_.sparse:
            return np.append(np.arange(self.schema_.n_columns), self._sparse.columns_with_missing)
        return np.array([column.position for column, _ in self._list_outputs()], np.intp)

    @property
    def is_number_(self) -> NDArray[np.bool_]:
        """For each output column, whether it is a scaled number with more than two values."""
        flags = np.zeros(len(self.sources_), np.bool_)
        if self.schema_.sparse:
            flags[: self.schema_.n_columns] = True
        else:
            flags[: len(self._numbers.two_valued)] = ~self._numbers.two_valued
        return flags

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Name the output columns, as in "age", "age is missing" and "colour=red".

        Target means and category frequencies are named "shop profile 0", "shop profile 1", ...

        Parameters
        ----------
        input_features : array-like of str of shape (n_features_in_,), default=None
            Names for the input columns. They must equal `feature_names_in_`, if that exists.

        Returns
        -------
        ndarray of str objects of shape (n_features_out,)
        """
        check_is_fitted(self)
        given = self.schema_.names if input_features is None else list(input_features)
        if len(given) != self.n_features_in_ or (
            self.schema_.named and given != self.schema_.names
        ):
            raise InputError("input_features is not equal to feature_names_in_.")
        if self.schema_.sparse:
            suffixes = [""] * len(given) + [" is missing"] * len(self._sparse.columns_with_missing)
        else:
            suffixes = [suffix for _, suffix in self._list_outputs()]
        pairs = zip(self.sources_, suffixes, strict=True)
        return np.array([f"{given[source]}{suffix}" for source, suffix in pairs], dtype=object)

    def compact_columns(self) -> CompactColumns:
        """List the columns in memory that, unlike `sources_`, ignores a sparse matrix's width.

        Returns
        -------
        CompactColumns
            All callers share it, so its arrays must not be changed.
        """
        return self._compact_columns

    @cached_property
    def _compact_columns(self) -> CompactColumns:
        n_columns = self.schema_.n_columns
        if self.schema_.sparse:
            return self._sparse.compact_columns(n_columns)
        sources = self.sources_.astype(np.int64)
        inputs, outputs = np.arange(n_columns), np.arange(len(sources))
        parts: list[tuple[int, Cycle]] = []
        # Often only one of a date's cycles matters, so each has a weight of its own.
        for name, cycles in self._cycles.items():
            weights = n_columns + len(parts) + np.arange(len(cycles))
            sources[self._slices()[name]] = weights.repeat(2)
            parts += [(self.schema_[name].position, cycle) for cycle in cycles]
        return CompactColumns(n_columns, len(outputs), inputs, outputs, sources, None, (*parts,))

    def is_consistent(self) -> bool:
        """Check that the fitted parts agree with the schema, as they may not in a damaged file.

        Returns
        -------
        bool
        """
        if self.schema_.sparse:
            return True
        n_codes = [len(column.categories) + 2 for column in self._columns("category")]
        coded = {column.name for column in self._columns("category", "number")}
        two_valued, dates = self._numbers.two_valued, {each.name for each in self._columns("date")}
        return (
            len(self.schema_.used) > 0
            and len(two_valued) == len(self._number_columns())
            and [len(encoder.code_features) for encoder in self._categories] == n_codes
            and self._drift_ranges.keys() <= {column.name for column in self._number_columns()}
            and {name for code in self._codes for name in code.names} <= coded
            and dates >= self._cycles.keys()
            and [*self._texts] == [column.name for column in self._columns("text")]
            and len(self._binned_targets) in (0, np.count_nonzero(~two_valued))
        )

    def _fit(self, X: Any, y: Any, groups: Any, time: Any) -> tuple[TrainingTable, Any]:
        """Fit, and return the table and any labels that are used, so that neither is read again."""
        if self.scaling not in get_args(ScalingMode):
            raise InputError(
                f"scaling must be one of {get_args(ScalingMode)}, not {self.scaling!r}."
            )
        self.__dict__.pop("_compact_columns", None)  # Those of an earlier fit.
        is_read = isinstance(X, TrainingTable)
        table = X if is_read else TrainingTable.read(X, groups, time, self.use_columns)
        self.schema_, values, weights = table.schema, table.values, table.weights
        self.schema_.set_input_attributes(self)
        if self.schema_.sparse:
            self._sparse, self.trends_ = SparseEncoder.fit(self.scaling, values), list[str]()
            return table, None
        self._fit_dates(table, y)
        _check_usable(self.schema_, table.n_rows)
        drifting = filter(table.drifts, self._number_values(values))
        self._drift_ranges = {name: _range(values[name]) for name in drifting}
        mode: ScalingMode = "robust" if self.scaling == "profiled" else self.scaling
        own = self._number_values(values)
        summary = table.cached((NumberEncoder, *own), partial(summarize_columns, own, weights))
        self._numbers = NumberEncoder.fit(mode, self._number_columns(), summary)
        labels, targets = self._read_targets(y, table.n_rows)
        for_means = None if targets is None else targets[:MAX_ENCODED_CLASSES]
        self._categories = [
            CategoryEncoder.fit(values[column.name], len(column.categories), for_means, weights)
            for column in self._columns("category")
        ]
        # The encoders of all scalings share this, the slowest part.
        self._texts = {
            name: table.cached(name, partial(TextEncoder.fit, values[name], targets, weights))
            for name, *_ in self._columns("text")
        }
        self._codes: list[CodeEncoder] = []
        if self.find_codes and for_means is not None:
            self._codes = table.cached(CodeEncoder, partial(self._fit_codes, table, for_means))
        self._binned_targets: list[BinnedTargetEncoder] = []
        if self.scaling == "profiled" and for_means is not None:
            some = np.sort(np.random.default_rng(0).permutation(table.n_rows)[:_MAX_BINNING_ROWS])
            sample = {name: each[some] for name, each in self._number_values(values).items()}
            self._numbers.write(sample, numbers := np.empty((len(some), self._numbers.width)))
            self._binned_targets = [
                BinnedTargetEncoder.fit(numbers[:, at], for_means[:, some], weights[some])
                for at in np.flatnonzero(~self._numbers.two_valued)
            ]
        return table, labels

    def _fit_codes(self, table: TrainingTable, targets: Floats) -> list[CodeEncoder]:
        categories, numbers = (
            {column.name: table.values[column.name] for column in self._columns(kind)}
            for kind in ("category", "number")
        )
        fold_targets = FoldTargets.of(targets, np.ones(table.n_rows, np.bool_), table)
        chosen = choose_codes(categories, numbers, fold_targets)
        return [CodeEncoder.fit(names, table.values, targets, table.weights) for names in chosen]

    def _remember(self, X: Any, table: TrainingTable) -> None:
        if X is not table:
            self._fingerprint = Fingerprint.of(table_keys(table, self.schema_))

    def _fit_dates(self, table: TrainingTable, y: Any) -> None:
        """Choose the dates' cycles, and leave out the trends that have none."""
        self._cycles: dict[str, list[Cycle]] = {}
        for name, *_ in self._columns("date"):
            n_turns = _MIN_TURNS if self.all_cycles else _MIN_TESTED_TURNS
            cycles = find_cycles(table.values[name], n_turns if name in table.trends else 0)
            if y is not None and not self.all_cycles:
                labels = self._read_labels(y, table.n_rows)
                labels = quantile_bins(labels, _N_TESTED_BINS) if self.regression else labels
                cycles = [
                    cycle for cycle in cycles if is_related(table.values[name], cycle, labels)
                ]
            self._cycles |= {name: cycles} if cycles else {}
        unused = [name for name in table.trends if name not in self._cycles]
        is_needed = self.keep_trends or len(unused) == len(self.schema_.used)
        self.trends_ = [] if is_needed else list(table.trends)
        if unused and not is_needed:
            reasons = self.schema_.left_out | dict.fromkeys(unused, TREND)
            self.schema_ = self.schema_.with_left_out(reasons)

    def _read_targets(self, y: Any, n_rows: int) -> tuple[Any, Floats | None]:
        """The labels, and their indicators, (n_encoded_classes, n_rows); None if not needed."""
        self._encoded_classes, has_text = None, bool(self._columns("text"))
        is_wide = any(len(each.categories) >= MAX_WIDTH for each in self._columns("category"))
        if y is None or not (self.scaling == "profiled" or self.find_codes or is_wide or has_text):
            return None, None
        labels = self._read_labels(y, n_rows)
        most = MAX_TEXT_SCORES if has_text else MAX_ENCODED_CLASSES
        self._encoded_classes = np.zeros(1) if self.regression else commonest_classes(labels, most)
        return labels, self._make_targets(labels)

    def _read_labels(self, y: Any, n_rows: int) -> NDArray[Any]:
        return (read_numeric_target if self.regression else read_labels)(y, n_rows)

    def _make_targets(self, labels: NDArray[Any]) -> Any:
        assert self._encoded_classes is not None
        return grade(labels) if self.regression else labels == self._encoded_classes[:, None]

    def _encode(
        self, table: TrainingTable, ranges: _Ranges, fold_targets: FoldTargets | None = None
    ) -> Floats:
        """With `fold_targets` the rows are training rows, and none is encoded by its own label."""
        held = {name: table.values[name].clip(*np.array(ends)) for name, ends in ranges.items()}
        slices, width = self._slices(), self._numbers.width
        matrix = np.empty((table.n_rows, max([width, *(each.stop for each in slices.values())])))
        self._numbers.write(self._number_values(table.values | held), matrix[:, :width])
        for name, encoder in self._column_encoders().items():
            encode = partial(encoder.encode, table.values[name], fold_targets)
            if fold_targets and name in self._texts:  # Slow, and the same under all scalings.
                matrix[:, slices[name]] = table.cached((name, fold_targets.key), encode)
            else:
                matrix[:, slices[name]] = encode()
        added = []
        for code in self._codes:
            encode = partial(code.encode, table.values, fold_targets)
            added.append(table.cached((*code.names, fold_targets and fold_targets.key), encode))
        added += [binned.encode(matrix[:, at], fold_targets) for at, binned in self._binned()]
        return np.hstack([matrix, *added]) if added else matrix

    def _columns(self, *kinds: ColumnKind) -> list[Column]:
        left_out = self.schema_.left_out
        return [c for c in self.schema_.columns if c.kind in kinds and c.name not in left_out]

    def _number_columns(self) -> list[Column]:
        columns = self._columns("number", "boolean", "date")
        return [column for column in columns if column.name not in self.trends_]

    def _number_values(self, values: _Values) -> _Values:
        return {column.name: values[column.name] for column in self._number_columns()}

    def _column_encoders(self) -> dict[str, _ColumnEncoder]:
        """Those whose output follows the numbers', in its order and by the column's name."""
        names = (column.name for column in self._columns("category"))
        categories = dict(zip(names, self._categories, strict=True))
        dates = {name: CycleEncoder(cycles) for name, cycles in self._cycles.items()}
        return {**categories, **dates, **self._texts}

    def _binned(self) -> list[tuple[int, BinnedTargetEncoder]]:
        """Each binned target encoder, if there are any, with the output column that it reads."""
        positions = np.flatnonzero(~self._numbers.two_valued).tolist()
        return list(zip(positions, self._binned_targets, strict=False))

    def _slices(self) -> dict[str, slice]:
        """The output columns of each of `_column_encoders`."""
        widths = {name: encoder.width for name, encoder in self._column_encoders().items()}
        ends = pairwise(accumulate(widths.values(), initial=self._numbers.width))
        return {name: slice(*pair) for name, pair in zip(widths, ends, strict=True)}

    def _list_outputs(self) -> list[tuple[Column, str]]:
        """For each output column of a dense table: its source, and what follows that one's name."""
        numbers = self._number_columns()
        outputs = [(column, "") for column in numbers]
        outputs += [(each, " is missing") for each in compress(numbers, self._numbers.has_missing)]
        for name, encoder in self._column_encoders().items():
            column = self.schema_[name]
            outputs += [(column, suffix) for suffix in encoder.suffixes(column)]
        for code in self._codes:
            outputs += [(self.schema_[code.names[0]], suffix) for suffix in code.suffixes()]
        for at, binned in self._binned():
            outputs += [(numbers[at], f" profile {n}") for n in range(binned.means.shape[1])]
        return outputs


def export_encoding(encoder: TableEncoder, table: GraphTable) -> Tensor:
    """As `encoder.transform`."""
    if encoder.schema_.sparse:
        assert isinstance(table.X, Tensor)
        return encoder._sparse.export(table.X, encoder.schema_.n_columns)
    numbers = []
    if names := [column.name for column in encoder._number_columns()]:
        ranges = [encoder._drift_ranges.get(name, [-np.inf, np.inf]) for name in names]
        numbers = [encoder._numbers.export(table.numbers(names), *np.transpose(ranges))]
    others = [each.export(table, name) for name, each in encoder._column_encoders().items()]
    others += [code.export(table) for code in encoder._codes]
    others += [binned.export(numbers[0][..., [at]]) for at, binned in encoder._binned()]
    return concat(numbers + others)


def weigh_unknown_cells(encoder: TableEncoder, X: Any, weights: Floats) -> Floats:
    """As `Schema.weigh_unknown_cells`. A number that drifted on counts by its squared distance."""
    schema, ranges = encoder.schema_, encoder._drift_ranges
    totals = schema.weigh_unknown_cells(X, weights)
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # Encoding will warn.
        columns = schema.read(X, ranges) if ranges else {}
    for name, values in columns.items():
        totals += weights[schema[name].position] * np.nan_to_num(_drift(values, *ranges[name]))
    return totals


def export_unknown_cells(encoder: TableEncoder, table: GraphTable, weights: Floats) -> Any:
    """As `weigh_unknown_cells`."""
    totals = table.weigh_unknown_cells(weights)
    for name, (low, high) in encoder._drift_ranges.items():
        values, weight = table.values(name), weights[encoder.schema_[name].position]
        totals += weight * where(np.isnan(values), 0, _drift(values, low, high))
    return totals


def _drift(values: Floats, low: float, high: float) -> Any:
    """In variances, if the values filled their range evenly."""
    beyond = abs(values - values.clip(low, high)) / (high - low)
    return 12 * np.square((beyond - _TESTED_DRIFT).clip(0, 1e6))


def group_columns(encoder: TableEncoder) -> NDArray[np.int64]:
    """A number for each output column of a dense table, for models that split on thresholds.

    The indicators of one category share theirs. Binned target means, which only reorder a column
    that is there already, get -1.
    """
    groups = np.arange(len(encoder.sources_))
    for category, output in zip(encoder._categories, encoder._slices().values(), strict=False):
        groups[output][: len(category.one_hot_codes)] = output.start
    n_binned = sum(binned.means.shape[1] for binned in encoder._binned_targets)
    groups[len(groups) - n_binned :] = -1
    return groups


def _range(values: NDArray[Any]) -> list[float]:
    present = values[~np.isnan(values)]
    return [float(present.min()), float(present.max())] if len(present) else [-np.inf, np.inf]


def _check_usable(schema: Schema, n_rows: int) -> None:
    if n_rows == 1:
        raise InputError("The table has 1 sample; at least 2 rows are needed to learn from.")
    if not schema.used:
        reasons = [f"{name!r} ({reason})" for name, reason in schema.left_out.items()]
        raise InputError(f"No column is left to learn from. Left out: {list_some(reasons, 10)}.")
