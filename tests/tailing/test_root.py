import errno
import os

import pytest

from alerter.tailing import registry
from alerter.tailing.reports import Checked, Chunk, Found, Gone, Named, Scanned
from alerter.tailing.root import GONE_AFTER_S
from tests.tailing.site import DAY, lines


@pytest.fixture
def forbidden(monkeypatch):
    """Paths that cannot be opened or listed. Permissions would not stop a test that is run as root."""
    paths = set()

    def guarded(call):
        def refuse(path, *arguments, **options):
            if path in paths:
                raise PermissionError(errno.EACCES, "Permission denied")
            return call(path, *arguments, **options)

        return refuse

    monkeypatch.setattr(os, "open", guarded(os.open))
    monkeypatch.setattr(os, "scandir", guarded(os.scandir))
    return paths


def test_a_check_is_answered_only_after_all_that_was_unread(site):
    site.append("a.log", b"")
    site.scan()
    site.append("a.log", lines("train", 100_000))
    site.root.check(site.path("a.log"))
    site.poll(after=0)
    assert site.text() == lines("train", 100_000)
    assert site.heard(Checked) == site.reports[-1:] == [Checked(site.path("a.log"))]


def test_a_check_of_a_deleted_log_is_answered(site):
    site.append("a.log", b"")
    site.scan()
    site.delete("a.log")
    site.root.check(site.path("a.log"))
    site.scan()
    assert site.heard(Checked, "a.log")


def test_a_glob_that_matches_nothing_says_so_until_it_does(site):
    [problem] = site.problems().values()
    assert (problem.subject, problem.reason, problem.absent) == (site.path("*.log"), "matches no file yet", True)
    site.append("a.log", b"")
    site.scan()
    assert not site.problems()


def test_a_root_that_does_not_exist_yet_is_retried_and_what_appears_in_it_is_reported(unwatched):
    site = unwatched
    site.start("logs/*.log")
    assert site.problems()[site.path("logs")].absent
    site.append("logs/a.log", b"one\n")
    site.scan()
    assert site.news() == b"one\n"
    assert not site.problems()


def test_a_root_that_cannot_be_read_is_retried_and_what_was_in_it_is_history(unwatched, forbidden):
    site = unwatched
    site.append("logs/a.log", b"one\n")
    forbidden.add(site.path("logs"))
    site.start("logs/*.log")
    assert site.problems()[site.path("logs")].reason == "Permission denied"
    assert not site.heard(Scanned)
    forbidden.clear()
    site.scan()
    assert (site.text(), site.news(), site.problems()) == (b"one\n", b"", {})


def test_a_root_that_goes_away_is_one_problem_and_its_logs_are_neither_judged_nor_forgotten(unwatched):
    site = unwatched
    site.append("logs/a.log", b"one\n")
    site.start("logs/*.log")
    os.rename(site.path("logs"), site.path("unmounted"))
    site.root.check(site.path("logs/a.log"))
    site.settle()
    site.scan(after=2 * GONE_AFTER_S)
    assert [problem.subject for problem in site.problems().values() if not problem.absent] == [site.root.name]
    assert not site.heard(Checked | Gone)
    site.append("unmounted/a.log", b"two\n")
    os.rename(site.path("unmounted"), site.path("logs"))
    site.settle()
    assert site.generations("logs/a.log") == [b"one\ntwo\n"]
    assert site.heard(Checked)
    assert not site.problems()


def test_an_unreadable_log_is_reported_once_and_holds_up_no_other(site, forbidden):
    site.append("a.log", b"one\n")
    site.append("b.log", b"two\n")
    forbidden.add(site.path("a.log"))
    site.settle()
    site.scan()
    assert site.text() == b"two\n"
    assert list(site.problems()) == [site.path("a.log")]
    assert site.reports.count(site.problems()[site.path("a.log")]) == 1
    forbidden.clear()
    site.settle()
    assert (site.news("a.log"), site.problems()) == (b"one\n", {})


