import pytest

from localsvm._cluster.tasks import local_cluster


@pytest.fixture(scope="package")
def client():
    """Two worker processes, on loopback."""
    with local_cluster(2) as client:
        yield client
