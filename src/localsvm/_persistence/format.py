"""The model file, in its current version: every class that it can hold, and each one's fields.

The keys, and the names in `SAVED_CLASSES`, are the format and never change. To rename something in
the code, change only its attribute here. To change what is saved, raise `archive.VERSION` and add
to `migrations.py`.
"""

from typing import Any, get_args

import numpy as np
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from localsvm._core import (
    GIVEN_LAYOUT,
    MAX_SLOPE,
    MIN_SLOPE,
    STAGE_KINDS,
    BallPredictor,
    BoostedTrees,
    Calibration,
    CellPredictor,
    ConformalIntervals,
    Costs,
    CoverKind,
    KernelModels,
    Layout,
    LinearModel,
    Loading,
    LocalLoss,
    LocalPredictor,
    NeighborStore,
    Precomputed,
    Regression,
    Stages,
    SupportVectors,
    Surroundings,
    TargetScaling,
    Threshold,
    ThresholdClassifier,
    count_slopes,
    split_threshold,
)
from localsvm._engine import (
    GIVEN,
    KERNEL_KINDS,
    LEAF,
    NO_ORIGIN,
    REST,
    GivenRows,
    IndexLists,
    Kernel,
    MulticlassScheme,
    PackedModels,
    Rows,
    Trees,
    all_machines,
    positions_of,
)
from localsvm._estimators import (
    KNNSVC,
    FaLKSVC,
    FaLKSVR,
    KernelKNeighborsClassifier,
    LocalGridSearchCV,
    LocalSVC,
    LocalSVR,
    OneClassSVM,
    RipperClassifier,
    ripper_schema,
)
from localsvm._persistence.fields import (
    Array,
    Converted,
    Estimator,
    Field,
    FloatArray,
    IndexArray,
    ListOf,
    Number,
    Offsets,
    OrNone,
    Record,
    Scope,
    Spec,
    Value,
    require,
)
from localsvm._rule_svc import (
    Budget,
    CorrectedScores,
    Correction,
    ErrorOdds,
    Limit,
    Pricing,
    RuleAdapter,
    RuleFit,
    RuleSVC,
    Spot,
    StackedRuleSVC,
    WeakSpot,
)
from localsvm._rules import RuleList, RuleSet, as_rule_set, rule_list
from localsvm._table import (
    DATE_ORDERS,
    DECIMAL_MARKS,
    MISSING,
    N_BUCKETS,
    N_MARKS,
    BinnedTargetEncoder,
    CategoryEncoder,
    CodeEncoder,
    Column,
    ColumnKind,
    Cycle,
    Fingerprint,
    NumberEncoder,
    Scaling,
    Schema,
    SparseEncoder,
    TableEncoder,
    TextEncoder,
    UsualValues,
)
from localsvm._tuning import CopyLabels, Embedding

_ANY_FLOAT = 1e308
_FLAG = Value(bool | np.bool_)


def _is_positive(array: Any) -> Any:
    return (array > 0).all()


def _ascends(array: Any) -> Any:
    return (np.diff(array) > 0).all()


# The engine's arrays.

_LAYOUT = Record(
    Layout,
    Field("n_features", Number(int, 1, size="features")),
    Field("dense", IndexArray("dense columns", below="features", check=_ascends)),
    Field("rest", IndexArray(None, below="features", check=_ascends), "sparse"),
    defines=lambda layout: {"sparse columns": layout.n_sparse},
)


def _rows_spec(n_rows: str, n_values: str, n_columns: str = "dense columns") -> Spec:
    """`Rows`, given the names for their number, their sparse values' and their dense columns'."""
    return Record(
        Rows,
        Field("dense", FloatArray(n_rows, n_columns, check=len)),
        Field("values", FloatArray(n_values)),
        Field("columns", IndexArray(n_values, below="sparse columns", dtype=np.int32)),
        Field("starts", Offsets(n_rows, n_values)),
        Field("n_sparse", Number(int, size="sparse columns")),
    )


_ROWS = _rows_spec("rows", "sparse values")
_KERNEL = Record(
    Kernel,
    Field("kind", Number(int, check=lambda kind: kind in KERNEL_KINDS.values())),
    Field("gamma", Number(float, check=lambda gamma: gamma > 0)),
    Field("degree", Number(int, 1, 100)),
    Field("coef0", Number(float)),
    Field("quantile", Number(float, 0, 1)),
)
_SCHEME = Record(
    MulticlassScheme,
    Field("n_classes", Number(int, 1, size="classes")),
    Field("one_vs_rest", Converted(bool, lambda saved, _: bool(saved))),
    Field("votes", Converted(bool, lambda saved, _: bool(saved))),
)


def _terms_fit_their_models(models: PackedModels) -> Any:
    n_terms = np.diff(models.term_starts[models.machine_starts])
    return (models.support_indices < np.repeat(np.diff(models.support_starts), n_terms)).all()


