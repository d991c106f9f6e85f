"""`localsvm clean`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from localsvm._cli.console import UsageError, print_facts, print_json, shows_progress
from localsvm._cli.options import (
    DEFAULT_COLUMNS,
    DEFAULT_READING,
    AsJson,
    Columns,
    Data,
    Keep,
    Reading,
    Seed,
)

if TYPE_CHECKING:
    from localsvm._noise import FaLKFilter, KNNSVMFilter


@Parameter(name="*", group=Group("The filter", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class FilterOptions:
    """Which filter to run.

    Parameters
    ----------
    model
        `falk` suits any size. `knnsvm` trains one SVM for each row.
    threshold
        Flag a row if its score, which runs from 0 to 1, is above this.
    no_caution
        Use the published rule, which also flags right labels where classes overlap.
    n_neighbors
        The number of rows in a neighbourhood; tuned by default.
    C
        The cost of a training error; tuned by default.
    gamma
        The coefficient of an RBF kernel; tuned by default.
    n_jobs
        The number of threads; by default, one for each core.
    """

    model: Literal["falk", "knnsvm"] = "falk"
    threshold: float = 0.5
    no_caution: bool = False
    n_neighbors: Annotated[int | None, Parameter(alias="-k")] = None
    C: Annotated[float | None, Parameter(name=["--C", "-C"])] = None
    gamma: float | None = None
    n_jobs: int | None = None

    def build(self, seed: int) -> "FaLKFilter | KNNSVMFilter":
        """Return the unfitted filter. Bad values are refused here, before the file is read."""
        from localsvm._core import check_arguments
        from localsvm._noise import FaLKFilter, KNNSVMFilter

        given: dict[str, Any] = {name: v for name, v in asdict(self).items() if v is not None}
        filter_class = FaLKFilter if given.pop("model") == "falk" else KNNSVMFilter
        given["cautious"] = not given.pop("no_caution")
        check_arguments(given)
        return filter_class(**given, verbose=int(shows_progress()), random_state=seed)


_DEFAULT_FILTER = FilterOptions()


def clean(
    data: Data,
    /,
    *,
    columns: Columns = DEFAULT_COLUMNS,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    review: Path | None = None,
    keep: Keep = (),
    seed: Seed = 0,
    as_json: AsJson = False,
    settings: FilterOptions = _DEFAULT_FILTER,
    reading: Reading = DEFAULT_READING,
) -> None:
    """Find wrong labels, rank them for review, and tell whether dropping them helps.

    Parameters
    ----------
    output
        The file for the rows that are kept. They read back as they were.
    review
        The file for the flagged rows, most suspect first. Without either file, standard output.
    """
    from localsvm._cli.flagged_rows import (
        benefit_facts,
        flag_facts,
        read_kept_columns,
        review_table,
        summarize_benefit,
        summarize_flags,
    )
    from localsvm._cli.summaries import data_facts, summarize_data
    from localsvm._io import check_table_output, copy_rows, write_table

    if not (output or review or as_json):
        review = Path("-")
    if [str(output), str(review)].count("-") + as_json > 1:
        raise UsageError("Only one of -o, --review and --json can take standard output")
    for path, other in ((output, review), (review, None)):
        if path:
            check_table_output(path, data, other)
    noise_filter = settings.build(seed)
    table = columns.read(data, reading)
    noise_filter.set_params(use_columns=table.use or None)
    kept_columns = read_kept_columns(table, keep)
    if not as_json:
        print_facts(data_facts(table))

    flagged = noise_filter.fit(table.X, table.y, **table.roles).flagged_indices_
    if review:
        write_table([review_table(table, noise_filter, kept_columns)], review)
    if output:
        copy_rows(table.file, output, without_lines=table.lines[flagged])

    summary = summarize_flags(table, noise_filter) | {"output": output, "review": review}
    if not as_json:
        print_facts(flag_facts(summary))
    summary["held_out"] = summarize_benefit(table, noise_filter)
    if as_json:
        print_json(summarize_data(table) | summary)
    else:
        print_facts(benefit_facts(summary))
