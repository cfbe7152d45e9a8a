"""`alerter report NAME`, for what the daemon knows."""

import re

from tests.daemon.logs import steps
from tests.daemon.test_jobs import Cluster


def report(virtual, *names):
    virtual.core.runs.stage_some(0.0)
    virtual.core.commit()
    return virtual.command("report", *names, "-o", "-")


def headings(virtual, *names):
    result = report(virtual, *names)
    assert result.returncode == 0, result.stderr
    return sorted(re.findall(r"<h1>(.*?)</h1>", result.stdout))


def test_a_live_run_needs_no_paths_and_a_slip_is_explained(virtual):
    virtual.start()
    virtual.write("llama.out", steps(1, 321))
    virtual.write("mistral.out", steps(1, 50))
    assert "<dd>321</dd>" in report(virtual, "llama").stdout
    assert headings(virtual, "llama", virtual.logs / "mistral.out") == ["2 runs", "llama", "mistral"]
    slip = report(virtual, "lama")
    assert (slip.returncode, "llama" in slip.stderr) == (2, True)


def test_a_run_given_by_name_and_by_path_is_shown_once(virtual):
    virtual.start()
    virtual.write("llama.out", steps(1, 50))
    assert headings(virtual, "llama", virtual.logs / "llama.out") == ["llama"]


def test_a_groups_name_stands_for_its_runs(virtual):
    virtual.configure(watch=[{"path": "logs/lr*.out", "group": "rates"}, "logs/*.out"])
    virtual.start()
    for name in ("lr-low", "lr-high", "other"):
        virtual.write(f"{name}.out", steps(1, 50))
    assert headings(virtual, "rates") == ["2 runs", "lr-high", "lr-low"]


def test_a_jobs_id_stands_for_its_run(virtual, slurm):
    cluster = Cluster(virtual, slurm)
    cluster.start({"slurm": "me"})
    cluster.submit("4242", steps(1, 50))
    cluster.poll()
    assert headings(virtual, "4242") == list(virtual.runs)
