import pytest


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    """Tests name files as a user would, relative to an empty folder."""
    monkeypatch.chdir(tmp_path)
