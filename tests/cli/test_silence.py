import time

import pytest

from tests.cli.state_site import Site
from tests.notify.timeline import incident


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_an_id_silences_that_rule_in_that_run_from_then_on(site):
    site.record("opened", incident("7f3a", run="sft"))
    site.record("resolved", incident("7f3a", run="sft"))
    result = site.run("silence", "7f", "--for", "2h")
    assert result.stdout.startswith("Silenced loss_divergence in sft (up to warning) for 2 h. To undo:")
    namesake = incident("namesake", run="sft", run_key="/elsewhere/sft")
    site.record("opened", incident("again", run="sft"), incident("other", rule="crash", run="sft"), namesake)
    assert site.team.heard[2:] == ["opened other", "opened namesake"]


@pytest.mark.parametrize(
    ("options", "scope"), [(["--run", "s*"], "loss_divergence in s*"), (["--rule", "crash"], "crash in sft")]
)
def test_an_option_replaces_that_part_of_an_id(site, options, scope):
    site.record("opened", incident("7f3a", run="sft"))
    assert site.run("silence", "7f", *options, "--forever").stdout.startswith(f"Silenced {scope} for ever.")


def test_a_silence_is_listed_and_can_be_removed_whether_or_not_the_daemon_has_taken_it(site):
    site.run("silence", "--run", "debug-*", "--rule", "crash", "--forever")
    (waiting,) = site.json("silence", "--list")
    assert (waiting["run"], waiting["rule"], waiting["until"]) == ("debug-*", "crash", None)
    site.record("opened", incident("debug-1", rule="crash"))
    assert site.json("silence", "--list") == [waiting]
    assert f"{waiting['id']}  crash in debug-*  for ever" in site.run("silence", "--list").stdout
    assert site.team.heard == []

    assert site.run("silence", "--remove", waiting["id"][:3]).stdout == "Removed the silence on crash in debug-*.\n"
    assert site.run("silence", "--list").stderr == "No silence is in force.\n"
    site.record("opened")
    assert site.team.heard == ["opened debug-1"]


def test_a_glob_is_a_path_from_where_it_was_typed_through_any_link(site, tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    (tmp_path / "logs").symlink_to("scratch")
    monkeypatch.chdir(tmp_path)
    site.run("silence", "--run", "logs/*.out", "--forever")
    site.record("opened", incident("a", file=f"{tmp_path}/scratch/a.out"), incident("b", file="/elsewhere/b.out"))
    assert site.team.heard == ["opened b"]


@pytest.mark.parametrize(
    ("more", "rule"), [("rules: {kl_up: {type: loss_divergence, metric: kl}}", "kl_up"), ("mistake: 1", "crash")]
)
def test_a_rule_is_one_of_the_configs_or_a_built_in_one_if_that_does_not_load(site, more, rule):
    site.config.write_text(site.config.read_text() + more)
    assert site.run("silence", "--rule", rule, "--forever").exit_code == 0


def test_a_silence_that_has_ended_is_not_listed(site):
    site.run("silence", "--for", "1ms")
    time.sleep(0.002)
    assert site.json("silence", "--list") == []


def test_a_silence_that_covers_nothing_open_says_so_since_it_may_be_a_typo(site):
    site.record("opened", incident("a"))
    assert "covers no incident" in site.run("silence", "--run", "b", "--for", "1h").stderr
    assert "covers no incident" not in site.run("silence", "--rule", "loss_divergence", "--for", "1h").stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "give one of"),
        (["--list", "--forever"], "give one of"),
        (["--run", "a"], "for how long"),
        (["--for", "1h", "--forever"], "for how long"),
        (["--for", "2"], "not a duration"),
        (["--for", "0s"], "longer than zero"),
        (["--for", "99999999999w"], "--forever"),
        (["--run", "", "--forever"], "cannot be empty"),
        (["--rule", "crsh", "--forever"], "did you mean 'crash'?"),
        (["--forever", "--json"], "goes with --list"),
        (["--remove", "beef"], "no silence has the id"),
    ],
)
def test_a_bad_call_is_explained_and_asks_nothing_of_the_daemon(site, arguments, complaint):
    result = site.run("silence", *arguments)
    assert result.exit_code == 2
    assert complaint in result.stderr
    assert not site.state_dir.exists()
