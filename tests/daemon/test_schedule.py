import queue
from datetime import UTC, datetime, time

import pytest

from alerter.daemon.schedule import DigestSchedule
from alerter.notify.settings import Digest
from tests.daemon.logs import steps


@pytest.mark.parametrize(("zone", "tz", "utc_hour"), [("Asia/Tokyo", "UTC", 23), (None, "no such zone", None)])
def test_the_digest_is_handed_to_the_core_at_its_hour(monkeypatch, zone, tz, utc_hour):
    monkeypatch.setenv("TZ", tz)
    posted = queue.SimpleQueue()
    schedule = DigestSchedule(Digest(at="08:00"), zone, lambda: posted.put("due"))
    try:
        (job,) = schedule._scheduler.get_jobs()
        assert job.next_run_time.hour == 8
        assert utc_hour in (None, job.next_run_time.astimezone(UTC).hour)
        job.modify(next_run_time=datetime.now(UTC))
        assert posted.get(timeout=30) == "due"
    finally:
        schedule.stop()


@pytest.mark.parametrize(("text", "hours"), [("6h", [0, 6, 12, 18]), ("18:00, 09:00", [9, 18])])
def test_the_digest_comes_several_times_a_day_whenever_the_daemon_started(text, hours):
    schedule = DigestSchedule(Digest.parse(text), "Asia/Tokyo", lambda: None)
    triggers = [job.trigger for job in schedule._scheduler.get_jobs()]
    schedule.stop()
    starts = [datetime(2030, 5, 1, hour, 17, tzinfo=UTC) for hour in range(24)]
    due = {trigger.get_next_fire_time(None, start).time() for trigger in triggers for start in starts}
    assert due == set(map(time, hours))


def test_the_digest_tells_of_each_run(virtual, capsys):
    virtual.configure(digest={"at": "08:00"}, sinks={"terminal": {"type": "console"}})
    virtual.start()
    virtual.write("llama.out", steps(1, 321))
    virtual.core.digest()
    virtual.wait(10)
    printed = capsys.readouterr().out
    assert ("llama" in printed, "321" in printed) == (True, True)
