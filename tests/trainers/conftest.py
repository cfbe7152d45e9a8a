import os

import pytest

from tests.trainers.launcher import Launcher


@pytest.fixture(scope="session")
def trainers_python():
    """An interpreter that has what requirements.txt lists."""
    if not (python := os.environ.get("TRAINERS_PYTHON")):
        pytest.skip("needs TRAINERS_PYTHON, which `make test-trainers` sets")
    return os.path.abspath(python)


@pytest.fixture
def launcher(trainers_python):
    """Its jobs end with the test."""
    started = Launcher(trainers_python)
    yield started
    started.stop_all()
