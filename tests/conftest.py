import os

import pytest

from jvm_worker import worker

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def pytest_runtest_setup(item):
    if os.name != "posix" and item.get_closest_marker("posix"):
        pytest.skip("This test needs POSIX.")


@pytest.fixture(scope="session")
def jvm():
    with worker("") as call:
        yield call


@pytest.fixture(scope="session")
def simd_jvm():
    with worker("--add-modules=jdk.incubator.vector") as call:
        yield call


@pytest.fixture
def tmp_path(tmp_path):
    """Gives each test a deeper folder, since an export looks for statistics up to two folders above a checkpoint."""
    folder = tmp_path / "a" / "b"
    folder.mkdir(parents=True)
    return folder
