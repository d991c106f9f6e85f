"""Parquet files and folders, as their usual writers lay them out."""

import errno
import io
import pickle
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import fsspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.local import LocalFileSystem
from sklearn.linear_model import LogisticRegression

from localsvm import read_table
from localsvm._io import (
    ColumnChoices,
    ParquetTable,
    ScoringData,
    copy_rows,
    find_parquet_files,
    open_file,
    parquet,
    parquet_arrow,
    read_training,
)
from localsvm._persistence import Folder
from localsvm._persistence import folder as folder_module
from localsvm._read_options import ReadOptions
from localsvm.errors import DataWarning, InputError

FRAME = pd.DataFrame({"id": [7, 3, 9, 4], "x": [0.5, 1.5, 2.5, 3.5], "y": ["a", "b", "a", "b"]})
SALES = pl.DataFrame(
    {
        "x": [1.5, 2.5, 3.5, 4.5],
        "zip": ["02134", "10001", "02134", "10001"],
        "city": ["São Paulo", "a/b=c%20", None, "x+y"],
        "y": [0, 1, 1, 10],
    }
)
MOMENT = datetime(2024, 3, 1, 12, tzinfo=UTC)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.parquet"


def as_bytes(frame):
    frame.write_parquet(content := io.BytesIO())
    return content.getvalue()


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def read_url(url):
    """Read as a cluster does, whose workers get the table pickled."""
    table = pickle.loads(pickle.dumps(ParquetTable.of(url, find_parquet_files(url))))
    return pl.concat(rows.cells for rows in table.open(ReadOptions(), 1000).batches())


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.set_index("id"),
        FRAME.set_index("id").rename_axis(None),
        FRAME.set_index("id").set_index(pd.Index([*"pqrs"]), append=True),
    ],
)
def test_a_saved_index_is_left_out(path, frame):
    frame.to_parquet(path)
    with pytest.warns(DataWarning, match="saved index"):
        assert read_table(path, target="y")[0].columns == ["x"]
    copy_rows(open_file(path), copy := path.with_stem("copy"), without_lines=[2])
    with pytest.warns(DataWarning, match="saved index"):
        assert read_table(copy, target="y")[0].columns == ["x"]
    assert pd.read_parquet(copy)["x"].to_list() == [0.5, 2.5, 3.5]
    copy_rows(open_file(path), copy := path.with_suffix(".csv"), without_lines=[2])
    with pytest.warns(DataWarning, match="no name"):
        assert read_table(copy, target="y")[0].columns == ["x"]


def test_an_index_may_be_named_for_any_role(path):
    FRAME.set_index("id").to_parquet(path)
    assert read_table(path, target="id")[1].tolist() == [7, 3, 9, 4]
    assert read_table(path, use_columns="id")["id"].to_list() == [7, 3, 9, 4]
    for choices in (ColumnChoices(group="id"), ColumnChoices(time="id")):
        data = read_training(path, "y", choices=choices)
        assert ("id" in data.X, [*data.roles.values()]) == (True, ["id"])


def test_an_index_at_prediction(path):
    FRAME.set_index("id").to_parquet(path)
    for X in (FRAME[["id", "x"]], FRAME[["x"]].to_numpy()):
        [batch] = ScoringData(path, LogisticRegression().fit(X, FRAME.y), {"target": "y"}).batches()
        assert np.array_equal(batch.X, X)
    model = LogisticRegression().fit(FRAME[["x"]], FRAME.y)
    assert ScoringData(path, model, {}, keep=["id"]).keep == {"id": "id"}


