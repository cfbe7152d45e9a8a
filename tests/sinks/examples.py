"""Incidents and notifications for sinks to send."""

from msgspec.structs import replace

from alerter.model import Closure, Incident, JobState, Plot, Quote, Related, Severity
from alerter.sinks import built_in
from alerter.sinks.protocol import Bulletin, Notification

OPENED_AT = 1_800_000_000.0
JOB = JobState(id="4242", state="RUNNING", name="sft", user="ada", nodes="gpu[01-02]", gpus=16)
SPIKE = Incident(
    id="7f3a9c01de",
    rule="loss_spike",
    severity=Severity.WARNING,
    run="llama-sft",
    file="/scratch/logs/llama-sft.out",
    line=1207,
    step=1200,
    summary="Loss jumped from 2.31 to 7.9",
    evidence={"loss": 7.9},
    cost="200 steps are not yet saved",
    before="The gradient norm rose to 412 at step 1199",
    advice="If it does not come back, resume from step 1000",
    quotes=[Quote(998, "step 991 | loss 2.31"), Quote(1207, "step 1200 | loss 7.90")],
    labels={"team": "pretraining"},
    job=JOB,
    plot=Plot(metric="loss", steps=[1197, 1198, 1199, 1200], values=[2.31, 2.3, 2.4, 7.9], normal=(2.2, 2.5)),
)
NAN = Related("0b5e77aa10", "non_finite", Severity.CRITICAL, "Loss is NaN since step 1210")
CRITICAL = replace(SPIKE, severity=Severity.CRITICAL, absorbed=[NAN])
RESOLVED = replace(SPIKE, status="resolved", resolution="Loss is back at 2.3")
ENDED = replace(SPIKE, status="resolved", resolution="The run ended", closure=Closure.RUN_ENDED)


def notification(incident=SPIKE, event="opened", *, after_s=0, **fields):
    return Notification(event=event, incident=incident, time=OPENED_AT + after_s, opened_at=OPENED_AT, **fields)


def bulletin(runs=14, **fields):
    lines = [f"lr-sweep-{index}: Loss climbed from 2.3 to 9.1" for index in range(runs)]
    usual = {"kind": "group", "title": f"{runs} of 60 runs diverged", "lines": lines, "severity": Severity.WARNING}
    return Bulletin(**usual | fields)


def saying(text):
    """An incident with `text` wherever a log, a file name or a job name can put it."""
    return replace(
        SPIKE,
        **dict.fromkeys(("run", "file", "summary", "cost", "before", "advice", "resolution"), text),
        quotes=[Quote(line, text) for line in range(1, 20)],
        absorbed=[replace(NAN, id=str(index), summary=text) for index in range(6)],
        job=replace(JOB, name=text, nodes=text),
        plot=replace(SPIKE.plot, metric=text),
    )


def sink(kind, **settings):
    """A built-in sink that does not wait between posts."""
    built = built_in(kind)(built_in(kind).Settings(**settings))
    built.spacing_s = 0
    return built
