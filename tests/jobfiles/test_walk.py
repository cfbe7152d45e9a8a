"""What is searched, and what that costs."""

import os
import queue

import pytest

from alerter.host import rounds
from alerter.jobfiles.finder import Finder
from alerter.jobfiles.names import read_event_file_name
from alerter.jobfiles.run import SearchTarget
from tests.checkpoints import saves
from tests.host.hanging import hung_mount  # noqa: F401


@pytest.fixture
def listed(monkeypatch):
    folders, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: folders.append(str(path)) or scandir(path))
    return folders


@pytest.mark.parametrize("layout", saves.LAYOUTS)
def test_a_folder_of_each_kind_of_save_is_found_under_hydra(cluster, layout):
    cluster.submit(5001)
    folder = cluster.save("multirun/2026-12-25/12-00-00/0/run/checkpoints", layout=layout)
    cluster.write("multirun/2026-12-25/12-00-00/0/train.log")
    cluster.wait()
    assert cluster.tied(5001) == {folder}


def test_no_dataset_is_walked(cluster, listed):
    for number in range(100):
        cluster.write(f"imagenet/n{number:08d}/1.jpg")
    cluster.wait(30)
    cluster.submit(5001)
    for name in ("data/x.pt", ".venv/x.pt", *(f"features/{number}.pt" for number in range(500))):
        cluster.write(name)
    cluster.wait()
    assert not cluster.tied(5001)
    assert {os.path.relpath(folder, cluster.folder) for folder in listed} == {".", "imagenet", "features"}


def test_a_new_run_is_found_among_many_old_ones_and_behind_a_link(cluster, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("scratch")
    (cluster.folder / "lightning_logs").symlink_to(scratch)
    for number in range(700):
        cluster.events(f"lightning_logs/version_{number}")
    cluster.wait(30)
    cluster.submit(5001)
    file = cluster.events("lightning_logs/version_700")
    cluster.wait()
    assert [found.path for found in cluster.files(5001).tied] == [os.path.realpath(cluster.folder / file)]


def test_a_search_that_is_cut_short_says_so(cluster):
    cluster.submit(5001)
    for number in range(200):
        cluster.write(f"sweep/lr{number}/config.yaml")
    cluster.wait(30)
    assert cluster.files(5001).obstacle == "only 150 folders were searched"


def test_200_runs_at_rest_cost_a_few_calls_a_second_and_tell_nothing(cluster):
    for job in range(5000, 5200):
        cluster.submit(job, workdir=str(cluster.folder / f"p{job}"), log=f"p{job}/slurm.out")
        cluster.events(f"p{job}/out/runs/Dec25_12-00-00_gpu01")
        cluster.save(f"p{job}/out", layout=saves.plain)
        cluster.write(f"p{job}/src/models/net.py")
    disk = cluster.finder.index.disk
    cluster.wait(600)
    assert disk.calls / 600 < 52
    assert {len(cluster.tied(job)) for job in range(5000, 5200)} == {2}
    cluster.wait(2400)
    calls, told = disk.calls, len(cluster.posted)
    cluster.wait(1200)
    assert (disk.calls - calls) / 1200 < 10
    assert len(cluster.posted) == told


def test_a_hung_mount_is_told_and_stops_nothing_else(cluster, hung_mount, monkeypatch):  # noqa: F811
    monkeypatch.setattr(rounds, "STUCK_S", 0.1)
    (cluster.folder / "scratch").symlink_to(hung_mount.path / "ada")
    cluster.save("well/out")
    posted, told = queue.Queue(), {}
    finder = Finder(posted.put)
    for name in [*(f"scratch/{number}" for number in range(8)), "well"]:
        folder = cluster.folder / name
        target = SearchTarget(logs=(), job_ids=("1",), workdir=str(folder), printed=("out",), started_at=1)
        finder.watch(name, target)
    finder.start()
    while len(told) < 9:
        answer = posted.get(timeout=60)
        told[answer.key] = answer.files
    finder.stop()
    assert told.pop("well").checkpoint_folders == (str(cluster.folder / "well/out"),)
    assert {files.obstacle for files in told.values()} == {"the file system does not answer"}


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("events.out.tfevents.1798219161.gpu-05.example.org.25760.0", (1798219161, "gpu-05.example.org", 25760)),
        ("events.out.tfevents.1798219161.n1.25760.3.v2", (1798219161, "n1", 25760)),
        ("events.out.tfevents.1798219161.n1", (1798219161, "n1", None)),
        ("events.out.tfevents", (None, None, None)),
    ],
)
def test_an_event_file_s_name_gives_its_time_host_and_process(name, said):
    assert read_event_file_name(name) == said
