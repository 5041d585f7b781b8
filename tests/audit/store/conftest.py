import secrets

import pytest

from tests.support.redis import RedisServer
from tests.support.stores import store_from


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(params=["embedded", "redis"])
def settings(request, tmp_path):
    """The config keys of an empty store, of each kind in turn."""
    if request.param == "embedded":
        return {"data_dir": str(tmp_path / "data")}
    return {"store": request.getfixturevalue("shared_redis").url, "redis": {"prefix": secrets.token_hex(4)}}


@pytest.fixture
async def connect():
    """Opens stores, and closes them after the test."""
    opened = []

    def connect(settings):
        opened.append(store_from(settings))
        return opened[-1]

    yield connect
    for store in opened:
        await store.close()


@pytest.fixture
def store(connect, settings):
    return connect(settings)
