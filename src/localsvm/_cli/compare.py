"""`localsvm compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from localsvm._cli.console import UsageError, print_facts, print_saved, shows_progress
from localsvm._cli.options import (
    DEFAULT_COLUMNS,
    DEFAULT_READING,
    AsJson,
    Columns,
    Data,
    Reading,
    Seed,
    TaskFlag,
    narrow_task,
)

if TYPE_CHECKING:
    from localsvm._io import TaskChoice

# Repeats `MODEL_NAMES`, whose import would slow `--help`.
_ModelName = Literal["majority", "mean", "linear", "knn", "svm", "trees", "local-svm", "rule-svm"]


def compare(
    data: Data,
    /,
    *more_data: Path,
    columns: Columns = DEFAULT_COLUMNS,
    model: tuple[_ModelName, ...] = (),
    baseline: _ModelName | None = None,
    task: TaskFlag = "auto",
    scoring: Literal[
        "accuracy",
        "balanced_accuracy",
        "auc",
        "average_precision",
        "log_loss",
        "brier",
        "rmse",
        "mae",
        "r2",
    ]
    | None = None,
    folds: int = 5,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    reading: Reading = DEFAULT_READING,
) -> None:
    """Cross-validate local SVMs and the usual models on the same folds.

    Parameters
    ----------
    more_data
        Further data sets, for Wilcoxon's test across them all.
    model
        A model to run. May be repeated; by default, all that suit the table's size.
    baseline
        The model that the others are tested against; by default, the best.
    scoring
        The score that ranks the models and is tested; by default, `accuracy` or `rmse`.
    folds
        The number of folds.
    output
        An HTML page to write.
    """
    from localsvm._cli.summaries import data_facts
    from localsvm._compare import compare as compare_models
    from localsvm._compare import make_baselines
    from localsvm._io import check_output

    paths = list(dict.fromkeys([data, *more_data]))
    if folds < 2:
        raise UsageError(f"--folds must be at least 2, not {folds}")
    if str(output) == "-":
        raise UsageError("The page is written to a file; standard output has the table")
    if output:
        check_output(output, *paths)
    task, read = _narrow_task(task, [*model, baseline], scoring), {}
    for path in paths:
        read[str(path)] = table = columns.read(path, reading, task)
        print_facts(data_facts(table))
        task = "regression" if table.is_regression else "classification"  # The first file decides.
    tables = {name: {"X": each.X, "y": each.y} | each.roles for name, each in read.items()}
    names = _choose_models(model, baseline, [each.X for each in read.values()], task)
    arguments = tables[str(data)]
    if len(tables) > 1:
        arguments = {key: {name: tables[name][key] for name in tables} for key in arguments}
    result = compare_models(
        make_baselines(names, seed, columns.use or None, task == "regression"),
        **arguments,
        cv=folds,
        scoring=scoring,
        baseline=baseline,
        preprocess=False,
        verbose=int(shows_progress()),
        random_state=seed,
    )
    print(result.to_json() if as_json else result, flush=True)
    if output:
        from localsvm._report import write_comparison

        write_comparison(result, output)
        print_saved(output)


def _narrow_task(task: "TaskChoice", models: list[Any], scoring: str | None) -> "TaskChoice":
    from localsvm._compare import MODEL_NAMES, problem_of

    of_classes, of_numbers = (
        [f"the model {name}" for name in models if name and name not in MODEL_NAMES[other]]
        for other in ("regression", "classification")
    )
    if scoring:
        flags = of_numbers if problem_of(scoring).is_regression else of_classes
        flags.append(f"--scoring {scoring}")
    return narrow_task(task, of_classes, of_numbers)


def _choose_models(
    chosen: tuple[str, ...], baseline: str | None, tables: list[Any], task: str
) -> list[str]:
    """Return the baseline and the `chosen` models, by default all that suit every table."""
    from localsvm._compare import MODEL_NAMES, find_too_costly

    names = MODEL_NAMES[task]
    if not chosen:
        too_costly = {name: why for X in tables for name, why in find_too_costly(X).items()}
        too_costly.pop(str(baseline), None)
        print_facts(
            ("Skipped", f"{name}: {why}; --model runs it")
            for name, why in too_costly.items()
            if name in names
        )
        chosen = tuple(name for name in names if name not in too_costly)
    return [name for name in names if name in (*chosen, baseline)]
