"""Arguments that several commands share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Group, Parameter, validators

from localsvm._cli.console import UsageError
from localsvm._messages import quote
from localsvm._read_options import ReadOptions
from localsvm.errors import InputError

if TYPE_CHECKING:
    from localsvm._io import ColumnChoices, TaskChoice, TrainingData

_DATA = Parameter(
    help="A CSV, TSV, Parquet, Excel, JSON Lines, ARFF or LIBSVM file, or - for standard input."
)
Data = Annotated[Path, _DATA]
# These two are `str`, because `Path` would drop a slash from a URL such as s3://bucket/table.
DataOrUrl = Annotated[str, _DATA]
ModelFile = Annotated[str, Parameter(help="A model that `localsvm fit` or `save` wrote.")]
Reading = Annotated[ReadOptions, Parameter(name="*", group=Group("Reading the file", sort_key=9))]
Column = Annotated[str | None, Parameter(metavar="COLUMN")]
Keep = Annotated[
    tuple[str, ...],
    Parameter(metavar="COLUMN", help="A column to copy to the output as typed. May be repeated."),
]
Seed = Annotated[
    int,
    Parameter(help="Seeds every random choice.", validator=validators.Number(gte=0, lt=2**32)),
]
PositiveInt = Annotated[int | None, Parameter(validator=validators.Number(gte=1))]
TaskFlag = Annotated[
    Literal["auto", "classification", "regression"],
    Parameter(help="Whether the target holds classes or numbers. `auto` regresses fractions."),
]
AsJson = Annotated[
    bool, Parameter(name="--json", help="Print the summary as JSON on standard output.")
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Columns:
    """The roles of a training file's columns.

    Parameters
    ----------
    target
        The column to predict. LIBSVM and ARFF files need none.
    drop
        A column to leave out. May be repeated.
    categorical
        A column of categories, though its cells look like numbers or dates. May be repeated.
    use
        A column to learn from, though it looks like an identifier. May be repeated.
    group
        Hold out together the rows that agree in this column, such as a customer's.
    time
        Hold out the later rows, by this column of dates or numbers.
    ordered
        As `--time`, for a file whose rows are sorted from oldest to newest.
    """

    target: Column = None
    drop: Annotated[tuple[str, ...], Parameter(metavar="COLUMN")] = ()
    categorical: Annotated[tuple[str, ...], Parameter(metavar="COLUMN")] = ()
    use: Annotated[tuple[str, ...], Parameter(metavar="COLUMN")] = ()
    group: Column = None
    time: Column = None
    ordered: bool = False

    @property
    def choices(self) -> "ColumnChoices":
        from localsvm._io import ColumnChoices

        if self.ordered and self.time is not None:
            raise UsageError("Give only one of --time and --ordered")
        return ColumnChoices(self.drop, self.categorical, self.use, self.group, self.time)

    def read(
        self, data: Path, reading: ReadOptions, task: "TaskChoice" = "classification"
    ) -> "TrainingData":
        """Read the file's labelled rows, which must hold numbers, or two classes or more."""
        from localsvm._io import read_training

        table = read_training(data, self.target, reading, self.choices, task)
        if self.ordered:
            table = replace(table, roles=table.roles | {"time": table.lines})
        if not table.is_regression and (table.y == table.y[0]).all():
            raise InputError(
                f"Column {quote(table.target)} has only the class {quote(table.y[0])}; "
                "at least two are needed"
            )
        return table


def narrow_task(
    task: "TaskChoice", of_classes: Sequence[str], of_numbers: Sequence[str]
) -> "TaskChoice":
    """Return the task that `--task` leaves, given the flags that only one of the two takes."""
    if task == "classification":
        of_classes = [*of_classes, "--task classification"]
    elif task == "regression":
        of_numbers = [*of_numbers, "--task regression"]
    if of_classes and of_numbers:
        raise UsageError(f"{of_classes[0]} is for classes, and {of_numbers[0]} for numbers")
    if of_classes:
        return "classification"
    return "regression" if of_numbers else "auto"


#: The default values of `Columns` and `Reading` in commands' signatures.
DEFAULT_COLUMNS, DEFAULT_READING = Columns(), ReadOptions()
