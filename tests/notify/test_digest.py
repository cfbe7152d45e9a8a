from alerter.monitor.overview import Overview
from alerter.notify.digest import digest
from alerter.run.wall_time import WallTime

HOUR = 3600


def overview(name, **fields):
    return Overview(key=name, run=name, state="training", **fields)


def test_gpu_hours_are_given_for_each_run_and_for_all_but_for_crumbs():
    first = overview("a", gpu_time=WallTime(training=80 * HOUR, evaluations=12 * HOUR, work_done_twice=8 * HOUR))
    second = overview("b", gpu_time=WallTime(training=16 * HOUR, saves=1, unknown=4 * HOUR))
    assert digest([first, second]).lines == [
        "So far, 120 GPU-hours: training 96, evaluations 12, work done twice 8, unknown 4",
        "a: training",
        "↳ 100 GPU-hours: training 80, evaluations 12, work done twice 8",
        "b: training",
        "↳ 20 GPU-hours: training 16, unknown 4",
    ]


def test_a_run_whose_gpus_are_not_known_has_shares_of_its_wall_time():
    run = overview("a", wall_time=WallTime(training=3 * HOUR, stalls=HOUR))
    assert digest([run]).lines == ["a: training", "↳ 4 h: training 75%, stalls 25%"]


def test_a_digest_that_is_not_daily_does_not_say_so():
    assert digest([overview("a")], is_daily=False).title == "Digest: 1 run, no open incidents"
