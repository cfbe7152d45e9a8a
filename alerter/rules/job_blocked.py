"""A queued job can never start, by the reason that Slurm gives for its waiting."""

from msgspec import Struct

from alerter.plugin import (
    Doubt,
    Duration,
    Finding,
    JobState,
    Recovery,
    Relations,
    Rule,
    RuleSettings,
    RunView,
    Severity,
    Traits,
    Verdict,
    blocker_of,
)

CALM_POLLS = 3  # Slurm's schedulers take turns at setting the reason, and one may only say `Priority`


class JobBlocked(Rule):
    name = "job_blocked"
    traits = Traits(deed="cannot start")
    relations = Relations(looks_back=False)

    class Settings(RuleSettings, frozen=True, kw_only=True):
        after: Duration = Duration(120)  # whoever has just submitted it sees the reason, and some pass by themselves

    class State(Struct):
        since: float | None = None

    settings: Settings
    state: State

    def on_job(self, job: JobState, run: RunView) -> Verdict:
        if not (blocker := blocker_of(job)):
            self.state.since = None
            if job.state == "PENDING":
                return Recovery("It is still queued, but no longer for that reason.", calm=CALM_POLLS, is_certain=True)
            return Recovery("It has left the queue.", is_certain=True)
        if self.state.since is None:
            self.state.since = run.now
        if run.now - self.state.since < self.settings.after:
            return Doubt()
        return Finding(
            severity=Severity.WARNING,
            summary=f"Job {job.id} cannot start as it is: {blocker.words} ({job.reason})",
            evidence={"reason": job.reason},
            cost="Neither it nor any job that waits for it will run",
            advice=blocker.advice,
            is_placed=False,
        )

    def blind(self, run: RunView) -> str | None:
        return None if run.job else "no Slurm job is known for this log"