def test_only_some_files_may_have_an_index(tmp_path):
    FRAME.to_parquet(tmp_path / "0.parquet")
    FRAME.iloc[[2, 0, 3]].to_parquet(tmp_path / "1.parquet")
    assert read_table(tmp_path)["id"].to_list() == [7, 3, 9, 4, 9, 7, 4]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (pa.array([MOMENT], pa.timestamp("ms", "+05:30")), MOMENT),
        (pa.array([MOMENT], pa.timestamp("ms", "-03:00")), MOMENT),
        (pa.array([[MOMENT]], pa.list_(pa.timestamp("ms", "+05:30"))), [MOMENT]),
        (pa.array([Decimal("-1.15")], pa.decimal256(60, 2)), -1.15),
        (pa.array([Decimal("-1.15")], pa.decimal256(20, 2)), Decimal("-1.15")),
        (pa.array(np.array([1.5], np.float16)), 1.5),
        (pa.array(["a"]).dictionary_encode(), "a"),
        (pa.array([UUID(int=5).bytes], pa.uuid()), str(UUID(int=5))),
        (pa.array(["{}"], pa.json_()), "{}"),
        (pa.array([1], pa.bool8()), True),
        (pa.nulls(1), None),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_arrow_types(path, cells, expected):
    pq.write_table(pa.table({"c": cells}), path)
    assert read_table(path)["c"].to_list() == [expected]


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_text_without_a_dictionary(path, encoding):
    table = pa.table({"c": ["a", "b"]})
    pq.write_table(table, path, use_dictionary=False, column_encoding=encoding)
    assert read_table(path)["c"].to_list() == ["a", "b"]


def test_int96_beyond_the_range_of_nanoseconds(path):
    end = datetime(9999, 12, 31)
    pq.write_table(pa.table({"c": [end]}), path, use_deprecated_int96_timestamps=True)
    assert read_table(path)["c"].to_list() == [end]


def test_types_that_only_polars_has(path):
    cells = pl.Series("c", ["b"], dtype=pl.Enum(["a", "b"]))
    cells.to_frame().write_parquet(path)
    assert open_file(path).first_batch.cells["c"].equals(cells, check_dtypes=True)
    pl.Series("c", [2**70], dtype=pl.Int128).to_frame().write_parquet(path)
    with pytest.raises(InputError, match="Int128; cast it to Decimal or String"):
        open_file(path)


def write_with_duckdb(folder):
    duckdb = pytest.importorskip("duckdb")
    rows = duckdb.from_arrow(SALES.to_arrow())
    rows.write_parquet(str(folder), partition_by=["zip", "city", "y"])


def write_as_spark(folder):
    cities = ["São Paulo", "a%2Fb%3Dc%2520", "__HIVE_DEFAULT_PARTITION__", "x+y"]
    for at, (_, code, _, y) in enumerate(SALES.rows()):
        files = {"part-0.snappy.parquet": as_bytes(SALES[at, ["x"]]), ".part-0.crc": b"crc"}
        put(folder / f"zip={code}/city={cities[at]}/y={y}", files)
    put(folder, {"_SUCCESS": b"", "._SUCCESS.crc": b"crc", "_temporary/0/part-1.parquet": b"PAR"})


@pytest.mark.parametrize(
    "write",
    [
        lambda folder: SALES.write_parquet(folder, partition_by=["zip", "city", "y"]),
        lambda folder: pq.write_to_dataset(SALES.to_arrow(), folder, ["zip", "city", "y"]),
        write_with_duckdb,
        write_as_spark,
    ],
    ids=["Polars", "PyArrow", "DuckDB", "Spark"],
)
def test_a_partitioned_folder(tmp_path, write):
    write(folder := tmp_path / "sales[1]")
    X, y = read_table(folder, target="y")
    assert X.with_columns(y=y).select(SALES.columns).sort("x").rows() == SALES.rows()
    assert read_url(f"file://{tmp_path}/sales*/zip=1*")["x"].sort().to_list() == [2.5, 4.5]


def test_a_padded_key_is_kept_as_typed(tmp_path):
    codes = ["1001", "02134", "2134"]
    put(tmp_path, {f"code={code}/a.parquet": as_bytes(SALES[0, ["x"]]) for code in codes})
    cells = read_table(tmp_path)["code"]
    assert (cells.dtype, set(cells)) == (pl.Categorical, set(codes))


