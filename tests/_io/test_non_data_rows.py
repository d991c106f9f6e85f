import numpy as np
import polars as pl
import pytest

from localsvm import read_table
from localsvm._io import source
from localsvm._io.non_data_rows import may_end_with_totals
from localsvm._messages import as_flags
from localsvm.errors import DataWarning, InputError
from tests._io.tables import as_csv, assert_same, make_rows, read, write

ROWS = make_rows()
CLEAN = as_csv(ROWS)
AGES, INCOMES = (sum(row[at] for row in ROWS) for at in (0, 1))

FOOTERS = {
    "totals": ("Total,9,,,yes\n", "line 42: left out 1 row.*'Total'"),
    "SQL Server": ("\n(40 rows affected)\n\nCompletion time: 10:00\n\n", "line 43: .*2 rows"),
    "code fence": ("```\n", "line 42"),
    "psql": ("(40 rows)", "line 42"),
    "prose": ("Exported on May 5, 2024\n", "'Exported on May 5'"),
    "notes in a sheet": (",,,,\nSource: CRM,,,,\nDraft,,,,\n", "line 43: left out 2 rows"),
    "totals and notes": ("Sum,9,,,yes\nSource: CRM,,,,\n", "line 42: left out 2 rows"),
}


@pytest.mark.parametrize("block", [1000, 10**6])
@pytest.mark.parametrize("name", FOOTERS)
def test_a_footer_is_left_out_with_a_warning(tmp_path, monkeypatch, name, block):
    clean, (footer, message) = read(tmp_path, CLEAN), FOOTERS[name]
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", block)
    with pytest.warns(DataWarning, match=message):
        assert_same(read(tmp_path, CLEAN + footer), clean)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN + f"{AGES},{INCOMES:.0f},,,yes\n",
        CLEAN + f'Итого,"{INCOMES:,.2f}",,,yes\n',
        "firm,sales\nAlpha,10\nBeta,11\nTotal,12\n",
        "name,claims,label\n" + "".join(f"c{n},1,a\n" for n in range(6)) + "c6,6,\n",
    ],
)
def test_what_may_be_totals_is_kept_with_a_warning(tmp_path, text):
    with pytest.warns(DataWarning) as caught:
        assert len(read_table(write(tmp_path, text))) == text.count("\n") - 1
    assert "may hold totals, but is read as data" in str(caught[0].message)


@pytest.mark.filterwarnings("error")
def test_rows_with_only_their_first_cell_are_data(tmp_path):
    reviews = 'review,label\n"two\nlines",\n' + "it was fine,\n" * 5
    assert len(read_table(write(tmp_path, reviews))) == 6
    assert len(read_table(write(tmp_path, "id,a\n1,5\n2,6\nA17,\n"))) == 3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("block", [1, 20, 10**6])
@pytest.mark.parametrize(
    "text",
    [
        "loss,n\nTotal,1\nPartial,2\nTotal,3\nPartial,4\n",
        "loss,n\nTotal,1\n",
        "name,n\nAda,1\nBo,2\nCy,\n",
        "a,n\n1,1\n2,1\n3,2\n",
        "name,n\n\nAda,1\n\nBo,2\n\nCy,\n",
        "a,n\n" + "p,0\n" * 6 + "q,1\nr,1\n",
        "a,n\n" + "p,1\n" * 6 + "p,6\n",
        "firm,kind\nBP,oil\nEDF,power\nTotal,oil\n",
        "full name\nAda\n\nBo\n",
    ],
)
def test_data_is_not_taken_for_a_footer(tmp_path, monkeypatch, text, block):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", block)
    assert len(read_table(write(tmp_path, text))) == len(text.split("\n", 1)[1].split())


@pytest.mark.filterwarnings("error")
def test_a_category_called_total_may_end_the_table(tmp_path):
    assert len(read_table(write(tmp_path, "loss,n\nTotal,1\nPartial,2\nTotal,3\n"))) == 3


def test_no_row_of_a_random_walk_is_taken_for_sums():
    rng = np.random.default_rng(0)
    for steps in rng.integers(-1, 2, (300, 8, 2)):
        assert not may_end_with_totals(pl.DataFrame(steps))


