"""Installed outside the checkout, alerter does its whole job."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.daemon.logs import OOM, append, steps

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_works_when_installed(source, tmp_path, monkeypatch):
    monkeypatch.undo()  # pip needs the developer's own index and proxy
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.check_call([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT])
        (requirement,) = tmp_path.glob("*.whl")
    subprocess.check_call([*pip, "install", "--no-deps", "--target", tmp_path / "site", requirement])

    append(tmp_path / "job.out", steps(1, 50) + OOM)
    environment = {"PYTHONPATH": str(tmp_path / "site"), "HOME": str(tmp_path), "PATH": os.defpath}

    def installed(*arguments):
        return subprocess.check_output(arguments, cwd=tmp_path, env=environment, text=True)

    command = (sys.executable, "site/bin/alerter")
    assert installed(sys.executable, "-c", "import alerter; print(alerter.__file__)").startswith(str(tmp_path))
    assert json.loads(installed(*command, "replay", "job.out", "--json"))["rule"] == "crash"
    installed(*command, "report", "job.out", "-o", "report.html")
    assert "out of memory" in (tmp_path / "report.html").read_text()
    assert "Type=notify" in installed(*command, "service", "install", "--print")
