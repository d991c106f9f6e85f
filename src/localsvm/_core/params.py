"""The settings of a set of local models, whichever estimator trains them."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, Self

from localsvm._engine import KERNEL_KINDS, Kernel, MulticlassScheme, SolverOptions

#: As `n_neighbors`: one model on all rows.
ALL_ROWS = 2**31 - 1
#: With more classes, cells train one against the rest. At 100 classes, a machine for each pair made
#: the model eight times as large, for a point of accuracy.
MAX_PAIRED_CLASSES = 64
#: Where `n_neighbors="auto"` starts, for classes and for numbers. A smooth target gains more from
#: distant rows.
_FIRST_NEIGHBORS, _FIRST_REGRESSION_NEIGHBORS = 1000, 2000
#: `FaLKSVR`'s default. It blends more models than `FaLKSVC`, so each may answer for more rows.
REGRESSION_COVERAGE = 0.75

#: "hinge" is the SVM, or in a regression ε-SVR. "squared" is kernel ridge regression, and
#: "residual" the same on what a global model leaves. The others need the rules' predictions:
#: "correction" is the Local Model SVM, and "hinge_on_errors" an SVM on their errors.
Loss = Literal["hinge", "squared", "residual", "correction", "hinge_on_errors"]
CoverKind = Literal["balls", "cells"]
KernelArgument = (
    Literal["linear", "poly", "rbf", "laplace", "laplace_l1", "sigmoid", "precomputed"]
    | Callable[[Any, Any], Any]
)


def is_given(kernel: Any) -> bool:
    """Whether this argument leaves the kernel's values to the user."""
    return callable(kernel) or (isinstance(kernel, str) and kernel == "precomputed")


def first_size(arguments: Mapping[str, Any]) -> int:
    """An estimator's `n_neighbors` as a number: for "auto", that at which the check starts."""
    if arguments.get("cover") == "exact":
        return ALL_ROWS
    if (size := arguments.get("n_neighbors", ALL_ROWS)) != "auto":
        return int(size)
    return _FIRST_REGRESSION_NEIGHBORS if "epsilon" in arguments else _FIRST_NEIGHBORS


