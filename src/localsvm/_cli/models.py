"""`--model` and the estimators' arguments as flags."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from cyclopts import Group, Parameter

from localsvm._cli.console import UsageError, shows_progress
from localsvm._cli.options import Columns, PositiveInt, TaskFlag, narrow_task
from localsvm._messages import quote, quote_some
from localsvm.errors import DataWarning

if TYPE_CHECKING:
    from localsvm._core import Threshold
    from localsvm._estimators import Description
    from localsvm._io import TargetSummary, TaskChoice

ModelName = Literal["auto", "falk", "knnsvm", "knn", "rule-svm"]

# These take a matrix, so an encoder goes before them. The others take the raw table.
_NEED_ENCODING = ("falk", "knnsvm", "knn")
# The flags that are not arguments of the estimator.
_OTHER_FLAGS: dict[str, tuple[str, ...]] = dict.fromkeys(_NEED_ENCODING, ("no_scale",)) | {
    "auto": ("like", "no_match_copies"),
    "rule-svm": ("no_scale", "max_rules", "max_conditions", "tau_data"),
}


@Parameter(name="*", group=Group("The model", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """Which estimator to fit. Most fields are the argument of the same name.

    Parameters
    ----------
    model
        `auto` tunes itself. `falk`, `knnsvm` and `knn` use the settings that you give.
        `rule-svm` corrects readable rules.
    no_scale
        Leave numbers as they are, not scaled, and take SVR's defaults as they are. Not for `auto`.
    n_neighbors
        The number of rows in a neighbourhood. By default `falk` chooses it.
    C
        The cost of a training error.
    epsilon
        The error that costs nothing, when `falk` regresses.
    gamma
        The kernel's coefficient, as in `SVC`: a number, `scale`, `local` or `auto`.
    gamma_quantile
        The quantile of a neighbourhood's distances that sets `--gamma local`.
    kernel
        The kernel. Not for `auto`.
    degree
        The polynomial kernel's degree.
    coef0
        The constant of the polynomial and sigmoid kernels.
    tol
        The solver's tolerance.
    class_weight
        `balanced`, or LABEL=WEIGHT, which may be repeated.
    multi_class
        One class against one, or against the rest.
    probability
        Let `falk` and `knnsvm` give probabilities, as the other models always do.
    cover
        What `falk` trains on: the published balls, cells, or all rows as one `exact` SVM.
    coverage
        The share of a ball that its model is responsible for.
    routing
        Whether a query goes to the model of its nearest row or of its nearest centre.
    n_blend
        The number of models whose scores are averaged.
    metric
        Whether `auto` may learn a weight for each column.
    global_model
        What `auto` or `falk` adds to its local models: a kernel model, `none`, or for `auto` trees.
    no_match_copies
        Never let `auto` use the labels of a row's copies in training.
    like
        An earlier `auto` model, whose settings, class weights and threshold are used again.
    rules
        The rule file that `rule-svm` corrects; without it, rules are learned.
    max_rules
        The maximum number of rules to learn, not counting `else`.
    max_conditions
        The maximum number of conditions in a learned rule.
    tau
        The largest share of new rows on which the rules may be overruled; 0.1 by default.
    never
        Two classes: where the rules give the first, it never becomes the second. May be repeated.
    confidence
        The probability that this limit holds; 0.95 by default.
    tau_data
        A file of fresh rows, which need no labels, on which to set the limit.
    validation_fraction
        The share of rows that is held out to set the limit; 0.25 by default.
    rule_fraction
        The share of the other rows that is kept for learning the rules alone.
    error_score
        The score from which the probability that a rule is wrong is estimated.
    n_jobs
        The number of threads; by default, one for each core.
    """

    model: ModelName = "auto"
    task: TaskFlag = "auto"
    no_scale: bool = False
    n_neighbors: Annotated[int | Literal["auto"] | None, Parameter(alias="-k")] = None
    C: Annotated[float | None, Parameter(name=["--C", "-C"])] = None
    epsilon: float | None = None
    gamma: float | Literal["scale", "local", "auto"] | None = None
    gamma_quantile: float | None = None
    kernel: Literal["linear", "poly", "rbf", "laplace", "laplace_l1", "sigmoid"] | None = None
    degree: int | None = None
    coef0: Annotated[float | None, Parameter(name="--coef0")] = None
    tol: float | None = None
    class_weight: Annotated[tuple[str, ...] | None, Parameter(allow_leading_hyphen=True)] = None
    multi_class: Literal["ovo", "ovr"] | None = None
    probability: bool = False
    cover: Literal["auto", "balls", "cells", "exact"] | None = None
    coverage: float | None = None
    routing: Literal["neighbor", "center"] | None = None
    n_blend: int | None = None
    metric: Literal["auto", "euclidean"] | None = None
    global_model: Literal["auto", "kernel", "trees", "none"] | None = None
    no_match_copies: bool = False
    like: Annotated[str | None, Parameter(metavar="MODEL")] = None
    rules: Path | None = None
    max_rules: PositiveInt = None
    max_conditions: PositiveInt = None
    tau: float | None = None
    never: Annotated[
        list[tuple[str, str]] | None, Parameter(metavar="FROM TO", allow_leading_hyphen=True)
    ] = None
    confidence: float | None = None
    tau_data: Path | None = None
    validation_fraction: float | None = None
    rule_fraction: float | None = None
    error_score: Literal["signed", "absolute"] | None = None
    n_jobs: int | None = None

    @property
    def wanted_task(self) -> "TaskChoice":
        """`--task`, as far as the other flags leave a choice."""
        flags = {
            "--class-weight": self.class_weight,
            "--probability": self.probability,
            "--multi-class": self.multi_class,
            "--no-match-copies": self.no_match_copies,
            f"--model {self.model}": self.model not in ("auto", "falk"),
        }
        of_classes = [flag for flag, is_given in flags.items() if is_given]
        of_numbers = [] if self.epsilon is None else ["--epsilon"]
        if self.like is not None:
            flags_of_task = of_numbers if self._earlier[0].classes is None else of_classes
            flags_of_task.append(f"--like {self.like}")
        return narrow_task(self.task, of_classes, of_numbers)

    def arguments(self) -> dict[str, Any]:
        """Return the estimator's arguments that the user gave; refuse another model's flag."""
        values = {field.name: getattr(self, field.name) for field in fields(self)[2:]}
        given = {name: v for name, v in values.items() if v is not None and v is not False}
        for name in given:
            if name not in _flags_of(self.model):
                others = [model for model in get_args(ModelName) if name in _flags_of(model)]
                raise UsageError(
                    f"--model {self.model} does not take --{name.replace('_', '-')}, "
                    f"which is for --model {' or '.join(others)}"
                )
        arguments = {n: v for n, v in given.items() if n not in _OTHER_FLAGS.get(self.model, ())}
        if self.global_model == "none":
            arguments["global_model"] = None
        if self.no_match_copies:
            arguments["match_copies"] = False
        if self.like is not None:
            return _arguments_like(self._earlier[0]) | arguments
        return arguments | (self._rule_arguments if self.model == "rule-svm" else {})

    @cached_property
    def _earlier(self) -> "tuple[Description, dict[str, Any]]":
        """The model that `--like` names, and its notes on its training data."""
        from localsvm._estimators import describe
        from localsvm._saving import load_model

        model, notes = load_model(str(self.like))
        about = describe(model)
        if about.kind != "staged" or about.is_pipeline:
            raise UsageError(
                f"--like takes a model that --model auto made; {self.like} is another kind"
            )
        return about, notes

    @property
    def has_earlier_threshold(self) -> bool:
        return self.like is not None and self._earlier[0].threshold is not None

    def threshold_like(self, classes: Sequence[Any]) -> "Threshold | None":
        """That of `--like`'s model, if it has one, for a table of these classes."""
        if not self.has_earlier_threshold:
            return None
        model, threshold = self._earlier[0].model, self._earlier[0].threshold
        if model.classes_.tolist() != list(classes):
            raise UsageError(
                f"The threshold of {self.like} is for the classes {quote_some(model.classes_)}, "
                f"and this table has {quote_some(classes)}"
            )
        return threshold

    def warn_of_other_roles(self, names: Collection[str], roles: Columns) -> None:
        """Warn if `--like`'s model had flags for these columns that `roles` do not repeat."""
        from localsvm._table import GROUP

        def warn(how: str, flag: str) -> None:
            message = f"{self.like} was fitted {how}. To match it, repeat {flag}."
            warnings.warn(message, DataWarning, stacklevel=3)

        if self.like is None:
            return
        about, notes = self._earlier
        left_out, split = notes.get("left_out", {}), about.held_out.get("split", "")
        if dropped := [name for name in left_out if left_out[name] == "dropped" and name in names]:
            warn(f"without {quote_some(dropped)}", "--drop")
        if GROUP in about.model.left_out_.values() and not roles.group:
            warn(f"holding out {split}", "--group")
        if about.held_out_latest_rows and not (roles.time or roles.ordered):
            warn(f"holding out {split}", "--time")

    @cached_property
    def _rule_arguments(self) -> dict[str, Any]:
        """The `rules` and `preprocess` of `RuleSVC`. Cached, as a pipe can be read only once."""
        from localsvm._estimators import RipperClassifier
        from localsvm._io import read_rule_text
        from localsvm._rules import RuleSet

        rules: RuleSet | RipperClassifier | None = None
        if self.rules and (self.max_rules or self.max_conditions or self.rule_fraction):
            raise UsageError(
                "--max-rules, --max-conditions and --rule-fraction are for learning rules, "
                "and cannot go with --rules"
            )
        if self.rules:
            rules = RuleSet.parse(read_rule_text(self.rules))
        elif self.max_rules or self.max_conditions:
            rules = RipperClassifier(max_rules=self.max_rules, max_conditions=self.max_conditions)
        return {"rules": rules, "preprocess": not self.no_scale}

    def build(self, target: "list[Any] | TargetSummary", seed: int, use: Sequence[str] = ()) -> Any:
        """Return the unfitted model, which takes the raw table.

        `target` lists the classes, or sums up the numbers. `use` is for `use_columns`.
        """
        from sklearn.pipeline import Pipeline

        from localsvm._table import TableEncoder

        defaults: dict[str, Any] = {"random_state": seed, "verbose": int(shows_progress())}
        defaults |= {"use_columns": list(use)} if use else {}
        accepted = {name: v for name, v in defaults.items() if name in _flags_of(self.model)}
        if not isinstance(target, list) and self.model == "falk" and not self.no_scale:
            # SVR's defaults, as if the target had a deviation of 1.
            unit = float(f"{target.deviation or 1:.2g}")
            accepted |= {"C": unit, "epsilon": unit / 10, "tol": unit / 1000}
        arguments = accepted | self.arguments()
        if self.class_weight:
            arguments["class_weight"] = read_class_weights(self.class_weight, target)
        regression = not isinstance(target, list)
        estimator = _estimator_classes(self.model)[regression](**arguments)
        if self.model not in _NEED_ENCODING:
            return estimator
        scaling: Any = "none" if self.no_scale else "range"
        encoder = TableEncoder(scaling, defaults.get("use_columns"), regression=regression)
        return Pipeline([("table", encoder), ("model", estimator)])


