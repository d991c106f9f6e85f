"""The folders in `saved_shards` must open for ever: never remake them."""

import pickle
import shutil
from pathlib import Path

import fsspec
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import localsvm
from localsvm._core import Layout, Stages
from localsvm._persistence.folder import Folder
from localsvm._sharded import WORK, Manifest, shards, shards_of
from localsvm.errors import ModelFileError

SAVED = Path(__file__).parents[1] / "files" / "saved_shards"


def expected(name):
    table = pl.read_csv(SAVED / f"{name}.csv")
    return table, table.select("^probability_.*$").to_numpy()


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(SAVED / "auto", tmp_path / "model"))


@pytest.mark.parametrize("name", ["auto", "falk", "v3-falk"])
def test_a_classifier_s_folder_predicts_as_it_did(name):
    model, (table, chances) = localsvm.load(SAVED / name), expected(name)
    assert model.n_shards_ > 1
    assert_array_equal(model.predict(table), table["prediction"])
    assert_allclose(model.predict_proba(table), chances, atol=1e-4)


def test_a_folder_of_version_2_predicts_as_it_did():
    model = localsvm.load(SAVED / "v2-local-svr-in-v6")
    table = pl.read_csv(SAVED / "v2-local-svr.csv")
    assert model.n_shards_ > 1
    assert [stage["kind"] for stage in model.stages_] == ["kernel", "trees", "local"]
    assert_allclose(model.predict(table), table["prediction"], atol=0.05)
    assert_allclose(model.predict_interval(table), table["lower", "upper"], atol=0.05)


def test_a_folder_whose_files_are_of_an_unreleased_version_is_refused():
    with pytest.raises(ModelFileError, match="version 4, which no release"):
        localsvm.load(SAVED / "v2-local-svr")


def test_shards_are_read_on_demand_and_make_way(folder, monkeypatch):
    model, (table, chances) = localsvm.load(folder), expected("auto")
    model.predict(table[:1])
    assert len(shards_of(model).cache) == 1
    model.predict(table)
    assert len(shards_of(model).cache) == model.n_shards_
    monkeypatch.setattr(shards, "CACHE_BYTES", 1)
    monkeypatch.setattr(shards, "_CELLS_PER_PART", 100)
    assert_allclose(model.predict_proba(table), chances, atol=1e-4)
    assert len(shards_of(model).cache) == 1


def test_any_file_system_and_pickling_serve(folder):
    table, memory = expected("auto")[0], fsspec.filesystem("memory")
    memory.put(str(folder), "/sharded", recursive=True)
    model = pickle.loads(pickle.dumps(localsvm.load("memory://sharded")))
    assert_array_equal(model.predict(table), table["prediction"])
    memory.rm("/sharded", recursive=True)
    with pytest.raises(ModelFileError, match="copy its folder"):
        localsvm.save(model, folder / "again")


def test_a_folder_that_is_not_whole_never_loads(folder):
    shard = max(folder.glob("shard-*"))
    for damage, complaint in [
        (lambda: shard.write_bytes(shard.read_bytes()[:-1]), f"{shard.name} is damaged"),
        (shard.unlink, f"{shard.name} is missing"),
        (lambda: (folder / "manifest").write_bytes(b"PK"), "damaged"),
        ((folder / "manifest").unlink, "no manifest"),
    ]:
        damage()
        with pytest.raises(ModelFileError, match=complaint):
            localsvm.load(folder)


def test_a_flipped_bit_in_a_shard_is_found_when_it_is_read(folder):
    content = bytearray((shard := min(folder.glob("shard-*"))).read_bytes())
    content[content.index(b"manifest.json") + 100] ^= 1
    shard.write_bytes(content)
    with pytest.raises(ModelFileError, match=shard.name):
        localsvm.load(folder).predict(expected("auto")[0])


def test_global_stages_must_take_the_columns_that_the_shards_do(folder):
    manifest = Manifest.read(Folder(folder))
    (Folder(folder) / WORK).create()
    narrow = Layout(manifest.features.width, np.arange(1), np.arange(0))
    manifest._replace(global_stages=Stages(narrow, {})).write(Folder(folder))
    with pytest.raises(ModelFileError, match="damaged"):
        localsvm.load(folder)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda state: state.update(version=4), "Upgrade localsvm"),
        (lambda state: state.update(job="../../x"), "damaged"),
        (lambda state: state["partition"]["children"].fill(0), "damaged"),
        (lambda state: state["features"].update(factors=np.ones(99)), "damaged"),
    ],
)
def test_a_newer_or_altered_manifest_is_refused(folder, change, complaint):
    state = Folder(folder).read_values("manifest")
    change(state)
    Folder(folder).write_values("manifest", state)
    with pytest.raises(ModelFileError, match=complaint):
        localsvm.load(folder)
