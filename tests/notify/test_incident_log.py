from alerter.notify import incident_log
from tests.notify.timeline import DAY, NOON, Machine, Person, incident


def test_it_knows_who_was_told_and_when(start):
    time = start({"team": Person()})
    time.passes(100)
    time.open(incident("a"))
    assert time.record("a").deliveries["team"].told_at is None
    time.passes()
    time.resolve(incident("a"))
    time.passes()
    record = time.record("a")
    assert (record.opened_at, record.deliveries["team"].told_at, record.changed_at) == (
        NOON + 100,
        NOON + 100,
        NOON + 110,
    )


def test_what_is_archived_or_was_never_open_is_in_the_history_and_told_to_nobody(start):
    audit = Machine()
    time = start({"audit": audit})
    time.notifier.archive(incident("old"), time.wall, "it was history")
    time.resolve(incident("old"), incident("unknown"))
    time.passes()
    assert (audit.heard, time.notifier.open_incidents()) == ([], [])
    assert (time.record("old").archived, time.record("old").incident.status) == ("it was history", "resolved")
    assert time.record("unknown").archived


def test_reading_a_log_again_does_not_rewrite_who_was_told(start):
    time = start({"audit": Machine()})
    time.open(incident("a"))
    time.resolve(incident("a"))
    time.passes()
    time.notifier.archive(incident("a", status="resolved"), time.wall, "it was history")
    assert (time.record("a").archived, time.record("a").deliveries["audit"].told_at) == (None, NOON)


def test_pruning_keeps_what_is_open_and_the_latest_of_the_rest(start, monkeypatch):
    monkeypatch.setattr(incident_log, "MAX_KEPT", 2)
    time = start({})
    time.open(*map(incident, ["open", "a", "b", "c"]))
    for name in "abc":
        time.now += DAY
        time.resolve(incident(name))

    def kept_after(days):
        time.notifier.prune(NOON + days * DAY)
        return [name for name in ("open", "a", "b", "c") if time.record(name)]

    assert kept_after(4) == ["open", "b", "c"]
    assert kept_after(92.5) == ["open", "c"]
