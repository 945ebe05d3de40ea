import pytest

from tests.placements.field import Cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, postgres):
    with Cluster(tmp_path_factory.mktemp("cluster"), postgres.new_database()) as cluster:
        yield cluster
