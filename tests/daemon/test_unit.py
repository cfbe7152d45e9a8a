from pathlib import Path

import pytest

from alerter.config.config import Config
from alerter.daemon import unit
from alerter.daemon.service import Service
from tests.daemon.logs import append

SHIPPED = Path(__file__).parents[2] / "systemd"
IN_SYSTEMD_239 = {
    *("Description", "ConditionHost", "Wants", "After", "StartLimitIntervalSec", "Type", "ExecStart", "ExecReload"),
    *("EnvironmentFile", "Environment", "WatchdogSec", "Restart", "RestartSec", "RestartPreventExitStatus"),
    *("TimeoutStopSec", "LimitCORE", "UMask", "NoNewPrivileges", "User", "StateDirectory", "StateDirectoryMode"),
    *("ProtectSystem", "WantedBy"),
}


@pytest.mark.parametrize(("scope", "text"), [("user", unit.user_unit()), ("system", unit.system_unit())])
def test_the_shipped_units_are_what_service_install_writes_and_need_no_new_systemd(scope, text):
    assert (SHIPPED / scope / unit.NAME).read_text() == text, "run `make generated`"
    assert {line.partition("=")[0] for line in text.splitlines() if line[:1].isalpha()} <= IN_SYSTEMD_239
    assert "\nType=notify\n" in text


def test_the_users_unit_leaves_the_secrets_to_alerter_and_sets_only_what_python_needs(monkeypatch):
    for name, value in {"LD_LIBRARY_PATH": "/my libs/100%", "SLURM_CLUSTERS": "east", "HTTPS_PROXY": "a:b@c"}.items():
        monkeypatch.setenv(name, value)
    service, config = Service(system=False), Config(None)
    text = service.unit_text(config, "")
    assert ("EnvironmentFile" in text, "a:b@c" in text, ' "LD_LIBRARY_PATH=/my libs/100%%"' in text) == (
        False,
        False,
        True,
    )
    assert service.variables(config).items() >= {("SLURM_CLUSTERS", "east"), ("HTTPS_PROXY", "a:b@c")}


@pytest.mark.parametrize(
    ("unit_text", "kept"),
    [(unit.system_unit(), "A=1\nB=2\n"), (unit.user_unit(), "export A=1\nB=2\n")],
    ids=["systemd reads it", "only alerter does"],
)
def test_export_is_taken_out_of_a_file_that_systemd_reads(unit_text, kept):
    service, config = Service(system=False), Config(None)
    append(service.unit_file, unit_text)
    append(service.environment_file(config), "export A=1\nB=2\n")
    service.prepare_environment_file(config)
    assert service.environment_file(config).read_text() == kept


def test_awkward_paths_are_quoted_for_systemd():
    assert unit.command_line(["/my envs/python", "100%", '$a"b']) == '"/my envs/python" 100%% "$$a\\"b"'
