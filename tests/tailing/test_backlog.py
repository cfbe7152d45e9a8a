from alerter.tailing.backlog import LARGE_READ_BYTES, MAX_IN_FLIGHT_BYTES, SMALL_READ_BYTES
from alerter.tailing.reports import Chunk
from tests.tailing.site import lines

BLOCK = lines("train", 12_000)[:LARGE_READ_BYTES]


def bytes_in_flight(site):
    return sum(len(report.data) for report in site.in_flight if isinstance(report, Chunk))


def test_reading_pauses_until_the_daemon_has_consumed(site):
    site.append("a.log", BLOCK * 40)
    site.root.rescan()
    pauses = [site.turn(after=2) for _ in range(5)]
    assert min(pauses) > 0
    assert 0 < bytes_in_flight(site) <= MAX_IN_FLIGHT_BYTES
    assert site.root.lag == 40 * LARGE_READ_BYTES - bytes_in_flight(site)
    site.poll()
    assert site.text() == BLOCK * 40
    assert [chunk.caught_up for chunk in site.heard(Chunk)] == [False] * 39 + [True]
    assert site.root.lag == 0


def test_many_busy_logs_together_stay_within_the_limit(site):
    for job in range(100):
        site.append(f"{job}.log", b"")
    site.scan()
    for job in range(100):
        site.append(f"{job}.log", BLOCK[:SMALL_READ_BYTES])
    site.turn(after=2)
    assert bytes_in_flight(site) <= MAX_IN_FLIGHT_BYTES + SMALL_READ_BYTES
    site.poll()
    assert len(site.text()) == 100 * SMALL_READ_BYTES


def test_a_live_line_does_not_wait_for_a_backlog(site):
    site.append("live.log", b"")
    site.append("huge.log", BLOCK * 40)
    site.root.rescan()
    site.turn()
    site.append("live.log", b"loss nan\n")
    site.turn(after=2)
    site.consume()
    assert site.text("live.log") == b"loss nan\n"
    assert len(site.text("huge.log")) < 10 * LARGE_READ_BYTES


def test_logs_that_are_behind_share_the_reading_whether_new_or_history(unwatched):
    site = unwatched
    site.append("old.log", BLOCK * 20)
    site.watch("*.log")
    site.restart()
    site.turn()
    site.append("huge.log", BLOCK * 20)
    site.append("small.log", BLOCK * 2)
    site.root.rescan()
    for _ in range(24):
        site.turn()
        site.consume(1)
    assert site.text("small.log") == BLOCK * 2
    assert 6 * LARGE_READ_BYTES < len(site.text("old.log")) < 20 * LARGE_READ_BYTES
    assert 0 < len(site.text("huge.log")) < 20 * LARGE_READ_BYTES
