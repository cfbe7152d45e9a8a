from datetime import time

import pytest

from alerter.config.config import Config
from alerter.config.document import ConfigError
from alerter.model import Severity
from alerter.notify.settings import NotifySettings, QuietHours
from tests.notify.timeline import NOON


@pytest.mark.parametrize(
    ("start", "end", "quiet_hours"), [("22:00", "2:00", [0, 1, 22, 23]), ("01:00", "03:30", [1, 2, 3])]
)
def test_quiet_hours_include_their_start_and_not_their_end(start, end, quiet_hours):
    assert [hour for hour in range(24) if time(hour) in QuietHours(start=start, end=end)] == quiet_hours


def test_quiet_hours_are_in_the_configured_zone():
    night = QuietHours(start="20:00", end="08:00")
    assert NotifySettings(quiet_hours=night, timezone="Asia/Tokyo").is_quiet(NOON)
    assert not NotifySettings(quiet_hours=night, timezone="Europe/Berlin").is_quiet(NOON)


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "c.yaml").write_text(text)
        return Config(tmp_path / "c.yaml").notify

    return read


@pytest.mark.parametrize(
    "text", ["quiet_hours: 22:00-08:00\ndigest: 09:00", "quiet_hours: {start: 22:00, end: 08:00}\ndigest: {at: 09:00}"]
)
def test_times_of_day_are_written_plainly_or_by_key(read, text):
    settings = read(text)
    assert (settings.quiet_hours, settings.digest.times) == (QuietHours(start="22:00", end="08:00"), [time(9)])


@pytest.mark.parametrize(
    ("text", "every", "hours"),
    [
        ("6h", 6 * 3600, []),
        ("{every: 90m}", 5400, []),
        ("18:00, 9:00", None, [9, 18]),
        ("[09:00, 18:00]", None, [9, 18]),
        ("{at: [18:00, 09:00, 9:00]}", None, [9, 18]),
    ],
)
def test_the_digest_comes_at_an_interval_or_at_several_times(read, text, every, hours):
    digest = read(f"digest: {text}").digest
    assert (digest.every, digest.times, digest.is_daily) == (every, list(map(time, hours)), False)


def test_a_routes_severity_is_its_min_severity(read):
    assert read("routes: {to: console, severity: critical}").routes[0].min_severity is Severity.CRITICAL


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("digest: 9am", "not a time of day"),
        ("digest: 9", "09:00"),
        ("digest: 0900", "09:00"),
        ("digest: daily", "6h"),
        ("digest: {at: 09:00, every: 6h}", "either"),
        ("digest: {at: 9am}", "not a time of day"),
        ("quiet_hours: 22:00-24:00", "not a time of day"),
        ("quiet_hours: nights", "like 22:00-08:00"),
        ("quiet_hours: 8:00-08:00", "different times"),
        ("timezone: Europe/Atlantis", "not a time zone"),
        ("timezone: Europe", "not a time zone"),
        ("remind_after: 0s", "> 0"),
    ],
)
def test_a_mistake_is_refused_with_its_line_its_key_and_its_cause(read, line, complaint):
    with pytest.raises(ConfigError, match=f"c.yaml:2: {line.partition(':')[0]}.*{complaint}"):
        read(f"notify_finished: true\n{line}")