_PACKED_MODELS = Record(
    PackedModels,
    Field(
        "origins",
        IndexArray("models", below="rows", low=NO_ORIGIN, dtype=np.int32, check=len),
        "origin_rows",
    ),
    Field("gammas", FloatArray("models", largest=_ANY_FLOAT)),
    Field("support", IndexArray("support", below="rows", dtype=np.int32)),
    Field("support_starts", Offsets("models", "support")),
    Field("biases", FloatArray("machines")),
    Field("machine_starts", Offsets("models", "machines", shortest=1)),
    Field(
        "sides", IndexArray("machines", 2, below="classes", low=REST, dtype=np.int32), "class_pairs"
    ),
    Field("places", IndexArray("terms", below="support", dtype=np.int32), "support_indices"),
    Field("coefficients", FloatArray("terms", largest=_ANY_FLOAT)),
    Field("term_starts", Offsets("machines", "terms")),
    check=lambda models: (
        (models.class_pairs[:, 0] != REST).all() and _terms_fit_their_models(models)
    ),
)
_LINEAR_MODEL = Record(
    LinearModel,
    Field("weights", FloatArray(None, "machines", largest=_ANY_FLOAT)),
    Field("biases", FloatArray("machines", largest=_ANY_FLOAT)),
)


def _fits_global_model(predictor: LocalPredictor) -> bool:
    """Both take the same rows, and their machines' outputs go to known places."""
    model, rows = predictor.global_model, predictor.rows
    if model is None:
        return True
    known, pairs = all_machines(predictor.scheme), [predictor.models.class_pairs]
    if isinstance(model, LinearModel):
        fits = model.weights.shape == (rows.dense.shape[1] + rows.n_sparse, len(known))
    else:
        fits = model.scheme == predictor.scheme and _is_same_layout(model.layout, predictor.layout)
        pairs.append(model.models.class_pairs)
    used = np.unique(np.concatenate(pairs), axis=0)
    return fits and set(map(tuple, used)) <= set(map(tuple, known))


def _is_same_layout(layout: Any, other: Any) -> bool:
    return all(np.array_equal(*pair) for pair in zip(layout, other, strict=True))


def _is_given(holder: Any) -> bool:
    """Whether a predictor or a store has a precomputed kernel."""
    return bool(holder.kernel.kind == GIVEN)


def _input_width(holder: Any, columns: str) -> Scope:
    """A precomputed kernel's rows have other columns than X has."""
    return {} if _is_given(holder) else {columns: holder.layout.n_features}


_MODEL_FIELDS = (
    Field("layout", _LAYOUT),
    Field("rows", _ROWS),
    Field("kernel", _KERNEL),
    Field("scheme", _SCHEME),
    Field("bank", _PACKED_MODELS, "models"),
    Field("global_model", OrNone(Value(LinearModel | BallPredictor))),
)
_BALL_PREDICTOR = Record(
    BallPredictor,
    *_MODEL_FIELDS,
    Field("owners", IndexArray(None, below="models", dtype=np.int32, check=len), "model_of_row"),
    check=lambda predictor: (
        len(predictor.model_of_row) <= len(predictor.rows.dense) and _fits_global_model(predictor)
    ),
)
_CELL_PREDICTOR = Record(
    CellPredictor,
    *_MODEL_FIELDS,
    Field("centers", _rows_spec("models", "center values"), when=lambda p: not _is_given(p)),
    Field("centers", _rows_spec("models", "center values", "pivots"), when=_is_given),
    check=_fits_global_model,
)


def _make_store(rows: Rows, matrix: Any = None, **fields: Any) -> NeighborStore:
    if matrix is not None:
        rows = GivenRows.of(rows, Precomputed(matrix))
    return NeighborStore(rows=rows, **fields)


_NEIGHBOR_STORE = Record(
    _make_store,
    Field("layout", _LAYOUT),
    Field("rows", _ROWS),
    Field("kernel", _KERNEL),
    Field("labels", IndexArray("rows", below="rows", dtype=np.int32)),
    Field("weights", FloatArray("rows", check=_is_positive)),
    Field("originals", IndexArray("rows"), "input_rows"),
    Field("matrix", FloatArray("inputs", "inputs"), when=_is_given),
)


def predictor_on(columns: str) -> Spec:
    """A `LocalPredictor` for a matrix of this many columns."""
    return Value(
        LocalPredictor,
        defines=lambda predictor: {
            **_input_width(predictor, columns),
            "classes": predictor.scheme.n_classes,
            "dense columns": len(predictor.layout.dense),
            "sparse columns": predictor.layout.n_sparse,
            "models": predictor.n_models,
            "support": len(predictor.models.support),
        },
    )


# Stages.


def _ends_in_leaves(trees: Trees) -> Any:
    """Every child is a later node, so that no walk goes in a circle."""
    splits = np.flatnonzero(trees.columns != LEAF)
    return (trees.children[splits] > splits[:, None]).all()


