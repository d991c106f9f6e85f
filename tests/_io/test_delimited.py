import bz2
import csv
import gzip
import io
import lzma
import sys
import zipfile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from localsvm._io import source
from localsvm._io.opening import open_file, read_rule_text
from localsvm._io.training_file import read_training
from localsvm._read_options import ReadOptions
from localsvm.errors import InputError
from tests._io.tables import HEADER, as_csv, assert_same, format_column, make_rows, read, write

ROWS = make_rows()
CLEAN = as_csv(ROWS)
LINES = CLEAN.splitlines()


def german(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def with_row_names(delimiter):
    """As R's write.table writes them."""
    rows = [[str(at), *row] for at, row in enumerate(ROWS, 1)]
    return as_csv(rows, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC)


SAME_TABLE = {
    "semicolons": as_csv(ROWS, delimiter=";"),
    "decimal commas": as_csv(format_column(ROWS, "income", german), delimiter=";"),
    "quoted decimal commas": as_csv(format_column(ROWS, "income", german)),
    "thousands commas": as_csv(format_column(ROWS, "income", "{:,}".format)),
    "thousands spaces": as_csv(
        format_column(ROWS, "income", lambda n: german(n).replace(".", "\xa0"))
    ),
    "currency": as_csv(format_column(ROWS, "income", "${:,}".format)),
    "tabs": as_csv(ROWS, delimiter="\t"),
    "pipes": as_csv(ROWS, delimiter="|"),
    "sep line": "sep=;\n" + as_csv(ROWS, delimiter=";"),
    "sep line with a rare delimiter": "sep=~\r\n" + as_csv(ROWS, delimiter="~"),
    "all quoted": as_csv(ROWS, quoting=csv.QUOTE_ALL),
    "single quotes": as_csv(ROWS, quoting=csv.QUOTE_NONNUMERIC, quotechar="'"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": as_csv(ROWS, delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "UTF-16 without BOM": CLEAN.encode("utf-16-le"),
    "cp1252": CLEAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("ö", "o\u0308"),
    "NULs after text": CLEAN.replace("Köln", "Köln\0", 1),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode("cp1252")),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped({"a/": "", "a/b.csv": CLEAN.encode("utf-8-sig"), "__MACOSX/a/._b.csv": "x"}),
    "R with spaces": with_row_names(" "),
    "R with tabs": with_row_names("\t"),
    "title": "Customers, as of May\n\n" + CLEAN,
    "title that is the target": "Churn,,,,\nTarget,churn,,,\n,,,,\n" + CLEAN,
    "group names": "who,,,where,\n" + CLEAN,
    "blank rows": "\n".join([*LINES[:5], "", "  ", ",,,,", *LINES[5:], "", ",,,,", ""]),
    "spaces around cells": CLEAN.replace(",", " , "),
    "spaces before quotes": as_csv(ROWS, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "last delimiters": CLEAN.replace("\n", ",\n"),
    "last delimiters below the header": "\n".join([LINES[0], *(f"{x}," for x in LINES[1:])]),
    "last delimiter in the header": CLEAN.replace("\n", ",\n", 1),
    "index column": as_csv([[at, *row] for at, row in enumerate(ROWS)], ["", *HEADER]),
    "target in another case": CLEAN.replace("churn", " CHURN "),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    data = read(tmp_path_factory.mktemp("clean"), CLEAN)
    assert not data.file.remarks
    assert data.X.drop("joined").rows() == [(age, income, city) for age, income, _, city, _ in ROWS]
    return data


@pytest.mark.parametrize("name", SAME_TABLE)
def test_reads_as_the_clean_file(tmp_path, monkeypatch, clean, name):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", 700)
    assert_same(read(tmp_path, SAME_TABLE[name], name="DATA [1].CSV"), clean)


@pytest.mark.parametrize("delimiter", [",", ", "])
def test_reads_a_wide_table(tmp_path, delimiter):
    rows = [[*(f"g{at}" for at in range(1200)), '"y"'], *[[*map(str, range(1200)), "a"]] * 2]
    data = read(tmp_path, "\n\n".join(map(delimiter.join, rows)), "y")
    assert data.X.rows() == [tuple(range(1200))] * 2


def test_every_column_gets_a_usable_name(tmp_path):
    data = read(tmp_path, "a,a,a_2,*,^b$,churn\n" + "1,2,3,NA,NA,x\n1,2,3,4.5,5,y\n")
    assert data.X.row(1, named=True) == {"a": 1, "a_3": 2, "a_2": 3, "*": 4.5, "^b$_": 5}


def test_a_name_typed_in_an_ascii_locale_is_found(tmp_path):
    argument = "größe".encode().decode("ascii", "surrogateescape")
    assert read(tmp_path, CLEAN.replace("churn", "größe"), argument).target == "größe"


def test_reads_standard_input(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAME_TABLE["gzip"])))
    assert_same(read_training("-", "churn"), read(tmp_path, CLEAN))


def test_finds_an_encoding_that_shows_only_late(tmp_path):
    text = "n,city,churn\n" + "1,Bonn,no\n" * 30_000 + "2,Köln,yes\n"
    assert read(tmp_path, text.encode("cp1252")).X["city"][-1] == "Köln"


def test_read_options_override_detection(tmp_path):
    text = "x y\nz\n" + "\n".join(
        "   ".join(map(str, row)) for row in [[1, "Ω", "a"], [2, "Δ", "b"]]
    )
    options = {"delimiter": "space", "encoding": "cp1253", "skip_rows": 2, "no_header": True}
    data = read(tmp_path, text.encode("cp1253"), "3", **options)
    assert data.X.to_dict(as_series=False) == {"column_1": [1, 2], "column_2": ["Ω", "Δ"]}
    assert (data.y.tolist(), data.lines.tolist()) == (["a", "b"], [3, 4])


@pytest.mark.parametrize("block", [1, 10**6])
def test_rows_keep_their_line_numbers_and_raw_cells(tmp_path, monkeypatch, block):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", block)
    text = 'Title\n\nid,note,y\n007,"two\nlines",a\n\n1.50,5" nail ,b\n,"say ""hi""",a\n'
    batches = list(open_file(write(tmp_path, text), expected=["y"]).batches())
    assert [line for rows in batches for line in rows.lines] == [4, 7, 8]
    assert [row for rows in batches for row in rows.cells.rows()] == [
        ("007", "two\nlines", "a"),
        ("1.50", '5" nail ', "b"),
        (None, 'say "hi"', "a"),
    ]


def with_line(line, at=7):
    return "\n".join([*LINES[: at - 1], line, *LINES[at - 1 :]])


REFUSED = {
    "too many": (with_line("1,2,2021-01-01,x,no,9"), "line 7: 6 cells.*'9' follows.*'churn'"),
    "too many, last": (CLEAN + "1,2,2021-01-01,x,no,9", "line 42: 6 cells"),
    "shifted": (with_line("1,2,2021-01-01,x,y,"), "line 7: 6 cells"),
    "too few": (with_line("1,2,2021-01-01,x"), "line 7: 4 cells.*'x', before column 'churn'"),
    "one of each": (with_line('1,2,2021-01-01,"x,y"'), "line 7: 4 cells"),
    "open quote": (with_line('1,2,2021-01-01,x,"no'), "line 7: a quotation mark is never closed"),
    "empty": ("", "is empty"),
    "header only": (LINES[0], "no data rows"),
    "binary": (bytes(range(256)) * 9, "not text"),
    "cut gzip": (SAME_TABLE["gzip"][:-30], "cut short"),
    "cut zip": (SAME_TABLE["zip"][:-30], "cut short"),
    "changed zip": (SAME_TABLE["zip"].replace(b"a/b.csv", b"a/c.csv", 1), "damaged"),
    "zip of two": (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "'a.csv', 'b.csv'; unpack"),
    "zipped Parquet": (zipped({"a": b"PAR1\x15" + bytes(range(256))}), "Unpack it"),
    "cut in the last row": (CLEAN + "Bonn,2,20", "line 42: 3 cells.*fill_short_rows=True"),
    "cut in the first cell": (CLEAN + "Bon", "line 42: 1 cell"),
    "endless row": (CLEAN * 9 + "," * 4_000_001, "a line above the limit of .* columns"),
    "endless JSON": ('{"a":1,"b":[' + "{}," * 3_000_000, "line 1: above the limit"),
    "note among the rows": (with_line("To be continued"), "line 7: 1 cell"),
    "heading too few": (CLEAN.replace("age,", "", 1), "line 2: 5 cells.*every column a heading"),
    "spaces": ("age churn\n1 no\n2 yes\n", 'delimiter="space"'),
    "misspelt target": (CLEAN.replace("churn", "churned"), "did you mean 'churned'"),
    "target twice": (CLEAN.replace("city", "churn"), "several columns named 'churn'"),
    "label as target": (CLEAN.replace("churn", "y").replace("yes", "churn"), "no column 'churn'"),
    "long cell": (with_line(f"1,2,2021-01-01,{'x' * 1_000_001},no"), "line 7: .*1,000,000"),
    "many columns": ("churn" + ",a" * 100_000 + "\n1" + ",1" * 100_000, "limit of 100,000"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_the_error_for_a_bad_file_names_the_cause(tmp_path, name):
    content, message = REFUSED[name]
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["prêt"]),
        ("cp1252", ["España", "niño", "año"]),
        ("cp1252", ["Tromsø", "Bodø"]),
        ("cp1250", ["płeć", "mężczyzna"]),
        ("cp1250", ["muž", "žena", "věk"]),
        ("cp1251", ["да", "нет"]),
        ("cp932", ["東京", "大阪"]),
    ],
)
def test_tells_the_encoding_from_a_few_words(tmp_path, encoding, words):
    text = "word;churn\n" + "".join(f"{word};{at}\n" for at in range(9) for word in words)
    assert read(tmp_path, text.encode(encoding)).X["word"].to_list() == words * 9


