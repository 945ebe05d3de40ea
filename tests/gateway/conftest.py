import pytest

from tests.gateway.bench import Bench


@pytest.fixture
def make(tmp_path):
    benches = []

    def make(**options):
        benches.append(bench := Bench(tmp_path / f"{len(benches)}.sqlite", **options))
        bench.acquire()
        return bench

    yield make
    for bench in benches:
        bench.close()


@pytest.fixture
def bench(make):
    return make()
