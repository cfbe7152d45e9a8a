import os
import shutil

from alerter.tailing.discovery import WatchPattern, matches
from alerter.tailing.reports import Chunk, Found


def test_logs_are_found_in_new_folders_at_any_depth(unwatched):
    site = unwatched
    site.append("x/y/a.log", b"")
    site.start("**/*.log")
    site.scan()
    site.append("x/y/z/new/b.log", b"")
    site.append("x/y/z/new/b.txt", b"")
    site.scan()
    assert site.found() == ["x/y/a.log", "x/y/z/new/b.log"]


def test_a_folder_that_has_not_changed_is_not_listed_again(unwatched, monkeypatch):
    site = unwatched
    site.append("quiet/a.log", b"")
    site.append("busy/a.log", b"")
    site.start("**/*.log")
    site.scan()
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(folder) or scandir(folder))
    site.append("busy/b.log", b"")
    os.utime(site.path("busy"), (0, 0))  # it may have been made within the same tick of the kernel's clock
    site.scan()
    assert listed == [site.path("busy")]


def test_a_folder_that_is_deleted_and_made_again_is_scanned(unwatched):
    site = unwatched
    site.append("x/a.log", b"")
    site.start("*/*.log")
    shutil.rmtree(site.path("x"))
    site.scan()
    site.append("x/b.log", b"")
    site.scan()
    assert site.found() == ["x/a.log", "x/b.log"]


def test_links_that_loop_or_lead_upwards_are_not_followed(unwatched):
    site = unwatched
    site.append("outside.log", b"")
    site.append("logs/x/a.log", b"")
    site.append("logs/y/b.log", b"")
    for link, target in {"x/to-y": "../y", "y/to-x": "../x", "up": "..", "top": "/", "self.log": "self.log"}.items():
        site.link(f"logs/{link}", target)
    site.start("logs/**/*.log")
    assert site.found() == ["logs/x/a.log", "logs/y/b.log"]


def test_a_linked_folder_is_read_under_its_real_name(unwatched):
    site = unwatched
    site.append("scratch/run/a.log", b"")
    os.mkdir(site.path("logs"))
    site.link("logs/run", "../scratch/run")
    site.start("logs/**/*.log")
    [found] = site.heard(Found)
    assert (found.path, found.alias) == (site.path("scratch/run/a.log"), site.path("logs/run/a.log"))


def test_a_retargeted_link_leads_to_the_new_log_and_the_old_is_read_to_its_end(unwatched):
    site = unwatched
    site.append("runs/1.txt", b"one\n")
    site.link("latest.log", "runs/1.txt")
    site.start("latest.log")
    site.append("runs/1.txt", b"two\n")
    site.append("runs/2.txt", b"new\n")
    site.link("latest.log", "runs/2.txt")
    site.restart()
    site.settle()
    site.link("latest.log", "runs/1.txt")
    site.settle()
    assert (site.text("runs/1.txt"), site.news("runs/2.txt")) == (b"one\ntwo\n", b"new\n")


def test_a_link_whose_target_appears_later_is_followed_then(site):
    os.mkdir(site.path("runs"))
    site.link("latest.log", "runs/1.txt")
    site.settle()
    site.scan()
    site.append("runs/1.txt", b"one\n")
    site.scan()
    assert site.news() == b"one\n"


def test_a_file_that_several_globs_and_links_reach_is_read_once_for_the_first_glob(unwatched):
    site = unwatched
    site.append("a.log", b"one\n")
    site.link("soft.log", "a.log")
    os.link(site.path("a.log"), site.path("hard.log"))
    site.start("a.*", "*.log")
    site.append("a.log", b"two\n")
    site.restart()
    site.settle()
    assert site.text() == b"one\ntwo\n"
    assert {chunk.watch for chunk in site.heard(Chunk)} == {site.path("a.*")}


def test_only_regular_files_match(site):
    os.mkfifo(site.path("fifo.log"))
    os.mkdir(site.path("folder.log"))
    site.link("device.log", os.devnull)
    site.link("to-fifo.log", "fifo.log")
    site.append("a.log", b"")
    site.settle()
    assert site.found() == ["a.log"]


def test_excluded_files_and_folders_are_not_found(unwatched):
    site = unwatched
    for name in ("a.log", "debug.log", "wandb/run/b.log"):
        site.append(name, b"")
    site.start("**/*.log", exclude=("debug*", "wandb"))
    assert site.found() == ["a.log"]


def test_matches_lists_each_file_once_with_links_unresolved(unwatched):
    site = unwatched
    site.append("real/a.log", b"")
    site.link("real/latest.log", "a.log")
    site.link("logs", "real")
    assert matches(WatchPattern(site.path("logs/*.log"))) == [site.path("logs/a.log")]
    assert matches(WatchPattern(site.path("nowhere/*.log"))) == []