def test_short_rows_are_filled_on_request(tmp_path):
    data = read(tmp_path, "n,churn,note\n1,a,hi\n2,b\n3\n4,a\n", fill_short_rows=True)
    assert data.X.rows() == [(1, "hi"), (2, None), (4, None)]


def test_error_cells_are_missing_and_brackets_negative(tmp_path, recwarn):
    cells = ["#DIV/0!", "(1.234,50)", "2,5", "#VALUE!", "(€7)", "#REF!"]
    data = read(tmp_path, "n;churn\n" + "".join(f"{cell};a\n" for cell in cells))
    assert data.X["n"].to_list() == [None, -1234.5, 2.5, None, -7, None]
    assert not recwarn


def test_area_codes_in_brackets_are_not_negative(tmp_path):
    assert read(tmp_path, "a,churn\n(030),x\n(089),y\n").X["a"].to_list() == ["(030)", "(089)"]


def test_single_quotes_around_a_sign_escape_no_formula(tmp_path):
    data = read(tmp_path, "n,who,churn\n'-1','@a, b','+'\n'-2','@c','-'\n")
    assert data.X.rows() == [(-1, "@a, b"), (-2, "@c")]


@pytest.mark.parametrize("above", [b"", b"a,churn\n" + (b"1," + b"x" * 5000 + b"\n") * 5])
def test_an_endless_line_is_refused_before_its_end(tmp_path, monkeypatch, above):
    monkeypatch.setattr(source, "_MAX_LINE_CHARACTERS", 100_000)
    # Had the reader gone on, it would have found the file cut short.
    with pytest.raises(InputError, match="a line above the limit"):
        read(tmp_path, gzip.compress(above + b"a" * 3_000_000)[:-8])


