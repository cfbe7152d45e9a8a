"""Real jobs at their frameworks' defaults, all at once under one real daemon that is told only where their logs are.

The wait for a hang is halved, and the silent evaluation shortened to match. FULL_WAITS=1 leaves both as they are.
"""

import os
import signal
import subprocess
import time

import pytest

from tests.daemon.logs import eventually
from tests.daemon.process import DaemonProcess
from tests.trainers.launcher import Launcher
from tests.trainers.test_inspection import pid_of_rank

pytestmark = pytest.mark.trainers

FULL_WAITS = bool(os.environ.get("FULL_WAITS"))
NAMED_WITHIN_S = 300
PATIENCE_S = 900
PACE = "--step-seconds 0.03"
JOBS = {
    "transformers-healthy": f"{PACE} --steps 2000",
    "transformers-nan": f"{PACE} --steps 2500 --fault nan --at 1700",
    "transformers-hang": f"{PACE} --fault hang",
    "transformers-hungsave": f"{PACE} --fault hang-in-save --at 1000",
    "transformers-failedsave": f"{PACE} --steps 2000 --fault fail-save --at 1500",
    "lightning-healthy": f"{PACE} --steps 2000",
    "lightning-nan": f"{PACE} --steps 2500 --fault nan --at 1720 --keep -1",
    "lightning-hang": f"{PACE} --fault hang --at 520",
    "lightning-hungsave": f"{PACE} --fault hang-in-save --at 600",
    "ddp-healthy": f"{PACE} --steps 1500",
    "ddp-nan": f"{PACE} --steps 1500 --fault nan --at 1250",
    "ddp-hang": f"{PACE} --fault hang --at 520",
    "ddp-hungsave": f"{PACE} --fault hang-in-save --at 600",
    "ddp-stopped": f"{PACE} --steps 99999",
    "ddp-evaluating": f"{PACE} --steps 300 --fault silent-eval --eval-seconds {600 if FULL_WAITS else 200}",
}
IS_FINITE = """
import pathlib, sys, safetensors.torch, torch
path = pathlib.Path(sys.argv[1])
state = safetensors.torch.load_file(path / "model.safetensors") if path.is_dir() else torch.load(path)
weights = state.get("state_dict") or state.get("model") or state
sys.exit(not all(weight.isfinite().all() for weight in weights.values()))
"""


class Site:
    def __init__(self, folder, python):
        self.folder, self.daemon, self.launcher = folder, DaemonProcess(folder), Launcher(python)
        self.processes = {}

    def start(self, name, *flags):
        framework, words = name.partition("-")[0], [*JOBS[name].split(), *flags]
        self.processes[name] = self.launcher.start(
            framework, *words, folder=self.folder / name, log=self.log(name), ranks=3
        )

    def log(self, name):
        return self.daemon.logs / f"{name}.out"

    def changes(self, name):
        return [alert for alert in self.daemon.alerts if alert["run"] == name]

    def told(self, name, rule, **fields):
        """The first message of this rule that has these fields."""

        def find():
            matching = (each for each in self.changes(name) if fields.items() <= each.items())
            return next((each for each in matching if each["rule"] == rule), None)

        return eventually(find, PATIENCE_S, then=lambda: time.sleep(1))

    def interruptions(self, name):
        loud = (each for each in self.changes(name) if each["severity"] != "info" and "absorbed_by" not in each)
        return list({each["id"]: each["rule"] for each in loud}.values())

    def state(self, name):
        return next(run["state"] for run in self.daemon.runs() if run["run"] == name)

    def assert_finishes(self, name):
        assert self.processes[name].wait(PATIENCE_S) == 0
        eventually(lambda: self.state(name) in ("finishing", "finished"), then=lambda: time.sleep(1))

    def assert_can_resume_from(self, checkpoint, steps):
        assert checkpoint["checked"]
        assert checkpoint["step"] in steps
        subprocess.run([self.launcher.python, "-c", IS_FINITE, checkpoint["path"]], check=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory, trainers_python):
    site = Site(tmp_path_factory.mktemp("site"), trainers_python)
    rules = {} if FULL_WAITS else {"run_stalled": {"sensitivity": "high"}}
    site.daemon.configure(rules=rules, routes=[{"to": "audit", "min_severity": "info"}])
    site.daemon.start_and_scan()
    try:
        for name in JOBS:
            site.start(name)
        eventually(lambda: "step 200/" in site.log("ddp-stopped").read_text(), PATIENCE_S)
        os.kill(pid_of_rank(2, site.folder / "ddp-stopped"), signal.SIGSTOP)
        yield site
    finally:
        site.daemon.kill()
        site.launcher.stop_all()


@pytest.mark.parametrize(
    ("name", "steps"),
    [("transformers-nan", (1000, 1500)), ("lightning-nan", (1500, 1600, 1700)), ("ddp-nan", (1100, 1200))],
)
def test_a_nan_is_told_with_a_checkpoint_that_loads_and_is_finite(site, name, steps):
    """These jobs save more often than the disk is surveyed, so the first message may name an earlier save."""
    site.assert_can_resume_from(site.told(name, "non_finite", severity="critical")["checkpoint"], steps)
    assert len(site.interruptions(name)) == 1


def test_a_failed_save_names_the_one_before_and_a_resume_from_that_ends_it(site):
    name = "transformers-failedsave"
    crash = site.told(name, "crash")
    assert crash["evidence"]["cause"] == "disk"
    site.assert_can_resume_from(crash["checkpoint"], [1000])
    site.processes[name].wait(PATIENCE_S)
    subprocess.run(["rm", "-r", site.folder / name / "trainer_output/checkpoint-1500"], check=True)
    site.start(name, "--resume")
    site.told(name, "crash", event="resolved")
    site.assert_finishes(name)
    assert site.interruptions(name) == ["crash"]


@pytest.mark.parametrize(
    ("name", "ranks", "words"),
    [
        ("transformers-hang", None, "`fetch_shard` (faults.py:"),
        ("lightning-hang", None, "`fetch_shard` (faults.py:"),
        ("lightning-hungsave", None, "`write_state` (faults.py:"),
        ("ddp-hang", [1], "`fetch_shard` (faults.py:"),
        ("ddp-stopped", [2], "is stopped"),
        ("ddp-hungsave", [0], "`write_state` (faults.py:"),
    ],
)
def test_a_hang_is_named_within_five_minutes(site, name, ranks, words):
    hang = site.told(name, "run_stalled", severity="critical")
    assert words in hang["summary"]
    assert ranks is None or hang["evidence"]["suspect_ranks"] == ranks
    assert hang["evidence"]["silent_s"] <= NAMED_WITHIN_S
    assert len(site.interruptions(name)) == 1


@pytest.mark.parametrize("name", ["transformers-hungsave", "lightning-hungsave", "ddp-hungsave"])
def test_a_hung_save_is_never_the_one_to_go_back_to(site, name):
    site.assert_can_resume_from(site.told(name, "run_stalled", severity="critical")["checkpoint"], [500])
    assert len(site.interruptions(name)) == 1


@pytest.mark.parametrize("name", ["transformers-healthy", "lightning-healthy", "ddp-healthy", "ddp-evaluating"])
def test_a_healthy_job_interrupts_nobody_and_finishes(site, name):
    site.assert_finishes(name)
    assert site.interruptions(name) == []
