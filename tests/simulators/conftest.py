import pytest

from java_simulators import compile_simulators_into


@pytest.fixture(scope="session")
def classes(tmp_path_factory):
    return compile_simulators_into(tmp_path_factory.mktemp("simulators"))
