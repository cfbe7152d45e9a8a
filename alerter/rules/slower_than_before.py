"""The same work runs clearly slower, from its start, than it did in an earlier launch or run.

`throughput_dip` cannot see this, since a launch that is slow from its first step makes that its normal.
"""

from msgspec import Struct

from alerter.plugin import (
    Figure,
    Finding,
    LaunchProfile,
    NodeFault,
    Recovery,
    Relations,
    Rule,
    RunView,
    Sample,
    Severity,
    Topic,
    Traits,
    Verdict,
    count,
    duration,
    expand_hosts,
    median,
    nearest,
    number,
)

# Sizes are extra time per step, so 1.0 is half the speed.
SLOWER = 0.3  # healthy nodes of one kind differ by a tenth or so
LOOSELY_SLOWER = 0.6  # by a stopwatch, which also times all that the log does not mention, or in RL
BLOCK = 5  # readings whose median is judged
LEAST_BLOCKS = 4  # or half as many, once they have taken ...
LONG_S = 600.0
LEAST_S = 60.0  # caches are cold for the first steps of any launch ...
MANY_READINGS = 100  # ... but so many of a printed speed are believed sooner
WARMING = 0.1  # a block that is faster than all before it by this share shows that the launch is still gaining speed
CALM_BLOCKS = 6
NAMED_NODES = 8


class SlowerThanBefore(Rule):
    name = "slower_than_before"
    traits = Traits(deed="ran slower than before", is_acceptable=True)
    relations = Relations(topic=Topic.SLOWDOWN, looks_back=False)

    class State(Struct):
        readings: int = 0  # at the latest judgement
        is_slow: bool = False
        is_accepted: bool = False

    state: State

    def on_sample(self, sample: Sample, run: RunView) -> Verdict:
        earlier, state = run.earlier, self.state
        if earlier is None or run.readings % BLOCK or run.readings == state.readings or state.is_accepted:
            return None
        state.readings, pace, points = run.readings, run.pace, run.slowness_so_far()
        if (pace.metric, pace.derived) != (earlier.speed_metric, earlier.is_speed_derived):
            return None
        before = _usual_slowness(earlier, run.progress)
        is_loose = pace.derived or sample.bar or run.reinforcement
        limit = before * (1 + (LOOSELY_SLOWER if is_loose else SLOWER) * self.strictness)
        values = [value for _, value in points]
        now, *blocks = [median(values[end - BLOCK : end]) for end in range(len(values), BLOCK - 1, -BLOCK)]
        if state.is_slow and now < (before + limit) / 2:
            return Recovery(f"Speed is back at {number(pace.speed(now))} {pace.unit}.", calm=CALM_BLOCKS)
        if not state.is_slow:
            was_always_slow = blocks and min(now, *blocks) > limit and now * (1 + WARMING) > min(blocks)
            state.is_slow = bool(was_always_slow) and _has_lasted(run, is_loose=is_loose)
        return _finding(earlier, before, median([now, *blocks[:2]]), run) if state.is_slow and now > limit else None

    def on_accept(self, run: RunView) -> None:
        self.state = self.State(is_accepted=True)

    def blind(self, run: RunView) -> str | None:
        return run.pace.blind()

    def outlook(self, run: RunView) -> str | None:
        earlier, pace = run.earlier, run.pace
        if earlier is None or earlier.speed_metric != pace.metric:
            return "no earlier launch is known to have done the same work"
        speed = number(pace.speed(_usual_slowness(earlier, run.progress)))
        return f"the same work ran at {speed} {pace.unit} in {_name_of(earlier, run)}"


def _usual_slowness(earlier: LaunchProfile, progress: int) -> float:
    """The slower of its pace at these steps and over all, so that neither a fast spell nor a fast start counts."""
    points = earlier.slowness
    return max(median(nearest(points, progress, 2 * BLOCK)), median(value for _, value in points))


def _has_lasted(run: RunView, *, is_loose: bool) -> bool:
    step_s, blocks = run.pace.seconds_per_step, run.readings // BLOCK
    if step_s is None:
        return blocks >= LEAST_BLOCKS
    seconds = step_s * (run.progress - run.launch.origin)
    if seconds < LEAST_S:
        return run.readings >= MANY_READINGS and not is_loose
    return blocks >= (LEAST_BLOCKS / 2 if seconds >= LONG_S else LEAST_BLOCKS)


def _finding(earlier: LaunchProfile, before: float, now: float, run: RunView) -> Finding:
    pace, lost = run.pace, 1 - before / now
    nodes, earlier_nodes = expand_hosts(run.job.nodes if run.job else ""), expand_hosts(earlier.nodes)
    new_nodes = [node for node in nodes if node not in earlier_nodes] if earlier_nodes else []
    evidence: dict[str, Figure] = {"earlier_run": earlier.run, "earlier_job": earlier.job, "new_nodes": [*new_nodes]}
    return Finding(
        severity=Severity.WARNING,
        summary=f"Training is {min(0.99, lost):.0%} slower than before: {number(pace.speed(now))} {pace.unit}, "
        f"where the same work ran at {number(pace.speed(before))} in {_name_of(earlier, run)}",
        evidence=pace.evidence(before, now) | evidence,
        cost=_cost(lost, run),
        advice=_advice(new_nodes, earlier, run),
        magnitude=now / before - 1,
        onset_step=run.launch.origin,
        metric=pace.metric,
        normal=pace.band(before),
        node_fault=NodeFault("a slow start", tuple(new_nodes), is_of_node=True) if new_nodes else None,
    )


def _name_of(earlier: LaunchProfile, run: RunView) -> str:
    if earlier.job and run.job and earlier.job != run.job.id:
        return f"job {earlier.job}"
    return "an earlier launch" if earlier.run_key == run.key else earlier.run


def _cost(lost: float, run: RunView) -> str:
    left, step_s = (run.total or 0) - run.progress, run.step_time
    if left <= 0 or not step_s:
        return f"{f'The remaining {run.span(left)}' if left > 0 else 'It'} will take {1 / (1 - lost):.1f} times as long"
    extra_s = left * step_s * lost
    gpu_hours = f", or {number(extra_s * run.job.gpus / 3600)} GPU-hours" if run.job and run.job.gpus else ""
    return f"The remaining {run.span(left)} will take {duration(extra_s)} longer{gpu_hours}"


def _advice(new_nodes: list[str], earlier: LaunchProfile, run: RunView) -> str:
    if len(new_nodes) > NAMED_NODES and run.job:
        return f"It runs on {run.job.nodes}, and ran on {earlier.nodes}: compare GPU use across the nodes"
    if new_nodes:
        return (
            f"It has {count(len(new_nodes), 'node')} that it did not have then: {', '.join(new_nodes)}. "
            f"If the code and the settings are the same, resubmit with --exclude={','.join(new_nodes)}"
        )
    if earlier.nodes:
        return "It has no node that it did not have then: look at what changed in the code, the settings or the data"
    return "Check that it has as many GPUs, and of the same kind, and what changed in the code or the settings"
