"""Tokens are taken out of an incident before it is stored or sent. The names of its run and logs stay."""

from collections.abc import Collection

from msgspec.structs import replace

from alerter.model import Checkpoint, Figure, Incident
from alerter.sinks.text import mask

_PROSE = ("summary", "cost", "before", "advice", "resolution")


def masked(incident: Incident, secrets: Collection[str]) -> Incident:
    return replace(
        incident,
        **{name: mask(getattr(incident, name), secrets) for name in _PROSE},
        evidence={name: _masked_figure(figure, secrets) for name, figure in incident.evidence.items()},
        quotes=[replace(quote, text=mask(quote.text, secrets)) for quote in incident.quotes],
        stacks=[mask(line, secrets) for line in incident.stacks],
        checkpoint=_masked_checkpoint(incident.checkpoint, secrets),
        absorbed=[replace(related, summary=mask(related.summary, secrets)) for related in incident.absorbed],
    )


def _masked_checkpoint(checkpoint: Checkpoint | None, secrets: Collection[str]) -> Checkpoint | None:
    """Its path may be a URL that the log printed, with a password or a signature."""
    return replace(checkpoint, path=mask(checkpoint.path, secrets)) if checkpoint and checkpoint.path else checkpoint


def _masked_figure(figure: Figure, secrets: Collection[str]) -> Figure:
    if isinstance(figure, list):
        return [mask(item, secrets) if isinstance(item, str) else item for item in figure]
    return mask(figure, secrets) if isinstance(figure, str) else figure
