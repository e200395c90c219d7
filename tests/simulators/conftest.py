import pytest

from java_simulators import compile_into


@pytest.fixture(scope="session")
def classes(tmp_path_factory):
    return compile_into(tmp_path_factory.mktemp("simulators"))
