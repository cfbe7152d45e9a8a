import pytest

from alerter.tailing.reports import Chunk, Found, Rewound, Scanned
from tests.tailing.site import DAY, Site


def test_what_is_there_at_the_first_start_is_history_and_what_follows_is_reported(unwatched):
    site = unwatched
    site.append("a.log", b"old\n")
    site.watch("*.log")
    site.restart()
    site.root.backlog.sent = 10**9  # no room, so the log grows between its finding and its reading
    site.turn()
    site.append("a.log", b"new\n")
    site.root.backlog.sent = 0
    site.poll()
    assert [(chunk.data, chunk.history) for chunk in site.heard(Chunk)] == [(b"old\n", True), (b"new\n", False)]


def test_scanned_comes_once_and_after_every_log_of_the_first_scan(unwatched):
    site = unwatched
    for job in range(450):
        site.append(f"{job % 3}/{job}.log", b"")
    site.start("*/*.log")
    site.restart()
    site.settle()
    assert [type(report) for report in site.reports] == [Found] * 450 + [Scanned]


def test_a_first_scan_that_was_cut_short_is_still_the_first(unwatched):
    site = unwatched
    for name in "abc":
        site.append(f"{name}.log", b"old\n")
    site.watch("*.log")
    site.restart()
    site.turn()
    site.consume(1)
    site.restart()
    site.settle()
    assert (site.text(), site.news()) == (b"old\n" * 3, b"")


def test_a_job_that_came_and_died_between_two_scans_is_reported(site):
    site.append("a.log", b"Traceback\n")
    site.scan()
    assert site.news() == b"Traceback\n"


def test_what_was_written_while_we_were_down_is_reported_and_a_backlog(site):
    site.append("a.log", b"one\n")
    site.scan()
    site.reports.clear()
    site.append("a.log", b"two\n")
    site.append("b.log", b"new\n")
    site.now += 3 * DAY / 4
    site.restart()
    site.poll()
    site.append("a.log", b"live\n")
    site.poll()
    chunks = {chunk.data: (chunk.history, chunk.backlog) for chunk in site.heard(Chunk)}
    assert chunks == {b"two\n": (False, True), b"new\n": (False, True), b"live\n": (False, False)}


def test_a_known_log_is_caught_up_with_however_long_we_were_down(site):
    site.append("a.log", b"one\n")
    site.scan()
    site.append("a.log", b"two\n")
    site.now += 3 * DAY
    site.restart()
    site.poll()
    assert site.news() == b"one\ntwo\n"


def test_an_old_log_is_not_read_until_it_grows_even_across_a_restart(site):
    site.append("a.log", b"old\n", age=2 * DAY)
    site.settle()
    assert (site.found(), site.text()) == (["a.log"], b"")
    site.append("a.log", b"new\n")
    site.restart()
    site.poll()
    assert (site.text(), site.news()) == (b"old\nnew\n", b"new\n")


def test_a_new_job_that_overwrites_an_old_log_is_all_reported(site):
    site.append("a.log", b"old\n", age=2 * DAY)
    site.settle()
    site.rewrite("a.log", b"a longer line\n")
    site.poll()
    assert site.text() == site.news() == b"a longer line\n"


def test_a_watch_added_later_has_its_own_history(site):
    site.append("a.out", b"old\n")
    site.append("b.log", b"new\n")
    site.watch("*.log", "*.*")
    site.reload()
    site.settle()
    assert (site.text("a.out"), site.news()) == (b"old\n", b"new\n")


def test_rereading_gives_all_that_was_read_as_history(site):
    site.append("a.log", b"one\n")
    site.scan()
    site.reports.clear()
    site.append("a.log", b"two\n")
    site.root.reread(site.path("a.log"), site.positions[site.path("a.log")].rewound())
    site.poll(after=2 * DAY)
    assert site.reports[0] == Rewound(site.path("a.log"))
    assert (site.text(), site.news()) == (b"one\ntwo\n", b"two\n")


@pytest.mark.parametrize("apply", [Site.restart, Site.reload])
def test_under_an_edited_glob_a_log_that_the_old_one_covered_is_still_reported(site, apply):
    site.append("a.log", b"Traceback\n")
    site.append("a.out", b"never watched\n")
    site.watch("[a-z]*")
    apply(site)
    site.settle()
    assert (site.news("a.log"), site.news("a.out")) == (b"Traceback\n", b"")
    assert site.text("a.out") == b"never watched\n"


def test_what_was_written_while_a_glob_was_out_of_the_config_is_history(site):
    site.watch("*.out")
    site.reload()
    site.settle()
    site.append("a.log", b"old\n")
    site.watch("*.log")
    site.reload()
    site.settle()
    assert (site.text(), site.news()) == (b"old\n", b"")
