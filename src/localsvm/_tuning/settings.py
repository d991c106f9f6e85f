"""The settings of a model in stages: what the user asks for, and what `best_params_` shows."""

import warnings
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Self, get_args

import numpy as np

from localsvm._core import ALL_ROWS, STAGE_KINDS, LocalModelParams, StageKind
from localsvm._messages import quote_some
from localsvm._table import Cycle, ScalingMode, TableEncoder
from localsvm._tuning.embedding import Embedding
from localsvm._tuning.policy import MANY_CLASSES
from localsvm._tuning.stage_fitting import RIDGE_PARAMS, STAGE_CLASSES, LocalStage, Stage
from localsvm.errors import DataWarning, InputError

#: Least squares takes time as the cube of this, and memory as its square.
MAX_RIDGE_NEIGHBORS = 2000
#: With more, a regression trains ε-SVR with this ε, in deviations of the target.
_EPSILON = 0.05
#: The arguments of `TableEncoder` that add features, where validation finds them useful.
FEATURE_OPTIONS = ("keep_trends", "all_cycles", "find_codes")


class Settings(NamedTuple):
    stages: tuple[Stage, ...]
    #: Of the local models, even if those were dropped.
    local: LocalModelParams

    def keep(self, kinds: Collection[StageKind]) -> Self:
        return self._replace(stages=tuple(each for each in self.stages if each.kind in kinds))

    def describe(self, embedding: Embedding, n_rows: int) -> dict[str, Any]:
        """As `best_params_`. `Request` reads it back."""
        local = self.local
        described = {
            "n_neighbors": n_rows if local.n_neighbors == ALL_ROWS else local.n_neighbors,
            "C": local.C,
            **local.describe_gamma(),
            "kernel": local.kernel,
            "loss": "hinge" if local.loss == "hinge" else "squared",
            "n_blend": local.n_blend,
            "scaling": embedding.encoder.scaling,
            "metric": "euclidean" if (embedding.weights == 1).all() else "learned",
            "cover": local.cover,
            "residuals": local.loss == "residual",
            "stages": [stage.kind for stage in self.stages],
        }
        for stage in self.stages:
            described |= stage.describe()
        described |= {name: True for name in FEATURE_OPTIONS if getattr(embedding.encoder, name)}
        if described["metric"] == "learned":
            described |= _name_weights(embedding)
        return described


