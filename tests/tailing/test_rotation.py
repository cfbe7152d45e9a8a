import os

import pytest

from alerter.tailing.reports import Gone, Replaced
from alerter.tailing.root import GONE_AFTER_S
from alerter.tailing.rotation import original_names
from tests.tailing.site import Site, lines

either_way = pytest.mark.parametrize("rotate", [Site.rotate, Site.copytruncate], ids=["rename", "copytruncate"])


@pytest.fixture(params=["*.log", "*"], ids=["rotated name unwatched", "rotated name watched"])
def site(unwatched, request):
    unwatched.start(request.param)
    unwatched.append("a.log", b"one\n")
    unwatched.scan()
    return unwatched


@either_way
def test_what_was_unread_at_a_rotation_comes_before_the_new_file(site, rotate):
    site.append("a.log", b"two\n")
    rotate(site, "a.log")
    site.append("a.log", b"three\n")
    site.settle()
    assert site.generations("a.log") == [b"one\ntwo\n", b"three\n"]
    assert site.found() == ["a.log"]


@either_way
def test_every_generation_that_passed_while_we_were_down_is_read_in_order(site, rotate):
    for text in (b"two\n", b"three\n", b"four\n"):
        site.append("a.log", text)
        rotate(site, "a.log")
    site.append("a.log", b"five\n")
    site.restart()
    site.settle()
    assert site.generations("a.log") == [b"one\ntwo\n", b"three\n", b"four\n", b"five\n"]
    assert site.found() == ["a.log"]


@either_way
def test_rotated_files_are_not_taken_for_new_logs_after_a_restart(site, rotate):
    for text in (b"two\n", b"three\n"):
        rotate(site, "a.log")
        site.append("a.log", text)
        site.settle()
    site.restart()
    site.settle()
    assert site.text() == b"one\ntwo\nthree\n"


@pytest.mark.parametrize("name", ["a.log-20261225", "a.2026-12-25_10-00.log", "a.log.old", "yesterday.log"])
def test_a_log_is_finished_under_whatever_name_it_was_given(site, name):
    site.append("a.log", b"two\n")
    site.move("a.log", name)
    site.append("a.log", b"three\n")
    site.settle()
    assert site.generations("a.log") == [b"one\ntwo\n", b"three\n"]
    assert site.found() == ["a.log"]


def test_a_log_that_is_rotated_in_the_middle_of_a_turn_is_not_lost_track_of(site):
    site.append("b.log", b"one\n")
    site.settle()
    site.append("b.log", b"two\n")
    site.rewrite("a.log", b"requeued\n")

    def rotate_once_the_folder_was_listed(report):
        if isinstance(report, Replaced) and report.path == site.path("a.log"):
            site.rotate("b.log")
            site.append("b.log", b"three\n")

    site.on_report = rotate_once_the_folder_was_listed
    site.root.poll_soon(site.path("a.log"))
    site.settle()
    assert site.generations("b.log") == [b"one\ntwo\n", b"three\n"]
    assert site.found() == ["a.log", "b.log"]


def test_a_writer_that_never_reopens_is_followed_in_the_renamed_file(site):
    site.move("a.log", "a.log.1")
    site.settle()
    site.scan(after=GONE_AFTER_S)
    site.append("a.log.1", b"two\n")
    site.poll()
    assert site.text() == site.text("a.log") == b"one\ntwo\n"
    assert not site.heard(Gone)


def test_a_last_line_written_just_after_the_new_file_began_is_read(site):
    site.rotate("a.log")
    site.append("a.log", b"three\n")
    site.poll()
    site.append("a.log.1", b"two\n")
    site.settle()
    assert site.generations("a.log") == [b"one\ntwo\n", b"three\n"]


def test_a_copy_seen_before_the_truncation_is_not_a_new_log(site):
    site.copy("a.log", "a.log.1")
    site.settle()
    site.rewrite("a.log", b"two\n")
    site.settle()
    assert site.text() == b"one\ntwo\n"


def test_a_copy_that_lacks_lines_we_have_read_is_not_read_again(site):
    site.append("a.log", lines("long", 500))
    site.copy("a.log", "a.log.1")
    site.append("a.log", b"between the copy and the truncation\n")
    site.poll()
    site.rewrite("a.log", b"new\n")
    site.settle()
    assert site.text() == b"one\n" + lines("long", 500) + b"between the copy and the truncation\nnew\n"


def test_a_rotated_file_that_goes_on_growing_is_read_from_where_it_was_left(unwatched):
    site = unwatched
    site.start("*")
    site.append("a.log", b"one\n")
    site.scan()
    site.rotate("a.log")
    site.append("a.log", b"new job\n")
    site.settle()
    site.append("a.log.1", b"old job\n")
    site.poll()
    assert site.text() == b"one\nnew job\nold job\n"


def test_rotated_files_that_were_there_at_the_start_shift_without_being_read_again(unwatched):
    site = unwatched
    site.append("a.log.1", b"one\n")
    site.append("a.log", b"two\n")
    site.start("a.log*")
    for text in (b"three\n", b"four\n"):
        site.rotate("a.log")
        site.append("a.log", text)
        site.settle()
    assert sorted(site.text().split()) == [b"four", b"one", b"three", b"two"]


def test_a_file_for_each_rank_is_no_rotation_though_it_starts_alike(unwatched):
    site = unwatched
    site.start("*")
    site.append("a.log", b"banner\n")
    site.append("a.log.1", b"banner\n")
    site.settle()
    site.append("a.log.1", b"rank 1\n")
    site.settle()
    site.rewrite("a.log", b"requeued\n")
    site.settle()
    assert site.generations("a.log") == [b"banner\n", b"requeued\n"]
    assert site.generations("a.log.1") == [b"banner\nrank 1\n"]


def test_a_numbered_job_that_prints_the_same_lines_is_a_log_of_its_own(site):
    site.append("a-2.log", b"one\n")
    site.settle()
    assert site.text("a-2.log") == b"one\n"


def test_another_log_with_a_reused_inode_and_the_same_lines_is_a_log_of_its_own(site):
    site.move("a.log", "b.log")  # the one sure way to get the same inode
    site.rewrite("b.log", b"one\n")
    site.settle()
    assert site.text("b.log") == b"one\n"


def test_a_folder_that_is_moved_within_the_tree_is_not_read_again(unwatched):
    site = unwatched
    site.start("**/*.log")
    site.append("running/a.log", b"one\n")
    site.scan()
    site.append("running/a.log", b"two\n")
    os.rename(site.path("running"), site.path("done"))
    site.settle()
    assert site.text() == b"one\ntwo\n"


@pytest.mark.parametrize(
    ("name", "original"),
    [
        ("train.log.1", "train.log"),
        ("train.log.2026-12-25_10", "train.log"),
        ("train.log.~2~", "train.log"),
        ("train.1.log", "train.log"),
        ("slurm-7.1.out", "slurm-7.out"),
        ("slurm-7.out-20261225", "slurm-7.out"),
    ],
)
def test_the_usual_rotated_names_lead_to_their_original(name, original):
    assert original in original_names(name)


@pytest.mark.parametrize("name", ["train.log", "train2.log", "train.log.gz"])
def test_other_names_lead_nowhere(name):
    assert not original_names(name)
