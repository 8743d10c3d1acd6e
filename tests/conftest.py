"""Gives every test a throw-away HOME and an environment with none of the user's own credentials."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from sagaflow.domain.paths import Paths
from sagaflow.testing import Harness
from tests.support import QUICK_SETTINGS, isolate, use_cached_programs

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    # Done before collection too, so that imports and session fixtures never see the real HOME.
    home = tempfile.mkdtemp(prefix="sagaflow-home-")
    config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))
    isolate(Path(home))
    use_cached_programs()


@pytest.fixture(autouse=True)
def home(tmp_path_factory):
    before = dict(os.environ)
    folder = tmp_path_factory.mktemp("home")
    isolate(folder)
    yield folder
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture
def paths(tmp_path_factory):
    """An empty SagaFlow root."""
    root = Paths.under(tmp_path_factory.mktemp("root"))
    root.create()
    return root


@pytest.fixture(scope="session")
def _shared_harness(tmp_path_factory):
    with Harness(tmp_path_factory.mktemp("shared"), QUICK_SETTINGS) as harness:
        yield harness


@pytest.fixture
def engine(_shared_harness):
    """The real engine, on a daemon and a store that all tests share."""
    yield _shared_harness
    _shared_harness.configure(QUICK_SETTINGS)
    _shared_harness.reset()


@pytest.fixture
def own_engine(tmp_path_factory):
    """The real engine in a root of its own, for tests that kill its processes or count its runs."""
    with Harness(tmp_path_factory.mktemp("own"), QUICK_SETTINGS) as harness:
        yield harness