class LocalModelParams(NamedTuple):
    """Fields that `FaLKSVC` or `FaLKSVR` has as arguments mean the same, but for scaled targets."""

    loss: Loss = "hinge"
    #: One of `KERNEL_KINDS`. A function is "precomputed" too: the rows know their source.
    kernel: str = "rbf"
    n_neighbors: int = ALL_ROWS
    C: float = 1.0
    gamma: float = 1.0
    #: If positive, each model uses `gamma / (2 d²)`, where d is this quantile of its distances.
    gamma_quantile: float = 0.0
    degree: int = 1
    coef0: float = 0.0
    tol: float = 1e-3
    max_iter: int = -1
    cache_size: float = 400.0
    #: "ovo" scores a class by its votes, as `SVC` does; "ovo_margin" by its lowest margin.
    multi_class: Literal["ovo", "ovo_margin", "ovr"] = "ovo"
    cover: CoverKind | Literal["auto"] = "balls"
    #: None chooses by the number of rows.
    coverage: float | None = 0.5
    routing: Literal["neighbor", "center"] = "neighbor"
    n_blend: int = 1
    epsilon: float = 0.0
    #: Whether `n_neighbors` is only the first size to check.
    may_grow: bool = False
    global_model: Literal["auto", "kernel"] | None = None
    #: The factor on the local models, where they correct a global one.
    correction_weight: float = 1.0
    #: As in `cover_with_cells`.
    is_rough: bool = False

    @classmethod
    def from_arguments(
        cls,
        arguments: Mapping[str, Any],
        n_features: int,
        variance: Callable[[], float],
        target_scale: float = 1.0,
    ) -> Self:
        """From an estimator's `get_params()`. `variance` gives `X.var()`, if gamma needs it."""
        casts = {"n_neighbors": int, "C": float, "tol": float, "coverage": float, "n_blend": int}
        casts |= {"kernel": str, "multi_class": str, "routing": str, "cover": str}
        casts |= {"max_iter": int, "cache_size": float}
        if arguments["kernel"] == "poly":
            casts |= {"degree": int, "coef0": float}
        if arguments["kernel"] == "sigmoid":
            casts |= {"coef0": float}
        is_regression, is_exact = "epsilon" in arguments, arguments.get("cover") == "exact"
        may_grow = arguments.get("n_neighbors") == "auto" and not is_exact
        arguments = {**arguments, "n_neighbors": first_size(arguments)}
        if is_given(arguments["kernel"]):
            arguments["kernel"] = "precomputed"
        if is_exact:
            arguments["cover"] = "balls"
        params = cls(**{name: casts[name](v) for name, v in arguments.items() if name in casts})
        params = params._replace(may_grow=may_grow, global_model=arguments.get("global_model"))
        if is_regression:
            # With all three divided as the target is, the problem stays the same.
            scaled = {name: arguments[name] / target_scale for name in ("C", "epsilon", "tol")}
            params = params._replace(**scaled)
        # These two arguments describe balls, so whoever changes them wants balls.
        defaults = (REGRESSION_COVERAGE if is_regression else 0.5, "neighbor")
        if params.cover == "auto" and (params.coverage, params.routing) != defaults:
            params = params._replace(cover="balls")
        is_published = params.cover == "balls" or arguments["gamma"] == "local"
        if is_published and params.global_model == "auto":
            params = params._replace(global_model=None)
        if params.kernel in ("linear", "precomputed"):
            return params
        # A squared distance grows with the number of columns, and a squared L1 one with its square.
        growth = n_features**2 if params.kernel == "laplace_l1" else n_features
        match arguments["gamma"]:
            case "local":
                return params._replace(gamma_quantile=float(arguments["gamma_quantile"]))
            case "scale":
                return params._replace(gamma=1 / (growth * variance() or 1))
            case "auto":
                return params._replace(gamma=1 / growth)
        return params._replace(gamma=float(arguments["gamma"]))

    @property
    def is_least_squares(self) -> bool:
        return self.loss in ("squared", "residual")

    @property
    def may_be_exact(self) -> bool:
        """Whether the exact SVM may simply be taken for local models, if it is cheap.

        Not where the user chose a cover or local gammas, which can fit what one model cannot.
        """
        return self.may_grow and self.cover == "auto" and not self.gamma_quantile

    def with_cover(self, cover: CoverKind, n_classes: int) -> Self:
        """These settings under a given cover, with the class scores that suit it."""
        if cover == "balls" or self.multi_class == "ovr":
            return self._replace(cover=cover)
        # Cells blend margins, since a vote hides how little a model knows about a query.
        has_many = n_classes > MAX_PAIRED_CLASSES
        return self._replace(cover=cover, multi_class="ovr" if has_many else "ovo_margin")

    def make_options(self) -> SolverOptions:
        has_bias = self.loss != "correction"
        return SolverOptions(self.tol, self.max_iter, 1e6 * self.cache_size, self.epsilon, has_bias)

    def make_kernel(self) -> Kernel:
        kind = KERNEL_KINDS[self.kernel]
        # A correction has no bias, so a linear one needs a constant to place its plane.
        coef0 = 1.0 if self.kernel == "linear" and self.global_model == "kernel" else self.coef0
        return Kernel(kind, float(self.gamma), self.degree, coef0, self.gamma_quantile)

    def make_scheme(self, n_classes: int) -> MulticlassScheme:
        """Two classes always share one binary SVM."""
        multi_class: str = "ovr" if self.is_least_squares else self.multi_class
        multi_class = {1: "ovr", 2: "ovo_margin"}.get(n_classes, multi_class)
        return MulticlassScheme(
            n_classes, one_vs_rest=multi_class == "ovr", votes=multi_class == "ovo"
        )

    def describe_gamma(self) -> dict[str, Any]:
        """Gamma as `best_params_` shows it."""
        if self.gamma_quantile:
            return {"gamma": "local", "gamma_factor": self.gamma}
        return {"gamma": self.gamma}
