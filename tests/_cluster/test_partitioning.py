import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from localsvm._cluster.partitioning import MAX_HALO_SHARE, partition_space
from localsvm._engine import Runner

RNG = np.random.default_rng(0)
SAMPLES = {
    "flat": RNG.random((1600, 2)),
    "wide": RNG.normal(size=(1600, 20)),
    "tied": RNG.integers(0, 4, (1600, 4)).astype(float),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_each_row_has_one_shard_and_halos_are_bounded_and_complete(name):
    sample = SAMPLES[name]
    partition, halo_widths = partition_space(sample, 200, 10, np.random.RandomState(0), Runner(1))
    own_rows = dict(partition.route(sample))
    assert_array_equal(np.sort(np.concatenate(list(own_rows.values()))), np.arange(len(sample)))
    assert len(own_rows) == partition.n_shards >= 8
    for shard, rows, outside in partition.gather(sample, halo_widths):
        assert_array_equal(rows[outside <= 0], own_rows[shard])
        assert len(own_rows[shard]) <= 210
        assert len(rows) - len(own_rows[shard]) <= MAX_HALO_SHARE * 200
        is_near = cdist(sample, sample[own_rows[shard]]).min(axis=1) < halo_widths[shard] - 1e-9
        assert np.isin(np.flatnonzero(is_near), rows).all()


def test_identical_rows_stay_in_one_shard():
    partition, _ = partition_space(np.ones((500, 3)), 50, 5, np.random.RandomState(0), Runner(1))
    assert partition.n_shards == 1
