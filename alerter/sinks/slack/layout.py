"""Alerts as Slack messages. Whatever an incident holds, its message is inside Slack's limits."""

import json
from collections.abc import Iterable, Sequence

from msgspec import Struct

from alerter.model import Incident, Related
from alerter.sinks import wording
from alerter.sinks.protocol import Bulletin, Notification
from alerter.sinks.slack import markup
from alerter.sinks.slack.markup import Block
from alerter.sinks.text import clip

# Sizes in characters.
_MESSAGE_BUDGET = 8000  # Slack's total is undocumented, and it has refused 11,341
_FIRST_LINE_LENGTH = 600  # more than any phone shows
_SHORT_TEXT_LENGTH = 3000  # leaves room for mentions under the 4,000 at which an edit is refused
_BULLETIN_LENGTH = 6200

_MAX_PINGS = 30  # the last are kept, which are those that `mention` names


class SlackMessage(Struct, frozen=True):
    text: str  # what a phone's notification shows
    blocks: list[Block]
    short_text: str  # stands in for both if Slack refuses the blocks


def full(notification: Notification, pings: Sequence[str]) -> SlackMessage:
    """Everything in one message, for a channel without threads or an incident that is already over."""
    incident = notification.incident
    heading = f"{wording.mark(incident)} {wording.event_label(notification)} · {wording.subject(incident)}"
    blocks = [
        markup.header(heading),
        markup.section(wording.problem_text(incident)),
        *_labelled([*wording.explanation_rows(incident), *wording.absorbed_rows(incident)]),
        *_evidence(incident, wording.stacks(incident)),
        *_footer(notification),
    ]
    return _message(wording.headline(notification), blocks, wording.body(incident), pings)


def parent(notification: Notification, pings: Sequence[str]) -> SlackMessage:
    """The message that stands for the incident in the channel, and is edited as it changes."""
    incident = notification.incident
    blocks = [
        markup.header(wording.title(incident)),
        markup.section(wording.problem_text(incident)),
        *_labelled(wording.explanation_rows(incident)),
        *_footer(notification),
    ]
    return _message(
        f"{wording.title(incident)}: {wording.summary_with_outcome(incident)}", blocks, wording.body(incident), pings
    )


def detail(incident: Incident) -> SlackMessage | None:
    """The log's own lines, for the thread."""
    if not incident.quotes:
        return None
    first_line = f"From the log of {wording.run_name(incident)}"
    return _message(first_line, [markup.section(first_line), *_evidence(incident)], wording.quotes(incident))


def stacks(incident: Incident) -> SlackMessage | None:
    """Each group of like ranks with its stack, for the thread."""
    if not (lines := wording.stacks(incident, _BULLETIN_LENGTH)):
        return None
    first_line = f"The processes of {wording.run_name(incident)}"
    return _message(first_line, [markup.section(first_line), markup.preformatted(lines)], lines)


def action(incident: Incident) -> SlackMessage | None:
    """What is to be done to the job, or what came of that, for the thread."""
    rows = [row for row in wording.explanation_rows(incident) if row[0] == "Action"]
    return _message(rows[0][1], _labelled(rows), ()) if rows else None


def related(absorbed: Sequence[Related]) -> SlackMessage:
    lines = [wording.related(each) for each in absorbed]
    return _message(f"Also: {lines[0]}", _labelled([("Also", line) for line in lines]), lines[1:])


def brief(notification: Notification, pings: Sequence[str]) -> SlackMessage:
    """An escalation, a reminder or a resolution, for readers who have already seen the details."""
    incident = notification.incident
    wanted = ("Next", "Action") if incident.status == "open" else ("Action",)
    rows = [row for row in wording.explanation_rows(incident) if row[0] in wanted]
    headline = wording.headline(notification)
    blocks = [markup.section(headline), *_labelled(rows), *_commands(notification)]
    return _message(headline, blocks, (answer for _, answer in rows), pings)


def bulletin(message: Bulletin, pings: Sequence[str]) -> SlackMessage:
    headline = wording.bulletin_headline(message)
    lines = wording.bulletin_lines(message, _BULLETIN_LENGTH)
    blocks = [markup.header(headline)]
    if lines:
        blocks.append(markup.paragraph([markup.span("\n".join(lines))]))
    if incident := wording.lone_incident(message):
        where = markup.context(*_where(incident), wording.rule_name(incident))
        evidence = _evidence(incident, wording.stacks(incident))
        blocks += [*_labelled(wording.explanation_rows(incident)), *evidence, where]
    elif len(labels := set(map(wording.labels, message.incidents))) == 1 and any(labels):
        blocks.append(markup.context(*labels))
    return _message(headline, blocks, lines, pings)


def bulletin_brief(message: Bulletin, pings: Sequence[str]) -> SlackMessage:
    headline = wording.bulletin_headline(message)
    return _message(headline, [markup.section(headline)], (), pings)


def _labelled(rows: Sequence[tuple[str, str]]) -> list[Block]:
    spans = []
    for index, (label, text) in enumerate(rows, 1):
        spans += [markup.span(f"{label}: ", "bold"), markup.span(text + ("\n" if index < len(rows) else ""))]
    return [markup.paragraph(spans)] if spans else []


def _evidence(incident: Incident, stacks: Sequence[str] = ()) -> list[Block]:
    parts = ([curve] if (curve := wording.curve(incident)) else [], wording.quotes(incident), stacks)
    return [markup.preformatted(lines) for lines in parts if lines]


def _footer(notification: Notification) -> list[Block]:
    incident = notification.incident
    state = "acknowledged" if notification.acknowledged and incident.status == "open" else ""
    identity = " · ".join(filter(None, (wording.rule_name(incident), incident.id, state)))
    return [*_commands(notification), markup.context(*_where(incident), identity)]


def _where(incident: Incident) -> list[str]:
    return [
        f"Job {wording.job(incident)}" if incident.job else "",
        wording.location(incident),
        wording.labels(incident),
    ]


def _commands(notification: Notification) -> list[Block]:
    spans = []
    for index, command in enumerate([] if notification.acknowledged else wording.commands(notification.incident)):
        spans += [markup.span(" or ") if index else markup.span("Quiet: ", "bold"), markup.span(command, "code")]
    return [markup.paragraph(spans)] if spans else []


def _message(first_line: str, blocks: list[Block], lines: Iterable[str], pings: Sequence[str] = ()) -> SlackMessage:
    """Mentions come last, so that a phone shows the trouble rather than the reader's own name."""
    pings = pings[-_MAX_PINGS:]
    text = " ".join([_escaped(first_line, _FIRST_LINE_LENGTH), *pings])
    short_text = " ".join([_escaped("\n".join([first_line, *lines]), _SHORT_TEXT_LENGTH), *pings])
    if pings:
        blocks = [*blocks, markup.pings(pings)]
    if len(text) + len(json.dumps(blocks, ensure_ascii=False)) > _MESSAGE_BUDGET:
        return SlackMessage(short_text, [], short_text)
    return SlackMessage(text, blocks, short_text)


def _escaped(text: str, limit: int) -> str:
    return clip(markup.escape(text), limit)