_TREES = Record(
    Trees,
    Field("values", FloatArray("nodes", largest=_ANY_FLOAT)),
    Field("columns", IndexArray("nodes", below="tree columns", low=LEAF, dtype=np.int32)),
    Field("children", IndexArray("nodes", 2, below="nodes", dtype=np.int32)),
    Field("roots", IndexArray("trees", below="nodes", dtype=np.int32)),
    Field("labels", IndexArray("trees", below="classes", dtype=np.int32)),
    check=_ends_in_leaves,
)
_BOOSTED_TREES = Record(
    BoostedTrees,
    Field("biases", FloatArray("classes")),
    Field("factors", FloatArray("dense columns")),
    Field(
        "inputs",
        IndexArray(
            "dense columns",
            below="dense columns",
            defines=lambda inputs: {"tree columns": inputs.max(initial=0) + 1},
        ),
    ),
    Field("trees", _TREES),
)
_KERNEL_MODELS = Record(
    KernelModels,
    Field("predictor", Value(LocalPredictor)),
    Field("n_blend", Number(int, 1)),
    defines=lambda stage: {"classes": stage.n_classes},
)
#: The kinds of stage that are not `KernelModels`.
_STAGE_MODELS = {"trees": _BOOSTED_TREES}


def _write_stages(models: dict[str, Any]) -> dict[str, Any]:
    return {kind: _STAGE_MODELS.get(kind, _KERNEL_MODELS).write(models[kind]) for kind in models}


def _read_stages(saved: Any, scope: Scope) -> dict[str, Any]:
    require(isinstance(saved, dict) and set(saved) <= set(STAGE_KINDS))
    kinds = [kind for kind in STAGE_KINDS if kind in saved]
    return {
        kind: _STAGE_MODELS.get(kind, _KERNEL_MODELS).read(saved[kind], scope) for kind in kinds
    }


def _share_layout(stages: Stages) -> bool:
    return all(_is_same_layout(each.layout, stages.layout) for each in stages.predictors.values())


_STAGES = Record(
    Stages,
    Field("layout", _LAYOUT),
    Field("models", Converted(_write_stages, _read_stages)),
    Field("bounds", OrNone(FloatArray(2, "dense columns"))),
    check=_share_layout,
)


def _stage_sizes(stages: Stages) -> Scope:
    sizes = {"encoded columns": stages.layout.n_features}
    for model in stages.models.values():
        sizes["classes"] = model.n_classes
    return sizes


STAGES = Value(Stages, defines=_stage_sizes)


def _read_slopes(saved: Any, scope: Scope) -> dict[str, Any]:
    require(saved and set(saved) <= set(STAGE_KINDS))
    sizes = {kind: count_slopes(kind, scope["classes"]) for kind in saved}
    return {kind: FloatArray(sizes[kind]).read(saved[kind], scope) for kind in saved}


CALIBRATION = Record(
    Calibration,
    Field("loss", Value(str, check=lambda loss: loss in get_args(LocalLoss))),
    Field("offsets", FloatArray("classes")),
    Field("slopes", Converted(dict, _read_slopes)),
    check=lambda fitted: fitted.loss != "residual" or "kernel" in fitted.slopes,
)


def _is_stage_summary(summary: dict[str, Any]) -> bool:
    numbers = (summary.get("weight"), summary.get("loss"))
    return summary.get("kind") in STAGE_KINDS and all(type(each) is float for each in numbers)


STAGE_SUMMARIES = ListOf(Value(dict, check=_is_stage_summary))

# Regression.

_BOUND = Value(float, check=lambda bound: bound == bound)
REGRESSION = Record(
    Regression,
    Field("origin", Number(float)),
    Field("width", Number(float, 0)),
    Field("center", Number(float)),
    Field("scale", Number(float, check=lambda scale: scale > 0)),
    Field("low", _BOUND),
    Field("high", _BOUND),
    Field("scaling", Value(str, check=lambda scaling: scaling in get_args(TargetScaling))),
    Field("mean", Number(float)),
    check=lambda task: task.low <= task.high,
    defines=lambda _: {"classes": 1},
)
_SINGLE_OUTPUT_TREES = Converted(
    _BOOSTED_TREES.write, lambda saved, _: _BOOSTED_TREES.read(saved, {"classes": 1})
)
_LOADING = Record(
    Loading,
    Field("layout", _LAYOUT),
    Field("trees", _SINGLE_OUTPUT_TREES),
    Field("share", Number(float)),
    Field("anchor", Number(float)),
    Field("floor", Number(float, check=bool)),
    check=lambda loading: len(loading.trees.inputs) == len(loading.layout.dense),
)
LOADING = OrNone(
    Value(Loading, defines=lambda loading: {"encoded columns": loading.layout.n_features})
)
_SURROUNDINGS = Record(
    Surroundings,
    Field("references", FloatArray(None, None, largest=_ANY_FLOAT)),
    Field("reach", Number(float, 0)),
    Field("variance", Number(float, check=lambda variance: variance > 0)),
)


