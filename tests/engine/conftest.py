import pytest

from tests.engine.support import Stage


@pytest.fixture
def stage(engine, tmp_path):
    return Stage(engine, tmp_path)
