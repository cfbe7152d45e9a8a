import pytest

from alerter.tailing.discovery import WatchPattern, covers


@pytest.mark.parametrize(
    ("glob", "path", "expected"),
    [
        ("/logs/*.out", "/logs/a.out", True),
        ("/logs/*.out", "/logs/deep/a.out", False),
        ("/logs/*.out", "/logs-old/a.out", False),
        ("/logs/*.out", "/logs/.a.out", False),
        ("/logs/.*.out", "/logs/.a.out", True),
        ("/logs/**/*.out", "/logs/a.out", True),
        ("/logs/**/*.out", "/logs/x/y/a.out", True),
        ("/logs/**/*.out", "/logs/.git/a.out", False),
        ("/logs/**/.submitit/*.out", "/logs/x/.submitit/a.out", True),
        ("/logs/**", "/logs/x/a", True),
        ("/logs/**/**/a", "/logs/a", True),
        ("/logs/*/train.log", "/logs/x/train.log", True),
        ("/logs/*/train.log", "/logs/train.log", False),
        ("/logs/job-[0-9]?.out", "/logs/job-12.out", True),
        ("/logs/run[1].log", "/logs/run[1].log", True),
        ("/logs//./a.out", "/logs/a.out", True),
        ("/*.out", "/a.out", True),
    ],
)
def test_a_glob_means_what_it_does_in_the_shell(glob, path, expected):
    assert covers(WatchPattern(glob), path) is expected


@pytest.mark.parametrize(
    ("exclude", "path", "excluded"),
    [
        ("debug*", "/debug-user/logs/x/debug-1.out", True),
        ("debug*", "/debug-user/logs/x/train.out", False),
        ("wandb", "/debug-user/logs/x/wandb/run/a.out", True),
        ("**/wandb/**", "/debug-user/logs/wandb/a.out", True),
        ("x/*.out", "/debug-user/logs/y/x/a.out", True),
        ("/debug-user/logs/x", "/debug-user/logs/x/a.out", True),
        ("/debug-user/logs/x", "/debug-user/logs/y/x/a.out", False),
    ],
)
def test_an_exclusion_takes_out_files_and_folders_below_the_base(exclude, path, excluded):
    assert covers(WatchPattern("/debug-user/logs/**/*.out", (exclude,)), path) is not excluded
