"""All that a plugin may import, and all that the built-in rules do.

These names, and `alerter.testing`, keep working in every later release.
"""

from alerter.details import ErrorRole, StopReason, Vendor
from alerter.detect.detector import Criteria, Detector
from alerter.detect.excursion import Excursion, Hold, Point
from alerter.detect.series import LOSS_PARTS, SLOWNESS, Series, SeriesKey
from alerter.detect.wording import beyond_limit, excursion_finding, excursion_outlook, excursion_recovery, subject_of
from alerter.figures import count, duration, excerpt, number, size
from alerter.model import (
    Cause,
    Checkpoint,
    Doubt,
    Event,
    EventKind,
    Figure,
    Finding,
    Incident,
    JobState,
    NodeFault,
    Quote,
    Record,
    Recovery,
    Sample,
    Severity,
    Topic,
    Traits,
)
from alerter.observations.hosts import expand_hosts
from alerter.observations.inspection import Condition, Inspection
from alerter.observations.inspection_text import inspection_details, inspection_summary
from alerter.observations.launches import LaunchProfile, nearest
from alerter.observations.queue import blocker_of
from alerter.parsing.format import Format, Signature
from alerter.quantiles import median
from alerter.rules.protocol import Relations, Rule, RuleSettings, Verdict
from alerter.run.facts import Certainty, Death, Launch
from alerter.run.metrics import is_loss, skipped_steps
from alerter.run.rhythm import Activity
from alerter.run.save import Save
from alerter.run.scaler import OverflowBurst
from alerter.run.state import Phase
from alerter.run.view import RunView
from alerter.settings import Duration, Regex, Secret, Sensitivity, Settings, Steps
from alerter.sinks.protocol import (
    Bulletin,
    MessageRefusedError,
    Notification,
    Receipt,
    SendError,
    Sink,
    SinkRefusedError,
)

__all__ = [
    "LOSS_PARTS",
    "SLOWNESS",
    "Activity",
    "Bulletin",
    "Cause",
    "Certainty",
    "Checkpoint",
    "Condition",
    "Criteria",
    "Death",
    "Detector",
    "Doubt",
    "Duration",
    "ErrorRole",
    "Event",
    "EventKind",
    "Excursion",
    "Figure",
    "Finding",
    "Format",
    "Hold",
    "Incident",
    "Inspection",
    "JobState",
    "Launch",
    "LaunchProfile",
    "MessageRefusedError",
    "NodeFault",
    "Notification",
    "OverflowBurst",
    "Phase",
    "Point",
    "Quote",
    "Receipt",
    "Record",
    "Recovery",
    "Regex",
    "Relations",
    "Rule",
    "RuleSettings",
    "RunView",
    "Sample",
    "Save",
    "Secret",
    "SendError",
    "Sensitivity",
    "Series",
    "SeriesKey",
    "Settings",
    "Severity",
    "Signature",
    "Sink",
    "SinkRefusedError",
    "Steps",
    "StopReason",
    "Topic",
    "Traits",
    "Vendor",
    "Verdict",
    "beyond_limit",
    "blocker_of",
    "count",
    "duration",
    "excerpt",
    "excursion_finding",
    "excursion_outlook",
    "excursion_recovery",
    "expand_hosts",
    "inspection_details",
    "inspection_summary",
    "is_loss",
    "median",
    "nearest",
    "number",
    "size",
    "skipped_steps",
    "subject_of",
]
