"""`alerter why`, and what the daemon holds back."""

import json

from tests.daemon.logs import nan, steps
from tests.monitor.timeline import START_UP


def why(virtual, run):
    virtual.core.runs.stage_some(0.0)
    virtual.core.commit()
    return json.loads(virtual.command("why", run, "--json").stdout)


def test_it_shows_the_files_and_what_each_rule_sees(virtual):
    virtual.configure(rules={"loss_divergence": "off"})
    virtual.start()
    virtual.write("a.out", steps(1, 200))
    answer = why(virtual, "a")
    rules = {row["rule"]: row for row in answer["rules"]}
    assert [file["path"] for file in answer["files"]] == [str(virtual.logs / "a.out")]
    assert rules["loss_spike"]["text"].startswith("loss is 2.2; normal is 2.2")
    assert rules["grad_spike"] == {"rule": "grad_spike", "state": "blind", "text": "the log prints no grad_norm"}
    assert rules["loss_divergence"]["state"] == "off"
    assert why(virtual, virtual.logs / "a.out") == answer
    assert "Nothing was held back." in virtual.command("why", "a").stdout


def test_it_says_what_was_held_back_and_why(virtual):
    virtual.configure(routes=[{"to": "audit", "rules": ["crash"]}])
    virtual.start()
    virtual.write("a.out", steps(1, 30) + nan(31) + nan(32) + nan(33))
    [held] = why(virtual, "a")["held_back"]
    assert (held["rule"], held["why"]) == ("non_finite", ["audit: no route takes it to this sink"])


def test_an_unknown_run_is_refused_with_the_nearest_name(virtual):
    virtual.start()
    virtual.write("llama.out", steps(1, 30))
    why(virtual, "llama")
    done = virtual.command("why", "lama")
    assert (done.returncode, "llama" in done.stderr) == (2, True)


def test_a_blind_spot_is_told_once_for_each_name_across_restarts(virtual):
    virtual.configure(watch=[{"path": "logs/*.out", "inspect": False}], rules={"blind_spot": {"after": "1m"}})
    virtual.start()
    for name in ("sweep-1", "sweep-2", "other-1"):
        virtual.write(f"{name}.out", START_UP + "\n")
        virtual.write(f"{name}.out", "churning through the corpus\n")
        virtual.wait(70)
        virtual.restart()
    assert [alert["run"] for alert in virtual.alerts] == ["sweep-1", "other-1"]
    assert why(virtual, "sweep-2")["held_back"][0]["why"] == ["it was told of an earlier job of that name"]
