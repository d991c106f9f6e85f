"""Local support vector machines: many small SVMs in place of one huge one."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from localsvm import datasets as datasets
    from localsvm import errors as errors
    from localsvm import report as report
    from localsvm._compare import compare as compare
    from localsvm._estimators import KNNSVC as KNNSVC
    from localsvm._estimators import FaLKSVC as FaLKSVC
    from localsvm._estimators import FaLKSVR as FaLKSVR
    from localsvm._estimators import KernelKNeighborsClassifier as KernelKNeighborsClassifier
    from localsvm._estimators import LocalGridSearchCV as LocalGridSearchCV
    from localsvm._estimators import LocalSVC as LocalSVC
    from localsvm._estimators import LocalSVR as LocalSVR
    from localsvm._estimators import OneClassSVM as OneClassSVM
    from localsvm._estimators import RipperClassifier as RipperClassifier
    from localsvm._estimators import to_onnx as to_onnx
    from localsvm._io import read_table as read_table
    from localsvm._noise import FaLKFilter as FaLKFilter
    from localsvm._noise import KNNSVMFilter as KNNSVMFilter
    from localsvm._rule_svc import RuleSVC as RuleSVC
    from localsvm._rule_svc import StackedRuleSVC as StackedRuleSVC
    from localsvm._rules import RuleSet as RuleSet
    from localsvm._saving import load as load
    from localsvm._saving import save as save

# Names load on first use: importing scikit-learn and Numba would slow `localsvm --help`.
_PACKAGE_OF: dict[str, str] = {
    "FaLKFilter": "_noise",
    "FaLKSVC": "_estimators",
    "FaLKSVR": "_estimators",
    "KNNSVC": "_estimators",
    "KNNSVMFilter": "_noise",
    "KernelKNeighborsClassifier": "_estimators",
    "LocalGridSearchCV": "_estimators",
    "LocalSVC": "_estimators",
    "LocalSVR": "_estimators",
    "OneClassSVM": "_estimators",
    "RipperClassifier": "_estimators",
    "RuleSVC": "_rule_svc",
    "RuleSet": "_rules",
    "StackedRuleSVC": "_rule_svc",
    "compare": "_compare",
    "load": "_saving",
    "read_table": "_io",
    "save": "_saving",
    "to_onnx": "_estimators",
}
_SUBMODULES = ["datasets", "errors", "report"]

__all__ = [*_PACKAGE_OF, *_SUBMODULES]


def __getattr__(name: str) -> Any:
    if name in _PACKAGE_OF:
        return getattr(import_module(f"localsvm.{_PACKAGE_OF[name]}"), name)
    # `cluster` is not in `__all__`, or `from localsvm import *` would fail without Dask.
    if name in (*_SUBMODULES, "cluster"):
        return import_module(f"localsvm.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("localsvm")
    raise AttributeError(f"module 'localsvm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
