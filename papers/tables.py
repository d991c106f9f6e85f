"""The studies' results as Markdown tables, beside the published ones."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from localsvm._compare.significance import LEVEL, paired_test, signed_rank_test
from papers import published, rueping, segata
from papers.runs import N_FOLDS, Result

_Floats = NDArray[np.float64]
_Results = Mapping[str, Result]

_SEGATA_MODELS = ("SVM", "kNNSVM")
#: A set whose accuracy is further than this from the slides', in points, is set in bold.
_FAR = 4


def segata_tables(results: _Results, sets: Sequence[str]) -> Iterator[str]:
    # By model, kernel, set and fold.
    ours = 100 * np.array(
        [
            [
                _by_fold(results, [f"{name}-{k}" for name in sets], model, "accuracy")
                for k in segata.KERNELS
            ]
            for model in _SEGATA_MODELS
        ]
    )
    theirs = 100 * np.array([published.SEGATA[name] for name in sets]).transpose(1, 2, 0)
    means = ours.mean(axis=-1)
    yield _table(
        ["Kernel", "SVM", "kNNSVM", "kNNSVM − slides'", "Sets won–level–lost", "Wilcoxon's p"],
        (
            [
                kernel,
                *(_beside(means[m, k].mean(), theirs[m, k].mean(), ".2f") for m in range(2)),
                f"{means[1, k].mean() - theirs[1, k].mean():+.2f}",
                *_across_sets(means[::-1, k], theirs[::-1, k]),
            ]
            for k, kernel in enumerate(segata.KERNELS)
        ),
    )

    def cell(m: int, k: int, s: int) -> str:
        text = _beside(means[m, k, s], theirs[m, k, s], ".1f")
        text = f"**{text}**" if abs(means[m, k, s] - theirs[m, k, s]) > _FAR else text
        return text + _mark(ours[1, k, s], ours[0, k, s]) * m

    places = [(m, k) for k in range(len(segata.KERNELS)) for m in range(2)]
    yield _table(
        ["Set", *(f"{kernel} {model}" for kernel in segata.KERNELS for model in _SEGATA_MODELS)],
        ([name, *(cell(m, k, s) for m, k in places)] for s, name in enumerate(sets)),
    )


def rueping_tables(results: _Results, sets: Sequence[str]) -> Iterator[str]:
    models = list(rueping.MODELS)
    for measure, printed, spec in [
        ("error", 0, ".3f"),
        ("brier_absolute", 1, ".3f"),
        ("brier_signed", None, ".3f"),
        ("support", 2, ".0f"),
    ]:
        names = models[:2] if measure == "support" else models
        ours = np.array([_by_fold(results, sets, model, measure) for model in names])
        theirs = np.full(ours.shape[:2], np.nan)
        if printed is not None:
            theirs = np.array([published.RUEPING[name][printed] for name in sets]).T
        rows = _lower_is_better(sets, ours, theirs, spec)
        if measure == "error":
            alone = _by_fold(results, sets, "Rules", "error").mean(axis=1)
            extra = [*(f"{error:.3f}" for error in [*alone, alone.mean()]), "", ""]
            rows = [[*row, cell] for row, cell in zip(rows, extra, strict=True)]
            names = [*names, "Rules alone"]
        yield _table([_TITLES[measure], *names], rows)


_TITLES = {
    "error": "Error",
    "brier_absolute": "Brier score, absolute",
    "brier_signed": "Brier score, signed",
    "support": "Support vectors",
}


def _lower_is_better(
    sets: Sequence[str], ours: _Floats, theirs: _Floats, spec: str
) -> list[list[str]]:
    """A line for each set, then the summary of the first model against each of the others."""
    means, models = ours.mean(axis=-1), range(len(ours))
    rows = [
        [
            name,
            *(
                _beside(means[m, s], theirs[m, s], spec) + _mark(ours[m, s], ours[0, s])
                for m in models
            ),
        ]
        for s, name in enumerate(sets)
    ]
    tests = [_across_sets(means[[m, 0]], theirs[[m, 0]]) for m in models[1:]]
    return [
        *rows,
        ["Mean", *(_beside(means[m].mean(), theirs[m].mean(), spec) for m in models)],
        ["LMSVM won–level–lost", "", *(record for record, _ in tests)],
        ["Wilcoxon's p", "", *(p for _, p in tests)],
    ]


def _by_fold(results: _Results, stems: Iterable[str], model: str, measure: str) -> _Floats:
    folds = range(N_FOLDS)
    return np.array([[results[f"{stem}-{f}"][model][measure] for f in folds] for stem in stems])


def _across_sets(ours: _Floats, theirs: _Floats) -> tuple[str, str]:
    """How often the first of two models scores higher, level and lower, and Wilcoxon's p."""
    tests = [signed_rank_test(*pair) for pair in (ours, theirs) if not np.isnan(pair).any()]
    records = [f"{test.n_higher}–{test.n_equal}–{test.n_lower}" for test in tests]
    p_values = [
        f"{test.p_wilcoxon:.3f}" if test.p_wilcoxon >= 0.001 else "<0.001" for test in tests
    ]
    return _bracketed(*records), _bracketed(*p_values)


def _mark(first: _Floats, second: _Floats) -> str:
    """An arrow if the plain t-test finds the first higher or lower; two if the corrected does."""
    test = paired_test(first, second, 1 / (N_FOLDS - 1))
    n_arrows = (test.p_plain < LEVEL) + (test.p_corrected < LEVEL)
    return f" {('↑' if test.difference > 0 else '↓') * n_arrows}".rstrip()


def _beside(ours: float, theirs: float, spec: str) -> str:
    return _bracketed(*(f"{value:{spec}}" for value in (ours, theirs) if not np.isnan(value)))


def _bracketed(ours: str, theirs: str = "") -> str:
    return f"{ours} ({theirs})" if theirs else ours


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
