import pytest
from export.databases import CONNECTIONS, Database


@pytest.fixture(scope="session", params=CONNECTIONS)
def database(request, tmp_path_factory):
    with CONNECTIONS[request.param](tmp_path_factory.mktemp(request.param)) as execute:
        yield Database(request.param, execute)
