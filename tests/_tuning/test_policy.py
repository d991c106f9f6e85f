"""The search's decisions, on trials whose losses are made up."""

import numpy as np
import pytest

from localsvm._core import Calibration
from localsvm._tuning import policy
from localsvm._tuning.validation import Trial

N_ROWS = 2000
LUCK = np.tile([1.0, -1.0], N_ROWS // 2)


def trial(loss, kinds=("local",), luck=0.0, local_loss="squared"):
    calibration = Calibration(local_loss, {}, np.zeros(2))
    return Trial(None, dict.fromkeys(kinds), calibration, loss + luck * LUCK, 1 / N_ROWS)


def test_a_rival_must_gain_more_than_luck_and_than_one_row():
    assert trial(0.49).beats(trial(0.5))
    assert not trial(0.49, luck=1).beats(trial(0.5))
    assert not trial(0).beats(trial(0.9 / N_ROWS))
    assert not trial(0.49).beats(trial(0.5), min_gain=0.03)


@pytest.mark.parametrize(("weighted_loss", "power"), [(0.4, 1), (0.5, 0.5), (0.6, 0)])
def test_in_a_tie_equal_and_learned_weights_are_averaged(weighted_loss, power):
    assert policy.trust_in_weights(trial(0.5), trial(weighted_loss)) == power


def test_a_trend_wins_a_tie_and_further_cycles_do_not():
    assert policy.takes_features("keep_trends", trial(0.5), trial(0.5))
    assert not policy.takes_features("keep_trends", trial(0.4), trial(0.5))
    assert not policy.takes_features("all_cycles", trial(0.5), trial(0.5))
    assert policy.takes_features("all_cycles", trial(0.5), trial(0.4))


def test_trees_are_grown_on_if_they_are_close_or_already_help():
    assert policy.are_trees_promising(trial(0.6), trial(0.5), trial(0.5))
    assert policy.are_trees_promising(trial(0.9), trial(0.5), trial(0.45))
    assert not policy.are_trees_promising(trial(0.9), trial(0.5), trial(0.5))


def stages_that_save(local_loss="squared", **savings):
    """The trial of all these stages, and the function that gives that of some."""

    def keep(kinds):
        return trial(1 - sum(savings[kind] for kind in kinds), kinds, local_loss=local_loss)

    return keep(list(savings)), keep


def test_idle_stages_go_unless_they_are_required_or_corrected():
    savings = {"kernel": 0, "trees": 0, "local": 0.2}
    assert [*policy.drop_idle_stages(*stages_that_save(**savings), []).stages] == ["local"]
    kept = policy.drop_idle_stages(*stages_that_save(**savings), ["trees"]).stages
    assert [*kept] == ["trees", "local"]
    kept = policy.drop_idle_stages(*stages_that_save("residual", **savings), []).stages
    assert [*kept] == ["kernel", "local"]


def test_on_few_held_out_rows_every_stage_stays():
    whole, keep = stages_that_save(kernel=0, trees=0, local=0.2)
    few = whole._replace(losses=whole.losses[:500])
    assert policy.drop_idle_stages(few, keep, []) is few
    assert policy.are_trees_promising(few._replace(losses=9 * few.losses), few, few)


def test_the_last_stage_stays():
    assert len(policy.drop_idle_stages(*stages_that_save(kernel=0, local=0), []).stages) == 1


@pytest.mark.parametrize(("n_rows", "n_kept"), [(20_000, 3), (100_000, 3), (500_000, 2)])
def test_the_longer_the_table_the_more_the_kernel_stage_must_save(n_rows, n_kept):
    stages = stages_that_save(kernel=0.01, trees=0.001, local=0.01)
    assert len(policy.drop_costly_stages(*stages, [], n_rows).stages) == n_kept
