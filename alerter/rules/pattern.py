"""Lines match a regex of the user's own. The parser does the matching, in linear time; this rule counts."""

from typing import Annotated

from msgspec import Meta, Struct

from alerter.plugin import (
    Event,
    EventKind,
    Finding,
    Quote,
    Record,
    Recovery,
    Regex,
    Rule,
    RuleSettings,
    RunView,
    Severity,
    Verdict,
    count,
    excerpt,
)

CALM = 100  # reports without a match that end the incident, and begin the count again
QUOTES = 3  # the first match, and the latest
SUMMARY_CHARS = 200  # of the line: what a phone shows


class Pattern(Rule):
    name = "pattern"

    class Settings(RuleSettings, frozen=True, kw_only=True):
        regex: Regex
        count: Annotated[int, Meta(gt=0)] = 1  # matching lines that it takes
        advice: str = "This pattern comes from your config: read the log around these lines."

    class State(Struct):
        matches: int = 0
        quotes: list[Quote] = []
        onset: int = 0
        matched_at: int = 0  # the count of reports at the latest

    settings: Settings
    state: State

    def on_event(self, event: Event, run: RunView) -> Verdict:
        if event.kind is not EventKind.MATCH or event.match.regex != self.settings.regex:
            return None
        state = self.state
        if not state.matches or self._is_calm(run):
            state = self.state = self.State(onset=run.progress)
        state.matches, state.matched_at = state.matches + 1, run.reports
        state.quotes.append(Quote(event.line, event.text, run.file))
        del state.quotes[1 : 1 - QUOTES]
        return self._finding(event.text, run) if state.matches >= self.settings.count else None

    def while_open(self, record: Record | None, run: RunView) -> Verdict:
        reports = count(run.reports - self.state.matched_at, "report")
        return Recovery(f"No line has matched for {reports}.") if self._is_calm(run) or not self.state.matches else None

    def outlook(self, run: RunView) -> str | None:
        matches = 0 if self._is_calm(run) else self.state.matches
        return f"{count(matches, 'line')} matched of late; it takes {self.settings.count}"

    def _is_calm(self, run: RunView) -> bool:
        return run.reports - self.state.matched_at >= round(CALM / self.strictness)

    def _finding(self, text: str, run: RunView) -> Finding:
        state = self.state
        said = f"{state.matches:,} lines have matched, the latest" if state.matches > 1 else "A line matched"
        return Finding(
            severity=Severity.WARNING,
            summary=f"{said}{run.at_step()}: {excerpt(text, SUMMARY_CHARS)}",
            evidence={"regex": str(self.settings.regex), "matches": state.matches},
            advice=self.settings.advice,
            magnitude=state.matches.bit_length(),  # so that a flood of matches is not a flood of updates
            quotes=list(state.quotes),
            onset_step=state.onset,
        )
