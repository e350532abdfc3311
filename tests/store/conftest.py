import pytest

from shortlist.settings import Settings
from shortlist.store.opening import open_store
from tests.servers import RedisServer, redis_cluster


@pytest.fixture(scope="package")
def single(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield [server]


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    with redis_cluster(tmp_path_factory.mktemp("cluster")) as nodes:
        yield nodes


@pytest.fixture(params=["sqlite", "single", "cluster"])
def servers(request):
    return [] if request.param == "sqlite" else request.getfixturevalue(request.param)


@pytest.fixture
def settings(servers, tmp_path):
    return Settings(home=tmp_path / "home", redis_url=servers[0].url if servers else None)


@pytest.fixture
def store(settings):
    store = open_store(settings)
    yield store
    store.close()