def _fit_their_columns(fitted: ConformalIntervals) -> bool:
    n_dense, references = len(fitted.layout.dense), fitted.surroundings.references
    return len(fitted.trees.inputs) == n_dense + 1 and references.shape[1] in (0, n_dense)


_INTERVALS = Record(
    ConformalIntervals,
    Field("layout", _LAYOUT),
    Field("trees", _SINGLE_OUTPUT_TREES),
    Field("ratios", FloatArray("held out", largest=_ANY_FLOAT, check=len)),
    Field("shares", FloatArray("held out")),
    Field("lowest", Number(float)),
    Field("highest", Number(float)),
    Field("surroundings", _SURROUNDINGS),
    Field("spread", Number(float, 0)),
    check=_fit_their_columns,
)
INTERVALS = Value(
    ConformalIntervals, defines=lambda fitted: {"encoded columns": fitted.layout.n_features}
)

# Tables.


_CONVENTIONS = {
    "number": [None, *DECIMAL_MARKS],
    "date": [None, *DATE_ORDERS],
    "text": [None, "unicode"],
}


def _make_schema(
    columns: list[Column], conventions: dict[str, str], dates: dict[str, list[Any]], **fields: Any
) -> Schema:
    columns = [column._replace(convention=conventions.get(column.name)) for column in columns]
    for at, column in enumerate(columns):
        if column.kind == "date":
            has_zone, last_year = dates[column.name]
            require(
                isinstance(has_zone, bool | None)
                and type(last_year) is int
                and 99 < last_year < 9999
            )
            columns[at] = column._replace(has_zone=has_zone, last_year=last_year)
    return Schema(columns=columns, **fields)


def _is_consistent_schema(schema: Schema) -> bool:
    names = {column.name for column in schema.columns}
    texts = (t for c in schema.columns for t in (c.name, *c.categories, *c.missing_words))
    return (
        (schema.sparse or len(names) == len(schema.columns) == schema.n_columns)
        and names.issuperset(schema.left_out)
        and all(column.kind in get_args(ColumnKind) for column in schema.columns)
        and all(
            column.convention in _CONVENTIONS.get(column.kind, [None]) for column in schema.columns
        )
        and all(isinstance(text, str) for text in (*texts, *schema.left_out.values()))
    )


def _write_column(column: Column) -> list[Any]:
    saved: list[Any] = [column.name, column.kind, [*column.categories], [*column.missing_words]]
    if column.signs != ".":
        saved += [column.rare_share, column.signs]
    elif column.rare_share:
        saved.append(column.rare_share)
    return saved


def _read_column(
    position: int,
    name: str,
    kind: Any,
    categories: Any,
    words: Any,
    rare_share: float = 0.0,
    signs: str = ".",
) -> Column:
    require(0 <= rare_share <= 1 and isinstance(signs, str))
    return Column(
        name, position, kind, tuple(categories), tuple(words), None, rare_share, signs=signs
    )


_COLUMNS = Converted(
    lambda columns: [*map(_write_column, columns)],
    lambda saved, _: [_read_column(position, *column) for position, column in enumerate(saved)],
)


# A row for each column: its single numbers, its marks and then its counts.
_USUAL_WIDTH = len(np.hstack(UsualValues()))


def _write_usual_values(usual: dict[str, UsualValues]) -> list[Any]:
    return [[*usual], np.reshape([*map(np.hstack, usual.values())], (-1, _USUAL_WIDTH))]


def _read_usual_values(saved: Any, _: Scope) -> dict[str, UsualValues]:
    names, table = saved
    table = Array(np.float64, len(names), _USUAL_WIDTH).read(table, {})
    parts = (part.tolist() for part in np.hsplit(table, [-2 * N_MARKS, -N_MARKS]))
    usual = {
        name: UsualValues._make([*numbers, tuple(marks), tuple(counts)])
        for name, numbers, marks, counts in zip(names, *parts, strict=True)
    }
    require(all(np.isfinite([each.lowest, each.highest]).all() for each in usual.values()))
    return usual


_USUAL_VALUES = Converted(_write_usual_values, _read_usual_values)
_SAMPLED_KEYS = Record(
    Fingerprint, Field("keys", FloatArray(None)), Field("rate", Number(float, 0, 1))
)
_FINGERPRINT = Field("fingerprint", OrNone(_SAMPLED_KEYS), "_fingerprint")
_SCHEMA = Record(
    _make_schema,
    Field("n_columns", Number(int, 1)),
    Field("named", _FLAG),
    Field("left_out", Value(dict)),
    Field("columns", _COLUMNS),
    Field("conventions", Value(dict)),
    Field("dates", Value(dict)),
    Field("usual", _USUAL_VALUES),
    check=_is_consistent_schema,
)
_INPUT_SCHEMA = Value(Schema, defines=lambda schema: {"features": schema.n_columns})

