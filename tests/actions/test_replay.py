import json

from click.testing import CliRunner

from alerter.cli import main
from tests.monitor.timeline import BANNER, OOM, report

STEPS = [report(step) for step in range(1, 31)]


def replay(folder, actions, *options):
    lines = [*STEPS, OOM, BANNER, *STEPS, report(31, loss=float("nan")), report(32, loss=float("nan"))]
    (folder / "gpt.out").write_text("\n".join(lines) + "\n")
    (folder / "config.yaml").write_text(f"actions: {actions}\n")
    return CliRunner().invoke(main, ["replay", str(folder / "gpt.out"), "-c", str(folder / "config.yaml"), *options])


def test_it_shows_what_would_have_been_done_about_the_incidents_that_match(tmp_path):
    lines = replay(tmp_path, "[{rules: non_finite, do: cancel, after: 5m}]", "--json").stdout.splitlines()
    actions = {incident["rule"]: incident.get("action") for incident in map(json.loads, lines)}
    assert actions["crash"] is None
    assert actions["non_finite"]["dry_run"]
    assert actions["non_finite"]["text"].startswith("Its job would have been cancelled 5 min after the alert")


def test_it_keeps_to_the_limit_for_a_run(tmp_path):
    shown = " ".join(replay(tmp_path, "[{do: cancel, at_most: 1}]", "--full").stdout.split())
    assert shown.count("would have been cancelled") == 1
    assert "`at_most` is 1" in shown


def test_a_misspelt_rule_is_refused(tmp_path):
    result = replay(tmp_path, "[{rules: run_staled, do: requeue}]")
    assert result.exit_code == 78
    assert "run_stalled" in result.stderr
