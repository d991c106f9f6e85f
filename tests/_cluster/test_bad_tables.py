"""Odd and damaged tables raise `InputError`, which the command line shows without a traceback."""

from datetime import timedelta

import dask
import dask.dataframe as dd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.exceptions import PanicException

from localsvm import cluster
from localsvm._cluster.tasks import connect, delayed_task, delayed_value
from localsvm.errors import InputError
from tests._cluster.tables import FALK, board, fit

TABLE = board(60)

NOT_LABELS = {
    "list": pa.array([[1], [2]] * 30),
    "binary": pa.array([b"\xff", b"a"] * 30),
    "duration": pa.array([timedelta(1), timedelta(2)] * 30),
    "date out of range": pa.array([1, 2**31 - 1] * 30, pa.date32()),
    "time out of range": pa.array([1, 2**63 - 1] * 30, pa.timestamp("us")),
}


@pytest.fixture(scope="module")
def model(client, tmp_path_factory):
    return fit(client, tmp_path_factory.mktemp("bad_tables"), TABLE)


@pytest.fixture
def assert_refused(client, model, tmp_path):
    """Checks that training and prediction both refuse an Arrow table, a path or a dataframe."""

    def check(data, message, target="y"):
        if isinstance(data, pa.Table):
            pq.write_table(data, tmp_path / "data.parquet")
            data = tmp_path / "data.parquet"
        with pytest.raises(InputError, match=message):
            cluster.fit(FALK, data, target=target, out=tmp_path / "model", client=client)
        with pytest.raises(InputError, match=message):
            cluster.predict(model, data, target=target, out=tmp_path / "out", client=client)

    return check


@pytest.mark.parametrize("name", NOT_LABELS)
def test_a_target_that_cannot_hold_labels(assert_refused, name):
    assert_refused(TABLE.drop("y").to_arrow().append_column("y", NOT_LABELS[name]), "'y' holds")


def test_a_column_that_cannot_be_read(assert_refused):
    not_utf8 = pa.array([b"\xff\xfe", b"a"] * 30).view(pa.string())
    table = TABLE.to_arrow().append_column("c", not_utf8)
    assert_refused(table, r"data\.parquet .* cannot be read, 'c'")


def test_a_file_without_columns(assert_refused):
    assert_refused(pa.table({"__index_level_0__": [1, 2]}), "has no columns")


def test_a_file_that_is_damaged_behind_intact_metadata(assert_refused, tmp_path):
    pq.write_table(TABLE.to_arrow(), path := tmp_path / "damaged.parquet")
    content = path.read_bytes()
    path.write_bytes(content[:4] + b"\xff" * 200 + content[204:])
    assert_refused(path, "damaged Parquet")


def test_a_target_that_is_not_a_name(assert_refused):
    assert_refused(TABLE.to_arrow(), "target takes a column's name", target=2)


def dataframe(*partitions):
    frames = [dask.delayed(frame) for frame in partitions]
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(frames, meta=partitions[0][:0], verify_meta=False)


@pytest.mark.parametrize("cells", [[1, "a"], [1j, 2j], [2**70, 1]])
def test_a_dataframe_that_polars_cannot_hold(assert_refused, cells):
    data = dataframe(TABLE.to_pandas().assign(c=cells * 30))
    assert_refused(data, "partition 0 has a column that cannot be read")


def test_partitions_that_differ(assert_refused):
    frame = TABLE.to_pandas()
    assert_refused(dataframe(frame, frame.drop(columns="b")), "partition 1 .* 'b'")
    assert_refused(dataframe(frame, frame.assign(y=[[1]] * 60)), "'y' holds")
    assert_refused(dataframe(frame, frame.assign(a=[[1]] * 60)), "list")


def test_a_column_may_be_named_with_a_star(client, tmp_path):
    model = fit(client, tmp_path, TABLE.rename({"b": "*"}))
    assert model.feature_names_in_.tolist() == ["a", "*"]


def panic():
    raise PanicException("a bug")


@pytest.mark.parametrize(
    "task", [delayed_task(panic), delayed_task(print, inputs=[delayed_value(panic)])]
)
def test_any_other_panic_in_polars_ends_the_job(client, task):
    with connect(client) as tasks, pytest.raises(RuntimeError, match="Polars panicked: a bug"):
        tasks.run("", [task])
