"""The rules of one run, each called only for the hooks that it has.

A rule that raises, or breaks the protocol, is reported once and is off for this run from then on. The others carry on.
"""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from alerter.model import Doubt, Finding, Recovery, Severity
from alerter.monitor.policy import Policy
from alerter.rules.protocol import Rule, Verdict
from alerter.run.view import RunView

RAISED = (Exception, SystemExit)  # a plugin may call sys.exit()


class Fault(Struct, frozen=True):
    """A rule or a decoder raised."""

    component: str
    error: str


class Dispatcher:
    def __init__(self, policy: Policy, run: RunView, states: Mapping[str, bytes]) -> None:
        self._policy, self._run = policy, run
        self.rules: dict[str, Rule] = {}
        self.changed: set[str] = set()  # those whose stored state no longer fits them
        self.faults: list[Fault] = []
        self.metrics: dict[str, tuple[str, ...] | None] = {}
        for spec in policy.judging_order:
            try:
                state = _decoded(states[spec.name], spec.rule) if spec.name in states else None
                if state is None and spec.name in states:
                    self.changed.add(spec.name)
                rule = self.rules[spec.name] = spec.rule(spec.settings, state)
                self.metrics[spec.name] = rule.metrics()
            except RAISED as error:
                self.turn_off(spec.name, error)

    def having(self, hook: str) -> list[str]:
        return [name for name in self._policy.having(hook) if name in self.rules]

    def call(self, name: str, hook: str, *subject: object) -> Any:
        rule = self.rules.get(name)
        try:
            return None if rule is None else getattr(rule, hook)(*subject, self._run)
        except RAISED as error:
            self.turn_off(name, error)
            return None

    def deadline_of(self, name: str, hook: str = "deadline") -> float | None:
        deadline = self.call(name, hook)
        if deadline is None or isinstance(deadline, (float, int)):
            return deadline
        self.turn_off(name, TypeError(f"its {hook} is {deadline!r}, not a number"))
        return None

    def answers(self, hook: str) -> dict[str, str]:
        """What each rule says through `blind` or `outlook`, if anything."""
        return {name: str(answer) for name in list(self.rules) if (answer := self.call(name, hook))}

    def checked(self, name: str, verdict: object) -> Verdict:
        """A rule's answer, as the config would have it. It will be stored and sent, and must not fail there."""
        try:
            verdict = _checked(verdict)
        except (TypeError, ValueError, OverflowError) as error:
            self.turn_off(name, error)
            return None
        severity = Severity.INFO if name in self._policy.expect else self.rules[name].settings.severity
        return replace(verdict, severity=severity) if severity and isinstance(verdict, Finding) else verdict

    def states(self) -> dict[str, bytes]:
        states = {}
        for name, rule in list(self.rules.items()):
            try:
                states[name] = msgspec.msgpack.encode(rule.state)
            except (TypeError, ValueError, OverflowError) as error:
                self.turn_off(name, error)
        return states

    def turn_off(self, name: str, error: BaseException) -> None:
        if self.rules.pop(name, None) or name not in self.metrics:
            self.faults.append(Fault(f"rule {name}", f"{type(error).__name__}: {error}"))


def _checked(verdict: object) -> Finding | Doubt | Recovery:
    if not isinstance(verdict, Finding | Doubt | Recovery):
        raise TypeError(f"it answered with {type(verdict).__name__}, not a Finding or a Recovery")
    if isinstance(verdict, Finding):
        if not verdict.summary or not isinstance(verdict.summary, str):
            raise TypeError("a Finding needs a summary")
        verdict.severity = Severity(verdict.severity)  # a plugin may spell it as a word
        _type_lost_time(verdict)
    msgspec.msgpack.encode(verdict)
    return verdict


def _type_lost_time(finding: Finding) -> None:
    """A plugin may give the time lost as evidence."""
    for name in ("time_lost_s", "time_lost_fraction"):
        if getattr(finding, name) is None and isinstance(figure := finding.evidence.get(name), float | int):
            setattr(finding, name, figure)


def _decoded(stored: bytes, rule: type[Rule]) -> Struct | None:
    """None if the rule's State has lost, renamed or retyped a field since. It may have gained one."""
    try:
        state = msgspec.msgpack.decode(stored, type=rule.State)
        before, now = (msgspec.msgpack.decode(data) for data in (stored, msgspec.msgpack.encode(state)))
    except (msgspec.DecodeError, TypeError):
        return None
    return None if isinstance(before, dict) and before.keys() - now.keys() else state
