"""What the search decides, and by what margin. Nothing here fits a model.

`sampling.py` divides the rows. A short table is cross-validated whole, and then fitted again. Of a
long one the search sees a sample, and other rows are held out to weigh the stages.

`SampleSearch` takes these steps on the folds of that sample, and never goes back:

1. For a regression, the scaling of the target (`target_search.py`).
2. Further features: of dates, and of codes and their pairs.
3. The scaling of the columns, and their weights: from the first trees, and then from gradients
   (`metric_search.py`).
4. The linear stage, which tunes itself, and the global kernel model's kernel and C
   (`stage_search.py`, as is step 6). Above `MANY_CLASSES`, only if a quick model shows promise.
5. Whether trees are grown in full.
6. The local models' loss, kernel, size, C and gamma.
7. Which stages are dropped: on a long table those not worth their time, and then those that earn
   no weight. With few held-out rows, all stay.

In each step the simpler choice stands until a rival `beats` it: by more than luck would often give,
and by the share of the loss that is named here.
"""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from localsvm._core import STAGE_KINDS, StageKind
from localsvm._tuning.validation import Trial

#: With fewer rows nothing is searched for. With fewer in a fold's training rows, column weights,
#: trees and a target's scaling would be mostly noise.
MIN_SEARCH_ROWS, MIN_METRIC_ROWS = 30, 48
#: Each class costs a tree in every round, and a coefficient in every correction. With more classes
#: those buy too little, and the other global stages must first show promise.
MANY_CLASSES = 30
#: The first trees give column weights and a first score. This counts those of all classes.
FIRST_TREES = 60

#: The share of the loss that a step along C or gamma must save.
STEP_GAIN = 0.001
#: The share that further features must save, as must local models to be tuned at all.
SMALL_GAIN = 0.005
#: Column weights whose losses are this close are tied.
TIE = 0.01
#: A clear lead between the local models' losses or sizes.
CLEAR_LEAD = 0.02
#: A clear gain by column weights or by trees.
CLEAR_GAIN = 0.03
#: A stage is fitted in full if a first try's loss is within this factor of the other stages'.
_CLOSE_LOSS = 1.45
#: A stage that saves less than this share of the loss has earned no weight. Where the loss is
#: near zero, what counts is the gain in lucky rows.
_IDLE_GAIN, _IDLE_ROWS = 0.001, 0.5
#: Fewer held-out rows cannot tell that, so all stages stay, and lean towards their average.
_MIN_JUDGING_ROWS = 1500
#: Between these lengths of the table, the share that a slower choice must save rises to a clear
#: gain. It then costs more time, and dense local models need it less than the sample suggests.
LONG_ROWS, _LONGEST_ROWS = 50_000, 400_000


def suit_trees(n_training: int, n_classes: int, n_columns: int) -> bool:
    return n_columns > 0 and n_training >= MIN_METRIC_ROWS and n_classes <= MANY_CLASSES


def are_trees_promising(alone: Trial, without: Trial, together: Trial) -> bool:
    """Judged by the first trees alone, the other stages without them, and all together."""
    if len(alone.losses) < _MIN_JUDGING_ROWS:
        return True
    return is_close(alone, without) or together.beats(without, CLEAR_GAIN)


def is_close(first_try: Trial, others: Trial) -> bool:
    return first_try.loss <= _CLOSE_LOSS * others.loss


def takes_features(name: str, plain: Trial, richer: Trial) -> bool:
    if name == "keep_trends":  # A trend tells the latest level, so it wins a tie.
        return not plain.beats(richer, SMALL_GAIN)
    return richer.beats(plain, SMALL_GAIN)


def trust_in_weights(unweighted: Trial, weighted: Trial) -> float:
    """The power to which column weights are raised. In a tie, both metrics are averaged."""
    if weighted.beats(unweighted):
        return 1.0
    return 0.0 if unweighted.beats(weighted) else 0.5


def costly_gain(n_rows: int) -> float:
    """The share of the loss that a slower choice must save, on a table of this length."""
    return float(np.interp(n_rows, [LONG_ROWS, _LONGEST_ROWS], [0.0, CLEAR_GAIN]))


#: The trial of just these stages.
Keep = Callable[[list[StageKind]], Trial]


def drop_idle_stages(trial: Trial, keep: Keep, required: Collection[StageKind]) -> Trial:
    """The trial without the stages that have earned no weight."""
    if len(trial.losses) < _MIN_JUDGING_ROWS:
        return trial
    return _drop(trial, keep, dict.fromkeys(STAGE_KINDS, _IDLE_GAIN), required)


def drop_costly_stages(
    trial: Trial, keep: Keep, required: Collection[StageKind], n_rows: int
) -> Trial:
    """A sample's trial without the kernel stages that are not worth their time on `n_rows`."""
    if n_rows <= LONG_ROWS:
        return trial
    # Local models gain most from more rows, so the sample underrates them.
    gain = costly_gain(n_rows)
    return _drop(trial, keep, {"kernel": gain, "local": min(gain, SMALL_GAIN)}, required)


def _drop(
    trial: Trial, keep: Keep, min_gains: Mapping[StageKind, float], required: Collection[StageKind]
) -> Trial:
    """Drop one stage after another, while one saves less of the loss than its entry asks."""
    slack = _IDLE_ROWS * trial.negligible_gain
    while len(trial.stages) > 1:
        needed, rivals = set(required), []
        if trial.calibration.loss == "residual":
            needed.add("kernel")
        for kind in trial.stages:
            if kind in needed or kind not in min_gains:
                continue
            rival = keep([other for other in trial.stages if other != kind])
            if rival.loss <= (1 + min_gains[kind]) * trial.loss + slack:
                rivals.append(rival)
        if not rivals:
            break
        trial = min(rivals, key=lambda rival: rival.loss)
    return trial
