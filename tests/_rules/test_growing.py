import numpy as np
import pandas as pd
import pytest

from localsvm._engine.conditions import AT_LEAST, AT_MOST
from localsvm._rules.binning import rank_columns
from localsvm._rules.growing import BinnedTable, BinRange, merge_bounds
from localsvm._rules.ripper import error_bits, rule_bits
from localsvm._table import TrainingTable
from tests.naive import rules as naive


def make_table(random, n_rows=300):
    X = np.column_stack(
        [
            random.normal(size=n_rows),
            random.integers(0, 5, n_rows),
            random.random(n_rows) * (random.random(n_rows) < 0.2),
            random.integers(0, 40, n_rows),
            random.integers(0, 3, n_rows),
        ]
    )
    X[random.random(X.shape) < random.choice([0, 0.1, 0.6], 5)] = np.nan
    table = pd.DataFrame(X).astype({3: "category", 4: "category"})
    return X, BinnedTable(rank_columns(TrainingTable.read(table)), n_rows)


@pytest.mark.parametrize("gain", [naive.foil_gain, naive.accuracy_gain])
def test_the_search_finds_the_best_of_all_conditions(gain):
    random, kinds = np.random.default_rng(0), set()
    for _ in range(12):
        X, binned = make_table(random)
        candidates = list(naive.all_conditions(X, [True, True, True, False, False]))
        for n_rows in (300, 100, 30, 12):
            column = X[:, random.integers(5)]
            concept = [np.isnan(column), ~np.isnan(column), column > 0.5, column < 1]
            positive = concept[random.integers(4)] ^ (random.random(300) < 0.2)
            rows = np.sort(random.choice(binned.all_rows, n_rows, replace=False))
            best = max(gain(kept[rows], positive[rows]) for kept in candidates)
            test = binned.best_condition((), rows, positive, None, gain is naive.accuracy_gain)
            if test is None:
                winners = [k[rows] for k in candidates if gain(k[rows], positive[rows]) == best]
                assert best <= 0 or min(positive[rows][kept].sum() for kept in winners) < 2
                continue
            kept = np.isin(rows, binned.covered_rows((test,), rows))
            assert any(np.array_equal(kept, candidate[rows]) for candidate in candidates)
            assert gain(kept, positive[rows]) == pytest.approx(best)
            kinds.add(test.kind)
    assert len(kinds) == 5


def test_groups_keep_the_order_and_set_the_commonest_value_and_missing_ones_apart():
    random = np.random.default_rng(0)
    values = random.normal(size=3000) * (random.random(3000) < 0.7)
    values[::20] = np.nan
    [fine] = rank_columns(TrainingTable.read(values[:, None]))
    coarse = fine.coarsen(16)
    groups = coarse.expand(3000)
    assert 16 <= len(coarse.values) <= 18
    assert (np.diff(groups[np.argsort(fine.expand(3000))]) >= 0).all()
    assert np.array_equal(groups == 0, np.isnan(values))
    assert np.array_equal(groups == coarse.default_rank, values == 0)


@pytest.mark.parametrize(("low", "high"), [(4321, 15_432), (10_010, 10_040), (19_960, 19_990)])
def test_a_long_table_gets_exact_thresholds_even_inside_one_group(low, high):
    random = np.random.default_rng(0)
    X = np.column_stack([random.permutation(20_000) for _ in range(4)]) + 0.5
    positive = (low < X[:, 2]) & (X[:, 2] < high)
    binned = BinnedTable(rank_columns(TrainingTable.read(X)), len(X))
    body = binned.grow((), binned.all_rows, positive, None)
    assert {condition.column for condition in body} == {2}
    assert np.array_equal(binned.covered_rows(body, binned.all_rows), np.flatnonzero(positive))


def test_merging_keeps_the_tightest_bound_on_each_side():
    wide, tight = BinRange(0, AT_MOST, 1, 9), BinRange(0, AT_MOST, 1, 5)
    lower, other = BinRange(0, AT_LEAST, 3, 20), BinRange(1, AT_MOST, 22, 30)
    assert merge_bounds((wide, lower, other, tight)) == (tight, lower, other)


def test_the_split_is_stratified():
    positive = np.arange(100) < 10
    random = np.random.default_rng(0)
    growing, pruning = make_table(random)[1].split_grow_prune(np.arange(1, 100), positive, random)
    assert sorted([*growing, *pruning]) == list(range(1, 100))
    assert (len(pruning), positive[pruning].sum()) == (33, 3)


def test_description_lengths():
    # By hand: picking 1 of 2 costs 2 bits; picking 4 of 8 costs 8, and saying "4" costs 2 + 2.
    assert rule_bits(1, 2) == pytest.approx(1)
    assert rule_bits(4, 8) == pytest.approx(6)
    assert error_bits(3, 4, 0, 0, 0.5) == pytest.approx(3)
    assert error_bits(3, 4, 0, 4, 0.5) == pytest.approx(3 + 4)
    assert error_bits(4, 3, 4, 0, 0.5) == pytest.approx(3 + 4)
