from sklearn.utils.estimator_checks import parametrize_with_checks

from localsvm._table import TableEncoder


@parametrize_with_checks([TableEncoder(), TableEncoder(scaling="range")])
def test_scikit_learn_contract(estimator, check):
    check(estimator)
