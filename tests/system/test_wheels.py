"""The README's install needs no compiler. A wheel for glibc 2.17 also suits every later one. It asks pip's index."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.system


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_every_dependency_has_a_wheel_for_the_readmes_python_on_glibc_2_17(machine, tmp_path, monkeypatch):
    monkeypatch.undo()  # pip needs the developer's own index and proxy
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [each for name, extra in project["optional-dependencies"].items() if name != "dev" for each in extra]
    python = re.search(r"uv tool install --python (\S+) --no-build", (ROOT / "README.md").read_text())[1]
    platforms = [f"--platform={tag}_{machine}" for tag in ("manylinux2014", "manylinux_2_17", "manylinux_2_5")]
    options = ["--quiet", "--dry-run", "--only-binary=:all:", f"--python-version={python}", f"--target={tmp_path}"]
    subprocess.check_call(
        [sys.executable, "-m", "pip", "install", *options, *platforms, *project["dependencies"], *extras]
    )
