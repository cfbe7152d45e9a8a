"""The command line as a whole, and its smaller commands."""

import json
import os
import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner

from alerter.cli import COMMANDS, main
from alerter.config.config import Config
from alerter.config.locations import default_config
from tests.daemon.logs import append, steps
from tests.daemon.process import ALERTER

WEBHOOK = "https://hooks.slack.example/services/T0/B0/secretpart"

pytestmark = pytest.mark.usefixtures("no_slurm")


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())


def alerter(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, prog_name="alerter")


@pytest.mark.parametrize("command", [name for name in COMMANDS if name != "demo"])
def test_help_has_examples(command):
    assert f"  alerter {command}" in alerter(command, "--help").stdout


def test_it_knows_its_version():
    assert alerter("--version").stdout.startswith("alerter 1.")


def test_the_shell_can_complete_commands():
    environment = os.environ | {"_ALERTER_COMPLETE": "bash_complete", "COMP_WORDS": "alerter rep", "COMP_CWORD": "1"}
    assert subprocess.check_output(ALERTER, env=environment, text=True).split() == ["plain,replay", "plain,report"]


@pytest.mark.parametrize("command", [["run"], ["check"], ["replay", "-"], ["test-sink"], ["service", "install"]])
def test_a_bad_config_exits_with_78_naming_file_line_and_cause(tmp_path, command):
    (tmp_path / "config.yaml").write_text("watch: a\nrulez: {}\n")
    done = alerter(*command, "-c", tmp_path / "config.yaml")
    assert (done.exit_code, done.stdout) == (78, "")
    assert f"{tmp_path}/config.yaml:2: unknown key 'rulez'; did you mean 'rules'?" in done.stderr


def test_a_config_that_is_named_must_be_there(tmp_path):
    os.environ["ALERTER_CONFIG"] = str(tmp_path / "missing.yaml")
    assert "missing.yaml: cannot read it: No such file" in alerter("check").stderr


def test_run_with_nothing_to_watch_says_what_to_type():
    done = alerter("run")
    assert (done.exit_code, "alerter run 'logs/*.out'" in done.stderr) == (2, True)


def test_check_says_what_it_would_watch_and_where_it_would_send(daemon):
    append(daemon.logs / "good.out", steps(1, 20))
    append(daemon.logs / "mute.out", "wandb: syncing\n")
    daemon.configure(
        watch=["logs/*.out", "logs", "later/*.out"],
        sinks={"team": {"type": "slack", "webhook_url": WEBHOOK}},
        routes=[{"to": "team", "min_severity": "critical"}],
    )
    shown = alerter("check", "-c", daemon.config).stdout
    for expected in ("*.out: 2 logs", "step 20, loss, tokens_per_s", "no progress is recognised", "is a folder"):
        assert expected in shown
    for expected in ("nothing matches yet", "critical and above", "nothing, since no route names it"):
        assert expected in shown
    assert "secretpart" not in shown
    rows = map(json.loads, alerter("check", "-c", daemon.config, "--json").stdout.splitlines())
    assert [row["kind"] for row in rows] == ["watch"] * 3 + ["sink"] * 2
    assert not daemon.state.exists()


def test_check_shows_the_logs_of_running_slurm_jobs(slurm, tmp_path):
    append(tmp_path / "slurm-7.out", steps(1, 20))
    slurm.queue("7", logs=[f"{tmp_path}/slurm-%j.out"])
    assert f"{tmp_path}/slurm-7.out  step 20" in alerter("check").stdout


@pytest.mark.parametrize(
    ("variables", "sinks"), [({}, ["console"]), ({"SLACK_WEBHOOK_URL": WEBHOOK}, ["console", "slack"])]
)
def test_init_writes_a_working_config_with_no_secret_in_it(tmp_path, monkeypatch, variables, sinks):
    monkeypatch.chdir(tmp_path)
    os.environ.update(variables)
    assert alerter("init", "my #1: logs/*.out").exit_code == 0
    config = Config(default_config())
    assert ([watch.id for watch in config.watches], list(config.sinks())) == ([f"{tmp_path}/my #1: logs/*.out"], sinks)
    assert "secretpart" not in default_config().read_text()


def test_init_watches_slurm_where_there_is_one_and_replaces_nothing_unasked(slurm):
    alerter("init")
    assert Config(default_config()).watches[0].id == "slurm:me"
    assert [alerter("init", "/a").exit_code, alerter("init", "/a", "--force").exit_code] == [1, 0]


def test_service_print_shows_the_unit_and_changes_nothing(daemon, private_home):
    printed = alerter("service", "install", "--print", "-c", daemon.config).stdout
    assert f"ExecStart={sys.executable} -P -m alerter run --config {daemon.config}\n" in printed
    assert f"\nConditionHost={os.uname().nodename}\n" in printed
    assert list(private_home.iterdir()) == []
    system = alerter("service", "install", "--print", "--system", "--run-as", "ops", "-c", daemon.config).stdout
    assert ("User=ops\n" in system, "ConditionHost" in system) == (True, False)


def test_with_no_user_manager_service_install_gives_a_way_that_works(daemon, private_home):
    done = alerter("service", "install", "-c", daemon.config)
    assert (done.exit_code, "crontab -e" in done.stderr) == (1, True)
    assert list(private_home.iterdir()) == []


def test_the_demo_shows_a_stall_a_spike_and_a_nan_and_ends_by_itself():
    shown = subprocess.check_output([*ALERTER, "demo"], text=True, stderr=subprocess.DEVNULL)
    rules = [line.split()[1].rstrip(",") for line in shown.splitlines() if line.startswith("  Rule")]
    assert list(dict.fromkeys(rules)) == ["periodic_stall", "loss_spike", "non_finite"]


def test_a_mistyped_command_is_answered_with_the_right_one():
    assert "'status'" in alerter("stauts").stderr


@pytest.mark.parametrize(
    ("redirection", "status", "said"),
    [("> /dev/full", 1, "Error: No space left on device\n"), (">&-", 0, ""), ("| /usr/bin/head -1 > /dev/null", 0, "")],
)
def test_problem_with_standard_output_is_no_traceback(tmp_path, redirection, status, said):
    append(tmp_path / "a.out", steps(1, 5000))
    script = f"set -o pipefail; {shlex.join(ALERTER)} parse {tmp_path}/a.out --json {redirection}"
    done = subprocess.run(["/bin/bash", "-c", script], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (status, said)
