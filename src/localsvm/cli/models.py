"""`--model` and the estimators' arguments as flags."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

import localsvm
from localsvm.cli.console import UsageError, shows_progress

ModelName = Literal["auto", "falk", "knnsvm", "knn"]

_ESTIMATORS: dict[ModelName, str] = {
    "auto": "LocalSVC",
    "falk": "FaLKSVC",
    "knnsvm": "KNNSVC",
    "knn": "KernelKNeighborsClassifier",
}
# These take a matrix, so an encoder goes before them. The others take the raw table.
_NEED_ENCODING = ("falk", "knnsvm", "knn")


@Parameter(name="*", group=Group("The model", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """Which estimator to fit. Every field after `no_scale` is the argument of the same name.

    Parameters
    ----------
    model
        `auto` tunes itself. `falk`, `knnsvm` and `knn` use the settings that you give.
    no_scale
        Leave numbers as they are, not scaled to [0, 1]. Not for `auto`.
    n_neighbors
        The rows in a neighbourhood.
    C
        The cost of a training error.
    gamma
        The kernel's width: a number, `scale`, `local` or `auto`.
    gamma_quantile
        The quantile of a neighbourhood's distances that sets `--gamma local`.
    kernel
        The kernel. Not for `auto`.
    degree
        The polynomial kernel's degree.
    coef0
        The polynomial kernel's constant.
    tol
        The solver's tolerance.
    class_weight
        `balanced`, or LABEL=WEIGHT, which may be repeated.
    multi_class
        One class against one, or against the rest.
    probability
        Let `falk` and `knnsvm` give probabilities, as the other models always do.
    coverage
        The share of a neighbourhood that its model answers for.
    routing
        Whether a query goes to the model of its nearest row or of its nearest centre.
    n_blend
        The models whose scores are averaged.
    metric
        Whether `auto` may learn a weight for each column.
    n_jobs
        The threads to use; by default, one for each core.
    """

    model: ModelName = "auto"
    no_scale: bool = False
    n_neighbors: Annotated[int | None, Parameter(alias="-k")] = None
    C: Annotated[float | None, Parameter(name=["--C", "-C"])] = None
    gamma: float | Literal["scale", "local", "auto"] | None = None
    gamma_quantile: float | None = None
    kernel: Literal["linear", "poly", "rbf"] | None = None
    degree: int | None = None
    coef0: Annotated[float | None, Parameter(name="--coef0")] = None
    tol: float | None = None
    class_weight: Annotated[tuple[str, ...] | None, Parameter(allow_leading_hyphen=True)] = None
    multi_class: Literal["ovo", "ovr"] | None = None
    probability: bool = False
    coverage: float | None = None
    routing: Literal["neighbor", "center"] | None = None
    n_blend: int | None = None
    metric: Literal["auto", "euclidean"] | None = None
    n_jobs: int | None = None

    def arguments(self) -> dict[str, Any]:
        """The arguments that the user gave. Raises if the model does not take one."""
        values = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        given = {name: v for name, v in values.items() if v is not None and v is not False}
        for name in given:
            if name not in _flags_of(self.model):
                takers = " or ".join(model for model in _ESTIMATORS if name in _flags_of(model))
                raise UsageError(
                    f"--model {self.model} does not take --{name.replace('_', '-')}, "
                    f"which is for --model {takers}"
                )
        given.pop("no_scale", None)
        return given

    def build(self, classes: Sequence[Any], seed: int) -> Any:
        """The unfitted model, which takes the raw table."""
        from sklearn.pipeline import Pipeline

        from localsvm._table import TableEncoder

        usual = {"random_state": seed, "verbose": int(shows_progress())}
        taken = {name: v for name, v in usual.items() if name in _flags_of(self.model)}
        arguments = taken | self.arguments()
        if self.class_weight:
            arguments["class_weight"] = _class_weights(self.class_weight, classes)
        estimator = getattr(localsvm, _ESTIMATORS[self.model])(**arguments)
        if self.model not in _NEED_ENCODING:
            return estimator
        encoder = TableEncoder(scaling="none" if self.no_scale else "range")
        return Pipeline([("table", encoder), ("model", estimator)])


SELF_TUNED = ModelOptions()


def _flags_of(model: ModelName) -> set[str]:
    names = set(getattr(localsvm, _ESTIMATORS[model])().get_params(deep=False))
    return names | {"no_scale"} if model in _NEED_ENCODING else names


def _class_weights(pairs: Sequence[str], classes: Sequence[Any]) -> str | dict[Any, float]:
    from localsvm.files.labels import find_classes
    from localsvm.files.names import list_some

    if list(pairs) == ["balanced"]:
        return "balanced"
    weights = {}
    for pair in pairs:
        label, _, weight = pair.rpartition("=")
        [place] = find_classes([label], classes)
        try:
            weights[classes[place]] = float(weight)
        except ValueError:
            place = -1
        if place < 0:
            raise UsageError(
                f"--class-weight takes balanced or LABEL=WEIGHT, not {pair!r}; "
                f"the labels are {list_some(classes)}"
            )
    return weights
