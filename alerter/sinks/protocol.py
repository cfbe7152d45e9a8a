"""What a sink is. It sends one message and says whether a failure is worth retrying; `notify` does the rest.

Each sink is called from a thread of its own, one message at a time, and must time out by itself.
"""

from pathlib import Path
from typing import Any, ClassVar, Literal, TypeAlias

from msgspec import Struct

from alerter.model import ChangeKind, Incident, Severity
from alerter.settings import Settings

Receipt: TypeAlias = dict[str, str]
"""What a sink wants handed back with the next message on the same subject, such as Slack's `ts`. It is stored."""


class Notification(Struct, frozen=True, kw_only=True):
    """One change of an incident, on its way to one sink."""

    event: ChangeKind  # a sink's first message about an incident is always `opened`
    incident: Incident
    time: float  # when it changed, in seconds since the epoch
    opened_at: float
    escalated: bool = False  # more severe than in the last message to this sink
    reminder: bool = False  # nothing changed: it is still open
    acknowledged: bool = False
    action_news: bool = False  # since the last message, an action has been planned or has had its outcome
    receipt: Receipt = {}


class Bulletin(Struct, frozen=True, kw_only=True):
    """One message about many incidents or runs, for a sink that people read."""

    kind: Literal["summary", "group", "digest"]
    title: str  # "14 of 60 runs of lr-sweep diverged"
    lines: list[str]  # one for each run, most important first; the sink cuts the list to fit
    severity: Severity = Severity.INFO
    incidents: list[Incident] = []
    event: ChangeKind = "opened"  # a group's message is updated and resolved like an incident's
    escalated: bool = False
    reminder: bool = False
    action_news: bool = False
    receipt: Receipt = {}


class SendError(Exception):
    """The message may not have arrived, and another try may work. The text is for the user and holds no secret."""

    receipt: Receipt | None = None  # the part that did arrive, so that the next try does not repeat it

    def __init__(self, reason: str, *, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class UncertainSendError(SendError):
    """The message may have arrived, or may be what the sink objects to. It gets a few more tries, behind the others."""


class SinkRefusedError(SendError):
    """Nothing will arrive until a person fixes something, such as a revoked token. Messages are held."""


class MessageRefusedError(SendError):
    """This message will never be taken, but others may be. It is given up, and that is reported."""


class Sink:
    """Subclass this, with a nested `Settings(Settings)` as needed."""

    name: ClassVar[str]  # its `type:` in the config
    Settings: ClassVar[type[Settings]] = Settings

    for_people: bool = False  # gets bulletins, reminders and silences, and no absorbed incident by itself
    edits: bool = False  # so an incident that recovered before it could be told is one `opened`, already resolved
    takes_charts: bool = False
    spacing_s: float = 0.0  # the least time between two messages
    repeat_s: float | None = None  # open incidents are sent again this often, as reminders

    settings: Any

    def __init__(self, settings: Any) -> None:
        """Do no I/O here: `alerter check` builds sinks too."""
        self.settings = settings

    def describe(self) -> str:
        """Where messages go, in a few words and without a secret."""
        return self.name

    def doubts(self) -> list[str]:
        """Why sending may fail, for `alerter check` to print. It may look at this host, but must send nothing."""
        return []

    def files(self) -> list[Path]:
        """The files that it writes, which the daemon must not take for logs."""
        return []

    def wants(self, message: Notification | Bulletin) -> bool:
        """False for a message that this sink would not send, such as a small update. It must do no I/O."""
        return True

    def send(self, notification: Notification) -> Receipt | None:
        raise NotImplementedError

    def send_bulletin(self, bulletin: Bulletin) -> Receipt | None:
        """Needed when `for_people` is set."""
        raise NotImplementedError

    def send_chart(self, png: bytes, incident: Incident, receipt: Receipt) -> None:
        """Needed when `takes_charts` is set. Tried once, from another thread, possibly while `send` runs."""
        raise NotImplementedError

    def close(self) -> None:
        """It is no longer needed: stop what it has started. It must not block, and may come twice or during `send`."""
