import gzip

import polars as pl
import pytest

from localsvm._io import json_lines, source
from localsvm.errors import InputError
from tests._io.tables import HEADER, as_csv, assert_same, make_rows, read

ROWS = make_rows()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_reads_what_polars_writes_as_the_same_csv(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", 700)
    monkeypatch.setattr(json_lines, "_MAX_BATCH_CELLS", 15)
    text = pl.DataFrame(ROWS, HEADER, orient="row").write_ndjson()
    assert_same(read(tmp_path, pack(text.encode())), read(tmp_path, as_csv(ROWS)))


def test_values_keep_their_types_and_late_keys_are_found(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", 1)
    text = (
        '{"n": 1, "ok": true, "zip": "02134", "churn": 0}\n\n'
        '{"churn": 1, "n": 1.125, "ok": null, "zip": "10001", "tags": ["a\\ud83d"]}\n'
    )
    data = read(tmp_path, text, decimal=",")
    assert data.X.rows() == [(1, True, "02134", None), (1.125, None, "10001", '["a?"]')]
    assert (data.y.tolist(), data.lines.tolist()) == ([0, 1], [1, 3])


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('{"churn": 1}\n{"churn": ', 2),
        ('[{"churn": 1}, {"churn": 2}]', 1),
        ('{"churn": {"0": 1, "1": 2}}', 1),
        ('{\n  "churn": 1\n}', 1),
        ('{"churn": 1}\n{"a":' + "[" * 100_000, 2),
    ],
    ids=["cut short", "array", "by column", "indented", "deep"],
)
def test_other_json_is_refused_by_name(tmp_path, text, line):
    with pytest.raises(InputError, match=f"line {line}: .*only as JSON Lines"):
        read(tmp_path, text)
