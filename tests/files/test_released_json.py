"""Each command's `--json` keeps the keys that a release printed, and what they mean.

`python -m tests.files.test_released_json` writes the files that are absent from saved/.
"""

import json
import shlex
import shutil
import tempfile
from contextlib import chdir

import pytest

from tests._cli.commands import succeed
from tests.files.customers import CSV, RULE_FILE, SAVED

DATA = "customers.csv --target churn"
#: Those that tune themselves may choose other settings in a later release.
SELF_TUNED = {
    "fit-auto": f"fit {DATA} -o model",
    "fit-rule-svm": f"fit {DATA} -o model --model rule-svm --rules by-hand.rules --tau 0.2",
    "clean": f"clean {DATA} --review review.csv --threshold 0.1 --no-caution",
    "compare": f"compare {DATA} --model majority --model knn --folds 3",
}
FIXED = {
    "fit-falk": f"fit {DATA} -o model --model falk -k 200 --drop town",
    "rules": f"rules {DATA} --max-rules 3",
    "info-auto": "info mixed-auto.model",
    "info-rule-svm": "info mixed-rule-svm.model",
    "predict": f"predict mixed-auto.model {DATA}",
}
COMMANDS = SELF_TUNED | FIXED
#: These hold times, or keys that depend on what tuning chose.
FREE_KEYS = {"seconds", "chosen", "importances"}


def run(name, folder):
    with chdir(folder):
        for path in [CSV, RULE_FILE, *SAVED.glob("v1-mixed-*.model")]:
            shutil.copy(path, path.name.removeprefix("v1-"))
        return succeed(*shlex.split(COMMANDS[name]), "--json").json


def assert_keeps(now, then, same_values):
    if isinstance(then, dict):
        assert now.keys() >= then.keys()
        for key in then.keys() - FREE_KEYS:
            assert_keeps(now[key], then[key], same_values)
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_keeps(*pair, same_values)
    elif same_values:
        assert now == pytest.approx(then)
    else:
        assert type(now) is type(then)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_prints_the_json_that_it_did(name, tmp_path):
    then = json.loads((SAVED / f"v1-command-{name}.json").read_text("utf-8"))
    now = run(name, tmp_path)
    assert_keeps(now, then, same_values=name in FIXED)
    if name.startswith("info"):
        assert (now["chosen"], now["importances"]) == (then["chosen"], then["importances"])


if __name__ == "__main__":
    for name in COMMANDS:
        if not (path := SAVED / f"v1-command-{name}.json").exists():
            with tempfile.TemporaryDirectory() as folder:
                path.write_text(json.dumps(run(name, folder), indent=1), "utf-8")
