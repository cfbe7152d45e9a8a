import pytest

from alerter.incidents.tracker import RELAPSE_REPORTS
from alerter.model import Severity
from alerter.rules.crash import Crash
from alerter.rules.run_stalled import RunStalled
from alerter.testing import SimulatedRun
from tests.monitor.scripted import CRITICAL, INFO, WARNING, WELL, scripted
from tests.monitor.timeline import BANNER, HOUR, MINUTE, OOM, WATCHDOG, job, told, traceback, train

GradSpike, LossSpike, NonFinite, Dip = map(scripted, ("grad_spike", "loss_spike", "non_finite", "throughput_dip"))


@pytest.fixture
def run():
    return SimulatedRun(GradSpike, LossSpike, NonFinite, Dip, Crash)


def kinds(run):
    return [change.kind for change in run.changes]


def test_an_incident_opens_once_keeps_its_latest_figures_and_resolves(run):
    for level in (WELL, WARNING, WARNING, WARNING, WELL, WELL):
        run.report(loss_spike=level)
    assert kinds(run) == ["opened", "resolved"]
    [spike] = run.incidents
    assert (spike.line, spike.step, spike.end_line) == (2, 2, 5)
    assert (spike.summary, spike.resolution) == ("loss_spike at 4", "Well again.")


def test_severity_only_rises_and_each_rise_is_told(run):
    for level in (WARNING, CRITICAL, WARNING, CRITICAL):
        run.report(loss_spike=level)
    assert kinds(run) == ["opened", "updated"]
    assert run.incidents[0].severity is Severity.CRITICAL


def test_one_that_rises_from_info_is_placed_where_it_rose(run):
    for level in (INFO, INFO, WARNING, CRITICAL):
        run.report(loss_spike=level)
    assert (run.incidents[0].line, len(run.incidents)) == (3, 1)


def test_new_figures_are_told_each_time_that_they_have_doubled(run):
    for size in range(1, 20):
        run.report(loss_spike=WARNING, size=size)
    assert [change.incident.step for change in run.changes] == [1] * 5
    assert [change.incident.summary[-2:].strip() for change in run.changes] == ["1", "2", "4", "8", "16"]


def test_a_rule_that_flaps_makes_two_incidents_at_most(run):
    for _ in range(50):
        run.report(loss_spike=WARNING)
        run.report(loss_spike=WELL)
    assert kinds(run) == ["opened", "resolved", "opened"]
    for _ in range(RELAPSE_REPORTS):
        run.report(loss=1.0)
    assert kinds(run)[-1] == "resolved"


def test_ids_are_derived_from_the_place_and_differ_in_a_files_next_generation():
    def first_id(generation):
        run = SimulatedRun(LossSpike)
        run.monitor.begin_file("run.log", generation, 0.0)
        run.report(loss_spike=WARNING)
        return run.incidents[0].id

    assert first_id(0) == first_id(0) != first_id(1)
    assert len(first_id(0)) == 10


def test_a_new_launch_resolves_what_was_open(run):
    train(run, 1, 3)
    run.report(loss_spike=WARNING)
    run.log(BANNER)
    assert run.incidents[0].resolution == "The program was started again."


def test_what_a_watch_expects_is_info_and_a_set_severity_replaces_the_rules_own():
    run = SimulatedRun(
        NonFinite, Dip(Dip.Settings(severity=Severity.CRITICAL)), expect=["non_finite"], labels={"a": "b"}
    )
    run.report(non_finite=CRITICAL, throughput_dip=INFO)
    assert [incident.severity for incident in run.incidents] == [Severity.INFO, Severity.CRITICAL]
    assert run.incidents[0].labels == {"a": "b"}


def test_expecting_a_divergence_covers_the_spikes_with_which_it_begins():
    run = SimulatedRun(GradSpike, LossSpike, Dip, expect=["loss_divergence"])
    run.report(grad_spike=WARNING, loss_spike=CRITICAL, throughput_dip=WARNING)
    assert [alert.rule for alert in run.alerts] == ["throughput_dip"]


