"""Local support vector machines: many small SVMs in place of one huge one."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from localsvm import datasets as datasets
    from localsvm import errors as errors
    from localsvm import report as report
    from localsvm.evaluation.comparing import compare as compare
    from localsvm.files.model_file import load as load
    from localsvm.files.model_file import save as save
    from localsvm.guided.rulesvc import RuleSVC as RuleSVC
    from localsvm.guided.stacking import StackedRuleSVC as StackedRuleSVC
    from localsvm.local.auto import LocalSVC as LocalSVC
    from localsvm.local.falk import FaLKSVC as FaLKSVC
    from localsvm.local.knn import KernelKNeighborsClassifier as KernelKNeighborsClassifier
    from localsvm.local.knnsvm import KNNSVC as KNNSVC
    from localsvm.local.search import LocalGridSearchCV as LocalGridSearchCV
    from localsvm.noise.filters import FaLKFilter as FaLKFilter
    from localsvm.noise.filters import KNNSVMFilter as KNNSVMFilter
    from localsvm.rules.ripper import RipperClassifier as RipperClassifier
    from localsvm.rules.ruleset import RuleSet as RuleSet

# Names load on first use: importing scikit-learn and Numba would slow `localsvm --help`.
_HOMES: dict[str, str] = {
    "FaLKFilter": "noise.filters",
    "FaLKSVC": "local.falk",
    "KNNSVC": "local.knnsvm",
    "KNNSVMFilter": "noise.filters",
    "KernelKNeighborsClassifier": "local.knn",
    "LocalGridSearchCV": "local.search",
    "LocalSVC": "local.auto",
    "RipperClassifier": "rules.ripper",
    "RuleSVC": "guided.rulesvc",
    "RuleSet": "rules.ruleset",
    "StackedRuleSVC": "guided.stacking",
    "compare": "evaluation.comparing",
    "load": "files.model_file",
    "save": "files.model_file",
}
_SUBMODULES = ["datasets", "errors", "report"]

__all__ = [*_HOMES, *_SUBMODULES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"localsvm.{_HOMES[name]}"), name)
    # Not in `__all__`: without its extra, importing it fails.
    if name in (*_SUBMODULES, "cluster"):
        return import_module(f"localsvm.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("localsvm")
    raise AttributeError(f"module 'localsvm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