@pytest.mark.parametrize("block", [300, 10**6])
def test_a_row_of_units_is_refused_with_the_flag_that_skips_it(tmp_path, monkeypatch, block):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", block)
    text = CLEAN.replace("\n", "\nyears,€/a,,,class\n", 1)
    with pytest.raises(InputError, match="line 2 has words") as caught:
        read(tmp_path, text)
    assert "pass --skip-rows-after-header 1;" in as_flags(str(caught.value))
    assert_same(read(tmp_path, text, skip_rows_after_header=1), read(tmp_path, CLEAN))
    with pytest.warns(DataWarning, match="read as missing"):
        assert read(tmp_path, text, skip_rows_after_header=0).y[0] == "class"


def test_sums_count_brackets_as_negative(tmp_path):
    with pytest.warns(DataWarning, match="totals"):
        assert len(read_table(write(tmp_path, "a,n\np,5\nq,(2)\nr,6\nTotal,9\n"))) == 3


@pytest.mark.parametrize("first", ["more,x", "<0.5,z", "4+,z"])
def test_a_word_among_numbers_may_start_the_data(tmp_path, first):
    assert len(read_table(write(tmp_path, f"children,kind\n{first}\n1,x\n2,y\n"))) == 3


@pytest.mark.parametrize("first", ["NA,?", "unknown,5", "unknown,", "tbd,tbd"])
def test_a_first_row_with_missing_numbers_is_data(tmp_path, first):
    text = f"a,b,churn\n{first},x\n1,2,x\n3,4,y\n"
    assert len(read(tmp_path, text, missing=("tbd",)).y) == 3


@pytest.mark.parametrize("dtype", [pl.Float64, pl.String])
def test_sums_of_numbers_with_three_decimals_are_found(dtype):
    numbers = np.arange(8) + 0.125
    cells = pl.DataFrame({"x": [*numbers, numbers.sum()]}).cast(dtype)
    assert may_end_with_totals(cells)


@pytest.mark.parametrize("footer", ["Total,9,,,yes\n", "Sum,9,,,yes\nSource: CRM,,,,\n"])
@pytest.mark.parametrize("overlap", [-50, -2, 2])
def test_a_footer_is_found_at_the_end_of_a_batch(tmp_path, monkeypatch, footer, overlap):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", len(CLEAN.split("\n", 1)[1]) + overlap)
    with pytest.warns(DataWarning, match="line 42: left out"):
        assert_same(read(tmp_path, CLEAN + footer), read(tmp_path, CLEAN))


def test_sums_are_found_if_the_first_column_has_gains_and_losses(tmp_path):
    rows = [["p", profit, 10] for profit in (1, 2, -1, 3, 2, 50, -40, 3)]
    text = as_csv([*rows, ["Total", 20, 80]], ["kind", "profit", "sales"])
    with pytest.warns(DataWarning, match="left out 1 row of totals"):
        assert read_table(write(tmp_path, text))["sales"].to_list() == [10] * 8


def test_a_spare_delimiter_on_some_rows_names_its_flag(tmp_path):
    path = write(tmp_path, "a,b\n1,2\n3,4,\n5,6\n")
    with pytest.raises(InputError, match=r"line 3.*fill_short_rows=True"):
        read_table(path)
    assert read_table(path, fill_short_rows=True).rows() == [(1, 2), (3, 4), (5, 6)]


@pytest.mark.parametrize(
    ("word", "n_rows", "message"), [("Total", 200, "left out 1 row"), ("", 201, "may hold totals")]
)
def test_sums_are_found_over_many_batches(tmp_path, monkeypatch, word, n_rows, message):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", 300)
    rows = [[f"s{n % 9}", n % 7, f"{n},5"] for n in range(200)]
    text = as_csv([*rows, [word, 594, 20_000]], ["shop", "n", "m"], delimiter=";")
    with pytest.warns(DataWarning, match=message):
        assert len(read_table(write(tmp_path, text))) == n_rows
