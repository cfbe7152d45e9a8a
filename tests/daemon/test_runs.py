import json
import sqlite3
from contextlib import closing

import pytest

from alerter.store import read_table
from tests.daemon.logs import OOM, append, nan, steps


def test_a_restart_goes_on_where_it_stopped_and_repeats_nothing(virtual):
    virtual.start()
    virtual.write("a.out", steps(1, 200) + nan(201) + "step 202 | lo")
    virtual.restart()
    virtual.write("a.out", "ss nan | 9000 tok/s\n" + steps(203, 400))
    assert [step for step in virtual.events if step[0] != "updated"] == [
        ("opened", "non_finite"),
        ("resolved", "non_finite"),
    ]
    assert virtual.runs["a"].step == 400


def test_what_was_read_but_not_committed_is_read_again(virtual):
    virtual.start()
    virtual.write("a.out", steps(1, 300))
    virtual.crash()
    virtual.start()
    virtual.write("a.out", steps(301, 306, loss=9))
    assert virtual.events[0] == ("opened", "loss_spike")
    assert 301 <= virtual.alerts[0]["line"] <= 306


@pytest.mark.parametrize("damage", ["UPDATE snapshots SET value = x'c40100'", "DELETE FROM snapshots"])
def test_a_lost_snapshot_is_rebuilt_quietly(virtual, damage):
    virtual.start()
    virtual.write("a.out", steps(1, 100) + steps(101, 104, loss=9) + steps(105, 400) + nan(401))
    before = virtual.events
    virtual.stop()
    with closing(sqlite3.connect(virtual.state / "alerter.db")) as database, database:
        database.execute(damage)
    virtual.start()
    virtual.wait(30)
    assert virtual.events == before
    virtual.write("a.out", steps(402, 600))
    assert virtual.events == [*before, ("resolved", "non_finite")]


def test_a_reload_keeps_positions_and_baselines_even_when_the_glob_changes(virtual):
    virtual.start()
    virtual.write("a.out", steps(1, 300))
    virtual.configure(watch=[{"path": "logs/**/*.out", "labels": {"team": "nlp"}}])
    virtual.reload()
    virtual.write("a.out", steps(301, 306, loss=9))
    assert virtual.events[0] == ("opened", "loss_spike")
    assert virtual.alerts[0]["labels"] == {"team": "nlp"}


@pytest.mark.parametrize("change", [{"watch": ["other/*.out"]}, {"rules": {"non_finite": {"enabled": False}}}])
def test_an_incident_that_nothing_watches_any_more_is_resolved(virtual, change):
    virtual.start()
    virtual.write("a.out", steps(1, 30) + nan(31))
    virtual.configure(**change)
    virtual.reload()
    virtual.wait(10)
    assert virtual.events == [("opened", "non_finite"), ("resolved", "non_finite")]


def test_files_joined_by_a_run_key_are_one_run(virtual):
    virtual.configure(watch=[{"path": "logs/*.out", "run_key": r"(\w+)\.rank\d+"}])
    virtual.start()
    for name in ("llama.rank0.out", "llama.rank1.out", "gpt.rank0.out"):
        virtual.write(name, steps(1, 30) + OOM)
    virtual.wait(10)
    assert sorted(alert["run"] for alert in virtual.alerts if alert["event"] == "opened") == ["gpt", "llama"]


def test_a_quiet_run_leaves_memory_and_comes_back_whole(virtual):
    virtual.configure(rules={"run_stalled": {"enabled": False}})
    virtual.start()
    virtual.write("a.out", steps(1, 300))
    virtual.wait(300)
    virtual.core.runs.unload_quiet()
    assert [run.monitor for run in virtual.core.runs] == [None]
    virtual.write("a.out", steps(301, 306, loss=9))
    assert virtual.events[0] == ("opened", "loss_spike")


def test_a_run_is_pruned_after_a_week_and_its_log_is_not_taken_for_new(virtual):
    virtual.start()
    virtual.write("a.out", steps(1, 30) + OOM)
    virtual.wait(1200)
    told = virtual.events
    virtual.wall_offset += 8 * 86400
    virtual.wait(10)
    virtual.core.prune()
    virtual.restart()
    assert read_table(virtual.state, "snapshots", bytes) == []
    append(virtual.logs / "a.out", "Starting training\n" + steps(31, 60))
    virtual.settle()
    virtual.wait(30)
    assert virtual.events == told
    assert virtual.runs["a"].step == 60


def test_a_log_that_a_reload_excludes_is_no_longer_watched(virtual):
    virtual.start()
    virtual.write("a.out", steps(1, 30) + nan(31))
    virtual.configure(watch=[{"path": "logs/*.out", "exclude": "a.out"}])
    virtual.reload()
    assert (virtual.events[-1], virtual.runs) == (("resolved", "non_finite"), {})


def test_no_token_from_a_log_is_stored(virtual):
    token = "hf_" + "A1b2" * 9
    virtual.start()
    virtual.write("a.out", steps(1, 30) + nan(31).replace("\n", f" {token}\n") + OOM.replace("Tried", token) + token)
    virtual.wait(10)
    virtual.restart()
    virtual.wait(10)
    assert virtual.runs["a"].state == "crashed"
    assert token.encode() not in (virtual.state / "alerter.db").read_bytes()


TOKEN = "hf_" + "A1b2" * 9


@pytest.mark.parametrize(
    "text",
    [
        f"login {TOKEN} █".encode()[:-1],
        f"d\xe9j\xe0 {TOKEN} ".encode("latin-1"),
        f"\x1b[32m{TOKEN}\x1b[0m".encode(),
        f"login {TOKEN} █".encode("utf-16")[:-1],
    ],
    ids=["half a character", "latin-1", "coloured", "utf-16"],
)
def test_no_token_in_an_unfinished_line_is_stored(virtual, text):
    virtual.start()
    virtual.write("a.out", text)
    virtual.stop()
    stored = (virtual.state / "alerter.db").read_bytes()
    assert (b"[masked]" in stored, TOKEN.encode() in stored.replace(b"\0", b"")) == (True, False)


def test_history_has_an_open_incidents_present_figures_though_nobody_is_told_of_them(virtual):
    virtual.start()
    virtual.write("a.out", steps(1, 200) + steps(201, 400, speed=4000))
    virtual.write("a.out", steps(401, 405, speed=4000))
    told = virtual.alerts
    virtual.stop()
    shown = json.loads(virtual.command("history", "--json").stdout)
    assert (shown["id"], "205 steps" in shown["cost"], virtual.alerts) == (told[0]["id"], True, told)


def test_what_changes_after_an_alert_was_staged_is_saved_too(virtual):
    virtual.start()
    virtual.write("a.out", steps(1, 30))
    [run] = virtual.core.runs
    with virtual.core.monitors.using(run):
        virtual.core.runs.stage(run)
        run.record.is_summed_up = True
    virtual.restart()
    assert [run.record.is_summed_up for run in virtual.core.runs] == [True]
