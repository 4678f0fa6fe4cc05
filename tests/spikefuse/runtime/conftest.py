import pytest

from spikefuse.runtime import Source


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    folder = tmp_path / "kernel cache"
    monkeypatch.setenv("SPIKEFUSE_CACHE", str(folder))
    return folder


@pytest.fixture
def source(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text)
        return Source(tmp_path / name)

    return write
