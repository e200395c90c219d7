import pytest


@pytest.fixture
def tmp_path(tmp_path):
    """An export looks for statistics up to two folders above a checkpoint, so each test lies deeper than that."""
    folder = tmp_path / "a" / "b"
    folder.mkdir(parents=True)
    return folder