class Request(NamedTuple):
    """What the estimator's arguments leave to the data, and what they decide."""

    #: The stages that may be used, and those of them that are never dropped.
    allowed: tuple[StageKind, ...] = ("local",)
    required: tuple[StageKind, ...] = ("local",)
    learns_metric: bool = True
    #: Fields of the local models' `LocalModelParams`.
    fixed: Mapping[str, Any] = {}
    #: The argument `settings`. If there is one, nothing is searched for.
    given: Mapping[str, Any] | None = None

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """From `get_params()`. The other arguments overrule `settings`."""
        given, global_model = arguments["settings"], arguments["global_model"]
        fixed = fixed_params(arguments)
        required = {global_model} & {"kernel", "trees"}
        if fixed or global_model is None:
            required.add("local")
        if global_model != "auto":
            allowed = required | {"local"}
        elif given and "stages" in given:
            allowed = required = required | set(given["stages"])
        else:
            allowed = set(STAGE_KINDS)
        learns_metric = arguments["metric"] == "auto"
        return cls(_in_order(allowed), _in_order(required), learns_metric, fixed, given)

    def requiring_local(self) -> Self:
        """The same, but with a local stage that is never dropped."""
        allowed, required = ({*kinds, "local"} for kinds in (self.allowed, self.required))
        return self._replace(allowed=_in_order(allowed), required=_in_order(required))

    def constrain(self, params: LocalModelParams, n_classes: int) -> LocalModelParams:
        """These settings of the local models, as far as the request allows them."""
        params = params._replace(**self.fixed)
        if params.n_neighbors > MAX_RIDGE_NEIGHBORS or params.loss == "hinge":
            return params._replace(loss="hinge", epsilon=_EPSILON)
        can_correct = "kernel" in self.allowed and n_classes <= MANY_CLASSES
        is_refused = params.loss == "residual" and not can_correct
        return params._replace(loss="squared") if is_refused else params

    def given_settings(self, n_classes: int, seed: int) -> Settings:
        """Those in `given`, with defaults for any that it lacks."""
        given = self.given or {}
        casts = {"n_neighbors": int, "C": float, "n_blend": int, "kernel": str, "cover": str}
        local = RIDGE_PARAMS._replace(
            **{name: cast(given[name]) for name, cast in casts.items() if name in given},
            loss="residual" if given.get("residuals") else "squared",
            gamma=float(given.get("gamma_factor", 1.0)),
        )
        if given.get("loss") == "hinge":
            local = local._replace(loss="hinge", cover=given.get("cover", "auto"))
        # One model's gamma suits only the metric that it was found with; its factor suits any.
        is_outdated = "gamma_factor" in given and not self._keeps_metric()
        if given.get("gamma", "local") != "local" and not is_outdated:
            local = local._replace(gamma=float(given["gamma"]), gamma_quantile=0.0)
        local = self.constrain(local, n_classes)
        stages = {kind: STAGE_CLASSES[kind].from_settings(given, seed) for kind in self.allowed}
        if "local" in stages:
            stages["local"] = LocalStage(local)
        return Settings(tuple(stages.values()), local)

    def _keeps_metric(self) -> bool:
        given = self.given or {}
        is_euclidean = given.get("metric") == "euclidean"
        if self.learns_metric:
            return is_euclidean or "column_weights" in given
        return is_euclidean and given.get("scaling") == self.given_scaling()

    def given_scaling(self) -> ScalingMode:
        scaling: ScalingMode = (self.given or {}).get("scaling", "robust")
        return scaling if self.learns_metric else "robust"

    def given_embedding(self, encoder: TableEncoder) -> Embedding | None:
        """The one in `given`, or None if its metric must be learned again.

        The first release's `best_params_` said only that there were weights.
        """
        given, columns = self.given or {}, encoder.compact_columns()
        if not self.learns_metric or given.get("metric") == "euclidean":
            return Embedding(encoder, np.ones(columns.n_weights))
        if "column_weights" not in given:
            return None
        weights, schema = given["column_weights"], encoder.schema_
        names = [columns.name_weight(at, schema.names) for at in range(columns.n_weights)]
        # A date's cycles may differ from table to table, so only whole columns are compared.
        cycles = tuple(f" ({cycle})" for cycle in get_args(Cycle))
        absent = [name for name in weights if name not in schema and not name.endswith(cycles)]
        if absent and not any(name in schema for name in weights):
            raise InputError(
                f"The settings weigh the columns {quote_some(absent)}, and this table has none of "
                "them."
            )
        # Most columns of a sparse matrix have the default by design.
        used = [] if schema.sparse else [names[at] for at in np.unique(columns.sources)]
        new = [name for name in used if name in schema and name not in weights]
        _warn_of_other_columns(absent, new)
        default = given.get("default_weight", 1.0)
        return Embedding(encoder, np.array([weights.get(name, default) for name in names], float))


def _warn_of_other_columns(absent: list[str], new: list[str]) -> None:
    problems = [f"weigh {quote_some(absent)}, which this table lacks"] if absent else []
    problems += [f"have no weight for {quote_some(new)}"] if new else []
    if problems:
        warnings.warn(
            f"The settings {', and '.join(problems)}. For other columns, search anew.",
            DataWarning,
            stacklevel=2,
        )


def fixed_params(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `LocalModelParams` that an estimator's arguments do not leave to "auto"."""
    fixed: dict[str, Any] = {}
    if arguments["n_neighbors"] != "auto":
        fixed["n_neighbors"] = int(arguments["n_neighbors"])
    if arguments["C"] != "auto":
        fixed["C"] = float(arguments["C"])
    if arguments["gamma"] != "auto":
        fixed |= {"kernel": "rbf", "gamma": float(arguments["gamma"]), "gamma_quantile": 0.0}
    return fixed


def _in_order(names: Collection[str]) -> tuple[StageKind, ...]:
    return tuple(kind for kind in STAGE_KINDS if kind in names)


def _name_weights(embedding: Embedding) -> dict[str, Any]:
    """The weights by column name. Most columns of a sparse matrix share the default."""
    schema, columns = embedding.encoder.schema_, embedding.encoder.compact_columns()
    used = np.unique(columns.sources)
    default = float(np.quantile(embedding.weights[used], 0.5, method="lower"))
    used = used[embedding.weights[used] != default] if schema.sparse else used
    named = {columns.name_weight(at, schema.names): float(embedding.weights[at]) for at in used}
    return {"column_weights": named, "default_weight": default}