def test_many_unreadable_logs_make_one_problem(site, forbidden):
    for job in range(30):
        site.append(f"{job}.log", b"")
        forbidden.add(site.path(f"{job}.log"))
    site.scan()
    [problem] = site.problems().values()
    assert problem.reason == f"Permission denied, for 30 paths such as {site.path('0.log')}"


@pytest.mark.parametrize(("age", "ended", "sweeps"), [(0, False, 1), (0, True, 5), (2 * DAY, False, 5)])
def test_only_active_logs_are_all_polled_in_every_sweep(site, age, ended, sweeps):
    names = [f"{job}.log" for job in range(100)]
    for name in names:
        site.append(name, b"one\n", age=age)
    site.registry.ended.update(map(site.path, names) if ended else ())
    site.scan()
    site.reports.clear()
    for name in names:
        site.append(name, b"two\n")
    needed = 0
    while site.news().count(b"two") < 100:
        site.poll()
        needed += 1
    assert needed == sweeps


def test_past_the_limit_the_oldest_logs_are_left_with_a_warning(unwatched, monkeypatch):
    monkeypatch.setattr(registry, "MAX_ACTIVE_LOGS", 5)
    site = unwatched
    for job in range(8):
        site.append(f"{job}.log", b"one\n", age=100 - job)
    site.start("*.log")
    assert sorted(os.path.basename(chunk.path) for chunk in site.heard(Chunk)) == [f"{job}.log" for job in range(3, 8)]
    [problem] = site.problems().values()
    assert "the oldest are left" in problem.reason
    site.append("0.log", b"two\n")
    site.poll()
    assert site.news() == b"two\n"


def test_a_reload_keeps_positions_and_lets_go_of_what_is_no_longer_watched(site):
    site.append("a.log", b"one\n")
    site.append("b.log", b"one\n")
    site.scan()
    site.watch("a.*")
    site.reload()
    site.append("a.log", b"two\n")
    site.append("b.log", b"two\n")
    site.settle()
    assert (site.news("a.log"), site.news("b.log")) == (b"one\ntwo\n", b"one\n")
    assert site.heard(Chunk)[-1].watch == site.path("a.*")


def test_a_named_file_is_awaited_and_then_read(site):
    site.follow("job.out", is_new=True)
    site.poll()
    assert site.problems()[site.path("job.out")].reason == "does not exist yet"
    site.append("real.txt", b"one\n")
    site.link("job.out", "real.txt")
    site.settle()
    named, found = site.heard(Named | Found)
    assert named == Named(site.path("real.txt"), "job", site.path("job.out"))
    assert (found.watch, found.alias, site.news()) == ("job", site.path("job.out"), b"one\n")
    assert site.path("job.out") not in site.problems()


def test_a_named_file_is_read_however_old_even_if_a_glob_had_left_it(site):
    site.append("a.log", b"old\n", age=2 * DAY)
    site.settle()
    site.follow("a.log", is_new=False)
    site.poll()
    assert site.heard(Named, "a.log")
    assert (site.text(), site.news()) == (b"old\n", b"")


def test_an_unfollowed_file_is_left_unless_a_glob_wants_it(site):
    for name in ("a.log", "b.out"):
        site.append(name, b"one\n")
        site.follow(name, is_new=True)
    site.settle()
    for name in ("a.log", "b.out"):
        site.unfollow(name)
        site.append(name, b"two\n")
    site.settle()
    assert (site.text("a.log"), site.text("b.out")) == (b"one\ntwo\n", b"one\n")


def test_a_position_that_nobody_wants_is_forgotten_after_a_day(site):
    site.append("a.log", b"one\n")
    site.append("b.log", b"one\n")
    site.scan()
    site.watch("a.*")
    site.reload()
    site.poll()
    assert site.registry.forget_abandoned(now=0) == []
    assert site.registry.forget_abandoned(now=DAY) == [site.path("b.log")]
    assert list(site.registry.positions()) == [site.path("a.log")]


def test_a_log_that_comes_to_be_ignored_is_read_no_further(site):
    site.append("a.log", b"one\n")
    site.scan()
    site.registry.ignored = [site.path("a.log")]
    site.reload()
    site.append("a.log", b"two\n")
    site.settle()
    assert site.text() == b"one\n"
