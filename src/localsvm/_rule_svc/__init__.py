"""Readable rules, corrected by an SVM that may overrule them only so often."""

from localsvm._rule_svc.adapter import RuleAdapter
from localsvm._rule_svc.base import (
    BaseRuleSVC,
    decide_held_out,
    describe_validation,
    find_costs,
    is_guarantee_assumed,
    list_schemas,
    share_seen,
)
from localsvm._rule_svc.budget import Budget, Limit
from localsvm._rule_svc.correction import Correction
from localsvm._rule_svc.error_odds import ErrorOdds, Pricing
from localsvm._rule_svc.evaluation import evaluate_rule_model
from localsvm._rule_svc.fitted import RuleFit
from localsvm._rule_svc.results import Explanation, TauPoint
from localsvm._rule_svc.rule_svc import RuleSVC
from localsvm._rule_svc.scores import CorrectedScores
from localsvm._rule_svc.stacking import StackedRuleSVC
from localsvm._rule_svc.weak_spots import Spot, WeakSpot
