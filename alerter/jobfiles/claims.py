"""How good one run's claim to one candidate is. It does no I/O."""

import os
import re
from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import NamedTuple

from alerter import figures
from alerter.jobfiles import names
from alerter.jobfiles.run import Clues, Progress, SearchTarget
from alerter.jobfiles.walk import START_SLACK_S, Candidate
from alerter.observations.jobfiles import FileKind, Found
from alerter.observations.save_names import pattern_of

OPENED_WITHIN_S = 3600.0  # of its start, a run has opened its metrics files
STEP_SLACK_S = 120.0  # between a step's report and the writing of its save
_JOB_ID_DIGITS = 4  # a shorter number in a path is as likely a seed or a version


class Strength(IntEnum):
    NONE = 0
    TIMING = 1  # it appeared near the run, while the run was going on
    CONFIGURED = 2  # below the rest, since several runs may share a watch's folder
    BESIDE = 3
    NAMED = 4
    PROOF = 5


class Claim(NamedTuple):
    strength: Strength
    reason: str
    closeness: int = 0  # of two equal claims, the one through the deeper folder wins

    @property
    def rank(self) -> tuple[int, int]:
        return self.strength, self.closeness


class Run:
    def __init__(self, key: str, target: SearchTarget) -> None:
        self.key, self.target = key, target
        self.clues = Clues(target=target)
        self.progress = Progress()
        self.ties: dict[str, Found] = {}
        self.last_seen: dict[str, Candidate] = {}  # the tied ones, as its own searches found them
        self.ended_at: float | None = None

    @property
    def name(self) -> str:
        target = self.target
        return f"job {target.job_ids[0]}" if target.job_ids else os.path.basename((*target.logs, self.key)[0])

    def tied_besides(self, candidate: Candidate) -> list[Candidate]:
        return [self.last_seen[path] for path in self.ties if path in self.last_seen and path != candidate.path]

    def remember(self, candidates: Mapping[str, Candidate]) -> None:
        self.last_seen |= {path: candidates[path] for path in self.ties if path in candidates}


def claim(run: Run, candidate: Candidate, around: Mapping[str, Candidate]) -> Claim:
    """`around` holds the other candidates of the same search."""
    clues = run.clues
    if run.ended_at is not None and (candidate.created_by or candidate.modified_at) > run.ended_at:
        return Claim(Strength.NONE, "the run had ended")
    is_configured = _is_configured(clues, candidate)
    if is_configured is False:
        return Claim(Strength.NONE, "the watch says where to look, and it is elsewhere")
    links = [
        *_links(run, candidate, around),
        *([Claim(Strength.CONFIGURED, "the watch names it")] * bool(is_configured)),
    ]
    best = max(links, key=lambda link: link.rank, default=None)
    if best and is_configured:
        best = best._replace(reason="the watch names it")
    objection = _is_another_s(clues, candidate, is_linked=best is not None)
    if not objection and not is_configured and not (best and best.strength is Strength.PROOF):
        objection = _is_from_elsewhere(clues, candidate)
    if not objection and not best:
        objection = _is_unlikely(run, candidate)
    return Claim(Strength.NONE, objection) if objection else best or _by_timing(run, candidate)


def fits_steps(run: Run, candidate: Candidate) -> bool | None:
    return None if candidate.step is None else run.progress.fits(candidate.step, candidate.modified_at, STEP_SLACK_S)


def are_of_one_writer(one: Candidate, other: Candidate) -> bool:
    if one.kind is FileKind.CHECKPOINTS:  # as `out` and `out/best`
        return names.is_within(one.path, other.path) or names.is_within(other.path, one.path)
    return one.pid is not None and (one.host, one.pid) == (other.host, other.pid)


def _is_configured(clues: Clues, candidate: Candidate) -> bool | None:
    """None if the watch says nothing of that kind."""
    if candidate.kind is not FileKind.CHECKPOINTS:
        return any(glob.covers(candidate.path) for glob in clues.globs) if clues.target.metrics else None
    if not clues.target.checkpoints:
        return None
    return clues.checkpoints is not None and names.is_within(candidate.path, clues.checkpoints)


def _links(run: Run, candidate: Candidate, around: Mapping[str, Candidate]) -> Iterator[Claim]:
    clues, path = run.clues, candidate.path
    if candidate.job_id in clues.target.job_ids:
        yield Claim(Strength.PROOF, f"W&B recorded Slurm job {candidate.job_id} in it")
    if path in clues.open_files:
        yield Claim(Strength.PROOF, "one of the run's processes has it open for writing")
    if candidate.pid in clues.pids and candidate.host in clues.hosts:
        yield Claim(Strength.PROOF, f"its name holds {candidate.pid}, the id of one of the run's processes")
    for named, source in clues.named.items():
        if names.is_within(path, named):
            yield Claim(Strength.NAMED, f"{source} names {named}", named.count("/"))
    if job_id := _job_id_in(clues, path):
        yield Claim(Strength.NAMED, f"its path holds the job's id, {job_id}", path.count("/") + 1)
    for tied in run.tied_besides(candidate):
        if tied.kind is candidate.kind is not FileKind.CHECKPOINTS:
            if are_of_one_writer(tied, candidate):
                yield Claim(Strength.PROOF, f"the same process wrote {tied.path}")
        elif tied.kind is not FileKind.CHECKPOINTS and _is_beside(run, candidate, tied, around):
            yield Claim(Strength.BESIDE, f"it is beside {tied.path}", names.run_folder(tied.path).count("/"))


