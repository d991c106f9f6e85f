"""`read_table`: the command line's reader, for Python."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args

from scipy import sparse

from localsvm._io.opening import open_file
from localsvm._io.target_column import TaskChoice
from localsvm._io.training_file import (
    ColumnChoices,
    choose_features,
    read_features,
    read_libsvm,
    read_training,
)
from localsvm._read_options import ReadOptions
from localsvm.errors import InputError


def read_table(
    path: str | PathLike[str],
    *,
    target: str | None = None,
    task: TaskChoice = "auto",
    drop: str | Sequence[str] = (),
    categorical: str | Sequence[str] = (),
    use_columns: str | Sequence[str] = (),
    missing: str | Sequence[str] = (),
    delimiter: str | None = None,
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy", "ymd"] | None = None,
    encoding: str | None = None,
    skip_rows: int = 0,
    skip_rows_after_header: int | None = None,
    fill_short_rows: bool = False,
    no_header: bool = False,
    sheet: str | int | None = None,
) -> Any:
    """Read a CSV, TSV, Parquet, Excel, JSON Lines, ARFF or LIBSVM file as the command line does.

    Parameters
    ----------
    path : str or path-like
        The file, or a folder of Parquet files. Its content tells its format.
    target : str, optional
        The column of labels. Rows without one are left out. A LIBSVM file takes any name.
    task : {"auto", "classification", "regression"}, default="auto"
        Whether the target holds classes or numbers. "auto" takes numbers with fractions as numbers.
    drop : str or list of str, optional
        Columns to leave out.
    categorical : str or list of str, optional
        Columns of categories, though their cells look like numbers, dates or free text.
    use_columns : str or list of str, optional
        Columns to keep though they have no heading, such as "column_1".
    missing : str or list of str, optional
        Further spellings of a missing number, date or label.
    delimiter : str, optional
        The character between cells, or "tab" or "space".
    decimal : {".", ","}, optional
        The decimal mark.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of day, month and year in dates such as 01/02/2024.
    encoding : str, optional
        The text encoding, such as "cp1252".
    skip_rows : int, default=0
        Lines to skip at the top of the file.
    skip_rows_after_header : int, optional
        Rows to skip below the header, such as a row of units.
    fill_short_rows : bool, default=False
        A row may lack its last cells, which are missing values, or end in spare delimiters.
    no_header : bool, default=False
        The first row is data. Columns are called column_1, column_2 and so on.
    sheet : str or int, optional
        The name, or the number from 1, of the Excel sheet.

    Returns
    -------
    X : Polars DataFrame, or for a LIBSVM file a CSR array
        With numbers, dates and booleans parsed.
    y : ndarray of shape (n_rows,)
        Only if `target` is given.

    Raises
    ------
    InputError
        If the file is damaged, or ambiguous. The message names the argument that settles it.
    """
    if task not in get_args(TaskChoice):
        raise InputError(f"task must be 'auto', 'classification' or 'regression', not {task!r}.")
    options = ReadOptions(
        delimiter=delimiter,
        decimal=decimal,
        date_order=date_order,
        encoding=encoding,
        skip_rows=skip_rows,
        skip_rows_after_header=skip_rows_after_header,
        fill_short_rows=fill_short_rows,
        no_header=no_header,
        sheet=None if sheet is None else str(sheet),
        missing=_as_texts(missing),
    )
    choices = ColumnChoices(_as_texts(drop), _as_texts(categorical), _as_texts(use_columns))
    if target is None and (file := open_file(Path(path), options)).format != "LIBSVM":
        return read_features(file, choose_features(file, None, choices), file.batches)[0]
    data = (
        read_libsvm(file, task)
        if target is None
        else read_training(Path(path), str(target), options, choices, task)
    )
    X = data.X
    if data.layout:  # Its last column is for the higher indices of later files, and is empty.
        X = sparse.csr_array((X.data, X.indices, X.indptr), (X.shape[0], X.shape[1] - 1))
    return X if target is None else (X, data.y)


def _as_texts(values: Any) -> tuple[str, ...]:
    return tuple(map(str, [values] if isinstance(values, str | int | float) else values or ()))
