import pickle

import numpy as np
import pytest

from localsvm import RuleSVC, StackedRuleSVC
from tests._rule_svc.problems import CONTRACT, make_customers


@pytest.mark.parametrize("kind", [RuleSVC, StackedRuleSVC])
def test_an_override_names_the_column_that_caused_it(kind):
    (X, y), (X_new, _) = make_customers(800), make_customers(60, seed=1)
    X, X_new = X.drop(columns="id"), X_new.drop(columns="id")
    model = kind(CONTRACT, tau=0.3, C=10.0, gamma=1.0, random_state=0).fit(X, y)
    told, tenures = model.explain(X_new), X_new.tenure.tolist()
    X_new["tenure"] = 0  # The reasons are computed later, but of the table as it was.
    assert [bool(each.reasons) for each in told] == [each.overruled for each in told]
    rows = np.flatnonzero([each.overruled for each in told])
    assert len(rows) > 5
    for row in rows:
        column, value, contribution = max(told[row].reasons, key=lambda each: each.contribution)
        assert (column, value, contribution > 0) == ("tenure", tenures[row], True)
    assert len(told[0]) == 6
    assert pickle.loads(pickle.dumps(told))[rows[0]].reasons == told[rows[0]].reasons