def _job_id_in(clues: Clues, path: str) -> str | None:
    """A raw id is no clue in an array, whose last task has the number that is in the paths of all."""
    ids = clues.target.job_ids
    array = ids[0].partition("_")[0] if ids and "_" in ids[0] else None
    folder = path if not names.metrics_kind(os.path.basename(path)) else os.path.dirname(path)
    below = folder.removeprefix(clues.workdir or "")
    usable = (each for each in ids if len(each) >= _JOB_ID_DIGITS and each != array)
    return next((each for each in usable if re.search(rf"(?<![\d.]){re.escape(each)}(?!\d)", below)), None)


def _is_beside(run: Run, candidate: Candidate, tied: Candidate, around: Mapping[str, Candidate]) -> bool:
    """In the folder of that file's run, if no other run has logged there meanwhile."""
    folder, since = names.run_folder(tied.path), (run.clues.started_at or 0.0) - START_SLACK_S
    if not names.is_within(candidate.path, folder) or names.is_within(run.clues.workdir or "/", folder):
        return False
    like = (other for other in around.values() if other.kind is tied.kind and other.modified_at >= since)
    return all(other.path in run.ties for other in like if names.is_within(other.path, folder))


def _is_another_s(clues: Clues, candidate: Candidate, *, is_linked: bool) -> str:
    """A run may add to a table or a folder that is older than itself, but then something has to link them."""
    if candidate.job_id and clues.target.job_ids and candidate.job_id not in clues.target.job_ids:
        return f"W&B recorded Slurm job {figures.excerpt(candidate.job_id, 20)} in it"
    if clues.started_at is None:
        return "" if is_linked else "it is not known when the run started"
    since, is_named = clues.started_at - START_SLACK_S, candidate.path in (*clues.named, clues.checkpoints)
    if candidate.modified_at < since and not (is_named and candidate.kind is FileKind.CHECKPOINTS):
        return "it is older than the run"
    if (candidate.created_by or since) < since and (candidate.is_creation_known or not is_linked):
        return "it is older than the run"
    return ""


def _is_from_elsewhere(clues: Clues, candidate: Candidate) -> str:
    """A host of another sort proves nothing, since containers and some clusters rename theirs."""
    host = candidate.host
    if host and host not in clues.hosts and (clues.writer or pattern_of(host) in map(pattern_of, clues.hosts)):
        return f"it was written on {figures.excerpt(host, 64)}, which is not a host of the run"
    if clues.writer and candidate.pid and clues.taken_at > (candidate.created_by or 0.0) + 2 * START_SLACK_S:
        return f"it was written by process {candidate.pid}, which is not the run's"
    return ""


def _is_unlikely(run: Run, candidate: Candidate) -> str:
    """What speaks against a tie by timing alone."""
    clues = run.clues
    if None not in (clues.owner, candidate.owner) and clues.owner != candidate.owner:
        return "it is another user's"
    if fits_steps(run, candidate) is False:
        return f"the run was not at step {candidate.step:,} when that was saved there"
    is_late = (candidate.created_by or 0.0) > (clues.started_at or 0.0) + OPENED_WITHIN_S
    if is_late and candidate.is_creation_known and candidate.host not in clues.hosts:
        return "it was begun long after the run"
    for tied in run.tied_besides(candidate):
        is_in_use = tied.kind is FileKind.CHECKPOINTS or tied.modified_at > (candidate.created_by or 0.0)
        if tied.kind is candidate.kind and is_in_use and not are_of_one_writer(tied, candidate):
            return f"the run writes to {tied.path}"
    return ""


def _by_timing(run: Run, candidate: Candidate) -> Claim:
    clues = run.clues
    reasons = ["it appeared while the run was going on"]
    reasons += [f"on its host {candidate.host}"] if candidate.host in clues.hosts else []
    reasons += [f"at its step {candidate.step:,}"] if fits_steps(run, candidate) else []
    own = [folder for folder in clues.log_folders if not names.is_within(clues.workdir or "/", folder)]
    depth = max((folder.count("/") for folder in own if names.is_within(candidate.path, folder)), default=0)
    reasons += ["in its log's folder"] if depth else []
    return Claim(Strength.TIMING, f"{', '.join(reasons)}, and no other run could have written it", depth)
