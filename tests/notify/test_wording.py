from msgspec.structs import replace

from alerter.model import Cause, Traits
from alerter.monitor.overview import Overview
from alerter.notify import wording
from alerter.notify.digest import digest as digest_of
from alerter.notify.incident_log import RunGroup
from tests.notify.timeline import CRITICAL, incident


def test_the_digest_gives_each_runs_progress_with_the_troubled_first():
    well = Overview(key="a", run="a", state="training", step=1200, total=5000, eta_s=7800, loss=2.314, losses=[3, 2])
    ill = Overview(key="b", run="b", state="stalled", step=7, time_lost_s=600, incidents=["7f3a"])
    digest = digest_of([well, ill, Overview(key="c", run="c", state="starting")])
    assert digest.title == "Daily digest: 3 runs, 1 with open incidents"
    assert digest.lines == [
        "b: stalled, step 7, 10 min lost, 1 open incident",
        "a: training, step 1,200 of 5,000, ETA 2 h 10 min, loss 2.31 █▁",
        "c: starting",
    ]


def test_of_many_incidents_each_kind_gets_a_sentence_and_the_rest_their_names():
    crashed = [incident(f"j{n}", CRITICAL, "crash", summary="Died", cause=Cause.NCCL) for n in range(12)]
    trouble = incident("h", rule="daemon_health", run=None, summary="Cannot read")
    assert wording.listing([*crashed, trouble]) == [
        "j0: Died (j0)",
        "11 more crashed (nccl): j1, j2, j3, j4, j5, j6, j7, j8, j9, j10, j11",
        "alerter: Cannot read (h)",
    ]
    assert wording.summary_title([*crashed, trouble]) == "12 runs crashed (nccl), alerter had trouble of its own"


def test_a_group_is_never_smaller_than_its_incidents():
    assert wording.group_title(RunGroup("k", "sweep", 1), [incident("a"), incident("b")]).startswith("2 of 2 runs")


def test_a_sweeps_count_of_finished_runs_leaves_out_those_that_ended_otherwise():
    deeds = ("ended on NaN", "finished", "finished")
    ends = [replace(incident(str(number)), traits=Traits(deed=deed)) for number, deed in enumerate(deeds)]
    assert wording.group_title(RunGroup("k", "sweep", 5), ends) == "2 of 5 runs of sweep finished, 1 ended on NaN"
