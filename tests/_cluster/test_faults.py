import os
import socket
import subprocess
import sys

import polars as pl
import psutil
import pytest
from distributed import WorkerPlugin
from numpy.testing import assert_array_equal
from sklearn.base import clone

import localsvm
from localsvm import cluster
from localsvm._cluster import fit_job
from localsvm.errors import InputError, ModelFileError
from tests._cli.commands import ENVIRONMENT
from tests._cluster.tables import FALK, board, fit, write

TABLE, X = board(8000), board(1000, seed=1).drop("y")


class DieOnce(WorkerPlugin):
    """Logs each shard that starts, and ends the worker that is first to start its third."""

    def __init__(self, folder):
        self.folder, self.n_started = folder, 0

    def transition(self, key, start, finish, **_):
        if finish == "executing" and str(key).startswith("train_shard-"):
            self.n_started += 1
            with (self.folder / "started").open("a") as log:
                print(key, file=log)
            if self.n_started == 3 and not (self.folder / "died").exists():
                (self.folder / "died").touch()
                os._exit(1)


@pytest.fixture(scope="module")
def expected(client, tmp_path_factory):
    return fit(client, tmp_path_factory.mktemp("uninterrupted"), TABLE).predict_proba(X)


@pytest.fixture
def interrupt(client, tmp_path, monkeypatch):
    """Runs a job that stops just before its manifest, and returns its shards' files."""

    def stop(*_):
        raise KeyboardInterrupt

    def run(estimator=FALK):
        with monkeypatch.context() as patch:
            patch.setattr(fit_job, "_write_manifest", stop)
            with pytest.raises(KeyboardInterrupt):
                fit(client, tmp_path, TABLE, estimator)
        return shard_mtimes(tmp_path)

    return run


def shard_mtimes(folder):
    return {path: path.stat().st_mtime_ns for path in sorted(folder.glob("model/shard-*"))}


def test_a_rerun_trains_only_the_missing_and_damaged_shards(client, tmp_path, interrupt, expected):
    lost, damaged, *finished = (before := interrupt())
    with pytest.raises(ModelFileError, match="has not finished"):
        localsvm.load(tmp_path / "model")
    lost.unlink()
    damaged.write_bytes(damaged.read_bytes()[:-100])
    assert_array_equal(fit(client, tmp_path, TABLE).predict_proba(X), expected)
    assert [
        path for path, mtime in shard_mtimes(tmp_path).items() if before[path] == mtime
    ] == finished
    assert not (tmp_path / "model/_unfinished").exists()


def test_a_job_without_a_seed_resumes_too(client, tmp_path, interrupt):
    unseeded = clone(FALK).set_params(random_state=None)
    before = interrupt(unseeded)
    fit(client, tmp_path, TABLE, unseeded.set_params(n_jobs=1))
    assert shard_mtimes(tmp_path) == before


@pytest.mark.parametrize(
    "change",
    [
        {"table": TABLE.with_columns(a=pl.col("a") + (pl.int_range(pl.len()) == 7777) * 1e-9)},
        {"estimator": clone(FALK).set_params(C=11)},
        {"shard_rows": 1001},
    ],
)
def test_other_data_or_settings_reuse_nothing(client, tmp_path, interrupt, change):
    before = interrupt()
    fit(client, tmp_path, **{"table": TABLE} | change)
    assert not shard_mtimes(tmp_path).keys() & before.keys()


def test_an_interrupted_job_leaves_the_old_model_whole(client, tmp_path, interrupt, expected):
    fit(client, tmp_path, TABLE)
    interrupt(clone(FALK).set_params(C=0.1))
    assert_array_equal(localsvm.load(tmp_path / "model").predict_proba(X), expected)


def test_a_folder_that_workers_cannot_see_is_refused(client, tmp_path):
    data = write(TABLE, tmp_path / "data.parquet")
    with pytest.raises(InputError, match="cannot see memory://"):
        cluster.fit(FALK, data, target="y", out="memory://model", client=client)


def test_a_local_cluster_listens_only_on_loopback(client):
    processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
    links = [link for process in processes for link in process.net_connections()]
    assert {link.laddr.ip for link in links if link.status == "LISTEN"} == {"127.0.0.1"}


def test_a_scheduler_that_does_not_answer_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr("localsvm._cluster.tasks._CONNECT_SECONDS", 0.5)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"No Dask scheduler answered at {address}"):
            fit(address, tmp_path, TABLE)
    assert not (tmp_path / "model").exists()


def test_without_dask_a_model_predicts_and_training_names_the_extra(client, tmp_path):
    label = fit(client, tmp_path, TABLE[:2000]).predict([[0.1, 0.1]])[0]
    script = """if True:
        import sys
        sys.modules.update(dask=None, distributed=None, pyarrow=None)
        import localsvm._cli.app
        model = localsvm.load("model")
        print(model.predict(dict.fromkeys(model.feature_names_in_, 0.1))[0])
        localsvm._cli.app.main("fit data.parquet -o other --cluster local".split())
    """
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.stdout == f"{label}\n"
    assert done.stderr.endswith('pip install ".[cluster]"\n')
    assert done.stderr.startswith("error: ")


def test_a_lost_worker_costs_only_its_unfinished_shards(client, tmp_path, expected):
    client.register_plugin(DieOnce(tmp_path), name="die")
    try:
        model = fit(client, tmp_path, TABLE)
    finally:
        client.wait_for_workers(2, timeout=120)
        client.unregister_worker_plugin("die")
    assert (tmp_path / "died").exists()
    assert_array_equal(model.predict_proba(X), expected)
    # The shard that it began, and perhaps the one whose result was still on its way.
    assert len((tmp_path / "started").read_text().split()) - model.n_shards_ in (1, 2)
