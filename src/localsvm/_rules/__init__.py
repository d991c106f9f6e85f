"""Rule text: parsing, matching, SQL, and learning by RIPPER."""

from localsvm._rules.checking import as_labels
from localsvm._rules.decision_list import RuleList, RuleScore
from localsvm._rules.learning import learn_rule_set
from localsvm._rules.regions import find_regions
from localsvm._rules.rule_set import MAX_CHARACTERS, RuleSet, as_rule_set, rule_list
from localsvm._rules.syntax import Constant
