import pytest

from recordings import Archive


@pytest.fixture
def archive(redis, on_each_database):
    yield (made := Archive(redis))
    made.database.close()
