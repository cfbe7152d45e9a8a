"""Whose a file is."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from alerter.jobfiles.run import SearchTarget
from tests.checkpoints import saves
from tests.daemon.logs import eventually

JOBS = range(5001, 5021)


def test_a_lone_job_gets_what_appears_in_its_directory(cluster):
    cluster.submit(5001)
    made = {cluster.events("lightning_logs/version_0"), cluster.wandb("a"), cluster.write("out/trainer_log.jsonl")}
    cluster.wait()
    folder = cluster.save("lightning_logs/version_0/checkpoints", layout=saves.lightning)
    cluster.wait()
    assert cluster.tied(5001) == {*made, folder}
    assert cluster.why(5001, folder).startswith("it is beside ")


def test_an_older_run_s_files_are_never_taken_even_while_it_goes_on(cluster):
    old = [cluster.events("tb"), cluster.wandb("a"), cluster.write("csv/metrics.csv"), cluster.save("out")]
    cluster.wait(30)
    cluster.submit(5001, printed=("tb",))
    cluster.wait(30)
    for name in old[:3]:
        os.utime(cluster.folder / name, (cluster.clock.now,) * 2)
    cluster.wait()
    assert not cluster.tied(5001)
    assert {cluster.why(5001, name) for name in old} == {"it is older than the run"}


def test_twenty_like_jobs_get_nothing_and_are_told_why(cluster):
    for job in JOBS:
        cluster.submit(job)
    for number in range(20):
        cluster.events(f"lightning_logs/version_{number}", pid=number)
    cluster.save("trainer_output")
    cluster.wait(600)
    assert not any(map(cluster.tied, JOBS))
    assert {found.reason for found in cluster.files(5002).refused} == {"it could as well be job 5001's"}


@pytest.mark.parametrize("clue", ["host", "wandb", "job id", "printed", "log's folder", "start"])
def test_one_clue_is_enough_to_tell_twenty_jobs_apart(cluster, clue):
    made = {}
    for number, job in enumerate(JOBS):
        folder = f"sweep/{job}" if clue == "job id" else f"sweep/lr{number}"
        host = f"gpu{number:02d}" if clue == "host" else "gpu01"
        log = f"{folder}/train.log" if clue == "log's folder" else None
        cluster.submit(job, host, log, printed=(folder, "sweep", ".") if clue == "printed" else ())
        if clue == "wandb":
            made[job] = {cluster.wandb(f"r{number}", job)}
        else:
            made[job] = {cluster.events(f"{folder}/tb", host, number), cluster.save(folder)}
        if clue == "start":
            cluster.wait(100)
            for name in (name for names in made.values() for name in names if "tfevents" in name):
                cluster.write(name)
    cluster.wait(600)
    assert {job: cluster.tied(job) for job in JOBS} == made


def test_an_older_wandb_keeps_the_job_s_id_in_its_metadata(cluster):
    cluster.submit(5001)
    cluster.submit(5002)
    file = cluster.wandb("a")
    cluster.write(
        f"{os.path.dirname(file)}/files/wandb-metadata.json", json.dumps({"slurm": {"job_id": "5002"}}).encode()
    )
    cluster.wait(20)
    assert cluster.tied(5002) == {file}
    assert cluster.why(5001, file) == "W&B recorded Slurm job 5002 in it"


def test_an_array_s_own_number_names_none_of_its_tasks(cluster):
    cluster.submit("5001_0", job_ids=("5001_0", "5002"))
    cluster.submit("5001_1", job_ids=("5001_1", "5001"))
    first = cluster.save("out/5001_0")
    cluster.wait()
    assert (cluster.tied("5001_0"), cluster.tied("5001_1")) == ({first}, set())


def test_steps_tell_whose_a_checkpoint_is(cluster):
    for job in (5001, 5002):
        cluster.submit(job)
    for minute in range(1, 16):
        cluster.finder.note_step("5001", 100 * minute)
        cluster.finder.note_step("5002", 1000 * minute)
        if minute == 5:
            folders = cluster.save("slow", 500), cluster.save("fast", 5000)
        cluster.wait(60)
    assert (cluster.tied(5001), cluster.tied(5002)) == ({folders[0]}, {folders[1]})
    assert cluster.why(5002, "slow") == "the run was not at step 500 when that was saved there"


def test_a_folder_that_two_jobs_log_into_is_neither_s(cluster):
    cluster.submit(5001, "gpu01")
    cluster.submit(5002, "gpu02")
    files = [cluster.events(f"trainer_output/runs/Dec25_12-00-00_gpu0{n}", f"gpu0{n}") for n in (1, 2)]
    cluster.save("trainer_output")
    cluster.wait(600)
    assert [cluster.tied(5001), cluster.tied(5002)] == [{file} for file in files]


def test_timing_alone_waits_for_jobs_that_are_not_yet_heard_of(cluster):
    cluster.submit(5001)
    started_at = cluster.clock.now
    cluster.events("tb")
    cluster.wait(60)
    cluster.submit(5002, started_at=started_at)
    cluster.wait()
    assert not cluster.tied(5001)


def test_a_job_that_is_not_watched_is_allowed_for(cluster):
    cluster.submit(5001, "gpu[01-02]")
    elsewhere, one, other = cluster.events("a", "gpu07"), cluster.events("b", pid=1), cluster.events("c", pid=2)
    cluster.wait()
    assert not cluster.tied(5001)
    assert cluster.why(5001, elsewhere) == "it was written on gpu07, which is not a host of the run"
    assert cluster.why(5001, one) == f"{cluster.folder / other} could as well be the run's"


def test_a_container_s_host_name_proves_nothing_but_a_late_start_does(cluster):
    cluster.submit(5001)
    cluster.submit(5002, started_at=cluster.clock.now - 7200)
    file = cluster.events("tb", "3f9a1c2b7d11")
    cluster.wait()
    assert (cluster.tied(5001), cluster.why(5002, file)) == ({file}, "it was begun long after the run")


def test_what_an_ended_job_left_is_not_its_neighbour_s_but_its_folder_may_be_used_again(cluster):
    cluster.submit(5001)
    cluster.submit(5002)
    cluster.events("tb")
    cluster.save("out")
    cluster.wait(20)
    cluster.finder.forget("5002")
    cluster.wait(600)
    assert not cluster.tied(5001)
    cluster.save("out", 200)
    cluster.wait(600)
    assert cluster.tied(5001) == {"out"}


def test_a_better_claim_takes_a_tie_away(cluster):
    cluster.submit(5001)
    started_at, file = cluster.clock.now, cluster.events("tb")
    cluster.wait()
    assert cluster.tied(5001) == {file}
    cluster.submit(5002, started_at=started_at, printed=("tb",))
    cluster.wait(20)
    assert (cluster.tied(5002), cluster.why(5001, file)) == ({file}, "it belongs to job 5002")


def test_ties_outlast_a_restart_of_the_daemon_or_of_the_run(cluster):
    started_at, file = cluster.clock.now, cluster.events("tb")
    cluster.submit(5001)
    cluster.wait()
    known = cluster.files(5001)
    cluster.restart()
    cluster.submit(5001, started_at=started_at, known=known)
    cluster.submit(5002, started_at=started_at)
    cluster.finder.forget("5001")
    cluster.submit(5001)
    cluster.posted.clear()
    cluster.wait()
    assert (cluster.tied(5001), cluster.tied(5002)) == ({file}, set())


def test_the_watch_settles_the_matter(cluster):
    cluster.events("a/tb/old")
    cluster.save("a/ckpt/earlier")
    cluster.wait(30)
    cluster.submit(5001, log="a/train.log", metrics=("tb/**", "scores*.csv"), checkpoints="ckpt")
    cluster.submit(5002)
    wanted = {cluster.events("a/tb/x/y", "gpu07"), cluster.write("a/scores1.csv"), "a/ckpt"}
    cluster.write("a/tb/labels.csv")
    cluster.wandb("a", 5001)
    cluster.wait(20)
    assert cluster.tied(5001) == wanted
    assert cluster.why(5001, "a/ckpt") == "the watch names it"


def test_a_printed_save_stands_for_its_folder(cluster):
    folder = cluster.save("a/b/c/d/e/f/g")
    cluster.submit(5001, printed=(f"{folder}/checkpoint-100/model.safetensors", "/nowhere"))
    cluster.submit(5002)
    cluster.wait(10)
    assert cluster.tied(5001) == {folder}


JOB = """
import os, socket, sys, time
os.makedirs(sys.argv[1])
open(f"{sys.argv[1]}/events.out.tfevents.{time.time():.0f}.{socket.gethostname()}.{os.getpid()}.0", "w").close()
table = open(f"{sys.argv[1]}/metrics.csv", "w")
print("ready", flush=True)
time.sleep(600)
"""


@contextmanager
def local_job(cluster, name, *arguments):
    log = cluster.folder / "logs" / f"{name}.log"
    with log.open("w") as file:
        job = subprocess.Popen([sys.executable, "-c", JOB, name, *arguments], stdout=file, cwd=cluster.folder / "work")
    try:
        eventually(log.read_text)
        cluster.finder.watch(name, SearchTarget(logs=(str(log),)))
        yield job
    finally:
        job.kill()
        job.wait()


def test_local_jobs_are_told_apart_by_their_processes(cluster):
    for folder in ("logs", "work"):
        (cluster.folder / folder).mkdir()
    with local_job(cluster, "a") as first, local_job(cluster, "b", "--output_dir", "saved", "--resume_dir=theirs"):
        cluster.save("work/saved")
        cluster.save("work/theirs")
        stranger = cluster.write(f"work/c/events.out.tfevents.{cluster.clock.now:.0f}.{socket.gethostname()}.1.0")
        cluster.wait(300)
    assert {os.path.dirname(name) for name in cluster.tied("a") - {"work/theirs"}} == {"work/a"}
    assert {os.path.dirname(name) for name in cluster.tied("b")} == {"work/b", "work"}
    assert "work/theirs" not in cluster.tied("b")
    assert cluster.why("a", "work/a/metrics.csv") == "one of the run's processes has it open for writing"
    assert cluster.why("a", stranger) == "it was written by process 1, which is not the run's"
    assert cluster.why("b", "work/saved") == f"the writer's command line names {cluster.folder}/work/saved"
    assert cluster.files("a").writer.pid == first.pid


def test_with_no_start_and_no_writer_it_says_so(cluster):
    cluster.finder.watch("a", SearchTarget(logs=(str(cluster.folder / cluster.write("train.log")),)))
    file = cluster.events("tb")
    cluster.wait()
    assert cluster.why("a", file) == "it is not known when the run started"
    assert cluster.files("a").obstacle.startswith("its working directory is not known")
