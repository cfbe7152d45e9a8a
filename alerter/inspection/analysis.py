"""From the nodes' reports to one verdict. It does no I/O."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from alerter import figures
from alerter.inspection import stacks
from alerter.inspection.activity import Judged, is_busy, judge
from alerter.inspection.ranks import find_ranks, leaves
from alerter.inspection.report import NodeReport
from alerter.observations.inspection import Activity, Condition, Inspection, RankGroup

MOST_GROUPS = 8
_REFUSED = re.compile(r"permission|not permitted", re.IGNORECASE)


class _Verdict(NamedTuple):
    condition: Condition
    about: Sequence[Judged] = ()  # listed first
    suspect_ranks: Iterable[int | None] = ()
    suspect_hosts: Iterable[str] = ()
    doubt: str = ""


def analyse(reports: Mapping[str, NodeReport], silent_hosts: Collection[str] = (), taken_at: float = 0.0) -> Inspection:
    """`silent_hosts` belong to the job, and gave no sign of life."""
    ranks = find_ranks(reports) or leaves(reports)
    judged = [judge(rank, reports[rank.host]) for rank in ranks]
    gaps = _gaps(reports, silent_hosts)
    if not judged:
        return Inspection(condition=Condition.UNKNOWN if gaps else Condition.ENDED, taken_at=taken_at, obstacle=gaps)
    verdict = _by_state(judged) or _by_waiting(judged, reports, silent_hosts)
    looks = judged[0].rank.process.looks
    return Inspection(
        condition=verdict.condition,
        taken_at=taken_at,
        span_s=round(looks[-1].at - looks[0].at, 1),
        groups=_groups(judged, verdict.about),
        ranks_seen=len(judged),
        suspect_ranks=tuple(rank for rank in verdict.suspect_ranks if rank is not None),
        suspect_hosts=tuple(sorted(set(verdict.suspect_hosts))),
        obstacle="; ".join(filter(None, (_why_no_stacks(judged), gaps))) or verdict.doubt,
    )


def _by_state(judged: Sequence[Judged]) -> _Verdict | None:
    """A stopped rank never goes on by itself. While any other is at work, the rest may well be waiting for it."""
    if stopped := _doing(judged, Activity.STOPPED):
        return _blame(Condition.STOPPED, stopped, judged)
    if working := _doing(judged, Activity.WORKING):
        return _Verdict(Condition.WORKING, working)
    if blocked := _doing(judged, Activity.BLOCKED):
        return _blame(Condition.BLOCKED, blocked, judged)
    if unclear := _doing(judged, Activity.UNCLEAR):
        doubt = "waiting for a GPU or for MPI keeps a CPU as busy as computing does, and nothing tells them apart here"
        return _Verdict(Condition.UNKNOWN, unclear, doubt=doubt)
    return None


def _by_waiting(judged: Sequence[Judged], reports: Mapping[str, NodeReport], silent_hosts: Collection[str]) -> _Verdict:
    """Each rank either waits for others or stands still."""
    waiting, still = _doing(judged, Activity.WAITING), _doing(judged, Activity.STILL)
    if helper := _busy_beside(judged, reports):
        return _Verdict(Condition.UNKNOWN, still, doubt=f"its ranks may be waiting for `{helper}`, which is at work")
    if waiting and still:
        return _blame(Condition.STUCK, still, judged)
    gone = _gone(judged)
    if waiting and (gone or silent_hosts):
        return _Verdict(Condition.RANK_GONE, (), gone, [*filter(None, gone.values()), *silent_hosts])
    world = max(each.rank.process.world or 0 for each in judged)
    if silent_hosts or any(report.error for report in reports.values()) or (waiting and world > len(judged)):
        return _Verdict(Condition.UNKNOWN, doubt=f"only {len(judged):,} of its {world:,} ranks were found")
    if not all(each.stack for each in still):
        return _Verdict(Condition.UNKNOWN, doubt="none of its processes runs Python")
    if any(each.keeps_waking for each in still):
        return _Verdict(Condition.UNKNOWN, doubt="it sleeps and wakes in turn, as both a slow loop and polling do")
    largest = max(_alike(still), key=len, default=[])
    if len(still) > len(largest) > len(still) / 2:
        return _blame(Condition.STUCK, [each for each in still if _likeness(each) != _likeness(largest[0])], judged)
    return _Verdict(Condition.ALL_WAITING)


def _blame(condition: Condition, suspects: Sequence[Judged], judged: Sequence[Judged]) -> _Verdict:
    """What befell all of them is no rank's fault, nor any node's."""
    blamed = suspects if len(suspects) < len(judged) else ()
    return _Verdict(condition, suspects, [each.rank.number for each in blamed], [each.rank.host for each in blamed])


def _doing(judged: Sequence[Judged], activity: Activity) -> list[Judged]:
    return [each for each in judged if each.activity is activity]


def _busy_beside(judged: Sequence[Judged], reports: Mapping[str, NodeReport]) -> str:
    """Another program of the job, such as an inference server."""
    taken = {(each.rank.host, one.pid) for each in judged for one in (each.rank.process, *each.rank.helpers)}
    others = (one for host, report in reports.items() for one in report.processes if (host, one.pid) not in taken)
    return next((process.program for process in others if is_busy(process)), "")


def _gone(judged: Sequence[Judged]) -> dict[int, str]:
    """Ranks that were started beside those that are left, with their host where that is known."""
    expected: dict[int, str] = {}
    for host, process, number, _ in (each.rank for each in judged):
        if number is not None and process.local_rank is not None and process.local_world:
            first = number - process.local_rank
            expected |= dict.fromkeys(range(first, first + process.local_world), host)
    process, number = judged[0].rank.process, judged[0].rank.number
    if number is not None and process.rank is None and process.local_rank is None and number == process.task:
        expected = dict.fromkeys(range(process.tasks or 0), "") | expected
    present = {each.rank.number for each in judged}
    return {number: host for number, host in sorted(expected.items()) if number not in present}


def _gaps(reports: Mapping[str, NodeReport], silent_hosts: Collection[str]) -> str:
    hosts_by_error = defaultdict[str, list[str]](list)
    for host, error in sorted({**dict.fromkeys(silent_hosts, "no answer came"), **_errors(reports)}.items()):
        hosts_by_error[error].append(host)
    return "; ".join(
        f"{error} ({hosts[0] if len(hosts) == 1 else figures.count(len(hosts), 'host')})"
        for error, hosts in list(hosts_by_error.items())[:3]
    )


def _errors(reports: Mapping[str, NodeReport]) -> dict[str, str]:
    return {host: report.error for host, report in reports.items() if report.error}


def _why_no_stacks(judged: Sequence[Judged]) -> str:
    unread = next((each.rank.process for each in judged if each.rank.process.is_python and not each.stack), None)
    if unread is None:
        return ""
    refusal = unread.looks[-1].refusal or "it did not answer in time"
    if _REFUSED.search(refusal):
        return "py-spy may not read the stacks (kernel.yama.ptrace_scope, or a container, forbids it)"
    return f"py-spy gave no stack ({refusal})"


def _likeness(each: Judged) -> object:
    """Ranks at work are seldom at the same line at once."""
    if each.activity is Activity.WORKING:
        return each.activity, stacks.own_function(each.stack)
    last = each.rank.process.looks[-1]
    return each.activity, each.stack or (each.rank.process.program, last.kernel_wait)


def _alike(judged: Iterable[Judged]) -> list[list[Judged]]:
    groups = defaultdict[object, list[Judged]](list)
    for each in judged:
        groups[_likeness(each)].append(each)
    return list(groups.values())


def _groups(judged: Sequence[Judged], about: Sequence[Judged]) -> tuple[RankGroup, ...]:
    """Largest first, but for those that the verdict is about; the largest of the rest always has a place."""
    leading = set(map(_likeness, about))
    groups = sorted(_alike(judged), key=len, reverse=True)
    rest = [group for group in groups if _likeness(group[0]) not in leading]
    first = [group for group in groups if _likeness(group[0]) in leading]
    first.sort(key=lambda group: stacks.is_collective(group[0].stack))  # at work, these only keep pace with the others
    return tuple(map(_group, [*first[: MOST_GROUPS - bool(rest)], *rest][:MOST_GROUPS]))


def _group(members: Sequence[Judged]) -> RankGroup:
    first = members[0]
    gpus = [each.gpu_percent for each in members if each.gpu_percent is not None]
    return RankGroup(
        activity=first.activity,
        count=len(members),
        ranks=tuple(each.rank.number for each in members if each.rank.number is not None),
        hosts=tuple(sorted({each.rank.host for each in members})),
        pid=first.rank.process.pid,
        program=first.rank.process.program,
        frames=stacks.shown(first.stack),
        call=stacks.call(first.stack),
        kernel_wait="" if first.activity is Activity.WORKING else first.rank.process.looks[-1].kernel_wait,
        cpu_percent=round(100 * fmean(each.cpu for each in members)),
        gpu_percent=round(fmean(gpus)) if gpus else None,
    )