def test_wrong_encoding_names_the_option(tmp_path):
    with pytest.raises(InputError, match="encoding="):
        read(tmp_path, SAME_TABLE["cp1252"], encoding="utf-8")
    with pytest.raises(InputError, match="encoding="):
        read(tmp_path, "x,churn\n+2AA-,a\n", encoding="utf-7")


@pytest.mark.parametrize(
    "option",
    [
        {"delimiter": ";;"},
        {"encoding": "hex"},
        {"skip_rows": -1},
        {"skip_rows_after_header": -1},
        {"skip_rows": 10**20},
        {"missing": ("\udcff",)},
    ],
)
def test_refuses_bad_options(option):
    with pytest.raises(InputError, match=f"^{next(iter(option))}="):
        ReadOptions(**option)


def test_rule_text_has_any_encoding_and_a_limit(tmp_path):
    assert read_rule_text(write(tmp_path, "größe > 1\r\n".encode("utf-16"))) == "größe > 1\n"
    with pytest.raises(InputError, match="limit"):
        read_rule_text(write(tmp_path, "x" * 1_000_001))


words = st.text(st.sampled_from("abXé€ ,;|\t\"'\n"), max_size=6).map(lambda text: f"w{text}d")
numbers = st.none() | st.floats(-1e9, 1e9).map(lambda number: round(number, 4))


@settings(
    derandomize=True,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    rows=st.lists(st.tuples(numbers, words, st.sampled_from("pq")), min_size=1, max_size=12),
    delimiter=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    block=st.sampled_from([1, 40, 10**6]),
)
def test_a_random_table_in_a_random_dialect_reads_back(
    tmp_path, monkeypatch, rows, delimiter, decimal, quoting, line_end, encoding, block
):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", block)
    typed = [["" if n is None else f"{n:.4f}".replace(".", decimal), *rest] for n, *rest in rows]
    dialect = {"delimiter": delimiter, "quoting": quoting, "lineterminator": line_end}
    data = read(tmp_path, as_csv(typed, ["n", "word", "y"], **dialect).encode(encoding), "y")
    assert [(*row, label) for row, label in zip(data.X.rows(), data.y, strict=True)] == rows