_PER_NUMBER = FloatArray("numbers", largest=_ANY_FLOAT)
_SCALING = Record(
    Scaling,
    Field("fill", _PER_NUMBER),
    Field("log_unit", _PER_NUMBER),
    Field("center", _PER_NUMBER),
    Field("spread", FloatArray("numbers", largest=_ANY_FLOAT, check=_is_positive)),
    Field("damped", Array(np.bool_, "numbers"), "compressed"),
)
_NUMBER_ENCODER = Record(
    NumberEncoder,
    Field("scaling", _SCALING),
    Field("sentinels", _PER_NUMBER),
    Field("gappy", Array(np.bool_, "numbers"), "has_missing"),
    Field("two_valued", Array(np.bool_, "numbers")),
)
_SPARSE_ENCODER = Record(
    SparseEncoder,
    Field("occupied", IndexArray("occupied", below="features", check=_ascends), "nonempty_columns"),
    Field("spread", FloatArray("occupied", largest=_ANY_FLOAT, check=_is_positive)),
    Field("damped", Array(np.bool_, "occupied"), "compressed"),
    Field("gappy", IndexArray(None, below="features", check=_ascends), "columns_with_missing"),
)
_CATEGORY_ENCODER = Record(
    CategoryEncoder,
    Field("marked", IndexArray(None, low=MISSING), "one_hot_codes"),
    Field("profiles", FloatArray(None, None), "code_features"),
    # The last two rows of features are those of unseen and missing values.
    check=lambda encoder: (encoder.one_hot_codes < len(encoder.code_features) - 2).all(),
)
_BINNED_TARGET_ENCODER = Record(
    BinnedTargetEncoder,
    Field("edges", FloatArray(None, largest=_ANY_FLOAT)),
    Field("shares", FloatArray(None, None), "means"),
    check=lambda encoder: len(encoder.means) == len(encoder.edges) + 1,
)
_TEXT_ENCODER = Record(
    TextEncoder,
    Field("buckets", IndexArray("terms", below=N_BUCKETS, check=_ascends)),
    Field("idf", FloatArray("terms", check=_is_positive)),
    Field("coefficients", FloatArray(None, None)),
    check=lambda encoder: len(encoder.coefficients) == len(encoder.buckets) + 1,
)
_CODE_ENCODER = Record(
    CodeEncoder,
    Field("names", ListOf(Value(str), check=len)),
    Field("levels", ListOf(FloatArray(None, largest=_ANY_FLOAT, check=_ascends))),
    Field("keys", IndexArray(None, check=_ascends)),
    Field("features", FloatArray(None, None)),
    check=lambda encoder: (
        len(encoder.features) == len(encoder.keys) + 1 and len(encoder.levels) == len(encoder.names)
    ),
)
_CYCLES = ListOf(Value(str, check=lambda cycle: cycle in get_args(Cycle)), check=len)


def _by_name(spec: Spec) -> Spec:
    """A dict with one value for each of some columns."""
    return Converted(
        lambda values: {name: spec.write(value) for name, value in values.items()},
        lambda saved, scope: {name: spec.read(each, dict(scope)) for name, each in saved.items()},
    )


def _is_dense(encoder: Any) -> bool:
    return not encoder.schema_.sparse


_TABLE_ENCODER = Estimator(
    Field("schema", _INPUT_SCHEMA, "schema_"),
    Field("sparse", _SPARSE_ENCODER, "_sparse", when=lambda encoder: not _is_dense(encoder)),
    Field("numbers", _NUMBER_ENCODER, "_numbers", when=_is_dense),
    Field("categories", ListOf(_CATEGORY_ENCODER), "_categories", when=_is_dense),
    Field("profiles", ListOf(_BINNED_TARGET_ENCODER), "_binned_targets", when=_is_dense),
    Field("codes", ListOf(_CODE_ENCODER), "_codes", when=_is_dense),
    Field("trends", ListOf(Value(str)), "trends_"),
    Field(
        "drifts",
        _by_name(ListOf(_BOUND, check=lambda ends: len(ends) == 2)),
        "_drift_ranges",
        when=_is_dense,
    ),
    Field("cycles", _by_name(_CYCLES), "_cycles", when=_is_dense),
    Field("texts", _by_name(_TEXT_ENCODER), "_texts", when=_is_dense),
    _FINGERPRINT,
    is_consistent=TableEncoder.is_consistent,
)


def _encoder_sizes(encoder: TableEncoder) -> Scope:
    columns = encoder.compact_columns()
    return {
        "features": columns.n_inputs,
        "compact inputs": columns.inputs,
        "compact features": len(columns.inputs),
        "weighted features": columns.n_weights,
        "encoded columns": columns.n_outputs,
    }


def _per_compact_input(size: str) -> Spec:
    """Values for an encoder's compact inputs. The first release wrote one for every column."""

    def read(saved: Any, scope: Scope) -> Any:
        values = FloatArray(None).read(saved, scope)
        if len(values) == scope["features"] > scope["compact features"]:
            values = values[scope["compact inputs"]]
        return FloatArray(size).read(values, scope)

    return Converted(lambda values: values, read)


