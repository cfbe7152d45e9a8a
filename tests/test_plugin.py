"""What plugins may rely on."""

import ast
import importlib
from pathlib import Path

import pytest

from alerter import plugin, rules

# Each line is a released name, and then its public members.
RELEASED = [line.split() for line in Path(__file__).with_name("released_names.txt").read_text().splitlines()]
RULE_FILES = sorted(set(Path(rules.__file__).parent.glob("[a-z]*.py")) - {Path(rules.protocol.__file__)})


@pytest.mark.parametrize("names", RELEASED, ids=lambda names: names[0])
def test_every_released_name_and_member_is_still_there(names):
    module, name = names[0].split(".")
    public = getattr(importlib.import_module(f"alerter.{module}"), name)
    declared = {member for kind in getattr(public, "__mro__", ()) for member in getattr(kind, "__annotations__", ())}
    assert [member for member in names[1:] if not hasattr(public, member) and member not in declared] == []
    assert module != "plugin" or name in plugin.__all__


@pytest.mark.parametrize("file", RULE_FILES, ids=lambda file: file.stem)
def test_a_built_in_rule_imports_only_what_a_plugin_may(file):
    imported = set()
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom):
            imported |= {f"{'alerter.rules' if node.level else node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
    ours = {name for name in imported if name.startswith("alerter")}
    assert ours <= {f"alerter.plugin.{name}" for name in plugin.__all__}
    assert "alerter.plugin.Rule" in ours
