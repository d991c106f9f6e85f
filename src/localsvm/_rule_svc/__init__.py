"""Readable rules, corrected by an SVM that may overrule them only so often."""

from localsvm._rule_svc.base import BaseRuleSVC
from localsvm._rule_svc.results import Explanation, TauPoint
from localsvm._rule_svc.rule_svc import RuleSVC
from localsvm._rule_svc.stacking import StackedRuleSVC

__all__ = ["BaseRuleSVC", "Explanation", "RuleSVC", "StackedRuleSVC", "TauPoint"]