def test_a_long_file_is_read_in_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_CELLS", 3000)
    frame = pl.DataFrame({"x": np.random.default_rng(0).random(10_000)})
    frame.write_parquet(path := tmp_path / "part[0]*.parquet", row_group_size=700)
    assert read_table(path).equals(frame)


@pytest.mark.parametrize(
    "cells",
    [
        pa.array(["a"] * 50 + ["b" * 1000] * 50),
        pa.array(["b" * 1000] * 100).dictionary_encode(),
        pa.array([[0.0] * 125] * 100),
    ],
    ids=["text", "categories", "lists"],
)
def test_long_cells_shorten_the_batches(path, monkeypatch, cells):
    monkeypatch.setattr(parquet_arrow, "BATCH_BYTES", 10_000)
    pq.write_table(pa.table({"c": cells}), path)
    batches = [rows.cells["c"].to_list() for rows in open_file(path).batches()]
    assert max(map(len, batches)) <= 10
    assert [cell for batch in batches for cell in batch] == cells.to_pylist()


def test_a_row_group_that_unpacks_hugely_is_refused(path, monkeypatch):
    monkeypatch.setattr(parquet_arrow, "_HARMLESS_BYTES", 10**6)
    pq.write_table(pa.table({"c": ["a" * 5 * 10**6]}), path, compression="zstd")
    with pytest.raises(InputError, match="unpacks to 5 MB"):
        open_file(path)