FITTED_ENCODER = Value(TableEncoder, defines=_encoder_sizes)
_EMBEDDING = Record(
    Embedding,
    Field("encoder", FITTED_ENCODER),
    Field("weights", _per_compact_input("weighted features")),
)

# Classifiers and regressors.

_SLOPE = OrNone(Number(float, MIN_SLOPE, MAX_SLOPE))
_ROLE_COLUMNS = Field("role_columns", ListOf(Value(str)), "_role_columns")
_STORE = Value(
    NeighborStore,
    defines=lambda store: {**_input_width(store, "features"), "classes": store.labels.max() + 1},
)
_NEIGHBORHOODS = Record(
    IndexLists,
    Field("members", IndexArray("members", below="inputs", dtype=np.int32)),
    Field("starts", Offsets("models", "members")),
)
_TARGET = Field("target", REGRESSION, "_task")
_SUPPORT_VECTORS = Record(
    SupportVectors,
    Field("places", IndexArray("vectors")),
    Field("shares", FloatArray("vectors")),
    Field("counts", IndexArray("classes", dtype=np.int32)),
    Field("terms", OrNone(Value(sparse.csr_array))),
    Field("rows", OrNone(_ROWS)),
    check=lambda vectors: vectors.counts.sum() == len(vectors.places),
)


def _is_exact(model: Any) -> bool:
    return getattr(model, "cover_", "exact") == "exact"


def _note_precomputed(model: Any) -> None:
    """Have the model read X as kernel values, if its rows name columns of X."""
    holders = [
        part for part in vars(model).values() if isinstance(part, LocalPredictor | NeighborStore)
    ]
    if not any(map(_is_given, holders)):
        return
    for holder in holders:
        require(_is_given(holder) and _is_same_layout(holder.layout, GIVEN_LAYOUT))
        require(np.isin(positions_of(holder.rows), np.arange(model.n_features_in_)).all())
    model._given_kernel = "precomputed"


_EXACT_FIELDS = (
    Field("vectors", OrNone(_SUPPORT_VECTORS), "_vectors", when=_is_exact),
    Field("was_sparse", _FLAG, "_was_sparse", when=_is_exact),
)
_FALK_FIELDS = (
    Field("atlas", predictor_on("features"), "_predictor"),
    Field(
        "distinct_row",
        IndexArray("inputs", below="inputs", low=-1, dtype=np.int32),
        "_row_of_input",
    ),
    Field("neighborhoods", _NEIGHBORHOODS, "_neighborhoods"),
    Field(
        "cover", Value(str, check=lambda cover: cover in (*get_args(CoverKind), "exact")), "cover_"
    ),
    Field("n_iter", Number(int, 0), "n_iter_"),
    Field("support", IndexArray(None, below="inputs"), "support_"),
    _ROLE_COLUMNS,
    _FINGERPRINT,
    *_EXACT_FIELDS,
)
_ONE_CLASS = Estimator(
    _TARGET,
    Field("atlas", predictor_on("features"), "_predictor"),
    Field("n_iter", Number(int, 0), "n_iter_"),
    Field("support", IndexArray(None), "support_"),
    *_EXACT_FIELDS,
    finish=_note_precomputed,
)
_KNN = Estimator(Field("memory", _STORE, "_store"), _FINGERPRINT, finish=_note_precomputed)
_KNNSVC = Estimator(
    Field("memory", _STORE, "_store"),
    Field("global", OrNone(predictor_on("features")), "_global"),
    Field("slope", _SLOPE, "_slope"),
    Field("support", IndexArray(None), "support_"),
    _ROLE_COLUMNS,
    _FINGERPRINT,
    finish=_note_precomputed,
)
_GRID_SEARCH = Estimator(
    Field("best", Value(FaLKSVC | FaLKSVR | KNNSVC), "best_estimator_"),
    Field("params", ListOf(Value(dict), defines=lambda grid: {"candidates": len(grid)}), "_grid"),
    Field("mean_test_score", Array(np.float64, "candidates"), "_means"),
    Field("std_test_score", Array(np.float64, "candidates"), "_stds"),
    finish=LocalGridSearchCV._publish_results,
)
_BACKGROUND = Value(
    np.ndarray | sparse.csr_array,
    check=lambda rows: rows.ndim == 2 and rows.shape[0] and rows.dtype == np.float64,
    defines=lambda rows: {"encoded columns": rows.shape[1]},
)
_STAGED_FIELDS = (
    Field("embedding", _EMBEDDING, "_embedding"),
    Field("stages", STAGES, "_stages"),
    Field("summaries", STAGE_SUMMARIES, "stages_"),
    Field("calibration", CALIBRATION, "_calibration"),
    Field("best_params", Value(dict), "best_params_"),
    Field("importances", _per_compact_input("compact features"), "_importances"),
    Field("report", Value(dict), "validation_report_"),
    _FINGERPRINT,
    Field(
        "background",
        OrNone(_BACKGROUND),
        "_background",
        when=lambda model: not model._stages.holds_rows,
    ),
)


