import pytest

from benchmarks.data import DataMissing


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Skip, and say why, when real data is not at hand."""
    try:
        return (yield)
    except DataMissing as missing:
        pytest.skip(str(missing))


pytest_runtest_setup = pytest_runtest_call


@pytest.fixture
def in_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
