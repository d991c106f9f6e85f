"""A damaged model file is refused, or still means the same; it never does anything else."""

import io
import json
import tracemalloc
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib import format as npy
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from localsvm._persistence import archive as model_archive
from localsvm._persistence.archive import read_archive, write_archive
from localsvm._persistence.model_file import read_model
from localsvm._table import TableEncoder
from localsvm.errors import ModelFileError
from tests._persistence.test_model_file import to_bytes, untidy_table

TABLE = untidy_table()
MODEL = make_pipeline(TableEncoder(), StandardScaler()).fit(TABLE, np.arange(len(TABLE)) % 2)
EXPECTED = MODEL.transform(TABLE)
DATA = to_bytes(MODEL)
seeded = settings(derandomize=True, deadline=None, max_examples=300)


def load(data):
    return read_model(io.BytesIO(data))[0]


def rezipped(replacements, compression=zipfile.ZIP_DEFLATED):
    with (
        zipfile.ZipFile(io.BytesIO(DATA)) as old,
        zipfile.ZipFile(file := io.BytesIO(), "w", compression) as new,
    ):
        for name in old.namelist():
            new.writestr(name, replacements.get(name, old.read(name)))
    return file.getvalue()


def manifest():
    with zipfile.ZipFile(io.BytesIO(DATA)) as archive:
        return json.loads(archive.read("manifest.json"))


def with_valid_checksums(content, arrays):
    write_archive(file := io.BytesIO(), content, arrays)
    return file.getvalue()


@seeded
@given(st.integers(0, len(DATA) - 1))
def test_a_cut_file(length):
    with pytest.raises(ModelFileError):
        load(DATA[:length])


@seeded
@given(st.integers(0, len(DATA) - 1), st.binary(max_size=4), st.sampled_from([None, 0, 1, 50]))
def test_changed_bytes(start, new, n_removed):
    stop = start + (len(new) if n_removed is None else n_removed)
    try:
        model = load(DATA[:start] + new + DATA[stop:])
    except ModelFileError:
        return
    np.testing.assert_array_equal(model.transform(TABLE), EXPECTED)


def test_repacking_is_harmless():
    np.testing.assert_array_equal(load(rezipped({})).transform(TABLE), EXPECTED)


def test_an_edited_manifest():
    edited = json.dumps(manifest()).replace("green", "olive")
    with pytest.raises(ModelFileError, match="altered"):
        load(rezipped({"manifest.json": edited}))


def test_a_swapped_array():
    np.save(file := io.BytesIO(), read_archive(io.BytesIO(DATA))[1][0] + 1)
    with pytest.raises(ModelFileError, match="checksum"):
        load(rezipped({"0.npy": file.getvalue()}))


def test_a_newer_format():
    with pytest.raises(ModelFileError, match=r"version 99.*Upgrade"):
        load(rezipped({"manifest.json": json.dumps(manifest() | {"version": 99})}))


@pytest.mark.parametrize("version", [2, 5])
def test_a_version_that_was_never_released_is_refused(version):
    with pytest.raises(ModelFileError, match=f"version {version}, which no release"):
        load(rezipped({"manifest.json": json.dumps(manifest() | {"version": version})}))


def test_endless_nesting():
    with pytest.raises(ModelFileError, match="damaged"):
        load(rezipped({"manifest.json": "[" * 100_000}))


def test_unbounded_compression():
    with pytest.raises(ModelFileError, match="compressed in an unknown way"):
        load(rezipped({}, zipfile.ZIP_BZIP2))


@pytest.mark.parametrize(
    ("declared", "message"), [(True, "over the limit"), (False, "does not match the manifest")]
)
def test_a_huge_shape_allocates_nothing(declared, message):
    shape, edited = (2**28,), manifest()
    npy.write_array_header_1_0(
        header := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": shape}
    )
    entry = edited["content"]["arrays"][0]
    entry.update({"crc": zipfile.crc32(header.getvalue())} | ({"shape": shape} if declared else {}))
    edited["checksum"] = model_archive._checksum(edited["content"])
    data = rezipped({"0.npy": header.getvalue(), "manifest.json": json.dumps(edited)})
    tracemalloc.start()
    with pytest.raises(ModelFileError, match=message):
        load(data)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10**7


def test_an_endless_range():
    with pytest.raises(ModelFileError, match="malformed"):
        load(with_valid_checksums({"model": {"range": [0, 10**12, 1]}, "notes": []}, []))


def test_only_registered_classes_are_built():
    content = {"model": {"estimator": ["SVC", {"dict": []}, {"dict": []}, None]}, "notes": []}
    with pytest.raises(ModelFileError, match="'SVC', unknown"):
        load(with_valid_checksums(content, []))


@pytest.mark.parametrize("change", [lambda a: a[1:], lambda a: a[None], lambda a: a.astype(str)])
def test_arrays_that_do_not_fit_the_model(change):
    content, arrays, _ = read_archive(io.BytesIO(DATA))
    # Which categories have a column, and the rows' keys, have a length that no other part repeats.
    for number, own in enumerate(arrays):
        if own.dtype == np.int64 or np.array_equal(own, MODEL[0]._fingerprint.keys):
            continue
        changed = [change(array) if n == number else array for n, array in enumerate(arrays)]
        with pytest.raises(ModelFileError, match="damaged"):
            load(with_valid_checksums(content, changed))


@pytest.mark.parametrize(("part", "values"), [("indices", [0, 2]), ("indptr", [0, 9, 0])])
def test_sparse_indices_out_of_range(part, values):
    matrix = sparse.csr_array(np.eye(2))
    getattr(matrix, part)[:] = values
    with pytest.raises(ModelFileError, match="damaged"):
        load(to_bytes(MODEL, {"matrix": matrix}))
