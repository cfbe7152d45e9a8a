import json

import pytest


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


@pytest.fixture
def labelled(folder):
    """Puts a log and its label in the folder."""

    def write(name, text, **label):
        (folder / f"{name}.log").write_text(text)
        (folder / f"{name}.json").write_text(json.dumps({"must": [], "may": []} | label))

    return write