def _has_all_slopes(model: Any) -> bool:
    return bool(model._calibration.slopes.keys() == set(model._stages.kinds))


_FALK_SVC = Estimator(*_FALK_FIELDS, Field("slope", _SLOPE, "_slope"), finish=_note_precomputed)
_FALK_SVR = Estimator(_TARGET, *_FALK_FIELDS, finish=_note_precomputed)
_COPY_LABELS = Record(
    CopyLabels,
    Field("keys", FloatArray("copies", check=lambda keys: (np.diff(keys) >= 0).all())),
    Field("labels", IndexArray("copies", below="classes", dtype=np.int32)),
    Field("class_weights", FloatArray("classes", check=_is_positive)),
    Field("prior_rows", Number(float, check=lambda rows: rows > 0)),
)
_LOCAL_SVC = Estimator(
    *_STAGED_FIELDS, Field("copies", OrNone(_COPY_LABELS), "_copies"), is_consistent=_has_all_slopes
)
_LOCAL_SVR = Estimator(
    _TARGET,
    *_STAGED_FIELDS,
    Field("loading", LOADING, "_loading"),
    Field("intervals", INTERVALS, "_intervals"),
    is_consistent=_has_all_slopes,
)

# Rules.

_RULE_SET = Converted(
    lambda rules: {"text": str(rules)}, lambda saved, _: as_rule_set(RuleList(saved["text"]))
)
_RIPPER = Estimator(
    Field(
        "rules",
        Value(RuleSet, defines=lambda rules: {"rules": len(rule_list(rules).rules)}),
        "rules_",
    ),
    Field("schema", _INPUT_SCHEMA, "_schema"),
    Field("counts", IndexArray("rules", "classes"), "_counts"),
    Field("rule_classes", IndexArray("rules", below="classes"), "_rule_classes"),
    Field("class_weights", FloatArray("classes", check=_is_positive), "_class_weights"),
    _FINGERPRINT,
    is_consistent=lambda model: all(
        name in ripper_schema(model) for name in rule_list(model.rules_).columns
    ),
)
_RULE_ADAPTER = Record(
    RuleAdapter,
    Field("source", Spec(check=lambda source: hasattr(source, "predict"))),
    Field("schema", _INPUT_SCHEMA),
    Field("never", Array(np.bool_, "classes", "classes")),
    shared={"classes": "class labels"},
    defines=lambda rules: {"rules": len(rules.names)},
)
_COST = Number(float, check=lambda cost: cost > 0)
_COSTS = Record(
    Costs,
    Field("positive", Number(int, 0, 1)),
    Field("false_positive", _COST),
    Field("false_negative", _COST),
    defines=lambda _: {"classes": 2},
)
_ERROR_ODDS = Record(
    ErrorOdds,
    Field("curve", FloatArray(2, None, check=np.size)),
    Field("class_offsets", FloatArray("classes")),
    Field("rule_offsets", FloatArray("rules")),
)
_CORRECTION = Record(
    Correction,
    Field("embedding", _EMBEDDING),
    Field("atlas", predictor_on("encoded columns"), "predictor"),
    Field("sources", IndexArray("support"), "support_rows"),
    Field("authority", FloatArray("classes", check=_is_positive), "rule_weight"),
    Field("gains", FloatArray("classes"), "svm_weight"),
    Field("pricing", OrNone(Record(Pricing, Field("costs", _COSTS), Field("odds", _ERROR_ODDS)))),
)
_HELD_OUT_SCORES = Record(
    CorrectedScores,
    Field("fired", IndexArray("held out", below="rules")),
    Field("claims", IndexArray("held out", below="classes"), "rule_prediction"),
    Field("forbidden", Array(np.bool_, "held out", "classes")),
    Field("corrections", FloatArray("held out", "classes")),
    Field("authority", FloatArray("classes", check=_is_positive), "rule_weight"),
    Field("savings", OrNone(FloatArray("held out"))),
)
# Each is two plain tuples, in the order of the named tuples' fields, and then any attributes.
_WEAK_SPOTS = Converted(
    lambda pairs: [(spot, found, *vars(found).items()) for spot, found in pairs],
    lambda saved, _: [(Spot(*a), WeakSpot(*b)._having(**dict(rest))) for a, b, *rest in saved],
)
_ALL_KEYS = Converted(
    lambda fingerprint: fingerprint.keys,
    lambda saved, scope: Fingerprint(FloatArray(None).read(saved, scope)),
)


def _is_consistent_fit(fit: RuleFit) -> bool:
    rules, classes = range(len(fit.rules.names)), range(len(fit.rules.classes))
    are_known = all(spot.fired in rules and spot.label in classes for spot, _ in fit.weak_spots)
    return are_known and (fit.error_odds is None) != (fit.error_curve is None)