DEFAULT_MODEL = ModelOptions()


def _estimator_classes(model: ModelName) -> tuple[Any, ...]:
    """Return the classifier, and then the regressor if there is one."""
    from localsvm._estimators import (
        KNNSVC,
        FaLKSVC,
        FaLKSVR,
        KernelKNeighborsClassifier,
        LocalSVC,
        LocalSVR,
    )
    from localsvm._rule_svc import RuleSVC

    return {
        "auto": (LocalSVC, LocalSVR),
        "falk": (FaLKSVC, FaLKSVR),
        "knnsvm": (KNNSVC,),
        "knn": (KernelKNeighborsClassifier,),
        "rule-svm": (RuleSVC,),
    }[model]


def _arguments_like(earlier: "Description") -> dict[str, Any]:
    """Return the arguments that retrain a model in stages without a search."""
    given = earlier.configured.get_params()
    kept = {name: given[name] for name in ("class_weight", "match_copies") if name in given}
    return {"settings": earlier.chosen} | kept


def _flags_of(model: ModelName) -> set[str]:
    """Return the names of the arguments and further flags that this model takes, in either task."""
    names = {name for kind in _estimator_classes(model) for name in kind().get_params(deep=False)}
    return names.union(_OTHER_FLAGS.get(model, ()))


def read_class_weights(pairs: Sequence[str], classes: Sequence[Any]) -> str | dict[Any, float]:
    """Turn the values of `--class-weight` into the argument `class_weight`."""
    from localsvm._io import find_classes

    if list(pairs) == ["balanced"]:
        return "balanced"
    weights = {}
    for pair in pairs:
        label, _, weight = pair.rpartition("=")
        [index] = find_classes([label], classes)
        try:
            weights[classes[index]] = float(weight)
        except ValueError:
            index = -1
        if index < 0:
            raise UsageError(
                f"--class-weight takes balanced or LABEL=WEIGHT, not {quote(pair)}; "
                f"the labels are {quote_some(classes)}"
            )
    return weights