def test_files_are_read_in_order_and_widened(tmp_path):
    values = {"part.10": [0.5], "part.2": [1], "part.3": [None]}
    put(tmp_path, {name: as_bytes(pl.DataFrame({"x": x})) for name, x in values.items()})
    assert read_table(tmp_path)["x"].to_list() == [1, None, 0.5]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("_delta_log/0.json", b"{}", "a Delta Lake table"),
        (".hoodie/hoodie.properties", b"a=b", "a Hudi table"),
        ("metadata/v1.metadata.json", b"{}", "an Iceberg table"),
        ("notes.txt", b"Notes", "notes.txt is not Parquet"),
        ("data/k=1/b.parquet", b"", "b.parquet is empty"),
        ("data/k=1/b.parquet", as_bytes(SALES.drop("x")), "differ in their columns: 'x'"),
        ("data/k=1/b.parquet", as_bytes(SALES.cast({"x": str})), "'x' holds String, not Float64"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_folder_that_is_not_one_table(tmp_path, name, content, message):
    put(tmp_path, {"data/k=1/a.parquet": as_bytes(SALES), name: content})
    parts = ["", "/data/k=1", "/data/*/*.parquet"] if message.endswith("table") else [""]
    for part in parts:
        with pytest.raises(InputError, match=message):
            read_url(f"{tmp_path}{part}")


def test_a_page_checksum_is_checked(path):
    table = pa.table({"x": [1.5, 2.5, 3.5]})
    pq.write_table(table, path, compression="none", write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(np.float64(2.5).tobytes(), np.float64(2).tobytes()))
    with pytest.raises(InputError, match=r"damaged Parquet.*checksum"):
        read_table(path)


def test_damage_anywhere_gives_one_line(path):
    FRAME.to_parquet(path)
    content, random = path.read_bytes(), np.random.default_rng(0)
    messages = []
    for at in random.integers(5, len(content), 60):
        for damaged in (content[:at], content[:at] + b"\xff" + content[at + 1 :]):
            path.write_bytes(damaged)
            try:
                assert len(open_file(path).first_batch) == len(FRAME)
            except InputError as error:
                messages.append(str(error))
    assert len(messages) > 60
    assert all(message.isprintable() for message in messages)


class ObjectStore(fsspec.AbstractFileSystem):
    """Flat keys, as in S3. Each request first raises the next of `failures`, unless it is None."""

    protocol = "objects"
    objects, failures = {}, []

    def _request(self):
        if self.failures and (error := self.failures.pop(0)):
            raise error

    def ls(self, path, detail=True, **_):
        self._request()
        entries = []
        for key, content in self.objects.items():
            if key.startswith(prefix := f"{path}/"):
                name, slash, _ = key.removeprefix(prefix).partition("/")
                kind, size = ("directory", 0) if slash else ("file", len(content))
                entries.append({"name": prefix + name, "type": kind, "size": size})
        return entries

    def info(self, path, **_):
        self._request()
        if path in self.objects:
            return {"name": path, "type": "file", "size": len(self.objects[path])}
        raise FileNotFoundError(path)

    def cat_file(self, path, start=None, end=None, **_):
        self._request()
        return self.objects[path][start:end]

    def pipe_file(self, path, value, **_):
        self._request()
        self.objects[path] = value

    def cp_file(self, path1, path2, **_):
        self.objects[path2] = self.cat_file(self.info(path1)["name"])

    def rm_file(self, path):
        del self.objects[self.info(path)["name"]]
        self._request()

    def cat_ranges(self, paths, starts, ends, **_):
        """Returns its errors whatever it is told, as with fsspec 2025.3."""
        return super().cat_ranges(paths, starts, ends, on_error="return")


@pytest.fixture
def store(monkeypatch):
    fsspec.register_implementation("objects", ObjectStore, clobber=True)
    monkeypatch.setattr(ObjectStore, "objects", {"lake/t/k=1/a.parquet": as_bytes(SALES)})
    monkeypatch.setattr(ObjectStore, "failures", [])
    monkeypatch.setattr(folder_module, "_RETRY_SECONDS", (0, 0))
    return ObjectStore


@pytest.mark.parametrize("suffix", ["/", "", "_$folder$"])
def test_folder_markers_are_ignored(store, suffix):
    folders = ["t", "t/k=1", "t/k=2", "out", "out/work"]
    store.objects |= {f"lake/{name}{suffix}": b"" for name in folders}
    assert read_url("objects://lake/t").equals(SALES.with_columns(k=1))
    Folder("objects://lake/out").check_holds_only("work", "predictions")


def test_a_passing_error_in_any_request_is_retried(store):
    for n_before in range(14):
        store.failures[:] = [*[None] * n_before, OSError(errno.EBUSY, "Slow down"), TimeoutError()]
        Folder("objects://lake/out").write("a", bytes([n_before]))
        assert store.objects["lake/out/a"] == bytes([n_before])
        assert read_url("objects://lake/t").equals(SALES.with_columns(k=1))


def test_a_passing_error_in_one_of_many_ranges_is_retried(store):
    store.objects["lake/a"], store.failures[:] = b"0123", [None, ConnectionResetError()]
    ranges = ["lake/a"] * 2, [0, 2], [1, 4]
    assert Folder("objects://lake").system.cat_ranges(*ranges) == [b"0", b"23"]


@pytest.mark.parametrize("name", ["run[1]", "run?", "r*"])
def test_a_folders_path_is_no_glob(name, tmp_path):
    base = Folder(f"memory://{tmp_path}")
    for folder in (base / "run1", base / name):
        (folder / "work").create()
        (folder / "work").write("empty", b"")
        folder.write("a", b"content")
    (base / name).remove("work")
    assert (base / name).sizes() == {"a": 7}
    assert (base / "run1").sizes().keys() == {"a", "work"}


@pytest.mark.parametrize("error", [PermissionError("Denied"), ConnectionError("Reset")])
def test_a_lasting_error_is_not_called_damage(store, error):
    table = ParquetTable.of("t", find_parquet_files("objects://lake/t"))
    store.failures[:] = [None, None, *[error] * 3]
    with pytest.raises(type(error), match=str(error)):
        next(table.open(ReadOptions(), 1000).batches())


def test_a_failed_write_names_the_file_and_leaves_no_draft(tmp_path, monkeypatch):
    def fill_disk(_system, path, content):
        Path(path).write_bytes(content[:1])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(LocalFileSystem, "pipe_file", fill_disk)
    with pytest.raises(OSError, match="No space left") as raised:
        Folder(tmp_path).write("manifest", b"content")
    assert (raised.value.filename, [*tmp_path.iterdir()]) == (f"{tmp_path}/manifest", [])