_RULE_FIT = Record(
    RuleFit,
    Field("schema", _INPUT_SCHEMA),
    Field("guide", _RULE_ADAPTER, "rules"),
    Field("correction", _CORRECTION),
    Field("support", IndexArray(None)),
    Field("chosen", Value(dict), "best_params"),
    Field("evidence", _HELD_OUT_SCORES, "held_out"),
    Field("labels", IndexArray("held out", below="classes"), "held_out_labels"),
    Field("error_odds", OrNone(_ERROR_ODDS)),
    Field("error_curve", OrNone(FloatArray(2, None))),
    Field("spots", _WEAK_SPOTS, "weak_spots"),
    Field("fingerprint", _ALL_KEYS),
    Field("report", Value(dict)),
    Field("group_name", Value(str)),
    Field("class_weights", FloatArray("classes", check=_is_positive)),
    check=_is_consistent_fit,
)
_BUDGET = Record(
    Budget.of,
    Field("scores", FloatArray(None)),
    Field("confidence", OrNone(Number(float, check=lambda confidence: 0 < confidence < 1))),
)
_LIMIT = Record(Limit, Field("tau", Number(float, 0, 1)), Field("is_fresh", _FLAG))
_RULE_SVC = Estimator(
    _FINGERPRINT,
    Field("fit", _RULE_FIT, "_fit"),
    Field("budget", _BUDGET, "_budget"),
    Field("limit", _LIMIT, "_limit"),
    finish=RuleSVC._apply_limit,
)

# Thresholds.


def _write_wrapper(wrapper: ThresholdClassifier) -> dict[str, Any]:
    """What a tuned one found, and not how: its scorer and its folds may be any code."""
    model, threshold = split_threshold(wrapper)
    assert threshold
    found = {key: vars(wrapper)[key] for key in _TUNED_THRESHOLD if key in vars(wrapper)}
    return {"model": model, "threshold": _THRESHOLD.write(threshold), "found": found}


def _read_wrapper(saved: Any, scope: Scope) -> FixedThresholdClassifier:
    require(len(saved["model"].classes_) == 2 and saved["found"].keys() <= {*_TUNED_THRESHOLD})
    wrapper = _THRESHOLD.read(saved["threshold"], scope).wrap(saved["model"])
    vars(wrapper).update(saved["found"])
    return wrapper


_TUNED_THRESHOLD = ("best_threshold_", "best_score_", "cv_results_")
_THRESHOLD = Record(
    Threshold,
    Field("value", Number(float)),
    Field("positive", Number(int, 0, 1)),
    Field("is_probability", _FLAG),
    Field("costs", OrNone(_COSTS)),
)
_THRESHOLD_CLASSIFIER = Converted(_write_wrapper, _read_wrapper)

#: The only classes that a file can hold, by their names in it, each with its specification.
#: scikit-learn's have none: all that they learn is in public attributes.
SAVED_CLASSES: dict[str, tuple[type, Spec | None]] = {
    "Atlas": (BallPredictor, _BALL_PREDICTOR),
    "CellPredictor": (CellPredictor, _CELL_PREDICTOR),
    "Loading": (Loading, _LOADING),
    "ConformalIntervals": (ConformalIntervals, _INTERVALS),
    "FaLKSVC": (FaLKSVC, _FALK_SVC),
    "FaLKSVR": (FaLKSVR, _FALK_SVR),
    "FixedThresholdClassifier": (FixedThresholdClassifier, _THRESHOLD_CLASSIFIER),
    "FrozenEstimator": (FrozenEstimator, None),
    "KNNSVC": (KNNSVC, _KNNSVC),
    "KernelKNeighborsClassifier": (KernelKNeighborsClassifier, _KNN),
    "LinearModel": (LinearModel, _LINEAR_MODEL),
    "LocalGridSearchCV": (LocalGridSearchCV, _GRID_SEARCH),
    "LocalSVC": (LocalSVC, _LOCAL_SVC),
    "LocalSVR": (LocalSVR, _LOCAL_SVR),
    "MaxAbsScaler": (MaxAbsScaler, None),
    "Memory": (NeighborStore, _NEIGHBOR_STORE),
    "MinMaxScaler": (MinMaxScaler, None),
    "OneClassSVM": (OneClassSVM, _ONE_CLASS),
    "Pipeline": (Pipeline, None),
    "RipperClassifier": (RipperClassifier, _RIPPER),
    "RobustScaler": (RobustScaler, None),
    "RuleSVC": (RuleSVC, _RULE_SVC),
    "RuleSet": (RuleSet, _RULE_SET),
    "Schema": (Schema, _SCHEMA),
    "StackedRuleSVC": (StackedRuleSVC, _RULE_SVC),
    "Stages": (Stages, _STAGES),
    "StandardScaler": (StandardScaler, None),
    "TableEncoder": (TableEncoder, _TABLE_ENCODER),
    "TunedThresholdClassifierCV": (TunedThresholdClassifierCV, _THRESHOLD_CLASSIFIER),
}
