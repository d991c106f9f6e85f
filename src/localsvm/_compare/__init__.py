"""Cross-validated comparison of models, with significance tests.

`compare` splits the rows (`folds`), scores each model on each fold (`problems`), and returns a
result (`comparison`) that tests the differences (`significance`) and prints itself (`summary`).
`baselines` has the models that the command line compares.
"""

from localsvm._compare.baselines import MODEL_NAMES, find_too_costly, make_baselines
from localsvm._compare.comparison import Comparison, Survey, baseline_tests, summarize
from localsvm._compare.cross_validation import compare
from localsvm._compare.problems import METRICS, problem_of
from localsvm._compare.summary import format_difference
