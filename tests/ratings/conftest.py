import pytest

from tests.ratings import reference


@pytest.fixture(scope="session")
def movietweetings(shared_data):
    return reference.read_movietweetings(shared_data)


@pytest.fixture
def write_csv(tmp_path):
    def write(text):
        path = tmp_path / "ratings.csv"
        path.write_text(text)
        return path

    return write