class TestOneCauseMakesOneStory:
    def test_a_gradient_spike_a_loss_spike_and_nan_escalate_as_one(self, run):
        run.report(loss=1.0, grad_spike=WARNING)
        run.report(loss=1.0, loss_spike=WARNING)
        run.report(loss=1.0, non_finite=CRITICAL)
        root, *absorbed = run.incidents
        assert run.alerts == [root]
        assert [incident.absorbed_by for incident in absorbed] == [root.id] * 2
        assert [related.id for related in root.absorbed] == [incident.id for incident in absorbed]
        assert root.severity is Severity.CRITICAL
        assert root.summary == "non_finite at 3. Before that: grad_spike at 1"
        assert told(run)[-2:] == [("opened", "non_finite"), ("updated", "grad_spike")]

    def test_the_first_stays_open_while_those_it_absorbed_do(self, run):
        run.report(grad_spike=WARNING)
        run.report(grad_spike=WARNING, loss_spike=WARNING)
        run.report(grad_spike=WELL)
        assert [incident.status for incident in run.incidents] == ["open", "open"]
        run.report(loss_spike=WELL)
        assert told(run)[-2:] == [("resolved", "loss_spike"), ("resolved", "grad_spike")]

    def test_an_absorbed_incident_that_worsens_raises_the_first(self, run):
        for metrics in ({"grad_spike": WARNING}, {"loss_spike": WARNING}, {"loss_spike": CRITICAL}):
            run.report(**metrics)
        assert (run.changes[-1].incident.rule, run.changes[-1].incident.severity) == ("grad_spike", Severity.CRITICAL)

    def test_an_incident_at_info_absorbs_nothing_and_is_absorbed_when_it_rises(self, run):
        run.report(grad_spike=INFO)
        run.report(loss_spike=WARNING)
        run.report(grad_spike=WARNING)
        assert [alert.rule for alert in run.alerts] == ["loss_spike"]

    def test_unrelated_troubles_are_told_apart(self, run):
        run.report(loss_spike=WARNING, throughput_dip=WARNING)
        run.log(OOM)
        run.wait(3)
        assert len(run.alerts) == 3

    def test_nan_absorbs_the_exception_that_it_raises(self, run):
        run.report(non_finite=CRITICAL)
        run.log(*traceback("RuntimeError: the run has diverged"))
        run.finish()
        assert (len(run.incidents), len(run.alerts)) == (2, 1)

    def test_a_hang_absorbs_the_nccl_timeout_that_ends_it_and_leads_with_the_death(self):
        run = SimulatedRun(RunStalled, Crash)
        train(run, 1, 30)
        run.wait(10 * MINUTE)
        run.log(WATCHDOG)
        run.wait(3)
        [alert] = run.alerts
        assert (alert.rule, alert.severity) == ("run_stalled", Severity.CRITICAL)
        assert alert.summary.startswith("Communication between ranks failed at step 30")

    def test_accepting_the_first_accepts_the_whole_story(self, run):
        run.report(grad_spike=WARNING, loss_spike=WARNING, throughput_dip=WARNING)
        changes = run.monitor.accept(run.incidents[0].id, run.now)
        assert [change.incident.rule for change in changes] == ["loss_spike", "grad_spike"]
        assert {change.incident.evidence["closed"] for change in changes} == {"accepted"}
        assert [incident.rule for incident in run.monitor.open_incidents()] == ["throughput_dip"]


class TestADeadRun:
    def test_keeps_its_incidents_open_in_a_replay(self, run):
        run.report(non_finite=CRITICAL)
        run.log(OOM)
        run.finish()
        assert [incident.status for incident in run.incidents] == ["open", "open"]

    def test_has_them_closed_later_as_ended_and_not_reopened_by_late_errors(self, run):
        run.report(non_finite=CRITICAL)
        run.log(WATCHDOG)
        run.wait(HOUR)
        run.log(OOM)
        run.hear(job("FAILED", exit_code=1, elapsed_s=run.now))
        assert kinds(run) == ["opened", "opened", "resolved", "resolved"]
        assert {(found.resolution, found.evidence["ended"]) for found in run.incidents} == {
            ("The run has ended.", True)
        }
        assert run.monitor.deadline() is None
